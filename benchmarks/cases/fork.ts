import { mapLimit } from 'async';
import * as Effect from 'effect/Effect';
import * as Stream from 'effect/Stream';
import pMap, { pMapIterable } from 'p-map';
import { fork, pull } from 'rx-activity';
import { from, mergeMap, of, Subject, type OperatorFunction } from 'rxjs';
import { OURS, defineRow, defineSuite, type Contenders, type Row, type Target } from '../harness/row.ts';
import { runBareWorkerPool, runBareLoop } from '../support/lower-bounds.ts';
import {
  formatCount,
  double,
  doubleAsync,
  doubleObservable,
  doublingWorkload,
  fold,
  foldIterable,
  generateIntegers,
  CONCURRENCY,
  sum,
} from '../support/workloads.ts';

/** With a longer queue, `mergeMap` takes minutes. */
const MERGE_MAP_SIZE = 200_000;

const promiseBodies = {
  [OURS]: (items) => fold(from(items).pipe(fork(doubleAsync))),
  mergeMap: {
    run: (items) => fold(from(items).pipe(mergeMap(doubleAsync, CONCURRENCY))),
    maxSize: MERGE_MAP_SIZE,
  },
  'p-map': async (items) => sum(await pMap(items, doubleAsync, { concurrency: CONCURRENCY })),
  // Callbacks are its fastest form.
  mapLimit: async (items) =>
    sum(
      await mapLimit<number, number>(items, CONCURRENCY, (item, done) => {
        doubleAsync(item).then((value) => done(null, value), done);
      }),
    ),
  Effect: async (items) => {
    const toEffect = (item: number) => Effect.promise(() => doubleAsync(item));
    return sum(await Effect.runPromise(Effect.forEach(items, toEffect, { concurrency: CONCURRENCY })));
  },
  'bare worker pool': { run: runBareWorkerPool, isLowerBound: true, needsNode: true },
  'bare loop': { run: runBareLoop, isLowerBound: true },
} satisfies Contenders<number[]>;

const createPipeRow = (size: number, targets: Target[], headline = false): Row =>
  defineRow({
    name: `pipe/promise/${size}`,
    title: `\`fork\`, ${formatCount(size)} promises, 8 at a time`,
    size,
    ...doublingWorkload,
    contenders: promiseBodies,
    targets,
    headline,
  });

/** Pushes each item after the result of the previous item has been emitted. */
function pushSerially(operator: OperatorFunction<number, number>, items: number[]): Promise<number> {
  const source$ = new Subject<number>();
  let next = 0;
  const push = (): void => (next < items.length ? source$.next(items[next++]!) : source$.complete());
  const total = fold(source$.pipe(operator), (subtotal, value) => {
    void Promise.resolve().then(push);
    return subtotal + value;
  });
  push();
  return total;
}

const createPullRow = (size: number, headline = false): Row =>
  defineRow({
    name: `pull/generator/${size}`,
    title: `\`fork\` fed by \`pull\`, ${formatCount(size)} items of an async generator`,
    size,
    headline,
    setUp: (length) => length,
    expected: doublingWorkload.expected,
    targets: createSpeedupTargets(1.6, 'pMapIterable'),
    contenders: {
      [OURS]: (length) => fold(pull(generateIntegers(length)).pipe(fork(doubleAsync))),
      pMapIterable: {
        run: (length) =>
          foldIterable(pMapIterable(generateIntegers(length), doubleAsync, { concurrency: CONCURRENCY })),
        maxSize: 100_000,
      },
      'Readable.map': {
        run(length) {
          const { Readable } = process.getBuiltinModule('node:stream');
          return foldIterable(
            Readable.from(generateIntegers(length)).map(doubleAsync, { concurrency: CONCURRENCY }),
          );
        },
        needsNode: true,
        maxSize: 100_000,
      },
      'Effect Stream': {
        run: (length) =>
          Stream.fromAsyncIterable(generateIntegers(length), (error) => error).pipe(
            Stream.mapEffect((item) => Effect.promise(() => doubleAsync(item)), {
              concurrency: CONCURRENCY,
              unordered: true,
            }),
            Stream.runSum,
            Effect.runPromise,
          ),
        maxSize: 100_000,
      },
      'bare loop': {
        isLowerBound: true,
        async run(length) {
          let total = 0;
          for await (const item of generateIntegers(length)) total += await doubleAsync(item);
          return total;
        },
      },
    },
  });

const createSpeedupTargets = (times: number, ...peers: string[]): Target[] =>
  peers.map((than) => ({ times, than }));
const constantCostTarget: Target = { within: 2, ofRow: 'pipe/promise/10000' };
const thousandsTargets = [
  ...createSpeedupTargets(2.7, 'mergeMap', 'p-map'),
  ...createSpeedupTargets(3, 'Effect'),
  ...createSpeedupTargets(0.8, 'mapLimit'),
];

export default defineSuite('fork', [
  createPipeRow(100, createSpeedupTargets(2, 'mergeMap', 'p-map')),
  createPipeRow(500, createSpeedupTargets(2, 'mergeMap', 'p-map')),
  createPipeRow(3_331, thousandsTargets),
  createPipeRow(10_000, thousandsTargets, true),
  createPipeRow(
    200_000,
    [...createSpeedupTargets(50, 'mergeMap'), ...createSpeedupTargets(2.4, 'p-map')],
    true,
  ),
  ...[1_000_000, 2_000_000].map((size) =>
    defineRow({
      name: `pipe/promise/${size}`,
      title: `\`fork\`, ${formatCount(size)} promises, 8 at a time`,
      size,
      ...doublingWorkload,
      contenders: {
        [OURS]: promiseBodies[OURS],
        'p-map': promiseBodies['p-map'],
        mapLimit: promiseBodies.mapLimit,
      },
      targets: [constantCostTarget, ...createSpeedupTargets(2.4, 'p-map')],
    }),
  ),
  defineRow({
    name: 'pipe/one-at-a-time',
    title: '`fork`, each of 10,000 items sent after the last has finished',
    size: 10_000,
    ...doublingWorkload,
    contenders: {
      [OURS]: (items) => pushSerially(fork(doubleAsync), items),
      mergeMap: (items) => pushSerially(mergeMap(doubleAsync, CONCURRENCY), items),
    },
    targets: createSpeedupTargets(1.2, 'mergeMap'),
  }),
  ...[100, 10_000, 1_000_000].flatMap((size) => [
    defineRow({
      name: `pipe/sync/${size}`,
      title: `\`fork\`, ${formatCount(size)} synchronous bodies`,
      size,
      ...doublingWorkload,
      contenders: {
        [OURS]: (items) => fold(from(items).pipe(fork(double))),
        mergeMap: (items) => fold(from(items).pipe(mergeMap((item) => of(double(item)), CONCURRENCY))),
        'p-map': async (items) => sum(await pMap(items, double, { concurrency: CONCURRENCY })),
      },
    }),
    defineRow({
      name: `pipe/observable/${size}`,
      title: `\`fork\`, ${formatCount(size)} Observable bodies`,
      size,
      ...doublingWorkload,
      contenders: {
        [OURS]: (items) => fold(from(items).pipe(fork(doubleObservable))),
        mergeMap: (items) => fold(from(items).pipe(mergeMap(doubleObservable, CONCURRENCY))),
      },
      targets: createSpeedupTargets(1, 'mergeMap'),
    }),
  ]),
  defineRow({
    name: 'pull/array/77777',
    title: '`fork` fed by `pull`, an array of 77,777',
    size: 77_777,
    ...doublingWorkload,
    contenders: {
      [OURS]: (items) => fold(pull(items).pipe(fork(doubleAsync))),
      'p-map': promiseBodies['p-map'],
      mapLimit: promiseBodies.mapLimit,
    },
    targets: [...createSpeedupTargets(2, 'p-map'), ...createSpeedupTargets(0.8, 'mapLimit')],
  }),
  createPullRow(100),
  createPullRow(10_000, true),
  createPullRow(1_000_000),
  defineRow({
    name: 'pull/chain/10000',
    title: 'Three forks in a row fed by `pull`, 10,000 items of an async generator',
    size: 10_000,
    setUp: (length) => length,
    expected: (size) => doublingWorkload.expected(size) * 4,
    contenders: {
      [OURS]: (length) =>
        fold(pull(generateIntegers(length)).pipe(fork(doubleAsync), fork(doubleAsync), fork(doubleAsync))),
      pMapIterable(length) {
        const addStage = (source: AsyncIterable<number>) =>
          pMapIterable(source, doubleAsync, { concurrency: CONCURRENCY });
        return foldIterable(addStage(addStage(addStage(generateIntegers(length)))));
      },
    },
    targets: createSpeedupTargets(2, 'pMapIterable'),
  }),
]);
