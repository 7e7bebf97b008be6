import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { gzipSync } from 'node:zlib';
import fastq from 'fastq';
import pLimit from 'p-limit';
import pMap from 'p-map';
import { fork, iterative, parallel, pull, start, tryCatch } from 'rx-activity';
import { concatMap, from, groupBy, mergeMap, of, Subject } from 'rxjs';
import { OURS, defineRow, defineSuite, type Work } from '../harness/row.ts';
import { sumResults } from '../support/queues.ts';
import {
  double,
  doubleAsync,
  doublingWorkload,
  fold,
  createGatedBody,
  generateIntegers,
  hashInOrder,
  CONCURRENCY,
  createIntegers,
  sum,
} from '../support/workloads.ts';

const KEY_COUNT = 100;
const BYTES = 'bytes';
const GROWTH = 'kB gained';
const STALL = 'ms';
const GZIPPED = 'kB gzipped';

function measureHeapUsed(): number {
  gc!();
  return process.memoryUsage().heapUsed;
}

/** Measures the heap per item while all items are queued behind occupied slots. */
const measureQueuedHeap =
  (run: (items: number[], body: typeof doubleAsync) => Promise<number>): Work<number[]> =>
  async (items, meter) => {
    const { body, open } = createGatedBody();
    const before = measureHeapUsed();
    const total = run(items, body);
    await nextTurn();
    meter.record(BYTES, (measureHeapUsed() - before) / items.length);
    open();
    return total;
  };

/** Measures the heap growth between the item at 10% of `size` and the last item. */
const measureHeapGrowth =
  (run: (size: number, body: typeof doubleAsync) => Promise<number>): Work<number> =>
  (size, meter) => {
    let initialHeap = 0;
    return run(size, (item) => {
      if (item === size / 10) initialHeap = measureHeapUsed();
      if (item === size - 1) meter.record(GROWTH, Math.max(0, measureHeapUsed() - initialHeap) / 1000);
      return doubleAsync(item);
    });
  };

/** Records the longest time between two turns of the event loop. */
const measureLongestStall =
  (run: (items: number[]) => Promise<number>): Work<number[]> =>
  async (items, meter) => {
    let longestStallMs = 0;
    let isRunning = true;
    const monitorEventLoop = async (): Promise<void> => {
      while (isRunning) {
        const startTime = performance.now();
        await nextTurn();
        longestStallMs = Math.max(longestStallMs, performance.now() - startTime);
      }
    };
    gc!();
    const monitorDone = monitorEventLoop();
    const total = await run(items);
    isRunning = false;
    await monitorDone;
    meter.record(STALL, longestStallMs);
    return total;
  };

/** Minifies a module that exports `name` alone, and checks that the bundle still exports it. */
const measureBundleSize =
  (name: string, module: string): Work<string> =>
  async (directory, meter) => {
    const { build } = await import('tsup');
    const entry = join(directory, 'entry.ts');
    const modulePath = fileURLToPath(import.meta.resolve(module));
    await writeFile(entry, `export { ${name} as subject } from ${JSON.stringify(modulePath)};`);
    const external = ['rxjs', 'immer'];
    await build({
      config: false,
      entry: [entry],
      outDir: directory,
      format: 'esm',
      minify: true,
      external,
      silent: true,
    });
    const bundle = join(directory, 'entry.js');
    meter.record(GZIPPED, gzipSync(await readFile(bundle)).length / 1000);
    return typeof ((await import(bundle)) as { subject: unknown }).subject;
  };

const getKey = (item: number): number => item % KEY_COUNT;

const sizeWorkload = { setUp: (size: number) => size, expected: doublingWorkload.expected };

export default defineSuite('Memory, stalls and size', [
  defineRow({
    name: 'waiting-record',
    title: 'Heap for each of 50,000 waiting records',
    size: 50_000,
    ...doublingWorkload,
    rankBy: BYTES,
    contenders: {
      [OURS]: measureQueuedHeap((items, body) => fold(from(items).pipe(fork(body)))),
      [`${OURS}, in tryCatch`]: measureQueuedHeap((items, body) =>
        fold(from(items).pipe(tryCatch(fork(body), () => NaN))),
      ),
      mergeMap: measureQueuedHeap((items, body) => fold(from(items).pipe(mergeMap(body, CONCURRENCY)))),
      fastq: measureQueuedHeap((items, body) => {
        const queue = fastq.promise(body, CONCURRENCY);
        return sumResults(items.map((item) => queue.push(item)));
      }),
    },
    targets: [{ atMost: 100 }],
  }),
  defineRow({
    name: 'waiting-keyed-record',
    title: 'Heap for each of 50,000 waiting records with a `key`, 100 keys',
    size: 50_000,
    ...doublingWorkload,
    rankBy: BYTES,
    contenders: {
      [OURS]: measureQueuedHeap((items, body) => fold(from(items).pipe(fork(body, { key: getKey })))),
      'groupBy + concatMap': measureQueuedHeap((items, body) =>
        fold(
          from(items).pipe(
            groupBy(getKey),
            mergeMap((group$) => group$.pipe(concatMap(body))),
          ),
        ),
      ),
    },
    targets: [{ atMost: 100 }],
  }),
  defineRow({
    name: 'waiting-ordered-record',
    title: "Heap for each of 50,000 waiting records with `output: 'ordered'`",
    size: 50_000,
    setUp: createIntegers,
    expected: (size) => createIntegers(size).map(double).reduce(hashInOrder, 0),
    rankBy: BYTES,
    contenders: {
      [OURS]: measureQueuedHeap((items, body) =>
        fold(from(items).pipe(fork(body, { output: 'ordered' })), hashInOrder),
      ),
    },
    targets: [{ atMost: 180 }],
  }),
  defineRow({
    name: 'waiting-send',
    title: 'Heap for each of 50,000 waiting calls of `start(fork).send`',
    size: 50_000,
    ...doublingWorkload,
    rankBy: BYTES,
    contenders: {
      [OURS]: measureQueuedHeap(async (items, body) => {
        const { send, output$, drain } = start(fork(body));
        const total = fold(output$);
        await Promise.all(items.map((item) => send(item)));
        await drain();
        return total;
      }),
      'p-limit': measureQueuedHeap((items, body) => {
        const limit = pLimit(CONCURRENCY);
        return sumResults(items.map((item) => limit(body, item)));
      }),
    },
    targets: [{ atMost: 400 }],
  }),
  defineRow({
    name: 'pulled',
    title: 'Heap growth over ten million pulled records',
    size: 10_000_000,
    ...sizeWorkload,
    rankBy: GROWTH,
    contenders: {
      [OURS]: measureHeapGrowth((size, body) => fold(pull(generateIntegers(size)).pipe(fork(body)))),
    },
    targets: [{ atMost: 500 }],
  }),
  defineRow({
    name: 'interleaved',
    title: 'Heap growth in one invocation that stays open for a million arrivals',
    size: 1_000_000,
    ...sizeWorkload,
    rankBy: GROWTH,
    contenders: {
      [OURS]: measureHeapGrowth(async (size, body) => {
        const arrivals$ = new Subject<number[]>();
        let invocations = 0;
        // Each partition emits the next arrival, so that the invocation never drains.
        const step = ([item]: number[]): Promise<number> => {
          if (item! + 1 < size) arrivals$.next([item! + 1]);
          else arrivals$.complete();
          return body(item!);
        };
        const node = iterative(step, { interleave: true, output: 'each', onInitialize: () => invocations++ });
        const result = fold(arrivals$.pipe(node));
        arrivals$.next([0]);
        const total = await result;
        return invocations === 1 ? total : NaN;
      }),
    },
    targets: [{ atMost: 500 }],
  }),
  defineRow({
    name: 'stall',
    title: 'Longest stall of the event loop under a million settled promises',
    size: 1_000_000,
    ...doublingWorkload,
    rankBy: STALL,
    contenders: {
      [OURS]: measureLongestStall((items) => fold(pull(items).pipe(fork(doubleAsync)))),
      [`${OURS}, parallel`]: measureLongestStall((items) =>
        fold(
          of(items).pipe(
            parallel(([item]) => doubleAsync(item!), { maxConcurrency: CONCURRENCY, output: 'each' }),
          ),
        ),
      ),
      'p-map': measureLongestStall(async (items) =>
        sum(await pMap(items, doubleAsync, { concurrency: CONCURRENCY })),
      ),
    },
    targets: [{ atMost: 15 }],
  }),
  defineRow({
    name: 'bundle',
    title: 'A minified bundle of `fork` alone, without rxjs and immer',
    size: 1,
    setUp: () => mkdtemp('benchmarks/.cache/bundle-').then((path) => join(process.cwd(), path)),
    tearDown: (directory) => rm(directory, { recursive: true }),
    expected: () => 'function',
    rankBy: GZIPPED,
    contenders: {
      [OURS]: measureBundleSize('fork', 'rx-activity'),
      'p-queue': measureBundleSize('default', 'p-queue'),
      'p-map': measureBundleSize('default', 'p-map'),
    },
    targets: [{ atMost: 12 }],
  }),
]);
