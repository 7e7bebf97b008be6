import { join } from 'node:path';
import { iterative, start } from 'rx-activity';
import { bullmq } from 'rx-activity/bullmq';
import { durable, memoryStore } from 'rx-activity/checkpoint';
import { of } from 'rxjs';
import { describe, expect, it, onTestFinished } from 'vitest';
import { createTempDirectory } from '../../../examples/support/temp-directory.ts';
import { collectValues } from '../../support/index.ts';
import { useRedis } from './fixture.ts';
import { listNumbers, listSquares, collectProcessed } from './squares.ts';

const createQueue = useRedis();

function createFilePath(): string {
  const directory = createTempDirectory();
  onTestFinished(directory.remove);
  return join(directory.path, 'checkpoint.db');
}

describe('a coordinator with a checkpoint', () => {
  it.each(['SIGKILL', 'SIGTERM'] as const)('reuses the jobs that completed after its %s', async (signal) => {
    const { spawn, waitForCount, expectEmptyQueue } = createQueue();
    const file = createFilePath();
    const first = spawn('coordinator', '20', file);
    await waitForCount('waiting', 5);
    await first.kill(signal);
    const worker = spawn('worker');
    await waitForCount('completed', 5);
    expect(JSON.parse(await spawn('coordinator', '20', file).waitForSuccess())).toEqual(listSquares(20));
    expect(await collectProcessed([worker])).toEqual(listNumbers(20));
    await expectEmptyQueue();
  });

  it('runs a failed job again when it resumes, and none that had finished', async () => {
    const { name, options, startWorker, expectEmptyQueue } = createQueue();
    const processed: number[] = [];
    startWorker(([number]: number[]) =>
      processed.push(number!) === 3 ? Promise.reject(new Error('once')) : number,
    );
    const checkpoint = durable({ store: memoryStore(), key: 'job', source: 'replayed' });
    const job$ = of([0, 1, 2, 3]).pipe(iterative(bullmq(name, options), { checkpoint }));
    await expect(collectValues(job$)).rejects.toThrow('once');
    expect([await collectValues(job$), processed]).toEqual([[[0, 1, 2, 3]], [0, 1, 2, 2, 3]]);
    await expectEmptyQueue();
  });

  it('removes the job of an input that its sender cancels', async () => {
    const { name, options, waitForCount, expectEmptyQueue } = createQueue();
    const checkpoint = durable({ store: memoryStore(), key: 'job', source: 'live' });
    const flow = start(iterative(bullmq(name, options), { checkpoint }));
    const controller = new AbortController();
    void flow.send([1], { signal: controller.signal });
    await waitForCount('waiting', 1);
    controller.abort();
    await flow.drain();
    await expectEmptyQueue();
  });

  it('runs no job twice when it is killed repeatedly', async () => {
    const { spawn, queue } = createQueue();
    const file = createFilePath();
    const workers = [spawn('worker'), spawn('worker')];
    const kills = [3, 150, 300, 450];
    for (const number of kills) {
      const coordinator = spawn('coordinator', '1000', file);
      await Promise.any(workers.map((worker) => worker.waitFor(new RegExp(`processing ${number}\n`))));
      expect(await coordinator.kill('SIGKILL')).toMatchObject({ signal: 'SIGKILL', stdout: '' });
    }
    expect(JSON.parse(await spawn('coordinator', '1000', file).waitForSuccess())).toEqual(listSquares(1000));
    expect(await collectProcessed(workers)).toEqual(listNumbers(1000));
    expect(await queue.getJobCountByTypes('waiting', 'active', 'failed')).toBe(0);
  });
});

describe('a coordinator with no checkpoint', () => {
  it('removes its jobs and exits when it is stopped', async () => {
    const { spawn, waitForCount, expectEmptyQueue } = createQueue();
    const coordinator = spawn('coordinator', '20');
    await waitForCount('waiting', 5);
    expect(await coordinator.kill('SIGTERM')).toMatchObject({ code: 0, stdout: '', stderr: '' });
    await expectEmptyQueue();
  });

  it('exits when it is stopped while Redis is down', async () => {
    const { spawn, waitForCount, redis } = createQueue();
    const coordinator = spawn('coordinator', '20');
    await waitForCount('waiting', 5);
    await redis.restart(async () => {
      await coordinator.waitFor(/disconnected/);
      expect(await coordinator.kill('SIGTERM')).toMatchObject({ code: 0, stderr: '' });
    });
  });
});
