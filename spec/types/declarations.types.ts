// The package spec compiles this file with `declaration`, which fails if an inferred type has no public name.
import {
  transaction,
  tryCatch,
  type Database,
  type ForkOptions,
  type Node,
  type ParallelOptions,
} from 'rx-activity';
import { bullmq, serve, type BullmqOptions, type ServeOptions } from 'rx-activity/bullmq';
import { memoryStore } from 'rx-activity/checkpoint';
import { threads } from 'rx-activity/threads';

type Task = (input: number) => string;

export const wrapInTryCatch = <In, Out, Reply>(node: Node<In, Out, Reply>) => tryCatch(node, () => 0);
export const wrapInTransaction = <In, Out, Reply>(database: Database, node: Node<In, Out, Reply>) =>
  transaction(database, node);
export const copyForkOptions = (options: ForkOptions<number, number>) => ({ ...options });
export const copyParallelOptions = (options: ParallelOptions<number, number>) => ({ ...options });
export const threadStep = threads<Task>('/task.js');
export const createQueueStep = (options: BullmqOptions) => bullmq<Task>('queue', options);
export const createWorker = (options: ServeOptions) => serve('queue', (input: number) => input, options);
export const storeCopy = { ...memoryStore() };
