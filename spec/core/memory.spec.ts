import {
  batch,
  createMonitor,
  fork,
  iterative,
  parallel,
  start,
  transaction,
  tryCatch,
  type ForkNode,
} from 'rx-activity';
import { of, Subject, type OperatorFunction } from 'rxjs';
import { describe, expect, it } from 'vitest';
import {
  recordNotifications,
  getCurrentValue,
  flushTasks,
  createDeferred,
  createPendingPromise,
  throwValue,
  RecordingDatabase,
  createRange,
  RetentionTracker,
} from '../support/index.ts';

/** Subscribes to `node` and returns its source, which keeps the flow reachable and open. */
function openFlow<In>(node: OperatorFunction<In, unknown>) {
  const source = new Subject<In>();
  source.pipe(node).subscribe();
  return source;
}

describe('an open invocation', () => {
  const blockOnLastToken = async ([token]: object[]) => ('last' in token! ? createPendingPromise() : 1);

  it.each([
    ['iterative', iterative(blockOnLastToken, { interleave: true })],
    ['parallel', parallel(blockOnLastToken, { interleave: true, maxConcurrency: 2 })],
    ['ordered parallel', parallel(blockOnLastToken, { interleave: true, output: 'ordered' })],
    [
      'iterative with a hook',
      iterative(blockOnLastToken, { interleave: true, onInitialize: async () => {} }),
    ],
  ])('of %s releases finished arrivals and their tokens', async (_, node) => {
    const tracker = new RetentionTracker();
    const source = openFlow<object[]>(node);
    createRange(1, 65).forEach(() => source.next(tracker.track([tracker.track({})])));
    source.next([{ last: true }]);
    expect([await tracker.countRetained(), source.observed]).toEqual([0, true]);
  });

  it('releases the finished partitions of an arrival that is still running', async () => {
    const tracker = new RetentionTracker();
    const source = openFlow(
      iterative(async (chunk: number[], ctx) => {
        if (chunk[0] === 50) return createPendingPromise();
        [chunk, ctx, ctx.signal].forEach((value) => tracker.track(value));
        return 1;
      }),
    );
    source.next(createRange(1, 60));
    expect([await tracker.countRetained(), source.observed]).toEqual([0, true]);
  });

  it.each(['each', 'ordered'] as const)("retains no result with output '%s'", async (output) => {
    const tracker = new RetentionTracker();
    const source = openFlow(
      parallel(async ([n]: number[]) => (n === 50 ? createPendingPromise() : tracker.track({})), { output }),
    );
    source.next(createRange(1, 50));
    await flushTasks();
    expect([await tracker.countRetained(), source.observed]).toEqual([0, true]);
  });
});

describe('an idle flow', () => {
  const wrapInArray = async (input: object[]) => [input];

  it.each<[string, OperatorFunction<object[], unknown>]>([
    ['fork', fork(wrapInArray)],
    [
      'a fork with every policy',
      fork(wrapInArray, { output: 'ordered', maxWaitMs: 1e6, timeoutMs: 1e6, retry: { count: 1 } }),
    ],
    ['parallel', parallel(wrapInArray, { onFinalize: () => {} })],
    ['tryCatch', tryCatch(wrapInArray, throwValue)],
    [
      'batch',
      batch(
        fork((record: object) => [record]),
        { commit: () => {} },
      ),
    ],
    ['transaction', transaction(new RecordingDatabase(), wrapInArray)],
  ])('of %s retains no record and no output', async (_, node) => {
    const tracker = new RetentionTracker();
    const source = openFlow(node);
    createRange(1, 30).forEach(() => source.next([tracker.track({})]));
    expect([await tracker.countRetained(), source.observed]).toEqual([0, true]);
  });

  it('does not accumulate nodes that are created inside a body', async () => {
    const tracker = new RetentionTracker();
    const monitor = createMonitor();
    const createTrackedStep = () => tracker.track(async () => {});
    const source = openFlow(
      fork(async (_: number, { send }) => {
        await send(fork(createTrackedStep(), { monitor }), 1);
        await send(parallel(createTrackedStep(), { monitor }), [1]);
        await send(batch(createTrackedStep(), { commit: () => {} }), [1]);
      }),
    );
    let expected = 0;
    async function countRetainedAfter(recordCount: number) {
      createRange(1, recordCount).forEach((n) => source.next(n));
      expected += 2 * recordCount;
      await expect.poll(() => getCurrentValue(monitor.stats$)?.completed).toBe(expected);
      return tracker.countRetained();
    }
    const first = await countRetainedAfter(50);
    expect([await countRetainedAfter(50), source.observed]).toEqual([first, true]);
  });
});

describe('an active flow', () => {
  it('retains no ancestor records of a recursive fork', async () => {
    const tracker = new RetentionTracker();
    const reached = createDeferred();
    const crawl: ForkNode<{ depth: number }, never> = fork(async ({ depth }: { depth: number }, { send }) => {
      if (depth < 100) await send(crawl, depth < 99 ? tracker.track({ depth: depth + 1 }) : { depth: 100 });
      else await (reached.resolve(), createPendingPromise());
    });
    const recorded = recordNotifications(of({ depth: 0 }).pipe(crawl));
    await reached.promise;
    expect([await tracker.countRetained(), recorded.state]).toEqual([0, 'open']);
    recorded.unsubscribe();
  });

  it('retains no queued record that was cancelled or rejected', async () => {
    const tracker = new RetentionTracker();
    const flow = start(
      fork(createPendingPromise, { maxParallelTasks: 1, maxQueued: 10, maxWaitMs: 1e6, output: 'ordered' }),
    );
    await flow.send({});
    const controller = new AbortController();
    createRange(1, 30).forEach(
      () => void flow.send(tracker.track({}), { signal: controller.signal }).catch(() => {}),
    );
    controller.abort('enough');
    expect(await tracker.countRetained()).toBe(0);
    flow.stop();
  });
});
