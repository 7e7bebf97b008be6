import {
  batch,
  createLimiter,
  createMonitor,
  fork,
  iterative,
  parallel,
  pull,
  toAsyncIterable,
  transaction,
  tryCatch,
  chainNodes,
  mapBatches,
} from 'rx-activity';
import { activity, outputPin, token } from 'rx-activity/graph';
import {
  asapScheduler,
  BehaviorSubject,
  bufferCount,
  bufferTime,
  concat,
  concatMap,
  delay,
  filter,
  from,
  identity,
  lastValueFrom,
  map,
  merge,
  mergeMap,
  observeOn,
  of,
  pipe,
  share,
  Subject,
  switchMap,
  take,
  tap,
  toArray,
  zip,
  type Observable,
  type OperatorFunction,
} from 'rxjs';
import { TestScheduler } from 'rxjs/testing';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { RecordingStore } from '../checkpoint/recording-store.ts';
import {
  collectValues,
  createCounter,
  createDeferred,
  createPendingPromise,
  createRange,
  flushTasks,
  ManualStep,
  RecordingDatabase,
  recordNotifications,
  toAsyncGenerator,
  useVirtualClock,
  yieldToEventLoop,
  type Counter,
} from '../support/index.ts';

type Operator = OperatorFunction<number, unknown>;
type Step = (value: number) => Promise<number>;

const Int = token<number>('Int');
const resolveInput = async (value: number) => value;
const mapAsync = mergeMap(resolveInput);
const wrapInArray = map((value: number) => [value]);
const sortNumbers = (values: number[]) => values.toSorted((a, b) => a - b);
const createBlockedFork = () => fork(createPendingPromise, { maxParallelTasks: 2 });

function subscribeUntilTestEnds(source$: Observable<unknown>) {
  const result = recordNotifications(source$);
  onTestFinished(() => result.unsubscribe());
  return result;
}

/** Waits until `counter` is not read for several turns of the event loop, and returns its read count. */
async function waitUntilPaused(counter: Counter): Promise<number> {
  for (let round = 0; round < 20; round++) {
    const readCount = counter.reads;
    await flushTasks();
    if (counter.reads === readCount) return readCount;
  }
  throw new Error(`the source is still being read after ${counter.reads} reads`);
}

const nodeKinds = Object.entries<(step: Step) => Operator>({
  fork: (step) => fork(step),
  'ordered fork': (step) => fork(step, { output: 'ordered', window: 16 }),
  'fork with a key': (step) => fork(step, { key: (value) => value % 3, window: 16 }),
  'fork with a monitor and retries': (step) => fork(step, { monitor: createMonitor(), retry: { count: 1 } }),
  'fork with a priority': (step) => fork(step, { priority: (value) => value % 5, window: 16 }),
  'fork with a limiter': (step) => fork(step, { limiter: createLimiter({ maxConcurrency: 2 }) }),
  mapBatches: (step) =>
    mapBatches((values: number[]) => Promise.all(values.map((value) => Promise.resolve(step(value)))), {
      maxSize: 4,
    }),
  chainNodes: (step) =>
    chainNodes(
      fork((value: number) => value),
      fork(step),
    ),
  'fork with a timeout': (step) => fork(step, { timeoutMs: 60_000 }),
  parallel: (step) =>
    pipe(
      wrapInArray,
      parallel(([value]) => step(value!), { maxConcurrency: 2 }),
    ),
  iterative: (step) =>
    pipe(
      wrapInArray,
      iterative(([value]) => step(value!), { output: 'each' }),
    ),
  'iterative with a checkpoint': (step) =>
    pipe(
      wrapInArray,
      iterative(([value]) => step(value!), {
        output: 'each',
        checkpoint: new RecordingStore().createCheckpoint('replayed', { acknowledge: 'onEmit' }),
      }),
    ),
  batch: (step) => pipe(wrapInArray, batch(fork(step), { commit: () => {} })),
  transaction: (step) => transaction(new RecordingDatabase(), step),
  tryCatch: (step) => tryCatch(fork(step), () => 0),
  activity: (step) =>
    pipe(
      map((value) => Int.of(value)),
      activity('graph', (a) =>
        a
          .inputPin(Int, (n) => n.flow('step'))
          .outputPin(Int)
          .action(
            'step',
            async (c) => c.output(Int, await step(c.tokens(Int)[0]!)),
            (n) => n.flow(Int, outputPin(Int)),
          ),
      ),
    ),
});

describe('backpressure through asynchronous operators', () => {
  it.each<[string, OperatorFunction<number, number>]>([
    ['mergeMap', mapAsync],
    ['concatMap', concatMap(resolveInput)],
    ['observeOn', observeOn(asapScheduler)],
    ['mergeMap and share', pipe(mapAsync, share())],
    ['share and mergeMap', pipe(share(), mapAsync)],
  ])('pauses an endless pull after 256 reads through %s', async (_, operator) => {
    const counter = createCounter();
    subscribeUntilTestEnds(pull(counter).pipe(operator, createBlockedFork()));
    expect(await waitUntilPaused(counter)).toBe(256);
  });

  it.each<[string, Operator]>([
    ['delay', delay(1)],
    ['bufferTime', bufferTime(1)],
  ])('pauses an endless pull once an input from %s waits', async (_, operator) => {
    const counter = createCounter();
    let inputCount = 0;
    subscribeUntilTestEnds(
      pull(counter).pipe(
        operator,
        tap(() => inputCount++),
        createBlockedFork(),
      ),
    );
    while (inputCount < 3) await yieldToEventLoop();
    const readCount = counter.reads;
    expect(await waitUntilPaused(counter)).toBe(readCount);
  });

  it('pauses an asynchronous source under fake timers', async () => {
    const clock = useVirtualClock();
    let readCount = 0;
    async function* readSlowly() {
      for (;;) yield await clock.after(10, ++readCount);
    }
    subscribeUntilTestEnds(pull(readSlowly()).pipe(delay(5), createBlockedFork()));
    await clock.advance(1000);
    expect(readCount).toBe(4);
  });

  describe.each(nodeKinds)('%s', (_, createNode) => {
    it('pauses the pull upstream, and resumes it', async () => {
      const counter = createCounter(1000);
      const gate = createDeferred();
      const step = vi.fn((value: number) => gate.promise.then(() => value));
      const result = collectValues(pull(counter).pipe(mapAsync, createNode(step)));
      expect(await waitUntilPaused(counter)).toBe(256);
      gate.resolve();
      await result;
      expect(sortNumbers(step.mock.calls.map(([value]) => value))).toEqual(createRange(1, 1000));
    });

    it('is paused by the node downstream, and resumed', async () => {
      const counter = createCounter(1000);
      const gate = createDeferred();
      const result = collectValues(
        pull(counter).pipe(
          createNode(resolveInput),
          mergeMap(async () => 1),
          fork((one) => gate.promise.then(() => one)),
        ),
      );
      expect(await waitUntilPaused(counter)).toBeLessThan(300);
      gate.resolve();
      expect(await result).toHaveLength(1000);
    });
  });

  it('pauses the pull for toAsyncIterable', async () => {
    const counter = createCounter();
    for await (const _ of toAsyncIterable(pull(counter).pipe(mapAsync))) {
      expect(await waitUntilPaused(counter)).toBe(256);
      break;
    }
    expect(counter.closes).toBe(1);
  });

  it('bounds the backlog of a slow node from start to end', async () => {
    const counter = createCounter(3000);
    let maxBacklog = 0;
    const step = async (value: number) => {
      maxBacklog = Math.max(maxBacklog, counter.reads - value);
      await yieldToEventLoop();
    };
    await collectValues(pull(counter).pipe(mapAsync, fork(step)));
    expect(maxBacklog).toBeLessThan(600);
  });

  it.each<[string, (source$: Observable<number>) => Observable<number>]>([
    ['concat', (source$) => concat(from(Promise.resolve(0)), source$)],
    ['switchMap', (source$) => from(Promise.resolve()).pipe(switchMap(() => source$))],
    ['mergeMap', (source$) => pull(toAsyncGenerator([1])).pipe(mergeMap(() => source$))],
  ])('links a pull that %s subscribes to later', async (_, compose) => {
    const counter = createCounter();
    subscribeUntilTestEnds(compose(pull(counter)).pipe(mapAsync, createBlockedFork()));
    expect(await waitUntilPaused(counter)).toBeLessThanOrEqual(512);
  });

  it('links a later pull to a node with a replayed checkpoint', async () => {
    const counter = createCounter();
    const node = iterative(createPendingPromise, { checkpoint: new RecordingStore().createCheckpoint() });
    subscribeUntilTestEnds(concat(from(Promise.resolve(0)), pull(counter)).pipe(mapAsync, wrapInArray, node));
    expect(await waitUntilPaused(counter)).toBeLessThanOrEqual(512);
  });

  it('pauses the outer pull while an inner one waits', async () => {
    const counter = createCounter();
    subscribeUntilTestEnds(
      pull(counter).pipe(
        mergeMap((value) => pull([value])),
        createBlockedFork(),
      ),
    );
    expect(await waitUntilPaused(counter)).toBe(3);
  });

  it('pauses each of several merged pulls', async () => {
    const counters = [createCounter(), createCounter(), createCounter()];
    subscribeUntilTestEnds(
      merge(...counters.map((counter) => pull(counter))).pipe(mapAsync, createBlockedFork()),
    );
    for (const counter of counters) expect(await waitUntilPaused(counter)).toBe(256);
  });

  it('starves none of several merged pulls', async () => {
    const counters = [createCounter(), createCounter(), createCounter()] as const;
    const merged$ = merge(
      pull(counters[0]),
      pull(counters[1]).pipe(mapAsync),
      pull(counters[2]).pipe(mapAsync),
    );
    const result = subscribeUntilTestEnds(merged$.pipe(fork(resolveInput)));
    while (counters.some(({ reads }) => reads <= 512)) await yieldToEventLoop();
    expect(result.state).toBe('open');
  });

  it('does not count the time that a run is paused toward its timeout', async () => {
    const clock = useVirtualClock();
    const manual = new ManualStep();
    const upstream = fork((_: number) => toAsyncGenerator(createRange(1, 30)), { timeoutMs: 100 });
    const result = collectValues(of(0).pipe(upstream, mapAsync, fork(manual.step, { maxParallelTasks: 1 })));
    await clock.advance(1000);
    await manual.finishAll();
    expect(await result).toEqual(createRange(1, 30));
  });
});

describe('a linked producer does not deadlock', () => {
  const createNode = () => fork(resolveInput, { maxParallelTasks: 1 });

  it.each<[string, OperatorFunction<number, number>, OperatorFunction<number, number>]>([
    ['between the nodes', mapAsync, identity],
    ['before the Subject', identity, mapAsync],
    ['in both positions', mapAsync, mapAsync],
  ])('in a cycle through a Subject, with an asynchronous operator %s', async (_, between, after) => {
    const feedback$ = new Subject<number>();
    const expandValue = (depth: number) =>
      void (depth < 6 && [1, 2].forEach(() => feedback$.next(depth + 1)));
    const source$ = merge(feedback$, pull([0, 0, 0]));
    const values = await collectValues(
      source$.pipe(createNode(), between, createNode(), after, tap(expandValue), take(3 * 127)),
    );
    expect(values.filter((depth) => depth === 6)).toHaveLength(3 * 64);
  });

  it('in zip, bufferCount and a chain of forks', async () => {
    const createSource = () => pull(createRange(1, 900)).pipe(mapAsync, createNode(), mapAsync);
    const pages = await collectValues(
      zip(createSource(), createSource()).pipe(
        bufferCount(300),
        mergeMap(async (page) => page.length),
        createNode(),
      ),
    );
    expect(pages).toEqual([300, 300, 300]);
  });

  it('in two zipped branches of a shared source', async () => {
    const shared$ = pull(toAsyncGenerator(createRange(1, 900))).pipe(share());
    const pairs = await collectValues(
      zip(shared$.pipe(mapAsync, createNode()), shared$.pipe(createNode())).pipe(fork(([a, b]) => a - b)),
    );
    expect(pairs).toEqual(Array(900).fill(0));
  });

  it('when the steps of a merged array await the end of the pull', async () => {
    const loaded = createDeferred();
    const table$ = pull(toAsyncGenerator(createRange(1, 20))).pipe(
      tap({ complete: loaded.resolve }),
      filter(() => false),
    );
    const node = fork((value: number) => loaded.promise.then(() => value), { maxParallelTasks: 1 });
    expect(await collectValues(merge(table$, of(1, 2, 3)).pipe(node))).toEqual([1, 2, 3]);
  });

  it('when the paused subscriber of a shared source unsubscribes', async () => {
    const counter = createCounter(2000);
    const shared$ = pull(toAsyncGenerator(counter)).pipe(share());
    const blocked = recordNotifications(shared$.pipe(mapAsync, createBlockedFork()));
    const values = collectValues(shared$);
    expect(await waitUntilPaused(counter)).toBeLessThan(10);
    blocked.unsubscribe();
    expect(await values).toHaveLength(2000);
  });

  it.each<[string, () => Observable<number>]>([
    ['from', () => from([1, 2, 3, 4])],
    ['pull', () => pull([1, 2, 3, 4])],
    ['BehaviorSubject', () => new BehaviorSubject(0).pipe(mergeMap(() => [1, 2, 3, 4]))],
  ])('when a step awaits a pull that an operator has subscribed to, after %s', async (_, createSource) => {
    const readLast = () => lastValueFrom(pull(toAsyncGenerator(createRange(1, 20))));
    const values$ = createSource().pipe(
      map(readLast),
      fork((promise) => promise, { maxParallelTasks: 1 }),
      take(4),
    );
    expect(await collectValues(values$)).toEqual([20, 20, 20, 20]);
  });
});

describe('a synchronous pull whose values an operator withholds', () => {
  const sumValues = (values: number[]) => values.reduce((total, value) => total + value, 0);
  const createTotal = () =>
    pull(createRange(1, 1000)).pipe(toArray(), iterative(sumValues, { chunkSize: 1000, output: 'each' }));

  it('ends in the first frame of TestScheduler.run', () => {
    new TestScheduler((actual, expected) => expect(actual).toEqual(expected)).run(({ expectObservable }) => {
      expectObservable(createTotal()).toBe('(a|)', { a: 500_500 });
    });
  });

  it('ends in the flush of a scheduler that the node has', () => {
    const scheduler = new TestScheduler(() => {});
    const result = recordNotifications(
      pull(createRange(1, 1000)).pipe(toArray(), fork(sumValues, { scheduler })),
    );
    scheduler.flush();
    expect(result).toMatchObject({ values: [500_500], state: 'completed' });
  });

  it('ends synchronously under fake timers', () => {
    useVirtualClock();
    expect(recordNotifications(createTotal())).toMatchObject({ values: [500_500], state: 'completed' });
  });

  it('has the same result in real time', async () => {
    expect(await collectValues(createTotal())).toEqual([500_500]);
  });

  it('does not yield without a node, or while the node receives some values', () => {
    const source$ = pull(createRange(1, 1000));
    expect(recordNotifications(source$.pipe(toArray())).state).toBe('completed');
    expect(
      recordNotifications(
        source$.pipe(
          filter((value) => value % 100 === 0),
          wrapInArray,
          iterative(sumValues),
        ),
      ).state,
    ).toBe('completed');
  });
});
