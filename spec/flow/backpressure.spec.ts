import { batch, fork, iterative, parallel, pull, transaction, tryCatch } from 'rx-activity';
import {
  bufferCount,
  connect,
  filter,
  map,
  merge,
  of,
  pipe,
  scan,
  Subject,
  take,
  tap,
  type OperatorFunction,
} from 'rxjs';
import { describe, expect, it } from 'vitest';
import {
  collectValues,
  toAsyncGenerator,
  recordNotifications,
  createCounter,
  flushTasks,
  createDeferred,
  createPendingPromise,
  throwValue,
  RecordingDatabase,
  createRange,
} from '../support/index.ts';

const resolveInput = async (n: number) => n;
const getFirstItem = async ([n]: number[]) => n!;
const wrapInArray = map((n: number) => [n]);
const commit = () => {};

describe('backpressure', () => {
  it.each<[string, OperatorFunction<number, unknown>, number]>([
    [
      'map, tap and scan',
      pipe(
        wrapInArray,
        tap(commit),
        scan((total) => total + 1, 0),
      ),
      2,
    ],
    ['filter', filter((n) => n % 10 === 0), 20],
    ['bufferCount', bufferCount(5), 10],
    ['a fork', fork(resolveInput, { maxParallelTasks: 2 }), 4],
    [
      'a fork with retry and a timeout',
      fork(resolveInput, { maxParallelTasks: 2, retry: { count: 1 }, timeoutMs: 1e6 }),
      4,
    ],
    ['an ordered fork', fork(resolveInput, { output: 'ordered', window: 4 }), 7],
    [
      'a fork of failures',
      fork<number, never, number>(throwValue, { maxParallelTasks: 2, onError: () => 0 }),
      4,
    ],
    ['iterative', pipe(wrapInArray, iterative(getFirstItem)), 3],
    [
      'interleaved parallel',
      pipe(wrapInArray, parallel(getFirstItem, { interleave: true, maxConcurrency: 2, output: 'each' })),
      4,
    ],
    ['tryCatch', tryCatch(resolveInput, throwValue), 2],
    ['tryCatch of a fork', tryCatch(fork(resolveInput, { maxParallelTasks: 2 }), throwValue), 4],
    ['batch', pipe(wrapInArray, batch(fork(resolveInput), { commit })), 4],
    ['transaction', transaction(new RecordingDatabase(), resolveInput), 2],
    ['nested nodes', pipe(wrapInArray, fork(iterative(getFirstItem), { maxParallelTasks: 2 })), 4],
  ])('propagates through %s, and is released', async (_, middle, maxReadCount) => {
    const source = createCounter(200);
    const sinkGate = createDeferred();
    const sink = fork(() => sinkGate.promise, { maxParallelTasks: 1 });
    const done = collectValues(pull(source).pipe(middle, sink));
    await flushTasks();
    expect(source.reads).toBeLessThanOrEqual(maxReadCount);
    sinkGate.resolve();
    await done;
    expect(source.reads).toBe(200);
  });

  it.each<[string, (source: Iterable<number>) => unknown]>([
    ['a pull', (source) => pull(source)],
    ['an async generator', toAsyncGenerator],
  ])('propagates into a branch that returns %s', async (_, branch) => {
    const source = createCounter(1000);
    recordNotifications(of(source).pipe(fork(branch), fork(createPendingPromise, { maxParallelTasks: 1 })));
    await flushTasks();
    expect(source.reads).toBe(2);
  });

  it('follows the slower of two nodes that share a source', async () => {
    const source = createCounter(1000);
    const [fastFork, blockedFork] = [
      fork(resolveInput),
      fork<number, Promise<never>>(createPendingPromise, { maxParallelTasks: 2 }),
    ];
    recordNotifications(
      pull(source).pipe(connect((shared) => merge(shared.pipe(fastFork), shared.pipe(blockedFork)))),
    );
    await flushTasks();
    expect(source.reads).toBe(3);
  });

  it('does not propagate from a pipe inside a body', async () => {
    const source = createCounter(100);
    const blockedFork = fork(createPendingPromise, { maxParallelTasks: 1 });
    const step = () => void of(1, 2).pipe(blockedFork).subscribe();
    await collectValues(pull(source).pipe(tryCatch(step, throwValue)));
    expect(source.reads).toBe(100);
  });

  it('does not propagate through an unlimited parallel', async () => {
    const source = createCounter(1000);
    recordNotifications(pull(source).pipe(wrapInArray, parallel(createPendingPromise, { interleave: true })));
    await flushTasks();
    expect(source.reads).toBe(1000);
  });
});

describe('a feedback loop through a Subject', () => {
  const getChildren = (n: number) => of(2 * n, 2 * n + 1);
  const singleSlot = { maxParallelTasks: 1 };

  it.each<[string, OperatorFunction<number, number>]>([
    ['a fork', fork(getChildren, singleSlot)],
    ['an ordered fork', fork(getChildren, { ...singleSlot, output: 'ordered' })],
    ['two forks', pipe(fork(getChildren, singleSlot), fork(resolveInput, singleSlot))],
    [
      'three nodes',
      pipe(
        fork(resolveInput, singleSlot),
        tryCatch(getChildren, throwValue),
        wrapInArray,
        iterative(getFirstItem, { output: 'each' }),
      ),
    ],
    ['a fork whose branch is a pipe', fork((n) => of(n).pipe(fork(getChildren, singleSlot)), singleSlot)],
    ['a fork whose branch pulls', fork((n) => pull([2 * n, 2 * n + 1]), singleSlot)],
    ['a batch', pipe(wrapInArray, batch(fork(getChildren, singleSlot), { commit }))],
  ])('does not deadlock: %s', async (_, nodes) => {
    const frontier = new Subject<number>();
    const recorded = recordNotifications(
      merge(frontier, pull([1])).pipe(
        nodes,
        tap((n) => frontier.next(n)),
        take(200),
      ),
    );
    await expect.poll(() => recorded.state).toBe('completed');
    expect(recorded.values).toEqual(createRange(2, 201));
  });
});
