export type { Checkpoint } from '../nodes/expansion/checkpoint-hooks.ts';
export { clearCheckpoint, durable, type DurableOptions } from './durable.ts';
export { CheckpointError, type CheckpointErrorCode } from './errors.ts';
export { memoryStore } from './memory-store.ts';
export type { CheckpointStore, StoreOpenOptions, StoreSession } from './store.ts';
export type { Classes, CodedClass } from './values/codec.ts';
