// The promise queues, and the ways to send items to them.
import Bottleneck from 'bottleneck';
import PQueue, { type Options, type QueueAddOptions } from 'p-queue';
import type { Contender } from '../harness/row.ts';
import { doubleAsync, CONCURRENCY, sum } from './workloads.ts';

/** Bottleneck waits for a timer before every job, so it runs at a small size. */
export const BOTTLENECK_SIZE = 100;

export type Send = (item: number) => Promise<number>;

export const sumResults = async (results: Promise<number>[]): Promise<number> =>
  sum(await Promise.all(results));

export const sendAtOnce = (items: number[], send: Send): Promise<number> =>
  sumResults(items.map((item) => send(item)));

export async function sendSerially(items: number[], send: Send): Promise<number> {
  let total = 0;
  for (const item of items) total += await send(item);
  return total;
}

export function runPQueue(
  items: number[],
  options: Pick<Options<never, QueueAddOptions>, 'timeout' | 'interval' | 'intervalCap' | 'strict'> = {},
  watch?: (queue: PQueue) => void,
): Promise<number> {
  const queue = new PQueue({ concurrency: CONCURRENCY, ...options });
  watch?.(queue);
  return sumResults(items.map((item) => queue.add(() => doubleAsync(item))));
}

export const createBottleneckContender = (options: Bottleneck.ConstructorOptions): Contender<number[]> => ({
  maxSize: BOTTLENECK_SIZE,
  run(items) {
    const limiter = new Bottleneck({ maxConcurrent: CONCURRENCY, ...options });
    return sumResults(items.map((item) => limiter.schedule(doubleAsync, item)));
  },
});
