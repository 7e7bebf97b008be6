import { AsyncLocalStorage, AsyncResource } from 'node:async_hooks';
import { Readable } from 'node:stream';
import { bulkhead, ConstantBackoff, handleAll, retry as retryPolicy, wrap } from 'cockatiel';
import pLimit from 'p-limit';
import pMap, { pMapIterable } from 'p-map';
import { createMonitor, fork, pull, type ForkOptions } from 'rx-activity';
import {
  asapScheduler,
  catchError,
  concatMap,
  defer,
  EMPTY,
  finalize,
  from,
  groupBy,
  map,
  mergeMap,
  Observable,
  of,
  retry,
  Subject,
  subscribeOn,
  timeout,
  type ObservableInput,
} from 'rxjs';
import { OURS, defineRow, defineSuite, type Contenders, type Row } from '../harness/row.ts';
import { sumResults, createBottleneckContender, runPQueue } from '../support/queues.ts';
import {
  double,
  doubleAsync,
  doublingWorkload,
  failEveryTenth,
  FAILURE,
  fold,
  foldIterable,
  hashInOrder,
  CONCURRENCY,
  createIntegers,
  sum,
} from '../support/workloads.ts';

const SIZE = 10_000;
/** A timeout that is tracked, but never expires. */
const MINUTE_MS = 60_000;
const KEY_COUNT = 100;

const createOptionRow = (name: string, title: string, contenders: Contenders<number[]>): Row =>
  defineRow({ name, title, size: SIZE, ...doublingWorkload, contenders });

const runFork = (
  items: number[],
  options: ForkOptions<number, number>,
  body = doubleAsync,
): Promise<number> => fold(from(items).pipe(fork(body, options)));

const runMergeMap = (items: number[], body: (item: number) => ObservableInput<number>): Promise<number> =>
  fold(from(items).pipe(mergeMap(body, CONCURRENCY)));

const getKey = (item: number): number => item % KEY_COUNT;

/** Creates a body that returns NaN if the items of a key overlap or run out of order. */
function createKeyOrderBody(): (item: number) => Promise<number> {
  const next = createIntegers(KEY_COUNT);
  return (item) => {
    if (next[getKey(item)] !== item) return Promise.resolve(NaN);
    return doubleAsync(item).then((value) => ((next[getKey(item)] = item + KEY_COUNT), value));
  };
}

/** Creates a body whose first attempt fails for every tenth item. */
function createFlakyBody(): (item: number) => Promise<number> {
  const failed = new Set<number>();
  return (item) =>
    item % 10 > 0 || failed.has(item) ? doubleAsync(item) : (failed.add(item), Promise.reject(FAILURE));
}

const doubleUnlessAborted = (item: number, signal: AbortSignal): Promise<number> =>
  doubleAsync(signal.aborted ? NaN : item);

const storage = new AsyncLocalStorage<number>();
const doubleStored = (): Promise<number> => doubleAsync(storage.getStore()!);

export default defineSuite('Options and ctx', [
  defineRow({
    name: 'ordered',
    title: "`output: 'ordered'`",
    size: SIZE,
    setUp: createIntegers,
    expected: (size) => createIntegers(size).map(double).reduce(hashInOrder, 0),
    contenders: {
      [OURS]: (items) => fold(pull(items).pipe(fork(doubleAsync, { output: 'ordered' })), hashInOrder),
      'Readable.map': (items) =>
        foldIterable(Readable.from(items).map(doubleAsync, { concurrency: CONCURRENCY }), hashInOrder),
      pMapIterable: (items) =>
        foldIterable(pMapIterable(items, doubleAsync, { concurrency: CONCURRENCY }), hashInOrder),
    },
    targets: [{ times: 1.3, than: 'pMapIterable' }],
  }),
  createOptionRow('key', '`key`, 100 keys', {
    [OURS]: (items) => runFork(items, { key: getKey }, createKeyOrderBody()),
    // This has no total limit, so it does less work.
    'groupBy + concatMap': (items) => {
      const body = createKeyOrderBody();
      return fold(
        from(items).pipe(
          groupBy(getKey),
          mergeMap((group$) => group$.pipe(concatMap(body))),
        ),
      );
    },
  }),
  createOptionRow('maxQueued', '`maxQueued`, never full', {
    [OURS]: (items) => runFork(items, { maxQueued: SIZE }),
    'cockatiel bulkhead': (items) => {
      const policy = bulkhead(CONCURRENCY, SIZE);
      return sumResults(items.map((item) => policy.execute(() => doubleAsync(item))));
    },
    bottleneck: createBottleneckContender({ highWater: SIZE }),
  }),
  createOptionRow('overflow', "`overflow: 'dropOldest'`, nine records in ten rejected", {
    [OURS]: (items) =>
      runFork(items, { maxQueued: SIZE / 10, overflow: 'dropOldest', onError: (_, item) => double(item) }),
    // It rejects the newest record instead.
    'cockatiel bulkhead': (items) => {
      const policy = bulkhead(CONCURRENCY, SIZE / 10);
      return sumResults(
        items.map((item) => policy.execute(() => doubleAsync(item)).catch(() => double(item))),
      );
    },
  }),
  createOptionRow('maxWaitMs', '`maxWaitMs`, never reached', {
    [OURS]: (items) => runFork(items, { maxWaitMs: MINUTE_MS }),
    'p-limit + setTimeout': (items) => {
      const limit = pLimit(CONCURRENCY);
      const send = (item: number): Promise<number> =>
        new Promise((resolve, reject) => {
          const timer = setTimeout(reject, MINUTE_MS, FAILURE);
          limit(() => (clearTimeout(timer), doubleAsync(item))).then(resolve, reject);
        });
      return sumResults(items.map(send));
    },
  }),
  createOptionRow('timeoutMs', '`timeoutMs`, never reached', {
    [OURS]: (items) => runFork(items, { timeoutMs: MINUTE_MS }),
    'mergeMap + timeout': (items) =>
      runMergeMap(items, (item) => from(doubleAsync(item)).pipe(timeout(MINUTE_MS))),
    'p-queue': (items) => runPQueue(items, { timeout: MINUTE_MS }),
  }),
  createOptionRow('retry', '`retry`, one first attempt in ten fails', {
    [OURS]: (items) => runFork(items, { retry: { count: 2, delayMs: 0 } }, createFlakyBody()),
    'mergeMap + retry': (items) => {
      const body = createFlakyBody();
      return runMergeMap(items, (item) => defer(() => body(item)).pipe(retry(2)));
    },
    cockatiel: {
      // Even with no delay, it waits for a timer before a retry.
      maxSize: 2_000,
      run(items) {
        const body = createFlakyBody();
        const backoff = new ConstantBackoff(0);
        const policy = wrap(bulkhead(CONCURRENCY, SIZE), retryPolicy(handleAll, { maxAttempts: 2, backoff }));
        return sumResults(items.map((item) => policy.execute(() => body(item))));
      },
    },
  }),
  createOptionRow('rate', '`rate`, never reached', {
    [OURS]: (items) => runFork(items, { rate: { limit: SIZE * 2, perMs: 1_000 } }),
    'p-queue': (items) => runPQueue(items, { intervalCap: SIZE * 2, interval: 1_000 }),
    bottleneck: createBottleneckContender({ reservoir: SIZE * 2 }),
  }),
  createOptionRow('onError', '`onError`, one item in ten fails', {
    [OURS]: (items) => runFork(items, { onError: (_, item) => double(item) }, failEveryTenth),
    'mergeMap + catchError': (items) =>
      runMergeMap(items, (item) => from(failEveryTenth(item)).pipe(catchError(() => of(double(item))))),
    'p-map': async (items) =>
      sum(
        await pMap(items, (item) => failEveryTenth(item).catch(() => double(item)), {
          concurrency: CONCURRENCY,
        }),
      ),
  }),
  createOptionRow('errorLog', '`errorLog`, one item in ten fails', {
    async [OURS](items) {
      let loggedSum = 0;
      const errorLog = (_: unknown, item: unknown): number => (loggedSum += double(item as number));
      return (await runFork(items, { errorLog }, failEveryTenth)) + loggedSum;
    },
    async 'mergeMap + catchError'(items) {
      let loggedSum = 0;
      const body = (item: number): Observable<number> =>
        from(failEveryTenth(item)).pipe(catchError(() => ((loggedSum += double(item)), EMPTY)));
      return (await runMergeMap(items, body)) + loggedSum;
    },
  }),
  createOptionRow('notify', 'A body that calls `ctx.publish`', {
    async [OURS](items) {
      const notify = new Subject<number>();
      const published = fold(notify);
      await fold(
        from(items).pipe(fork((item, ctx) => (ctx.publish(double(item)), doubleAsync(item)), { notify })),
      );
      notify.complete();
      return published;
    },
    async 'mergeMap + Subject'(items) {
      const notify = new Subject<number>();
      const published = fold(notify);
      await runMergeMap(items, (item) => (notify.next(double(item)), doubleAsync(item)));
      notify.complete();
      return published;
    },
  }),
  createOptionRow('scheduler', '`scheduler: asapScheduler`', {
    [OURS]: (items) => runFork(items, { scheduler: asapScheduler }),
    'subscribeOn + mergeMap': (items) =>
      fold(from(items).pipe(subscribeOn(asapScheduler), mergeMap(doubleAsync, CONCURRENCY))),
  }),
  createOptionRow('monitor', '`monitor`, with a listener that reads the counts', {
    async [OURS](items) {
      const monitor = createMonitor();
      let maxRunningCount = 0;
      monitor.stats$.subscribe(({ running }) => (maxRunningCount = Math.max(maxRunningCount, running)));
      const total = await runFork(items, { monitor });
      return maxRunningCount === CONCURRENCY && total;
    },
    async 'p-queue'(items) {
      let maxRunningCount = 0;
      const total = await runPQueue(items, {}, (queue) => {
        for (const event of ['add', 'active', 'next'] as const)
          queue.addEventListener(event, () => (maxRunningCount = Math.max(maxRunningCount, queue.pending)));
      });
      return maxRunningCount === CONCURRENCY && total;
    },
  }),
  defineRow({
    name: 'asyncContext',
    title: "`asyncContext: 'sender'`, a store for each item",
    size: SIZE,
    ...doublingWorkload,
    // While a store is in use, every promise in the process is slower.
    tearDown: () => storage.disable(),
    contenders: {
      [OURS]: (items) => fold(emitWithStores(items).pipe(fork(doubleStored, { asyncContext: 'sender' }))),
      'mergeMap + AsyncResource': (items) =>
        fold(
          emitWithStores(items).pipe(
            map(() => new AsyncResource('item')),
            mergeMap((resource) => resource.runInAsyncScope(doubleStored), CONCURRENCY),
          ),
        ),
      'p-limit': (items) => {
        const limit = pLimit(CONCURRENCY);
        return sumResults(items.map((item) => storage.run(item, () => limit(doubleStored))));
      },
    },
  }),
  createOptionRow('meta', '`meta`, read by the body', {
    [OURS]: (items) =>
      fold(
        from(items).pipe(
          fork((_, { meta }) => doubleAsync(meta.item as number), { meta: (item) => ({ item }) }),
        ),
      ),
    'mergeMap + structuredClone': (items) =>
      runMergeMap(items, (item) => doubleAsync(structuredClone({ item }).item)),
    // Unlike `meta`, this shares nested collections.
    'mergeMap + shallow copy': {
      isLowerBound: true,
      run: (items) => runMergeMap(items, (item) => doubleAsync(Object.freeze({ ...{ item } }).item)),
    },
  }),
  createOptionRow('signal', 'A body that reads `ctx.signal`', {
    [OURS]: (items) => fold(from(items).pipe(fork((item, { signal }) => doubleUnlessAborted(item, signal)))),
    'mergeMap + AbortController': (items) =>
      runMergeMap(
        items,
        (item) =>
          new Observable<number>((subscriber) => {
            const controller = new AbortController();
            let done = false;
            doubleUnlessAborted(item, controller.signal).then(
              (value) => ((done = true), subscriber.next(value), subscriber.complete()),
              (error) => subscriber.error(error),
            );
            return () => done || controller.abort();
          }),
      ),
  }),
  createOptionRow('onDispose', 'A body that calls `ctx.onDispose`', {
    async [OURS](items) {
      let openCount = items.length;
      const total = await fold(
        from(items).pipe(fork((item, ctx) => (ctx.onDispose(() => openCount--), doubleAsync(item)))),
      );
      return openCount === 0 && total;
    },
    async 'mergeMap + finalize'(items) {
      let openCount = items.length;
      const total = await runMergeMap(items, (item) =>
        from(doubleAsync(item)).pipe(finalize(() => openCount--)),
      );
      return openCount === 0 && total;
    },
  }),
]);

function emitWithStores(items: number[]): Observable<number> {
  return new Observable((subscriber) => {
    for (const item of items) storage.run(item, () => subscriber.next(item));
    subscriber.complete();
  });
}
