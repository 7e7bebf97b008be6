import { fork, parallel, start } from 'rx-activity';
import { bullmq } from 'rx-activity/bullmq';
import { of } from 'rxjs';
import { describe, expect, it } from 'vitest';
import type { ChildProcessHandle } from '../../../examples/support/processes.ts';
import { collectValues, createDeferred } from '../../support/index.ts';
import { useRedis } from './fixture.ts';
import { listNumbers, listSquares, collectProcessed } from './squares.ts';

const createQueue = useRedis();

const square = (name: string, options: Parameters<typeof bullmq>[1], count: number) =>
  collectValues(of(listNumbers(count)).pipe(parallel(bullmq(name, options), { maxConcurrency: 8 })));

describe('nothing is lost', () => {
  it('when a worker is killed with active jobs', async () => {
    const { name, options, spawn, expectEmptyQueue } = createQueue();
    const stuckWorker = spawn('worker', 'stuck');
    const result = square(name, options, 40);
    await stuckWorker.waitFor(/processing 1/);
    await stuckWorker.kill('SIGKILL');
    const others = [spawn('worker'), spawn('worker')];
    expect(await result).toEqual([listSquares(40)]);
    expect(await collectProcessed(others)).toEqual(listNumbers(40));
    await expectEmptyQueue();
  });

  it.each(['keeps', 'loses'])('when Redis is killed in mid-run and %s its data', async (data) => {
    const { name, options, spawn, redis } = createQueue();
    const workers: ChildProcessHandle[] = [spawn('worker'), spawn('worker')];
    await Promise.all(workers.map((worker) => worker.waitFor(/ready/)));
    const result = square(name, options, 600);
    for (const number of [50, 300]) {
      await Promise.any(workers.map((worker) => worker.waitFor(new RegExp(`processing ${number}\n`))));
      await redis.restart(() => data === 'loses' && redis.deleteData());
    }
    expect(await result).toEqual([listSquares(600)]);
  });

  it('when completion events are lost, and the jobs do not run again', async () => {
    const { name, options, queue, startWorker, waitForCount } = createQueue();
    const result = square(name, options, 3);
    await waitForCount('waiting', 3);
    let count = 0;
    const worker = startWorker(([number]: number[]) => (count++, number! ** 2), { autorun: false });
    // Redirect the worker's events to a stream with no reader.
    const backend = worker.getBackend();
    backend.moveToFinishedKeys[backend.moveToFinishedKeys.indexOf(queue.keys.events)] =
      `${queue.keys.events}-lost`;
    void worker.run();
    expect([await result, count]).toEqual([[listSquares(3)], 3]);
  });
});

describe('while Redis is down', () => {
  it('a first run fails with the cause, and a later one connects', async () => {
    const { name, options, startWorker, redis } = createQueue();
    const flow = start(fork(bullmq(name, options)), { errorLog() {} });
    await redis.restart(async () => {
      await expect((await flow.send(1)).result).rejects.toThrow(/cannot connect to Redis: .*ECONNREFUSED/);
    });
    startWorker((number: number) => number);
    expect(await (await flow.send(2)).result).toEqual([2]);
    await flow.drain();
  });

  it('runs fail when the client exceeds its retries, and the flow ends', async () => {
    const { name, redis, waitForCount } = createQueue();
    const connectionError = createDeferred<Error>();
    const connection = { url: redis.url, retryStrategy: () => 20 };
    const result = square(name, { connection, onConnectionError: connectionError.resolve }, 3);
    await waitForCount('waiting', 3);
    await redis.restart(() => expect(result).rejects.toMatchObject({ name: 'MaxRetriesPerRequestError' }));
    expect(await connectionError.promise).toHaveProperty('code', expect.stringMatching(/^ECONN/));
  });
});
