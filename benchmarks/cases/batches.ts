import DataLoader from 'dataloader';
import * as Effect from 'effect/Effect';
import * as Stream from 'effect/Stream';
import { mapBatches, pull, start } from 'rx-activity';
import { bufferTime, from, mergeAll, mergeMap } from 'rxjs';
import { OURS, defineRow, defineSuite, type Row } from '../harness/row.ts';
import { sumResults } from '../support/queues.ts';
import {
  CONCURRENCY,
  double,
  doublingWorkload,
  fold,
  formatCount,
  generateIntegers,
} from '../support/workloads.ts';

const MAX_SIZE = 100;
/** Batches fill before this delay has passed. */
const MAX_DELAY_MS = 1_000;

/** Returns NaN for a batch that exceeds `MAX_SIZE`. */
const doubleBatch = (records: readonly number[]): Promise<number[]> =>
  Promise.resolve(records.length <= MAX_SIZE ? records.map(double) : records.map(() => NaN));

const createRequestRow = (size: number): Row =>
  defineRow({
    name: `request/${size}`,
    title: `\`sendRequest\` to \`mapBatches\`, ${formatCount(size)} callers at once in batches of ${MAX_SIZE}`,
    size,
    ...doublingWorkload,
    contenders: {
      async [OURS](items) {
        await using flow = start(mapBatches(doubleBatch, { maxSize: MAX_SIZE }));
        return await sumResults(items.map((item) => flow.sendRequest(item) as Promise<number>));
      },
      DataLoader(items) {
        const loader = new DataLoader(doubleBatch, { cache: false, maxBatchSize: MAX_SIZE });
        return sumResults(items.map((item) => loader.load(item)));
      },
    },
    targets: [{ times: 1, than: 'DataLoader' }],
  });

export default defineSuite('mapBatches', [
  defineRow({
    name: 'pull',
    title: `\`mapBatches\` fed by \`pull\`, 100,000 items of an async generator in batches of ${MAX_SIZE}`,
    size: 100_000,
    setUp: (length) => length,
    expected: doublingWorkload.expected,
    contenders: {
      [OURS]: (length) =>
        fold(
          pull(generateIntegers(length)).pipe(
            mapBatches(doubleBatch, { maxSize: MAX_SIZE, maxDelayMs: MAX_DELAY_MS }),
          ),
        ),
      'Effect groupedWithin': {
        run: (length) =>
          Stream.fromAsyncIterable(generateIntegers(length), (error) => error).pipe(
            Stream.groupedWithin(MAX_SIZE, MAX_DELAY_MS),
            Stream.mapEffect((records) => Effect.promise(() => doubleBatch(records)), {
              concurrency: CONCURRENCY,
              unordered: true,
            }),
            Stream.flattenIterable,
            Stream.runSum,
            Effect.runPromise,
          ),
        maxSize: 20_000,
      },
      'bufferTime + mergeMap + mergeAll': (length) =>
        fold(
          from(generateIntegers(length)).pipe(
            bufferTime(MAX_DELAY_MS, null, MAX_SIZE),
            mergeMap(doubleBatch, CONCURRENCY),
            mergeAll(),
          ),
        ),
    },
    targets: [
      { times: 2, than: 'Effect groupedWithin' },
      { times: 1, than: 'bufferTime + mergeMap + mergeAll' },
    ],
  }),
  createRequestRow(100),
  createRequestRow(10_000),
]);
