import { DefinitionError, fork, iterative, pull, start, toAsyncIterable, UnhandledErrors } from 'rx-activity';
import { concat, defer, EMPTY, finalize, from, merge, NEVER, of, Subject, take, throwError } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import { RecordingStore } from '../checkpoint/recording-store.ts';
import {
  collectValues,
  createCounter,
  createPendingPromise,
  createRange,
  flushTasks,
  throwValue,
  trackPromise,
} from '../support/index.ts';

const error = new Error('failed');
const DONE = { done: true, value: undefined };
const resolveInput = async (value: number) => value;
const getIterator = <T>(iterable: AsyncIterable<T>) => iterable[Symbol.asyncIterator]();

describe('toAsyncIterable', () => {
  it('reads at most 10 of 1,000 items through two slots while the body of the loop blocks', async () => {
    const counter = createCounter(1000);
    const values: number[] = [];
    for await (const value of toAsyncIterable(
      pull(counter).pipe(fork(resolveInput, { maxParallelTasks: 2 })),
    )) {
      if (values.push(value) > 1) continue;
      await flushTasks();
      expect(counter.reads).toBe(3);
    }
    expect(values).toEqual(createRange(1, 1000));
  });

  it('reads a pull only on request', async () => {
    const counter = createCounter(100_000);
    const iterator = getIterator(toAsyncIterable(pull(counter)));
    expect(counter.reads).toBe(0);
    await iterator.next();
    await flushTasks();
    expect(counter.reads).toBe(1);
    // The stack does not grow with the number of pending requests.
    const results = await Promise.all(createRange(1, 100_000).map(() => iterator.next()));
    expect(results.slice(-2)).toEqual([{ done: false, value: 100_000 }, DONE]);
  });

  it('buffers a plain Observable, and subscribes once for each iterator', async () => {
    const iterable = toAsyncIterable(of(1, undefined, null));
    expect(await Array.fromAsync(iterable)).toEqual([1, undefined, null]);
    expect(await Array.fromAsync(iterable)).toEqual([1, undefined, null]);
    expect(await Array.fromAsync(toAsyncIterable(EMPTY))).toEqual([]);
  });

  it('delivers the buffered values, then the error, and then is done', async () => {
    const iterator = getIterator(
      toAsyncIterable(
        concat(
          of(1, 2),
          throwError(() => error),
        ),
      ),
    );
    expect([await iterator.next(), await iterator.next()]).toMatchObject([{ value: 1 }, { value: 2 }]);
    await expect(iterator.next()).rejects.toBe(error);
    expect(await iterator.next()).toEqual(DONE);
  });

  it('throws the unhandled errors of a fork after its outputs', async () => {
    vi.spyOn(console, 'error').mockImplementation(() => {});
    const iterator = getIterator(
      toAsyncIterable(of(1, 2).pipe(fork((value) => (value === 1 ? throwValue(error) : value)))),
    );
    expect(await iterator.next()).toMatchObject({ value: 2 });
    await expect(iterator.next()).rejects.toBeInstanceOf(UnhandledErrors);
  });

  it('answers concurrent requests in order, and rejects only one', async () => {
    const source$ = new Subject<number>();
    const iterator = getIterator(toAsyncIterable(source$));
    const results = Promise.allSettled(createRange(1, 4).map(() => iterator.next()));
    source$.next(1);
    source$.next(2);
    source$.error(error);
    expect(await results).toMatchObject([
      { value: { value: 1 } },
      { value: { value: 2 } },
      { reason: error },
      { value: DONE },
    ]);
  });

  it('closes the source and aborts the running steps on break', async () => {
    const counter = createCounter();
    const signals: AbortSignal[] = [];
    const node = fork((value: number, { signal }) =>
      value === 1 ? value : (signals.push(signal), createPendingPromise()),
    );
    for await (const _ of toAsyncIterable(pull(counter).pipe(node))) break;
    expect(counter.closes).toBe(1);
    expect(new Set(signals.map(({ aborted }) => aborted))).toEqual(new Set([true]));
  });

  it('ends the pending requests on return, and never subscribes after it', async () => {
    const teardown = vi.fn();
    const subscribe = vi.fn(() => NEVER.pipe(finalize(teardown)));
    const iterable = toAsyncIterable(defer(subscribe));
    const [started, unstarted] = [getIterator(iterable), getIterator(iterable)];
    const pending = started.next();
    await Promise.all([started.return!(), unstarted.return!()]);
    expect([await pending, await unstarted.next()]).toEqual([DONE, DONE]);
    expect([subscribe.mock.calls.length, teardown.mock.calls.length]).toEqual([1, 1]);
  });

  it('releases the slots of a started flow on break', async () => {
    const flow = start(fork(resolveInput, { maxParallelTasks: 1 }));
    const iterator = getIterator(toAsyncIterable(flow.output$));
    void iterator.next();
    const sends = trackPromise(Promise.all([1, 2, 3].map((value) => flow.send(value))));
    await flushTasks();
    expect(sends.state).toBe('pending');
    await iterator.return!();
    expect(await flow.drain()).toMatchObject({ completed: 3 });
  });

  it('lets the body of the loop feed the node upstream', async () => {
    const feedback$ = new Subject<number>();
    const values: number[] = [];
    for await (const value of toAsyncIterable(
      merge(of(1), feedback$).pipe(fork(resolveInput, { maxParallelTasks: 1 }), take(7)),
    )) {
      values.push(value);
      feedback$.next(2 * value);
      feedback$.next(2 * value + 1);
    }
    expect(values).toEqual(createRange(1, 7));
  });

  it('is a source for pull', async () => {
    const counter = createCounter(100);
    expect(await collectValues(pull(toAsyncIterable(pull(counter).pipe(fork(resolveInput)))))).toEqual(
      createRange(1, 100),
    );
  });

  it('rejects a source that is not an Observable', () => {
    expect(() => toAsyncIterable([1] as never)).toThrow(
      new DefinitionError('toAsyncIterable: the source must be an Observable, but is an array'),
    );
  });
});

describe.each(['replayed', 'live'] as const)('toAsyncIterable after a %s checkpoint', (kind) => {
  const createJob = (store: RecordingStore, rows: number[]) =>
    toAsyncIterable(
      from(rows.length > 0 ? [rows] : []).pipe(
        iterative(([row]) => row!, { output: 'each', checkpoint: store.createCheckpoint(kind) }),
        fork(resolveInput, { output: 'ordered' }),
      ),
    );

  it('acknowledges a value when the next is requested, and not on break', async () => {
    const store = new RecordingStore();
    const rows = createRange(1, 5);
    for await (const row of createJob(store, rows)) {
      await flushTasks();
      if (row === 3) break;
    }
    await flushTasks();
    expect(await Array.fromAsync(createJob(store, kind === 'live' ? [] : rows))).toEqual([3, 4, 5]);
    expect(store.records).toEqual({});
  });

  it('ends when all requests are made at once', async () => {
    const iterator = getIterator(createJob(new RecordingStore(), [1, 2]));
    expect(await Promise.all([1, 2, 3].map(() => iterator.next()))).toMatchObject([
      { value: 1 },
      { value: 2 },
      DONE,
    ]);
  });
});
