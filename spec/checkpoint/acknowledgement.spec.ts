import { batch, fork, iterative, parallel, start, tryCatch, type Context } from 'rx-activity';
import {
  bufferCount,
  concat,
  concatMap,
  count,
  EMPTY,
  filter,
  identity,
  map,
  mergeAll,
  NEVER,
  of,
  pipe,
  tap,
  toArray,
  type OperatorFunction,
} from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import {
  collectValues,
  recordNotifications,
  flushTasks,
  ManualStep,
  createPendingPromise,
  throwValue,
  createRange,
} from '../support/index.ts';
import { stopWhenIdle, RecordingStore, ON_EMIT } from './recording-store.ts';

const error = new Error('failed');
const getFirst = ([n]: number[]) => n!;
const blockAt = (blockedInput: number) => (chunk: number[]) =>
  chunk[0] === blockedInput ? createPendingPromise() : getFirst(chunk);
const streamRows = (store: RecordingStore, step: (chunk: number[]) => unknown, rowCount = 6) =>
  of(createRange(1, rowCount)).pipe(
    iterative(step, { output: 'each', checkpoint: store.createCheckpoint() }),
    map(Number),
  );

describe('with a replayed source, an output that no node received', () => {
  it.each<
    [string, (save: (rows: number | number[]) => Promise<unknown>) => OperatorFunction<number, unknown>]
  >([
    ['concatMap', (save) => concatMap(save)],
    ['bufferCount before a fork', (save) => pipe(bufferCount(4), fork(save))],
    ['toArray before a fork', (save) => pipe(toArray(), fork(save))],
    [
      'bufferCount between two forks',
      (save) =>
        pipe(
          fork((n: number) => n),
          bufferCount(4),
          fork(save),
        ),
    ],
  ])('is not lost inside %s', async (_, createSink) => {
    const store = new RecordingStore();
    const saved: number[] = [];
    await stopWhenIdle(
      recordNotifications(streamRows(store, blockAt(6)).pipe(createSink(createPendingPromise))),
    );
    await collectValues(
      streamRows(store, getFirst).pipe(createSink(async (rows) => void saved.push(...[rows].flat()))),
    );
    expect([saved.toSorted(), store.records]).toEqual([createRange(1, 6), {}]);
  });

  it('is emitted again first, without running its partition, after any number of restarts', async () => {
    const store = new RecordingStore();
    for (const blockedInput of [3, 3, 5])
      await stopWhenIdle(recordNotifications(streamRows(store, blockAt(blockedInput))));
    const step = vi.fn(getFirst);
    expect(await collectValues(streamRows(store, step))).toEqual(createRange(1, 6));
    expect(step.mock.calls.map(([chunk]) => chunk)).toEqual([[5], [6]]);
  });

  it('is emitted again as it was, although a subscriber changed it after the emission', async () => {
    const store = new RecordingStore();
    const run = (blockedInput: number) =>
      of([1, 2]).pipe(
        iterative(([n]) => (n === blockedInput ? createPendingPromise() : { n }), {
          output: 'each',
          checkpoint: store.createCheckpoint(),
        }),
      );
    const first = recordNotifications(
      run(2).pipe(concatMap(async (row) => Object.assign(await Promise.resolve(row), { n: 0 }))),
    );
    await stopWhenIdle(first);
    expect(await collectValues(run(0))).toEqual([{ n: 1 }, { n: 2 }]);
  });

  it.each<[string, OperatorFunction<{ n: number }, unknown>, number[]]>([
    ['no node follows', identity, [1, 2, 3, 4]],
    [
      'a buffer precedes the next node',
      pipe(
        bufferCount(5),
        fork((rows) => rows),
        mergeAll(),
      ),
      [1, 2, 3, 4],
    ],
    [
      'the next node received the earlier outputs',
      pipe(
        filter(({ n }) => n === 10),
        fork((row) => row),
      ),
      [2, 3, 4],
    ],
  ])(
    'is emitted again as it was, although an operator mutated it synchronously and %s',
    async (_, next, expected) => {
      const store = new RecordingStore();
      const emitted: number[] = [];
      const run = (blockedInput: number) =>
        of([1, 2, 3, 4]).pipe(
          iterative(([n]) => (n === blockedInput ? createPendingPromise() : { n: n! }), {
            output: 'each',
            checkpoint: store.createCheckpoint(),
          }),
          tap((row) => {
            emitted.push(row.n);
            row.n *= 10;
          }),
          next,
        );
      await stopWhenIdle(recordNotifications(run(4)));
      emitted.length = 0;
      await collectValues(run(0));
      expect([emitted.toSorted(), store.records]).toEqual([expected, {}]);
    },
  );

  it('is not encoded while the next node receives every output', async () => {
    class Row {}
    const encode = vi.fn(() => 0);
    const checkpoint = new RecordingStore().createCheckpoint('replayed', {
      classes: { Row: { class: Row, encode, decode: () => new Row() } },
    });
    await collectValues(
      of(createRange(1, 10)).pipe(
        iterative(() => new Row(), { output: 'each', checkpoint }),
        fork(String),
      ),
    );
    expect(encode).toHaveBeenCalledOnce();
  });

  it('keeps a series of empty aggregates until each of them is acknowledged', async () => {
    const store = new RecordingStore();
    const run = (blockedInput: number) =>
      of([1], [2], [3], [4]).pipe(
        iterative(([n]) => (n === blockedInput ? createPendingPromise() : undefined), {
          checkpoint: store.createCheckpoint(),
        }),
      );
    await stopWhenIdle(recordNotifications(run(4)));
    let callCount = 0;
    await stopWhenIdle(
      recordNotifications(run(4).pipe(fork(() => (callCount++ === 0 ? 0 : createPendingPromise())))),
    );
    expect(await collectValues(run(0))).toEqual([[], [], [], []]);
  });

  it('makes its partition run again if it cannot be stored', async () => {
    const store = new RecordingStore();
    const run = (step: (chunk: number[]) => unknown) =>
      of([1, 2], [3]).pipe(
        iterative(step, { output: 'each', checkpoint: store.createCheckpoint() }),
        count(),
      );
    await stopWhenIdle(
      recordNotifications(run(([n]) => (n === 3 ? createPendingPromise() : n === 1 ? () => n : n))),
    );
    const step = vi.fn(
      ([n]: number[]) =>
        () =>
          n,
    );
    expect([await collectValues(run(step)), store.records]).toEqual([[3], {}]);
    expect(step.mock.calls.map(([chunk]) => chunk)).toEqual([[1], [3]]);
  });

  it('is kept if its partition failed afterwards and a tryCatch handled the error', async () => {
    const store = new RecordingStore();
    const run = (blockedInput: number) => {
      async function* step([n]: number[]) {
        if (n === blockedInput) await createPendingPromise();
        yield n;
        if (n === 1) throw error;
      }
      return of([1], [2]).pipe(
        tryCatch(iterative(step, { output: 'each', checkpoint: store.createCheckpoint() }), () => 'handled'),
      );
    };
    await stopWhenIdle(recordNotifications(run(2)));
    expect(await collectValues(run(0))).toEqual([1, 'handled', 2]);
  });

  it('is emitted again with backpressure, and is released once a node has received it', async () => {
    const store = new RecordingStore();
    await stopWhenIdle(recordNotifications(streamRows(store, blockAt(6))));
    const sink = new ManualStep();
    const step = vi.fn(getFirst);
    const second = recordNotifications(
      streamRows(store, step).pipe(fork(sink.step, { maxParallelTasks: 1 })),
    );
    await sink.finish(1, 2);
    expect([sink.started, step.mock.calls]).toEqual([[1, 2, 3], []]);
    await stopWhenIdle(second);
    expect(await collectValues(streamRows(store, getFirst))).toEqual([3, 4, 5, 6]);
  });

  it('is not emitted again if the input has changed', async () => {
    const store = new RecordingStore();
    await stopWhenIdle(recordNotifications(streamRows(store, blockAt(6))));
    const changed = recordNotifications(streamRows(store, getFirst, 7));
    await flushTasks();
    expect(changed).toMatchObject({ values: [], error: { code: 'CHECKPOINT_INPUT_CHANGED' } });
  });

  it("is released at once with acknowledge: 'onEmit'", async () => {
    const checkpoint = new RecordingStore().createCheckpoint('replayed', ON_EMIT);
    const run = (blockedInput: number) =>
      of([1, 2, 3]).pipe(iterative(blockAt(blockedInput), { output: 'each', checkpoint }));
    await stopWhenIdle(recordNotifications(run(3)));
    expect(await collectValues(run(0))).toEqual([3]);
  });

  it.each<[string, (store: RecordingStore, rowCount: number) => ReturnType<typeof streamRows>]>([
    [
      'outputs that settle in a node',
      (store, rowCount) =>
        streamRows(
          store,
          (chunk) => (chunk[0] === rowCount ? createPendingPromise() : chunk[0]),
          rowCount,
        ).pipe(fork((n) => n)),
    ],
    [
      'empty aggregates',
      (store, rowCount) =>
        of(...createRange(1, rowCount).map((n) => [n])).pipe(
          iterative(([n]) => (n === rowCount ? createPendingPromise() : undefined), {
            checkpoint: store.createCheckpoint(),
          }),
          count(),
        ),
    ],
  ])('does not grow the checkpoint for %s', async (_, run) => {
    const [small, large] = [new RecordingStore(), new RecordingStore()];
    await stopWhenIdle(recordNotifications(run(small, 10)));
    await stopWhenIdle(recordNotifications(run(large, 100)));
    expect(Object.keys(large.records)).toHaveLength(Object.keys(small.records).length);
  });
});

describe('with a live source in a pipe, an output that no node received', () => {
  it.each<[string, OperatorFunction<number, unknown>]>([
    ['the subscriber', map(String)],
    ['concatMap', concatMap(createPendingPromise)],
    [
      'bufferCount between two forks',
      pipe(
        fork((n: number) => n),
        bufferCount(2),
        fork(createPendingPromise),
      ),
    ],
  ])('fails the flow and stays stored if it goes to %s', async (_, sink) => {
    const node = iterative(getFirst, {
      output: 'each',
      checkpoint: new RecordingStore().createCheckpoint('live'),
    });
    const result = recordNotifications(concat(of([1]), NEVER).pipe(node, sink));
    await flushTasks();
    expect(result.error).toMatchObject({ code: 'CHECKPOINT_UNACKNOWLEDGED' });
    expect((result.error as Error).message).toMatch(/fork\(save\).*acknowledge: 'onEmit'/);
    expect(
      await collectValues(
        EMPTY.pipe(
          node,
          fork((n) => n),
        ),
      ),
    ).toEqual([1]);
  });

  it('is no error if it is an empty aggregate', async () => {
    const store = new RecordingStore();
    expect(
      await collectValues(
        of([1], [2]).pipe(iterative(() => {}, { checkpoint: store.createCheckpoint('live') })),
      ),
    ).toEqual([[], []]);
    expect(store.records).toEqual({});
  });
});

describe('the output of resumed work in a started flow', () => {
  async function storeInputs(store: RecordingStore) {
    const flow = start(parallel(createPendingPromise, { checkpoint: store.createCheckpoint('live') }));
    void flow.send([1]);
    void flow.send([2]);
    await stopWhenIdle({ unsubscribe: flow.stop });
  }
  const resume = (store: RecordingStore) =>
    start(parallel(getFirst, { checkpoint: store.createCheckpoint('live') }));

  it('goes to the first subscriber of output$, and stays stored until then', async () => {
    const store = new RecordingStore();
    await storeInputs(store);
    await stopWhenIdle({ unsubscribe: resume(store).stop });
    const flow = resume(store);
    expect(await flow.send([3])).toEqual([3]);
    const [first, second] = [recordNotifications(flow.output$), recordNotifications(flow.output$)];
    await flow.drain();
    expect([first.values, second.values, store.records]).toEqual([[[1], [2]], [], {}]);
  });

  it('is released by the drain if output$ has no subscriber', async () => {
    const store = new RecordingStore();
    await storeInputs(store);
    const flow = resume(store);
    await flushTasks();
    await flow.drain();
    expect(store.records).toEqual({});
  });
});

describe('provenance.id downstream of a checkpoint', () => {
  type Step = (input: unknown, ctx: Context) => unknown;
  const toPair = (n: number) => [n, n + 10];

  it.each<[string, (step: Step) => OperatorFunction<number, unknown>]>([
    ['a fork', (step) => fork(step)],
    ['a fork in tryCatch', (step) => tryCatch(fork(step), throwValue)],
    ['a batch', (step) => batch(toPair, fork(step), { commit() {}, maxOpen: 6 })],
    ['a fork after mergeAll', (step) => pipe(map(toPair), mergeAll(), fork(step, { maxParallelTasks: 12 }))],
    [
      'a fork after a parallel',
      (step) => pipe(parallel(toPair, getFirst, { output: 'each' }), fork(step, { maxParallelTasks: 12 })),
    ],
  ])('is unique, and the same after a resume, in %s', async (_, createNode) => {
    const store = new RecordingStore();
    const [before, after] = [new Map<string, string>(), new Map<string, string>()];
    await stopWhenIdle(
      recordNotifications(
        streamRows(store, getFirst, 3).pipe(
          createNode(
            (input, { provenance }) => (before.set(String(input), provenance.id), createPendingPromise()),
          ),
        ),
      ),
    );
    await collectValues(
      streamRows(store, getFirst, 3).pipe(
        createNode((input, { provenance }) => void after.set(String(input), provenance.id)),
      ),
    );
    expect(after).toEqual(before);
    expect(new Set(after.values()).size).toBe(after.size);
    expect(after.size).toBeGreaterThanOrEqual(3);
  });

  it('follows the input, although the node between emits in another order', async () => {
    const store = new RecordingStore();
    const run = async (order: number[]) => {
      const middle = new ManualStep<number[]>();
      const ids = new Map<unknown, string>();
      const flow = recordNotifications(
        streamRows(store, getFirst, 1).pipe(
          parallel(toPair, middle.step, { output: 'each' }),
          fork(([n], { provenance }) => (ids.set(n, provenance.id), createPendingPromise())),
        ),
      );
      await middle.finish(...order.map((n) => [n]));
      await stopWhenIdle(flow);
      return ids;
    };
    expect(await run([1, 11])).toEqual(await run([11, 1]));
  });
});
