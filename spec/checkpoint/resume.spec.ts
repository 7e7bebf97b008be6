import {
  createMonitor,
  fork,
  iterative,
  ofType,
  parallel,
  pull,
  start,
  tryCatch,
  type Node,
  type PartitionContext,
  type Provenance,
} from 'rx-activity';
import { concat, EMPTY, NEVER, of, range, map, Subject, throwError } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import {
  collectValues,
  toAsyncGenerator,
  recordNotifications,
  getCurrentValue,
  flushTasks,
  ManualStep,
  createPendingPromise,
  throwValue,
  createRange,
  trackPromise,
} from '../support/index.ts';
import { stopWhenIdle, RecordingStore, ON_EMIT } from './recording-store.ts';

const failure = new Error('failed');
const createManualStep = () => new ManualStep<number[], PartitionContext>();
const getFirst = ([n]: number[]) => n!;

describe.each([
  ['an array', (tokens: number[]) => tokens],
  ['an iterable', (tokens: number[]) => new Set(tokens)],
  ['an async iterable', (tokens: number[]) => toAsyncGenerator(tokens)],
])('a replayed arrival that is %s', (_, createArrival) => {
  it('skips finished partitions, keeps their output and provenance, and does not initialize again', async () => {
    const store = new RecordingStore();
    const hooks = { onInitialize: vi.fn(), onFinalize: vi.fn() };
    const run = (manualStep: ManualStep<number[], PartitionContext>) =>
      recordNotifications(
        of(createArrival(createRange(1, 7))).pipe(
          parallel(manualStep.step, {
            chunkSize: 2,
            maxConcurrency: 2,
            ...hooks,
            checkpoint: store.createCheckpoint(),
          }),
        ),
      );
    const [before, after] = [createManualStep(), createManualStep()];
    const interrupted = run(before);
    await before.finish([3, 4]);
    await stopWhenIdle(interrupted);
    const result = run(after);
    await after.finishAll();
    expect(after.started).toEqual([[1, 2], [5, 6], [7]]);
    expect(after.ctx([5, 6]).provenance).toEqual(before.ctx([5, 6]).provenance);
    expect(result).toMatchObject({ values: [[[1, 2], [3, 4], [5, 6], [7]]], state: 'completed' });
    expect([hooks.onInitialize.mock.calls.length, hooks.onFinalize.mock.calls.length]).toEqual([1, 1]);
    expect(store.records).toEqual({});
  });

  it('is skipped once it has finished', async () => {
    const store = new RecordingStore();
    const run = (step: (chunk: number[]) => unknown) =>
      pull([[1, 2], [3], [], [4, 5]].map((tokens) => createArrival(tokens))).pipe(
        iterative(step, { checkpoint: store.createCheckpoint() }),
      );
    const interrupted = recordNotifications(run(([n]) => (n === 5 ? createPendingPromise() : n)));
    await stopWhenIdle(interrupted);
    const step = vi.fn(getFirst);
    expect([interrupted.values, await collectValues(run(step))]).toEqual([
      [[1, 2], [3], []],
      [[1, 2], [3], [], [4, 5]],
    ]);
    expect(step).toHaveBeenCalledOnce();
  });

  it('clears the checkpoint if all of it had finished', async () => {
    const store = new RecordingStore();
    const node = iterative(getFirst, { checkpoint: store.createCheckpoint() });
    await stopWhenIdle(recordNotifications(concat(of(createArrival([1, 2])), NEVER).pipe(node)));
    expect([await collectValues(of(createArrival([1, 2])).pipe(node)), store.records]).toEqual([
      [[1, 2]],
      {},
    ]);
  });

  it('stays truncated by ctx.final()', async () => {
    const store = new RecordingStore();
    const started: number[] = [];
    const run = (blockedInput: number) =>
      of(createArrival([1, 2, 3]), createArrival([4])).pipe(
        iterative(
          ([n]: number[], ctx) => {
            started.push(n!);
            if (n === 2) ctx.final();
            return n === blockedInput ? createPendingPromise() : n;
          },
          { checkpoint: store.createCheckpoint() },
        ),
      );
    await stopWhenIdle(recordNotifications(run(2)));
    await stopWhenIdle(recordNotifications(run(4)));
    expect(await collectValues(run(0))).toEqual([[1, 2], [4]]);
    expect([started, store.records]).toEqual([[1, 2, 2, 4, 4], {}]);
  });
});

describe('a replayed source', () => {
  it('emits one aggregate for an interleaved invocation, however many arrivals were waiting', async () => {
    const store = new RecordingStore();
    const run = (blockedInput: number) =>
      range(0, 200).pipe(
        map((n) => [n]),
        iterative(async ([n]) => (n === blockedInput ? createPendingPromise() : n), {
          interleave: true,
          checkpoint: store.createCheckpoint(),
        }),
      );
    await stopWhenIdle(recordNotifications(run(50)));
    await stopWhenIdle(recordNotifications(run(199)));
    expect(await collectValues(run(-1))).toEqual([createRange(0, 199)]);
  });

  it('keeps its checkpoint after a failure, and resumes at the failed partition', async () => {
    const store = new RecordingStore();
    const run = (step: (chunk: number[]) => number) =>
      collectValues(of([1, 2, 3]).pipe(iterative(step, { checkpoint: store.createCheckpoint() })));
    await expect(run(([n]) => (n === 2 ? throwValue(failure) : n!))).rejects.toBe(failure);
    expect(await run(([n]) => -n!)).toEqual([[1, -2, -3]]);
  });

  it('keeps its checkpoint after an error from upstream', async () => {
    const store = new RecordingStore();
    const node = iterative(getFirst, { checkpoint: store.createCheckpoint() });
    await expect(
      collectValues(
        concat(
          of([1]),
          throwError(() => failure),
        ).pipe(node),
      ),
    ).rejects.toBe(failure);
    expect(await collectValues(of([1], [2]).pipe(node))).toEqual([[1], [2]]);
  });

  it('produces the same chunks after its iterator threw inside a chunk', async () => {
    const store = new RecordingStore();
    function* tokens(failingInput: number) {
      for (const n of createRange(1, 6)) yield n === failingInput ? throwValue(failure) : n;
    }
    const node = iterative((chunk: number[]) => chunk.join(''), {
      chunkSize: 2,
      checkpoint: store.createCheckpoint(),
    });
    await expect(collectValues(of(tokens(4)).pipe(node))).rejects.toBe(failure);
    await expect(collectValues(of(tokens(2)).pipe(node))).rejects.toBe(failure);
    expect(await collectValues(of(tokens(0)).pipe(node))).toEqual([['12', '34', '56']]);
  });

  it('replies to a sender that resends a failed input and awaits each reply', async () => {
    const store = new RecordingStore();
    const run = async (failingInput: number) => {
      const flow = start(
        iterative(([n]: number[]) => (n === failingInput ? throwValue(failure) : n), {
          checkpoint: store.createCheckpoint(),
        }),
      );
      const replies = [];
      for (const n of [1, 2, 3]) replies.push(await flow.send([n]).catch(() => 'failed'));
      await flow.drain();
      return replies;
    };
    expect(await run(2)).toEqual([[1], 'failed', [3]]);
    expect([await run(0), store.records]).toEqual([[[], [2], []], {}]);
  });

  it('replies to an awaiting sender while its streamed invocation has other stored arrivals', async () => {
    const store = new RecordingStore();
    const run = async (branch: (n: number) => unknown) => {
      const background = fork(branch);
      const flow = start(
        parallel(
          ([n]: number[], ctx) => (n === 0 ? createPendingPromise() : ctx.send(background, n!).then(() => n)),
          {
            interleave: true,
            output: 'each',
            checkpoint: store.createCheckpoint(),
          },
        ),
      );
      void flow.send([0]);
      const replies = [await flow.send([1]), await flow.send([2])];
      await stopWhenIdle({ unsubscribe: flow.stop });
      return replies;
    };
    expect([await run(createPendingPromise), await run(String)]).toEqual([
      [[1], [2]],
      [[1], [2]],
    ]);
  });

  it('counts handled failures across a restart', async () => {
    const store = new RecordingStore();
    const run = (blockedInput: number) =>
      of([1, 2]).pipe(
        iterative(([n]) => (n === blockedInput ? createPendingPromise() : throwValue(failure)), {
          onError: () => 0,
          maxFailures: 1,
          checkpoint: store.createCheckpoint(),
        }),
      );
    await stopWhenIdle(recordNotifications(run(2)));
    await expect(collectValues(run(0))).rejects.toBe(failure);
  });

  it('reports only the remaining work to a monitor', async () => {
    const store = new RecordingStore();
    const monitor = createMonitor();
    const checkpoint = store.createCheckpoint();
    await stopWhenIdle(
      recordNotifications(
        of([1], [2, 3, 4]).pipe(iterative(([n]) => (n === 3 ? createPendingPromise() : n), { checkpoint })),
      ),
    );
    await collectValues(of([1], [2, 3, 4]).pipe(iterative(getFirst, { checkpoint, monitor })));
    expect(getCurrentValue(monitor.stats$)).toEqual({
      waiting: 0,
      running: 0,
      completed: 2,
      failed: 0,
      dropped: 0,
    });
  });

  it('stores a number of records that does not grow with the input', async () => {
    const getMaxRecordCount = async (count: number) => {
      const store = new RecordingStore();
      let maxRecordCount = 0;
      const step = async () =>
        void (maxRecordCount = Math.max(maxRecordCount, Object.keys(store.records).length));
      const arrivals = range(0, count).pipe(map((n) => [n]));
      await collectValues(
        arrivals.pipe(
          parallel(step, {
            interleave: true,
            maxConcurrency: 4,
            output: 'each',
            checkpoint: store.createCheckpoint(),
          }),
        ),
      );
      return maxRecordCount;
    };
    expect(await getMaxRecordCount(5000)).toBeLessThanOrEqual(await getMaxRecordCount(500));
  });
});

describe('live arrivals', () => {
  it('are restored in order, each with its input, metadata and provenance', async () => {
    const store = new RecordingStore();
    const runs: [number, unknown, unknown, Provenance][] = [];
    const node = (respond: (n: number) => unknown) =>
      iterative(
        ofType(Number),
        ([n], { common, meta, provenance }) => {
          runs.push([n!, common, meta, provenance]);
          return respond(n!);
        },
        { interleave: true, checkpoint: store.createCheckpoint('live', ON_EMIT) },
      );
    const before = start(node((n) => (n === 2 ? createPendingPromise() : n)));
    void before.send([1, 2, 'old'], { meta: { at: new Date(5) } });
    void before.send([3, 'new']);
    await stopWhenIdle({ unsubscribe: before.stop });
    expect(await collectValues(of([4]).pipe(node((n) => n)))).toEqual([[1, 2, 3, 4]]);
    expect(runs[2]).toEqual(runs[1]);
    expect(runs.slice(2).map(([n, common, meta, { arrival }]) => [n, common, meta, arrival])).toEqual([
      [2, ['old'], { at: new Date(5) }, 0],
      [3, ['new'], {}, 1],
      [4, [], {}, 2],
    ]);
    expect(new Set(runs.map(([, , , { id }]) => id)).size).toBe(4);
    expect(store.records).toEqual({});
  });

  it('are unaffected by a later mutation by their sender', async () => {
    const store = new RecordingStore();
    const source = new Subject<number[]>();
    const interrupted = recordNotifications(
      source.pipe(iterative(createPendingPromise, { checkpoint: store.createCheckpoint('live', ON_EMIT) })),
    );
    const arrival = [1];
    source.next(arrival);
    arrival[0] = 2;
    await stopWhenIdle(interrupted);
    expect(
      await collectValues(
        EMPTY.pipe(iterative(getFirst, { checkpoint: store.createCheckpoint('live', ON_EMIT) })),
      ),
    ).toEqual([[1]]);
  });

  it('keep the tokens that select returned before the restart', async () => {
    const checkpoint = new RecordingStore().createCheckpoint('live', ON_EMIT);
    const fileNames = ['a', 'b', 'c'];
    const node = (blockedInput: string) =>
      iterative(
        (_: string) => fileNames,
        ([name]) => (name === blockedInput ? createPendingPromise() : name),
        { checkpoint },
      );
    await stopWhenIdle(recordNotifications(of('inbox').pipe(node('b'))));
    fileNames.shift();
    expect(await collectValues(EMPTY.pipe(node('')))).toEqual([['a', 'b', 'c']]);
  });

  it.each<[string, () => Iterable<number>, unknown]>([
    [
      'yields different tokens',
      () => new Set([7]),
      expect.objectContaining({ code: 'CHECKPOINT_INPUT_CHANGED' }),
    ],
    ['throws', () => throwValue(failure), failure],
    ['throws during iteration', () => ({ [Symbol.iterator]: () => throwValue(failure) }), failure],
  ])('fail individually if their lazy source now %s', async (_, readTokens, error) => {
    const checkpoint = new RecordingStore().createCheckpoint('live', ON_EMIT);
    await stopWhenIdle(
      recordNotifications(
        of(1, 2).pipe(iterative((n: number) => new Set([n]), createPendingPromise, { checkpoint })),
      ),
    );
    const node = iterative((n: number) => (n === 1 ? readTokens() : new Set([n])), getFirst, { checkpoint });
    expect(await collectValues(EMPTY.pipe(tryCatch(node, (cause) => cause)))).toEqual([error, [2]]);
  });

  it('do not start, and are not accepted, before they are stored', async () => {
    const store = new RecordingStore();
    const step = vi.fn(getFirst);
    let readCount = 0;
    function* source() {
      while (readCount < 2) yield [++readCount];
    }
    store.blockWrites();
    const result = recordNotifications(
      pull(source()).pipe(iterative(step, { checkpoint: store.createCheckpoint('live', ON_EMIT) })),
    );
    await flushTasks();
    expect([readCount, step.mock.calls]).toEqual([1, []]);
    await store.unblockWrites();
    expect(result).toMatchObject({ values: [[1], [2]], state: 'completed' });
  });

  it('are deleted when their signal aborts, even before the checkpoint is open', async () => {
    const store = new RecordingStore();
    const flow = start(
      iterative(createPendingPromise, { checkpoint: store.createCheckpoint('live', ON_EMIT) }),
    );
    const [early, late] = [new AbortController(), new AbortController()];
    const sends = [early, late, undefined].map((controller, n) =>
      trackPromise(flow.send([n], { signal: controller?.signal })),
    );
    early.abort();
    await flushTasks();
    late.abort();
    await stopWhenIdle({ unsubscribe: flow.stop });
    expect(sends.map(({ state }) => state)).toEqual(['rejected', 'rejected', 'rejected']);
    expect(
      await collectValues(
        EMPTY.pipe(iterative(getFirst, { checkpoint: store.createCheckpoint('live', ON_EMIT) })),
      ),
    ).toEqual([[2]]);
  });

  it('report errors after a restart to the subscriber or errorLog, and stay stored until a tryCatch handles them', async () => {
    const store = new RecordingStore();
    const checkpoint = store.createCheckpoint('live', ON_EMIT);
    await stopWhenIdle(
      recordNotifications(concat(of([1]), NEVER).pipe(iterative(createPendingPromise, { checkpoint }))),
    );
    const failing = iterative(() => throwValue(failure), { checkpoint });
    await expect(collectValues(EMPTY.pipe(failing))).rejects.toBe(failure);
    const errorLog = vi.fn();
    await start(tryCatch(failing, throwValue), { errorLog }).drain();
    expect(errorLog.mock.calls).toEqual([[failure, [1], expect.anything()]]);
    expect(await collectValues(EMPTY.pipe(tryCatch(failing, (error, input) => [error, input])))).toEqual([
      [failure, [1]],
    ]);
    expect(store.records).toEqual({});
  });
});

describe.each(['live', 'replayed'] as const)('a failed arrival of a %s source', (source) => {
  it('is deleted only when a tryCatch has handled its error', async () => {
    const store = new RecordingStore();
    const rethrowing = tryCatch(
      iterative(() => throwValue(failure), { checkpoint: store.createCheckpoint(source, ON_EMIT) }),
      throwValue,
    );
    expect(await collectValues(of([1]).pipe(tryCatch(rethrowing, () => 'dead letter')))).toEqual([
      'dead letter',
    ]);
    expect(store.records).toEqual({});
    await expect(collectValues(of([1]).pipe(rethrowing))).rejects.toBe(failure);
    expect(store.records).toHaveProperty(['/arrivals/0']);
  });
});

describe.each(['live', 'replayed'] as const)('a crawler with a %s source', (source) => {
  it('restores its self-sends, and does not duplicate them', async () => {
    const store = new RecordingStore();
    const createCrawler = (blockedInput: number) => {
      const node: Node<number[], number[], number[]> = iterative(
        async ([n]: number[], ctx) => {
          if (n! < 4) await Promise.all([ctx.send(node, [2 * n!]), ctx.send(node, [2 * n! + 1])]);
          return n === blockedInput ? createPendingPromise() : n!;
        },
        { interleave: true, checkpoint: store.createCheckpoint(source, ON_EMIT) },
      );
      return node;
    };
    await stopWhenIdle(recordNotifications(of([1]).pipe(createCrawler(2))));
    expect(await collectValues((source === 'live' ? EMPTY : of([1])).pipe(createCrawler(0)))).toEqual([
      createRange(1, 7),
    ]);
    expect(store.records).toEqual({});
  });
});
