import { batch, fork, iterative, parallel, start, tryCatch, type Context } from 'rx-activity';
import { EMPTY, map, of, range, Subject, take, tap, type OperatorFunction } from 'rxjs';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import {
  collectValues,
  recordNotifications,
  flushTasks,
  createPendingPromise,
  captureConsoleErrors,
  throwValue,
  createRange,
  trackPromise,
} from '../support/index.ts';
import { stopWhenIdle, RecordingStore, ON_EMIT } from './recording-store.ts';

const failure = new Error('failed');
const getFirst = ([n]: number[]) => n!;
const createStream = (
  store: RecordingStore,
  step: (chunk: number[], ctx: Context) => unknown = getFirst,
  count = 4,
) =>
  of(createRange(1, count)).pipe(
    iterative(step, { output: 'each', checkpoint: store.createCheckpoint() }),
    map(Number),
  );
const blockAt2 = (n: number) => (n === 2 ? createPendingPromise() : n);

describe('streamed output', () => {
  it.each<[string, OperatorFunction<number, unknown>, number[]]>([
    ['a fork', fork(blockAt2), [2]],
    [
      'a fork after a fork',
      (source) =>
        source.pipe(
          fork((n) => n),
          fork(blockAt2),
        ),
      [2],
    ],
    [
      "a fork after an interleaved node's aggregate",
      (source) =>
        source.pipe(
          map((n) => [n]),
          parallel(async ([n]) => n, { interleave: true }),
          fork(createPendingPromise),
        ),
      [1, 2, 3, 4],
    ],
    ['a branch that a fork forwarded', fork((n, ctx) => ctx.send(fork(blockAt2), n)), [2]],
    ['an uncommitted batch', batch((n) => [n], String, { commit: ([n]) => blockAt2(n!) }), [2, 3, 4]],
  ])('is emitted again if it had not settled in %s', async (_, next, expected) => {
    const store = new RecordingStore();
    await stopWhenIdle(recordNotifications(createStream(store).pipe(next)));
    expect(await collectValues(createStream(store))).toEqual(expected);
  });

  it('is emitted again if the next node failed with an unhandled error', async () => {
    captureConsoleErrors();
    const store = new RecordingStore();
    const next = fork((n: number) => (n === 2 ? throwValue(failure) : n));
    await expect(collectValues(createStream(store).pipe(next))).rejects.toMatchObject({
      name: 'UnhandledErrors',
    });
    expect(await collectValues(createStream(store))).toEqual([2]);
  });

  it('is acknowledged if the next node handled its error, or unsubscribed from an inner pipe', async () => {
    const store = new RecordingStore();
    const inner = (n: number) =>
      range(0, 3).pipe(
        iterative(
          (m) => [m],
          () => n,
        ),
        take(1),
      );
    await collectValues(
      createStream(store).pipe(
        iterative(
          (n) => [n],
          ([n]) => inner(n!),
        ),
        fork(throwValue, { onError: () => 0 }),
      ),
    );
    expect(store.records).toEqual({});
  });

  it('is emitted again if it was in the reorder buffer when an earlier partition failed', async () => {
    const store = new RecordingStore();
    const run = (step: (chunk: number[]) => unknown) =>
      collectValues(
        of([1, 2, 3]).pipe(parallel(step, { output: 'ordered', checkpoint: store.createCheckpoint() })),
      );
    await expect(run(([n]) => (n === 1 ? flushTasks().then(() => throwValue(failure)) : n))).rejects.toBe(
      failure,
    );
    expect(await run(getFirst)).toEqual([1, 2, 3]);
  });

  it.each(['live', 'replayed'] as const)(
    'is acknowledged when a %s checkpoint downstream has stored it',
    async (source) => {
      const [upstream, downstream] = [new RecordingStore(), new RecordingStore()];
      const run = (save: (n: number) => unknown) =>
        createStream(upstream).pipe(
          map((n) => [n]),
          iterative(getFirst, { output: 'each', checkpoint: downstream.createCheckpoint(source) }),
          fork(save),
        );
      await stopWhenIdle(recordNotifications(run(blockAt2)));
      expect(upstream.records).toEqual({});
      expect(
        await collectValues(
          EMPTY.pipe(
            iterative(getFirst, { output: 'each', checkpoint: downstream.createCheckpoint(source) }),
            fork((n) => n),
          ),
        ),
      ).toEqual([2]);
      expect(downstream.records).toEqual({});
    },
  );

  it('does not deadlock in a cycle', async () => {
    const store = new RecordingStore();
    const source = new Subject<number[]>();
    const node = iterative(getFirst, { output: 'each', checkpoint: store.createCheckpoint('live', ON_EMIT) });
    const result = recordNotifications(
      source.pipe(
        node,
        tap((n) => (n < 5 ? source.next([n + 1]) : source.complete())),
      ),
    );
    source.next([1]);
    await flushTasks();
    expect([result.values, result.state, store.records]).toEqual([createRange(1, 5), 'completed', {}]);
  });
});

describe('an arrival whose error a tryCatch has handled', () => {
  it.each([1, 'dead letter'])('stays until its output %o has settled', async (blockedOutput) => {
    const store = new RecordingStore();
    const node = iterative(([n]: number[]) => (n === 2 ? throwValue(failure) : n), {
      output: 'each',
      checkpoint: store.createCheckpoint(),
    });
    const outputs$ = of([1, 2]).pipe(tryCatch(node, () => 'dead letter'));
    await stopWhenIdle(
      recordNotifications(
        outputs$.pipe(fork((output) => (output === blockedOutput ? createPendingPromise() : output))),
      ),
    );
    expect(await collectValues(outputs$)).toContain(blockedOutput);
    expect(store.records).toEqual({});
  });
});

describe('a partition', () => {
  it('runs again if a branch that it forked had not ended', async () => {
    const store = new RecordingStore();
    const branch = fork(blockAt2);
    await stopWhenIdle(
      recordNotifications(createStream(store, ([n], ctx) => ctx.send(branch, n!).then(() => undefined))),
    );
    expect(await collectValues(createStream(store))).toEqual([2]);
  });
});

describe('an aggregate', () => {
  it('is written once for each result', async () => {
    const store = new RecordingStore();
    await collectValues(
      of(createRange(1, 500)).pipe(
        iterative(async ([n]) => `result ${n}`, { checkpoint: store.createCheckpoint() }),
      ),
    );
    const results = store.writes.flatMap((changes) =>
      [...changes.values()].filter((text) => text?.includes('result')),
    );
    expect(results.length).toBeGreaterThan(400);
    expect(new Set(results).size).toBe(results.length);
    expect(store.writes.length).toBeLessThan(250);
  });
});

describe('a store', () => {
  it('that is slow stops new runs after 64 have finished unsaved', async () => {
    const store = new RecordingStore();
    const result = recordNotifications(
      createStream(store, ([n]) => (n === 1 && store.blockWrites(), n), 100),
    );
    await flushTasks();
    expect(result.values).toHaveLength(64);
    await store.unblockWrites();
    expect(result).toMatchObject({ values: createRange(1, 100), state: 'completed' });
  });

  it('that fails stops the flow, and keeps what was accepted', async () => {
    const store = new RecordingStore();
    const checkpoint = store.createCheckpoint('live', ON_EMIT);
    const flow = start(iterative(createPendingPromise, { checkpoint }));
    const accepted = trackPromise(flow.send([1]));
    await flushTasks();
    store.blockWrites();
    const rejected = trackPromise(flow.send([2]));
    await flushTasks();
    await store.unblockWrites(failure);
    const error = { name: 'CheckpointError', code: 'CHECKPOINT_STORE_FAILED', cause: failure };
    expect(rejected.error).toMatchObject(error);
    await expect(flow.send([3])).rejects.toMatchObject({ name: 'FlowClosedError', cause: error });
    flow.stop();
    await flushTasks();
    expect(accepted.state).toBe('rejected');
    expect(await collectValues(EMPTY.pipe(iterative(getFirst, { checkpoint })))).toEqual([[1]]);
  });

  it('that never completes the write of a stopped flow does not block the next flow', async () => {
    vi.useFakeTimers();
    onTestFinished(() => void vi.useRealTimers());
    const store = new RecordingStore();
    store.blockWrites();
    await stopWhenIdle(recordNotifications(createStream(store)));
    store.barrier = undefined;
    const result = recordNotifications(createStream(store));
    await vi.advanceTimersByTimeAsync(2000);
    await flushTasks();
    expect(result).toMatchObject({ values: createRange(1, 4), state: 'completed' });
  });

  it('that cannot be opened is reported, even without a subscriber', async () => {
    const printed = captureConsoleErrors();
    const store = new RecordingStore();
    store.open = () => Promise.reject(failure);
    const flow = start(iterative(getFirst, { checkpoint: store.createCheckpoint('live') }));
    await flushTasks();
    expect(printed).toMatchObject([{ code: 'CHECKPOINT_STORE_FAILED', cause: failure }]);
    await expect(flow.drain()).rejects.toBe(printed[0]);
  });
});
