import { DefinitionError, fork, iterative, pull } from 'rx-activity';
import {
  bufferCount,
  concat,
  concatMap,
  from,
  of,
  Subject,
  switchMap,
  takeUntil,
  tap,
  type Observable,
} from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import { RecordingStore } from '../checkpoint/recording-store.ts';
import {
  collectValues,
  createCounter,
  createDeferred,
  createRange,
  flushTasks,
  ManualStep,
  recordNotifications,
  toAsyncGenerator,
  waitUntilAborted,
} from '../support/index.ts';

const error = new Error('failed');

/** An async iterator whose read and close the test settles. */
function createManualSource() {
  const read = createDeferred<IteratorResult<string>>();
  const close = createDeferred<IteratorResult<string>>();
  const iterator = { next: vi.fn(() => read.promise), return: vi.fn(() => close.promise) };
  return { read, close, iterator, source: { [Symbol.asyncIterator]: () => iterator } };
}

describe('the signal of pull', () => {
  it('processes the message of a pending destructive read, and completes after the source has closed', async () => {
    const { read, close, iterator, source } = createManualSource();
    const controller = new AbortController();
    const result = recordNotifications(
      pull(source, { signal: controller.signal }).pipe(fork(async (message) => message)),
    );
    controller.abort();
    await flushTasks();
    expect(iterator.return).not.toHaveBeenCalled();
    read.resolve({ done: false, value: 'message' });
    await flushTasks();
    expect(result).toMatchObject({ values: ['message'], state: 'open' });
    close.resolve({ done: true, value: undefined });
    await flushTasks();
    expect(result.state).toBe('completed');
    expect([iterator.next.mock.calls.length, iterator.return.mock.calls.length]).toEqual([1, 1]);
  });

  it('closes a paused source, and the accepted work drains', async () => {
    const counter = createCounter();
    const controller = new AbortController();
    const manual = new ManualStep();
    const values = collectValues(
      pull(counter, { signal: controller.signal }).pipe(fork(manual.step, { maxParallelTasks: 2 })),
    );
    controller.abort();
    await manual.finishAll();
    expect(await values).toEqual([1, 2, 3]);
    expect(counter).toMatchObject({ reads: 3, closes: 1 });
  });

  it('ends a synchronous source synchronously, from an operator or from the source', () => {
    const [first, second] = [new AbortController(), new AbortController()];
    const source$ = pull(createCounter(), { signal: first.signal }).pipe(
      tap((value) => value === 2 && first.abort()),
    );
    expect(recordNotifications(source$)).toMatchObject({ values: [1, 2], state: 'completed' });
    function* abortInRead() {
      second.abort();
      yield* [1, 2];
    }
    expect(recordNotifications(pull(abortInRead(), { signal: second.signal }))).toMatchObject({
      values: [1],
      state: 'completed',
    });
  });

  it('reads nothing if it is already aborted, and awaits the cancellation of a web stream', async () => {
    const cancellation = createDeferred();
    const underlyingSource = { pull: vi.fn(), cancel: vi.fn(() => cancellation.promise) };
    const stream = new ReadableStream(underlyingSource, { highWaterMark: 0 });
    const result = recordNotifications(pull(stream, { signal: AbortSignal.abort() }));
    await flushTasks();
    expect(result.state).toBe('open');
    cancellation.resolve();
    await flushTasks();
    expect(result).toMatchObject({ values: [], state: 'completed' });
    expect(underlyingSource.pull).not.toHaveBeenCalled();
    expect(stream.locked).toBe(false);
  });

  it('delivers the pending chunk of a web stream', async () => {
    const controller = new AbortController();
    const { readable, writable } = new TransformStream<string, string>();
    const values = collectValues(pull(readable, { signal: controller.signal }));
    controller.abort();
    await writable.getWriter().write('chunk');
    expect(await values).toEqual(['chunk']);
  });

  it('completes if the pending read rejects with its reason', async () => {
    const controller = new AbortController();
    async function* receiveMessages() {
      yield await waitUntilAborted(controller.signal);
    }
    const values = collectValues(pull(receiveMessages(), { signal: controller.signal }));
    controller.abort();
    expect(await values).toEqual([]);
  });

  it.each(['read', 'close'] as const)('passes on another error of the %s', async (operation) => {
    const manual = createManualSource();
    const controller = new AbortController();
    const values = collectValues(pull(manual.source, { signal: controller.signal }));
    controller.abort();
    manual[operation].reject(error);
    manual.read.resolve({ done: false, value: 'message' });
    await expect(values).rejects.toBe(error);
  });

  it('removes its listener at the end of the source', async () => {
    const { signal } = new AbortController();
    const [add, remove] = [vi.spyOn(signal, 'addEventListener'), vi.spyOn(signal, 'removeEventListener')];
    expect(await collectValues(pull([1], { signal }))).toEqual([1]);
    expect(remove).toHaveBeenCalledExactlyOnceWith('abort', add.mock.calls[0]![1]);
  });

  it.each([
    [
      AbortSignal.abort(),
      'pull: the options must be an object such as { signal }, but are an instance of AbortSignal',
    ],
    [
      { signal: new AbortController() },
      'pull: signal must be an AbortSignal, but is an instance of AbortController',
    ],
    [{ singal: undefined }, 'pull: unknown option singal. Its only option is signal.'],
  ])('rejects wrong options: %#', (options, message) => {
    expect(() => pull([1], options as never)).toThrow(new DefinitionError(message));
  });

  it('ignores the index that an operator passes', async () => {
    expect(await collectValues(of([1], [2]).pipe(concatMap(pull)))).toEqual([1, 2]);
  });
});

describe('the signal of pull before a replayed checkpoint', () => {
  type CreateSource = (rows: number[], signal: AbortSignal) => Observable<number>;

  async function runImport(store: RecordingStore, createSource: CreateSource, lastRow: number) {
    const controller = new AbortController();
    if (lastRow === 0) controller.abort();
    const saved: number[] = [];
    await collectValues(
      createSource(createRange(1, 25), controller.signal).pipe(
        tap((row) => row === lastRow && controller.abort()),
        bufferCount(10),
        iterative((rows) => void saved.push(...rows), {
          chunkSize: 10,
          checkpoint: store.createCheckpoint(),
        }),
      ),
    );
    return saved;
  }

  it.each<[string, CreateSource]>([
    ['an array', (rows, signal) => pull(rows, { signal })],
    ['an async generator', (rows, signal) => pull(toAsyncGenerator(rows), { signal })],
    [
      'a later subscription',
      (rows, signal) => from(Promise.resolve()).pipe(switchMap(() => pull(rows, { signal }))),
    ],
    [
      'concat',
      (rows, signal) => concat(pull(rows.slice(0, 15), { signal }), pull(rows.slice(15), { signal })),
    ],
    ['concat with an empty pull', (rows, signal) => concat(pull(rows, { signal }), pull([]))],
    [
      'concat with a pull that has no signal',
      (rows, signal) => concat(pull(rows.slice(0, 18), { signal }), pull(rows.slice(18))),
    ],
  ])('keeps the progress, and leaves the partial buffer for the next run: %s', async (_, createSource) => {
    const store = new RecordingStore();
    const runs: number[][] = [];
    for (const lastRow of [15, 0, 4, Infinity]) runs.push(await runImport(store, createSource, lastRow));
    expect(runs).toEqual([createRange(1, 10), [], [], createRange(11, 25)]);
    expect(store.records).toEqual({});
  });

  it('keeps the progress if the source ends early on the same signal', async () => {
    const store = new RecordingStore();
    const controller = new AbortController();
    async function* readPages() {
      yield [1];
      await waitUntilAborted(controller.signal).catch(() => {});
    }
    const node = iterative(() => {}, { checkpoint: store.createCheckpoint() });
    const result = collectValues(pull(readPages(), { signal: controller.signal }).pipe(node));
    await flushTasks();
    controller.abort();
    await result;
    expect(store.records).not.toEqual({});
  });

  it('keeps the progress if takeUntil ends the stream while the source is closing', async () => {
    const store = new RecordingStore();
    const { read, source } = createManualSource();
    const controller = new AbortController();
    const deadline$ = new Subject<void>();
    const node = iterative(() => {}, { checkpoint: store.createCheckpoint() });
    const result = collectValues(
      pull(source, { signal: controller.signal }).pipe(takeUntil(deadline$), bufferCount(1), node),
    );
    controller.abort();
    read.resolve({ done: false, value: 'message' });
    await flushTasks();
    deadline$.next();
    await result;
    expect(store.records).not.toEqual({});
  });
});
