import { randomUUID } from 'node:crypto';
import { Queue } from 'bullmq';
import { serve, type JobContext, type ServeOptions } from 'rx-activity/bullmq';
import { afterAll, beforeAll, expect, onTestFinished, vi } from 'vitest';
import { startScript, type ChildProcessHandle } from '../../../examples/support/processes.ts';
import { startRedis, type Redis } from '../../../examples/support/redis.ts';

export const waitUntil = (condition: () => unknown) =>
  vi.waitUntil(condition, { timeout: 60_000, interval: 20 });

/** Starts a Redis server for the spec file. Returns a function that creates a queue for one test. */
export function useRedis() {
  let redis: Redis;
  beforeAll(async () => void (redis = await startRedis()));
  afterAll(() => redis.stop());

  return () => {
    const name = randomUUID();
    const connection = { url: redis.url, retryStrategy: () => 50, maxRetriesPerRequest: null };
    const queue = new Queue(name, { connection }).on('error', () => {});
    onTestFinished(() => queue.close());

    async function listJobKeys(): Promise<string[]> {
      const client = await queue.getBackend().client;
      return (await client.scan('0', { MATCH: `*${name}:*~*`, COUNT: 1e6 }))[1];
    }

    return {
      redis,
      name,
      queue,
      options: { connection, onConnectionError() {} },
      listJobKeys,
      waitForCount: (state: 'waiting' | 'prioritized' | 'completed', count: number) =>
        waitUntil(async () => (await queue.getJobCountByTypes(state)) === count),
      expectEmptyQueue: async () => {
        expect(await listJobKeys()).toEqual([]);
        expect(await queue.getJobCountByTypes()).toBe(0);
      },
      startWorker: <In>(
        handler: (input: In, ctx: JobContext) => unknown,
        options?: Partial<ServeOptions>,
      ) => {
        const worker = serve(name, handler, { connection, ...options }).on('error', () => {});
        onTestFinished(() => worker.close(true));
        return worker;
      },
      /** Starts a script in this directory. */
      spawn: (script: 'worker' | 'coordinator', ...args: string[]): ChildProcessHandle => {
        const child = startScript(`spec/integration/bullmq/${script}.ts`, [redis.url, name, ...args]);
        onTestFinished(async () => void (await child.kill('SIGKILL')));
        return child;
      },
    };
  };
}
