import { of as singleton } from 'effect/Array';
import * as Effect from 'effect/Effect';
import * as Stream from 'effect/Stream';
import pMap, { pMapIterable } from 'p-map';
import { iterative, ofType, parallel, pull } from 'rx-activity';
import {
  bufferCount,
  concatMap,
  defer,
  finalize,
  from,
  map,
  mergeMap,
  of,
  toArray,
  type Observable,
} from 'rxjs';
import { OURS, defineRow, defineSuite, type Row, type Target } from '../harness/row.ts';
import {
  splitIntoChunks,
  formatCount,
  double,
  doubleFirst,
  doubleAsync,
  doubleObservable,
  doublingWorkload,
  fold,
  foldIterable,
  hashInOrder,
  CONCURRENCY,
  createIntegers,
  sum,
} from '../support/workloads.ts';

const CHUNK_SIZE = 25;

const sumDoubled = (chunk: readonly number[]): number => sum(chunk) * 2;
const sumDoubledAsync = (chunk: readonly number[]): Promise<number> => Promise.resolve(sumDoubled(chunk));
const sumDoubledObservable = (chunk: readonly number[]): Observable<number> => of(sumDoubled(chunk));

/** Every contender collects its results in an array, as the aggregate does. */
const foldArrays = (arrays$: Observable<number[]>): Promise<number> => fold(arrays$.pipe(map(sum)));

const createUnlimitedRow = (size: number, targets: Target[], headline = false): Row =>
  defineRow({
    name: `parallel/unlimited/${size}`,
    title: `\`parallel\`, ${formatCount(size)} promises, no limit`,
    size,
    ...doublingWorkload,
    headline,
    targets,
    contenders: {
      [OURS]: (items) => foldArrays(of(items).pipe(parallel(doubleFirst))),
      mergeMap: (items) => foldArrays(from(items).pipe(mergeMap(doubleAsync), toArray())),
      'p-map': async (items) => sum(await pMap(items, doubleAsync)),
      'Promise.all': {
        run: async (items) => sum(await Promise.all(items.map(doubleAsync))),
        isLowerBound: true,
      },
    },
  });

const createIterativeRow = (size: number, headline = false): Row =>
  defineRow({
    name: `iterative/promise/${size}`,
    title: `\`iterative\`, ${formatCount(size)} items in chunks of 25`,
    size,
    ...doublingWorkload,
    headline,
    contenders: {
      [OURS]: (items) => foldArrays(of(items).pipe(iterative(sumDoubledAsync, { chunkSize: CHUNK_SIZE }))),
      'bufferCount + concatMap': (items) =>
        foldArrays(from(items).pipe(bufferCount(CHUNK_SIZE), concatMap(sumDoubledAsync), toArray())),
      // Its own chunks are faster than `grouped` with `mapEffect`.
      'Effect Stream': (items) =>
        Stream.fromArray(items).pipe(
          Stream.rechunk(CHUNK_SIZE),
          Stream.mapArrayEffect((chunk) =>
            Effect.promise(() => sumDoubledAsync(chunk)).pipe(Effect.map(singleton)),
          ),
          Stream.runCollect,
          Effect.map(sum),
          Effect.runPromise,
        ),
      'bare loop': {
        isLowerBound: true,
        async run(items) {
          const totals: number[] = [];
          for (let offset = 0; offset < items.length; offset += CHUNK_SIZE)
            totals.push(await sumDoubledAsync(items.slice(offset, offset + CHUNK_SIZE)));
          return sum(totals);
        },
      },
    },
    targets: [
      { times: 3, than: 'bufferCount + concatMap' },
      { times: 2, than: 'Effect Stream' },
    ],
  });

const isNumber = (item: unknown): item is number => typeof item === 'number';

const pagedWorkload = {
  ...doublingWorkload,
  size: 30_000,
  setUp: (size: number) => splitIntoChunks(createIntegers(size), 60),
};
const splitPage = (page: number[]): Observable<number[]> => from(page).pipe(bufferCount(CHUNK_SIZE));

export default defineSuite('parallel and iterative', [
  createUnlimitedRow(100, [{ times: 2 }]),
  createUnlimitedRow(
    100_000,
    [
      { times: 50, than: 'mergeMap' },
      { within: 3, of: 'Promise.all' },
    ],
    true,
  ),
  defineRow({
    name: 'parallel/limited/10000',
    title: '`parallel`, 10,000 promises, 8 at a time',
    size: 10_000,
    ...doublingWorkload,
    contenders: {
      [OURS]: (items) => foldArrays(of(items).pipe(parallel(doubleFirst, { maxConcurrency: CONCURRENCY }))),
      mergeMap: (items) => foldArrays(from(items).pipe(mergeMap(doubleAsync, CONCURRENCY), toArray())),
      'p-map': async (items) => sum(await pMap(items, doubleAsync, { concurrency: CONCURRENCY })),
    },
  }),
  defineRow({
    name: 'parallel/ordered/7777',
    title: '`parallel`, 7,777 promises, 8 at a time, emitted one by one in order',
    size: 7_777,
    setUp: createIntegers,
    expected: (size) => createIntegers(size).map(double).reduce(hashInOrder, 0),
    contenders: {
      [OURS]: (items) =>
        fold(
          of(items).pipe(parallel(doubleFirst, { maxConcurrency: CONCURRENCY, output: 'ordered' })),
          hashInOrder,
        ),
      pMapIterable: (items) =>
        foldIterable(pMapIterable(items, doubleAsync, { concurrency: CONCURRENCY }), hashInOrder),
    },
    targets: [{ times: 1.7, than: 'pMapIterable' }],
  }),
  defineRow({
    name: 'parallel/observable/7777',
    title: '`parallel`, 7,777 Observable bodies, 8 at a time, emitted in completion order',
    size: 7_777,
    ...doublingWorkload,
    contenders: {
      [OURS]: (items) =>
        fold(
          of(items).pipe(
            parallel(([item]) => doubleObservable(item!), { maxConcurrency: CONCURRENCY, output: 'each' }),
          ),
        ),
      mergeMap: (items) => fold(from(items).pipe(mergeMap(doubleObservable, CONCURRENCY))),
    },
    targets: [{ times: 1 }],
  }),
  defineRow({
    name: 'parallel/interleave',
    title: '`parallel`, 500 pages of 60 in one interleaved invocation',
    ...pagedWorkload,
    contenders: {
      [OURS]: (pages) =>
        foldArrays(
          from(pages).pipe(
            parallel(sumDoubledAsync, {
              chunkSize: CHUNK_SIZE,
              maxConcurrency: CONCURRENCY,
              interleave: true,
            }),
          ),
        ),
      mergeMap: (pages) =>
        foldArrays(from(pages).pipe(mergeMap(splitPage), mergeMap(sumDoubledAsync, CONCURRENCY), toArray())),
    },
  }),
  defineRow({
    name: 'parallel/reentrant',
    title: '`parallel`, 500 pages of 60, in concurrent reentrant invocations',
    ...pagedWorkload,
    contenders: {
      [OURS]: (pages) =>
        foldArrays(from(pages).pipe(parallel(sumDoubledAsync, { chunkSize: CHUNK_SIZE, reentrant: true }))),
      mergeMap: (pages) =>
        foldArrays(
          from(pages).pipe(mergeMap((page) => splitPage(page).pipe(mergeMap(sumDoubledAsync), toArray()))),
        ),
    },
  }),
  createIterativeRow(100),
  createIterativeRow(10_000, true),
  createIterativeRow(1_000_000),
  defineRow({
    name: 'iterative/pages',
    title: '`iterative`, 500 pages of 60, one invocation after another',
    ...pagedWorkload,
    contenders: {
      [OURS]: (pages) => foldArrays(from(pages).pipe(iterative(sumDoubledAsync, { chunkSize: CHUNK_SIZE }))),
      concatMap: (pages) =>
        foldArrays(
          from(pages).pipe(concatMap((page) => splitPage(page).pipe(concatMap(sumDoubledAsync), toArray()))),
        ),
    },
  }),
  defineRow({
    name: 'iterative/hooks',
    title: '`iterative` fed by `pull`, 500 pages of 60, with `ofType` and both hooks',
    ...pagedWorkload,
    contenders: {
      async [OURS](pages) {
        let openCount = 0;
        const hooks = { onInitialize: () => openCount++, onFinalize: () => openCount-- };
        const node = iterative(ofType(isNumber), sumDoubledAsync, { chunkSize: CHUNK_SIZE, ...hooks });
        return (await foldArrays(pull(pages).pipe(node))) + openCount;
      },
      async concatMap(pages) {
        let openCount = 0;
        const invoke = (page: number[]): Observable<number[]> =>
          defer(() => (openCount++, splitPage(page.filter(isNumber)))).pipe(
            concatMap(sumDoubledAsync),
            finalize(() => openCount--),
            toArray(),
          );
        return (await foldArrays(from(pages).pipe(concatMap(invoke)))) + openCount;
      },
    },
  }),
  defineRow({
    name: 'iterative/sync/12345',
    title: '`iterative`, 12,345 items in chunks of 25, synchronous bodies',
    size: 12_345,
    ...doublingWorkload,
    contenders: {
      [OURS]: (items) => foldArrays(of(items).pipe(iterative(sumDoubled, { chunkSize: CHUNK_SIZE }))),
      'bufferCount + map': (items) => foldArrays(splitPage(items).pipe(map(sumDoubled), toArray())),
    },
  }),
  defineRow({
    name: 'iterative/observable/12345',
    title: '`iterative`, 12,345 items in chunks of 25, Observable bodies',
    size: 12_345,
    ...doublingWorkload,
    contenders: {
      [OURS]: (items) =>
        foldArrays(of(items).pipe(iterative(sumDoubledObservable, { chunkSize: CHUNK_SIZE }))),
      'bufferCount + concatMap': (items) =>
        foldArrays(splitPage(items).pipe(concatMap(sumDoubledObservable), toArray())),
    },
  }),
]);
