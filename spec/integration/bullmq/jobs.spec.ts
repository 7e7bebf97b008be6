import { Redis } from 'ioredis';
import { createMonitor, fork, parallel, start, type Context } from 'rx-activity';
import { bullmq, serve, type BullmqOptions, type JobContext, type RemoteStep } from 'rx-activity/bullmq';
import { durable, memoryStore } from 'rx-activity/checkpoint';
import { activity, only, outputPin, token } from 'rx-activity/graph';
import { of } from 'rxjs';
import { describe, expect, expectTypeOf, it, onTestFinished } from 'vitest';
import {
  collectValues,
  recordNotifications,
  getCurrentValue,
  createDeferred,
  waitUntilAborted,
  trackPromise,
} from '../../support/index.ts';
import { waitUntil, useRedis } from './fixture.ts';

const createQueue = useRedis();

function startFork<In>(step: (input: In, ctx: Context) => unknown, options = {}) {
  const flow = start(fork(step, options), { errorLog() {} });
  onTestFinished(flow.stop);
  const request = async (input: In, signal?: AbortSignal) =>
    (await (await flow.send(input, { signal })).result)[0];
  return { ...flow, request };
}

describe('a bullmq step', () => {
  it('runs partitions as jobs, and leaves nothing in Redis', async () => {
    const { name, options, startWorker, expectEmptyQueue } = createQueue();
    const sum = (chunk: number[]) => chunk.reduce((total, number) => total + number);
    startWorker(sum, { concurrency: 2 });
    const step = bullmq<typeof sum>(name, options);
    expectTypeOf(step).toEqualTypeOf<RemoteStep<number[], number>>();
    expect(await collectValues(of([1, 2, 3, 4, 5]).pipe(parallel(step, { chunkSize: 2 })))).toEqual([
      [3, 7, 5],
    ]);
    await expectEmptyQueue();
  });

  it('removes completed jobs while the flow is running', async () => {
    const { name, options, startWorker, listJobKeys } = createQueue();
    startWorker((number: number) => number);
    expect(await startFork(bullmq(name, options)).request(1)).toBe(1);
    await waitUntil(async () => (await listJobKeys()).length === 0);
  });

  it('retains an orphaned job for keepOrphansMs', async () => {
    const { name, options, startWorker, queue, waitForCount, listJobKeys } = createQueue();
    startWorker((number: number) => number, { keepOrphansMs: 60_000 });
    await queue.addBulk(
      ['old~', 'young~'].map((jobId) => ({ name: 'gone', data: { input: '1' }, opts: { jobId } })),
    );
    await waitForCount('completed', 2);
    const redis = new Redis(options.connection.url);
    onTestFinished(() => redis.disconnect());
    await redis.zincrby(queue.toKey('completed'), -61_000, 'old~');
    await collectValues(of(1).pipe(fork(bullmq(name, options))));
    expect(await listJobKeys()).toEqual([queue.toKey('young~')]);
  });

  it('derives the job name and id from the run, and passes its provenance to the handler', async () => {
    const { name, options, startWorker, queue, waitForCount } = createQueue();
    const step = bullmq(name, { ...options, priority: 3 });
    let runProvenance!: Context['provenance'];
    const { request } = startFork((_, ctx) => ((runProvenance = ctx.provenance), step(null, ctx)), {
      name: 'a:b',
    });
    const reply = request(null);
    await waitForCount('prioritized', 1);
    const [job] = await queue.getJobs();
    expect([job!.name, job!.id!.split('~')[0], job!.priority]).toEqual(['a:b', runProvenance.id, 3]);
    startWorker((_, { provenance }) => provenance);
    expect(await reply).toEqual(runProvenance);
  });

  it('escapes ids that BullMQ rejects, without collisions', async () => {
    const { name, options, startWorker } = createQueue();
    startWorker((_, { provenance }) => provenance.id);
    const step = bullmq(name, options);
    const { request } = startFork((id: string, ctx) => {
      Object.assign(ctx.provenance, { id });
      return step(null, ctx);
    });
    const ids = ['0', '12', '0:a', 'a:b', 'a%3Ab', 'a:b:c', 'é {x}\n'];
    expect(await Promise.all(ids.map((id) => request(id)))).toEqual(ids);
  });

  it('adds a job for each call in one run', async () => {
    const { name, options, startWorker } = createQueue();
    let count = 0;
    startWorker((text: string) => `${text}${++count}`);
    const step = bullmq<string, string>(name, options);
    const { request } = startFork((_, ctx) => Promise.all(['a', 'b', 'a'].map((text) => step(text, ctx))));
    expect(await request(null)).toEqual(['a1', 'b2', 'a3']);
  });

  it("runs from a graph's action, as a job for each firing", async () => {
    const { name, options, startWorker, expectEmptyQueue } = createQueue();
    let count = 0;
    startWorker(() => ++count);
    const step = bullmq<null, number>(name, options);
    const Count = token<number>('Count');
    const graph = activity('a:b', (a) =>
      a
        .inputPin(Count, (n) => n.flow('remote'))
        .action(
          'remote',
          async (c) => c.output(Count, await step(null, c)),
          (n) => n.flow(Count, outputPin(Count)),
        )
        .outputPin(Count),
    );
    expect(await collectValues(of(Count.of(0), Count.of(0)).pipe(graph, only(Count)))).toEqual([1, 2]);
    await expectEmptyQueue();
  });

  it('preserves the types of inputs and results', async () => {
    const { name, options, startWorker } = createQueue();
    class Money {
      cents = 5n;
    }
    startWorker((value) => value, { classes: { Money } });
    const { request } = startFork(bullmq(name, { ...options, classes: { Money } }));
    const rich = new Map([[new Date(5), [new Money(), Uint8Array.of(1), undefined]]]);
    for (const value of [rich, undefined, null, 0, '', false, NaN])
      expect(await request(value)).toStrictEqual(value);
  });

  it("shares the user's client, and leaves it open", async () => {
    const { name, redis, startWorker } = createQueue();
    const connection = new Redis(redis.url, { maxRetriesPerRequest: null });
    onTestFinished(() => connection.disconnect());
    startWorker((number: number) => number + 1);
    expect(await collectValues(of(1).pipe(fork(bullmq(name, { connection }))))).toEqual([2]);
    expect(await connection.ping()).toBe('PONG');
  });

  it('receives every result when the event stream is trimmed', async () => {
    const { name, options, startWorker, expectEmptyQueue } = createQueue();
    const numbers = Array.from({ length: 6000 }, (_, index) => index);
    let count = 0;
    startWorker(([number]: number[]) => (count++, number), { concurrency: 100 });
    expect(await collectValues(of(numbers).pipe(parallel(bullmq(name, options))))).toEqual([numbers]);
    expect(count).toBe(numbers.length);
    await expectEmptyQueue();
  });
});

describe('errors', () => {
  class QuotaError extends RangeError {
    override name = 'QuotaError';
    until = new Date(9);
    socket = { close() {} };
  }

  it('preserve their class, stack, cause and properties, and their jobs are removed', async () => {
    const { name, options, startWorker, expectEmptyQueue } = createQueue();
    const thrown = new QuotaError('too\nrx-activity error: many', { cause: new TypeError('disk') });
    const reasons: unknown[] = [];
    startWorker(() => Promise.reject(thrown)).on('failed', (job) => reasons.push(job?.failedReason));
    const { request } = startFork(bullmq(name, { ...options, errors: [QuotaError] }));
    const error = (await request(1).catch((error: unknown) => error)) as QuotaError;
    expect([error.constructor, error.message, error.stack, error.until, error.cause]).toEqual([
      QuotaError,
      thrown.message,
      thrown.stack,
      thrown.until,
      thrown.cause,
    ]);
    expect(reasons).toEqual([thrown.message]);
    await expectEmptyQueue();
  });

  it('preserve a non-Error value', async () => {
    const { name, options, startWorker } = createQueue();
    // eslint-disable-next-line @typescript-eslint/prefer-promise-reject-errors
    startWorker((thrown) => Promise.reject(thrown));
    const { request } = startFork(bullmq(name, options));
    for (const thrown of [null, undefined, 'text', { status: 4 }])
      await expect(request(thrown)).rejects.toEqual(thrown);
  });

  it('name the part of an input or a result that cannot be stored', async () => {
    const { name, options, startWorker } = createQueue();
    startWorker(() => ({ rows: [Symbol()] }));
    const { request } = startFork(bullmq(name, options));
    await expect(request({ done() {} })).rejects.toMatchObject({ name: 'UnstorableError', path: '.done' });
    await expect(request(1)).rejects.toMatchObject({ name: 'UnstorableError', path: '.rows[0]' });
  });

  it("report BullMQ's failedReason when the handler never ran", async () => {
    const { name, options, startWorker } = createQueue();
    startWorker(() => 1, { maxStartedAttempts: 0.5 });
    await expect(startFork(bullmq(name, options)).request(1)).rejects.toThrow(/more than allowable limit/);
  });

  it('fail a job that was not added by a bullmq step', async () => {
    const { queue, startWorker } = createQueue();
    const reason = createDeferred<string>();
    startWorker(() => 1).on('failed', (_, error) => reason.resolve(error.message));
    await queue.add('other', { size: 3 });
    expect(await reason.promise).toMatch(/was not added by a bullmq step/);
  });

  const getConnection = () => createQueue().options.connection;
  it.each([
    [() => bullmq('a:b', { connection: getConnection() }), /the queue must be a name with no colon/],
    [() => bullmq('a', {} as BullmqOptions), /bullmq "a": connection must be options such as/],
    [() => bullmq('a', { connection: getConnection().url as never }), /connection must be options such as/],
    [() => bullmq('a', { connection: { options: { maxRetriesPerRequest: 20 } } }), /PerRequest: null/],
    [
      () => bullmq('a', { connection: getConnection(), attempts: 3 } as BullmqOptions),
      /unknown option attempts/,
    ],
    [() => serve('a', 'file.js' as never, undefined as never), /serve "a": the handler must be a function/],
    [
      () => serve('a', () => 1, { removeOnFail: { count: 0 }, connection: getConnection() } as never),
      /removeOnFail must be omitted/,
    ],
    [() => serve('a', () => 1, undefined as never), /serve "a": connection must be/],
  ])('are thrown for an invalid definition (%#)', (define, message) => expect(define).toThrow(message));
});

describe('a retry', () => {
  it('runs the job again, with the same id', async () => {
    const { name, options, startWorker, expectEmptyQueue } = createQueue();
    const provenances: JobContext['provenance'][] = [];
    startWorker((_, { provenance }) =>
      provenances.push(provenance) < 3 ? Promise.reject(new Error('busy')) : 'done',
    );
    expect(await collectValues(of(1).pipe(fork(bullmq(name, options), { retry: { count: 2 } })))).toEqual([
      'done',
    ]);
    expect(provenances.map(({ id, attempt }) => [id, attempt])).toEqual(
      [1, 2, 3].map((n) => [provenances[0]!.id, n]),
    );
    await expectEmptyQueue();
  });

  it('adds a job again only when that of the failed attempt has ended', async () => {
    const { name, options, startWorker, expectEmptyQueue } = createQueue();
    const retried = createDeferred();
    startWorker(
      async (part: string, { provenance: { attempt } }) => {
        if (part === 'quick' && attempt === 1) throw new Error('busy');
        if (part === 'quick') retried.resolve();
        await retried.promise;
        return `${part} ${attempt}`;
      },
      { concurrency: 4 },
    );
    const step = bullmq<string, string>(name, options);
    const slow: Promise<string>[] = [];
    function runBothJobs(_: number, ctx: Context) {
      const jobs = [step('quick', ctx), step('slow', ctx)];
      slow.push(jobs[1]!);
      return Promise.all(jobs);
    }
    expect(await collectValues(of(1).pipe(fork(runBothJobs, { retry: { count: 1 } })))).toEqual([
      ['quick 2', 'slow 2'],
    ]);
    expect(await Promise.all(slow)).toEqual(['slow 1', 'slow 2']);
    await expectEmptyQueue();
  });

  it('gets a new result after the step rejected the previous one, although a checkpoint retains completed jobs', async () => {
    const { name, options, startWorker, expectEmptyQueue } = createQueue();
    startWorker((_, { provenance }) => provenance.attempt);
    const step = bullmq<number[], number>(name, options);
    async function rejectSmallResults(input: number[], ctx: Context) {
      const result = await step(input, ctx);
      if (result < 3) throw new Error('too small');
      return result;
    }
    const checkpoint = durable({ store: memoryStore(), key: 'picky', source: 'replayed' });
    expect(
      await collectValues(of([1]).pipe(parallel(rejectSmallResults, { retry: { count: 2 }, checkpoint }))),
    ).toEqual([[3]]);
    await expectEmptyQueue();
  });
});

describe('cancellation', () => {
  it('removes a waiting job, and no other', async () => {
    const { name, options, startWorker, waitForCount } = createQueue();
    const { request } = startFork(bullmq(name, options));
    const controller = new AbortController();
    const [cancelled, other] = [trackPromise(request('cancelled', controller.signal)), request('other')];
    await waitForCount('waiting', 2);
    controller.abort();
    await waitForCount('waiting', 1);
    const processed: string[] = [];
    startWorker((text: string) => processed.push(text));
    await other;
    expect([cancelled.state, processed]).toEqual(['rejected', ['other']]);
  });

  it('aborts the signal of a running job, and holds the slot until the job has ended', async () => {
    const { name, options, startWorker, queue, expectEmptyQueue } = createQueue();
    const [started, aborted, end] = [createDeferred(), createDeferred(), createDeferred()];
    async function handler(text: string, { signal }: JobContext) {
      if (text === 'next') return text;
      started.resolve();
      await waitUntilAborted(signal).catch(aborted.resolve);
      await end.promise;
      return 'partial';
    }
    startWorker(handler, { concurrency: 2 });
    const { request, drain } = startFork(bullmq(name, options), { maxParallelTasks: 1 });
    const controller = new AbortController();
    trackPromise(request('first', controller.signal));
    const next = trackPromise(request('next'));
    await started.promise;
    controller.abort();
    await aborted.promise;
    expect([next.state, await queue.getJobCountByTypes()]).toEqual(['pending', 1]);
    end.resolve();
    expect(await drain()).toEqual({ completed: 1, failed: 0, dropped: 1 });
    await expectEmptyQueue();
  });

  it('by a timeout does not abort the next attempt', async () => {
    const { name, options, startWorker, expectEmptyQueue } = createQueue();
    await startWorker((_, { provenance, signal }) =>
      provenance.attempt === 1 ? waitUntilAborted(signal) : signal.aborted,
    ).waitUntilReady();
    const node = fork(bullmq(name, options), { timeoutMs: 500, retry: { count: Infinity } });
    expect(await collectValues(of(1).pipe(node))).toEqual([false]);
    await expectEmptyQueue();
  });

  it('by a stop removes every job, even one that ends after the flow has disconnected', async () => {
    const { name, options, startWorker, queue, waitForCount, listJobKeys } = createQueue();
    const end = createDeferred();
    startWorker((_, { signal }) => waitUntilAborted(signal).catch(() => end.promise));
    const monitor = createMonitor();
    const flow = recordNotifications(
      of(Array.from({ length: 2000 })).pipe(parallel(bullmq(name, options), { monitor })),
    );
    await waitForCount('waiting', 1999);
    flow.unsubscribe();
    await waitForCount('waiting', 0);
    const client = await queue.getBackend().client;
    await waitUntil(async () => !(await client.clientList()).includes(`${btoa(name)}:qe`));
    expect(getCurrentValue(monitor.stats$)).toMatchObject({ running: 0, dropped: 2000 });
    end.resolve();
    await waitUntil(async () => (await listJobKeys()).length === 0);
  });
});
