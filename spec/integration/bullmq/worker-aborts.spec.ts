import { fork } from 'rx-activity';
import { bullmq, type BullmqOptions, type JobContext } from 'rx-activity/bullmq';
import { Redis } from 'ioredis';
import { of } from 'rxjs';
import { describe, expect, it, onTestFinished } from 'vitest';
import { collectValues } from '../../support/index.ts';
import { useRedis } from './fixture.ts';

const createQueue = useRedis();

/** Resolves with the result of one job, or with the error of its run. */
async function runJob(name: string, options: BullmqOptions): Promise<unknown> {
  const [result] = await collectValues(
    of(1).pipe(fork(bullmq(name, options), { onError: (error) => error })),
  );
  return result;
}

/** The first call of `handler` returns "partial" when its signal aborts. Later calls return "complete". */
function createAbortableHandler() {
  const started = Promise.withResolvers<void>();
  const aborted = Promise.withResolvers<unknown>();
  let callCount = 0;
  async function handler(_: unknown, { signal }: JobContext) {
    if (++callCount > 1) return 'complete';
    signal.addEventListener('abort', () => aborted.resolve(signal.reason));
    started.resolve();
    await aborted.promise;
    return 'partial';
  }
  return { handler, started: started.promise, abortReason: aborted.promise };
}

describe("a handler's signal", () => {
  it.each(['cancelJob', 'cancelAllJobs'])('aborts on %s, and the run fails', async (method) => {
    const { name, options, startWorker, queue, expectEmptyQueue } = createQueue();
    const { handler, started, abortReason } = createAbortableHandler();
    const worker = startWorker(handler);
    const result = runJob(name, options);
    await started;
    const jobId = (await queue.getActive())[0]!.id!;
    if (method === 'cancelJob') expect(worker.cancelJob(jobId, 'shutdown')).toBe(true);
    else worker.cancelAllJobs('shutdown');

    const expectedError = {
      name: 'CancelledError',
      message: `job ${jobId} was cancelled by its worker: shutdown`,
    };
    expect(await abortReason).toMatchObject(expectedError);
    expect(await result).toMatchObject(expectedError);
    await expectEmptyQueue();
  });

  it.each([
    ['a renewal fails', { lockRenewTime: 50 }],
    ['the same worker takes the stalled job before a renewal', { lockDuration: 600_000, concurrency: 2 }],
  ])('aborts when the lock is lost and %s, and the job runs again', async (_, workerOptions) => {
    const { name, options, startWorker, queue, expectEmptyQueue } = createQueue();
    const { handler, started, abortReason } = createAbortableHandler();
    startWorker(handler, { stalledInterval: 100, ...workerOptions });
    const result = runJob(name, options);
    await started;
    const redis = new Redis(options.connection.url);
    onTestFinished(() => redis.disconnect());
    const jobId = (await queue.getActive())[0]!.id!;
    expect(await redis.del(`${queue.toKey(jobId)}:lock`)).toBe(1);

    expect(await abortReason).toHaveProperty('message', expect.stringContaining('lost its lock'));
    expect(await result).toBe('complete');
    await expectEmptyQueue();
  });
});

describe('a synchronous handler that exceeds lockDuration', () => {
  it('fails the run with an error that names both', async () => {
    const { name, options, startWorker } = createQueue();
    const blockEventLoop = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1200);
    startWorker(blockEventLoop, { lockDuration: 1000, stalledInterval: 100 });
    expect(await runJob(name, options)).toHaveProperty(
      'message',
      expect.stringMatching(/job stalled more than allowable limit.*synchronous handler.*lockDuration/),
    );
  });
});
