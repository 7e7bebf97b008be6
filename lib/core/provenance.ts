import type { CheckpointedTask } from './task-group.ts';

/** Where a run came from. */
export interface Provenance {
  /** Unique across flows and processes, and the same on every attempt: an idempotency key. */
  readonly id: string;
  /** The id that `send` or the node's `id` option has given the input, if any. */
  readonly inputId?: string | undefined;
  /** The node's `name`, or else its kind. */
  readonly node: string;
  /** Counts the node's invocations in this flow from 0. A fork has one. */
  readonly invocation: number;
  /** Counts the node's inputs in this flow from 0. */
  readonly arrival: number;
  /** Counts the chunks of the arrival from 0. */
  readonly partition: number;
  /** The index, within the arrival, of the chunk's first token. */
  readonly offset: number;
  /** 1 for the first attempt. */
  readonly attempt: number;
  /** The run that sent this input, or whose body this node is. */
  readonly parent: Provenance | undefined;
}

/** What a partition adds to its run's position. */
export interface PartitionView {
  readonly input: unknown;
  readonly common: readonly unknown[];
  /** Identifies the partition to the nodes inside it, without keeping its tokens alive. */
  readonly partitionKey: object;
  final(): void;
}

/** The position of a run in its node's work. */
export interface Position {
  readonly invocation: number;
  readonly partition: number;
  readonly offset: number;
  /** Distinguishes the ids of runs that share one input. */
  readonly idSuffix: string;
  /** The id of the input, where a checkpoint has given it one. */
  readonly inputId?: string | undefined;
  readonly checkpointedTask?: CheckpointedTask | undefined;
  readonly view?: PartitionView;
}

export const DEFAULT_POSITION: Position = { invocation: 0, partition: 0, offset: 0, idSuffix: '' };

let processId: string | undefined;
let issuedCount = 0;

/** An id that no other call of this function, in any process, returns. */
export function createUniqueId(): string {
  processId ??= Array.from(crypto.getRandomValues(new Uint32Array(3)), (word) =>
    word.toString(36).padStart(7, '0'),
  ).join('');
  return `${processId}-${(issuedCount++).toString(36)}`;
}
