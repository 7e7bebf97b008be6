import Bottleneck from 'bottleneck';
import PQueue from 'p-queue';
import { createLimiter, fork } from 'rx-activity';
import { exhaustMap, from, groupBy, mergeMap, switchMap } from 'rxjs';
import { OURS, defineRow, defineSuite, type Row, type Target } from '../harness/row.ts';
import { BOTTLENECK_SIZE, sendAtOnce } from '../support/queues.ts';
import { runForksWithLimiter } from '../support/shared-limiter.ts';
import {
  CONCURRENCY,
  createBoundedBody,
  createIntegers,
  double,
  doubleAsync,
  doublingWorkload,
  fold,
  sum,
} from '../support/workloads.ts';

const SIZE = 10_000;
const KEY_COUNT = 100;
const KEY_CONCURRENCY = 2;
const TARGETS: Target[] = [
  { times: 2, than: 'p-queue' },
  { times: 10, than: 'Bottleneck' },
];

const getKey = (item: number): number => item % KEY_COUNT;

function createKeyBoundedBody(): (item: number) => Promise<number> {
  const bodies = createIntegers(KEY_COUNT).map(() => createBoundedBody(KEY_CONCURRENCY));
  return (item) => bodies[getKey(item)]!(item);
}

const createWhenBusyRow = (
  whenBusy: 'switch' | 'ignore',
  flatten: typeof switchMap,
  selectCompleted: (items: number[]) => number[],
): Row =>
  defineRow({
    name: `whenBusy/${whenBusy}`,
    title: `\`whenBusy: '${whenBusy}'\`, 10,000 records at once with ${KEY_COUNT} keys`,
    size: SIZE,
    setUp: createIntegers,
    expected: (size) => sum(selectCompleted(createIntegers(size)).map(double)),
    contenders: {
      [OURS]: (items) =>
        fold(
          from(items).pipe(
            fork(doubleAsync, { maxParallelTasks: KEY_COUNT, key: getKey, perKey: { whenBusy } }),
          ),
        ),
      [`groupBy + ${flatten.name}`]: (items) =>
        fold(
          from(items).pipe(
            groupBy(getKey),
            mergeMap((group$) => group$.pipe(flatten(doubleAsync))),
          ),
        ),
    },
    targets: [{ times: 1 }],
  });

export default defineSuite('Limiters and limits per key', [
  defineRow({
    name: 'shared',
    title: `\`createLimiter\`, ${CONCURRENCY} permits that two forks share, 10,000 records`,
    size: SIZE,
    ...doublingWorkload,
    contenders: {
      [OURS]: (items) => runForksWithLimiter(items, createLimiter({ maxConcurrency: CONCURRENCY })),
      'p-queue'(items) {
        const queue = new PQueue({ concurrency: CONCURRENCY });
        const body = createBoundedBody(CONCURRENCY);
        return sendAtOnce(items, (item) => queue.add(() => body(item)));
      },
      Bottleneck: {
        run: (items) =>
          sendAtOnce(
            items,
            new Bottleneck({ maxConcurrent: CONCURRENCY }).wrap(createBoundedBody(CONCURRENCY)),
          ),
        maxSize: BOTTLENECK_SIZE,
      },
    },
    targets: TARGETS,
  }),
  defineRow({
    name: 'perKey',
    title: `\`perKey\`, ${KEY_CONCURRENCY} at a time for each of ${KEY_COUNT} keys, 10,000 records`,
    size: SIZE,
    quickSize: KEY_COUNT * KEY_CONCURRENCY * 2,
    ...doublingWorkload,
    contenders: {
      [OURS]: (items) =>
        fold(
          from(items).pipe(
            fork(createKeyBoundedBody(), {
              maxParallelTasks: KEY_COUNT * KEY_CONCURRENCY,
              key: getKey,
              perKey: { maxParallelTasks: KEY_CONCURRENCY },
            }),
          ),
        ),
      'p-queue'(items) {
        const queues = new Map<number, PQueue>();
        const createQueue = (): PQueue => new PQueue({ concurrency: KEY_CONCURRENCY });
        const body = createKeyBoundedBody();
        return sendAtOnce(items, (item) =>
          queues.getOrInsertComputed(getKey(item), createQueue).add(() => body(item)),
        );
      },
      Bottleneck: {
        run(items) {
          const group = new Bottleneck.Group({ maxConcurrent: KEY_CONCURRENCY });
          const body = createKeyBoundedBody();
          return sendAtOnce(items, (item) => group.key(String(getKey(item))).schedule(body, item));
        },
        maxSize: 2_000,
      },
      'groupBy + mergeMap'(items) {
        const body = createKeyBoundedBody();
        return fold(
          from(items).pipe(
            groupBy(getKey),
            mergeMap((group$) => group$.pipe(mergeMap(body, KEY_CONCURRENCY))),
          ),
        );
      },
    },
    targets: TARGETS,
  }),
  createWhenBusyRow('switch', switchMap, (items) => items.slice(-KEY_COUNT)),
  createWhenBusyRow('ignore', exhaustMap, (items) => items.slice(0, KEY_COUNT)),
]);
