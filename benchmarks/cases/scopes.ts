import pMap from 'p-map';
import { batch, fork, pull, transaction, tryCatch } from 'rx-activity';
import { catchError, concatMap, from, mergeMap, of, toArray } from 'rxjs';
import { OURS, defineRow, defineSuite } from '../harness/row.ts';
import {
  splitIntoChunks,
  double,
  doubleAsync,
  doublingWorkload,
  failEveryTenth,
  fold,
  CONCURRENCY,
  createIntegers,
  sum,
} from '../support/workloads.ts';

const SIZE = 10_000;

/** A no-op database, so that the row measures only the scope. */
const database = {
  async transaction<T>(work: (handle: { factor: number }) => Promise<T>): Promise<T> {
    return await work({ factor: 2 });
  },
};

/** Runs `work`, and returns the sum of the committed outputs. */
async function sumCommitted(
  work: (commit: (outputs: number[]) => Promise<void>) => Promise<unknown>,
): Promise<number> {
  let total = 0;
  await work(async (outputs) => void (total += sum(outputs)));
  return total;
}

const resolveInput = (item: number): Promise<number> => Promise.resolve(item);

export default defineSuite('Scopes', [
  defineRow({
    name: 'tryCatch',
    title: '`tryCatch` around `fork`, one item in ten fails',
    size: SIZE,
    ...doublingWorkload,
    contenders: {
      [OURS]: (items) => fold(from(items).pipe(tryCatch(fork(failEveryTenth), (_, item) => double(item)))),
      'mergeMap + catchError': (items) =>
        fold(
          from(items).pipe(
            mergeMap(
              (item) => from(failEveryTenth(item)).pipe(catchError(() => of(double(item)))),
              CONCURRENCY,
            ),
          ),
        ),
    },
  }),
  defineRow({
    name: 'batch',
    title: '`batch` around `fork`, 100 pages of 100',
    size: SIZE,
    setUp: (size) => splitIntoChunks(createIntegers(size), 100),
    expected: doublingWorkload.expected,
    contenders: {
      [OURS]: (pages) =>
        sumCommitted((commit) =>
          fold(pull(pages).pipe(batch(fork(doubleAsync), { commit: (_, outputs) => commit(outputs) }))),
        ),
      'concatMap + mergeMap': (pages) =>
        sumCommitted((commit) =>
          fold(
            from(pages).pipe(
              concatMap((page) => from(page).pipe(mergeMap(doubleAsync, CONCURRENCY), toArray())),
              concatMap((outputs) => commit(outputs).then(() => 0)),
            ),
          ),
        ),
      'p-map for each page': (pages) =>
        sumCommitted(async (commit) => {
          for (const page of pages) await commit(await pMap(page, doubleAsync, { concurrency: CONCURRENCY }));
        }),
    },
    targets: [{ times: 1.3, than: 'p-map for each page' }],
  }),
  defineRow({
    name: 'transaction',
    title: '`transaction` for each item, on a database that does nothing',
    size: SIZE,
    ...doublingWorkload,
    contenders: {
      [OURS]: (items) =>
        fold(
          from(items).pipe(transaction(database, (item, ctx) => resolveInput(item * ctx.transaction.factor))),
        ),
      concatMap: (items) =>
        fold(
          from(items).pipe(
            concatMap((item) => database.transaction(({ factor }) => resolveInput(item * factor))),
          ),
        ),
    },
    targets: [{ times: 0.7, than: 'concatMap' }],
  }),
  defineRow({
    name: 'chain',
    title: 'Three forks in a pipe, fed by `pull`',
    size: SIZE,
    ...doublingWorkload,
    contenders: {
      [OURS]: (items) => fold(pull(items).pipe(fork(resolveInput), fork(doubleAsync), fork(resolveInput))),
      mergeMap: (items) =>
        fold(
          from(items).pipe(
            mergeMap(resolveInput, CONCURRENCY),
            mergeMap(doubleAsync, CONCURRENCY),
            mergeMap(resolveInput, CONCURRENCY),
          ),
        ),
    },
  }),
]);
