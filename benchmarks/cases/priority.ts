import { priorityQueue } from 'async';
import PQueue from 'p-queue';
import { fork } from 'rx-activity';
import { from } from 'rxjs';
import { OURS, defineRow, defineSuite, type Row, type Target } from '../harness/row.ts';
import { HeapQueue } from '../support/heap-queue.ts';
import { sendAtOnce, type Send } from '../support/queues.ts';
import { CONCURRENCY, doubleAsync, doublingWorkload, fold, formatCount } from '../support/workloads.ts';

/** Returns one of 65,536 priorities, by a multiplicative hash. */
const getPriority = (item: number): number => Math.imul(item, 0x9e3779b1) >>> 16;

/** Creates a body that returns NaN if an item starts out of order. The first items find a free slot, and are exempt. */
function createOrderCheckingBody(): Send {
  let lastPriority = Infinity;
  let lastItem = -1;
  return (item) => {
    if (item < CONCURRENCY) return doubleAsync(item);
    const priority = getPriority(item);
    const isInOrder = priority < lastPriority || (priority === lastPriority && item > lastItem);
    lastPriority = priority;
    lastItem = item;
    return doubleAsync(isInOrder ? item : NaN);
  };
}

function runPQueue(items: number[], options?: { queueClass: typeof HeapQueue }): Promise<number> {
  const queue = new PQueue({ concurrency: CONCURRENCY, ...options });
  const body = createOrderCheckingBody();
  return sendAtOnce(items, (item) => queue.add(() => body(item), { priority: getPriority(item) }));
}

const createPriorityRow = (size: number, extraTargets: Target[] = []): Row =>
  defineRow({
    name: String(size),
    title: `\`priority\`, ${formatCount(size)} waiting records in pseudorandom order`,
    size,
    ...doublingWorkload,
    contenders: {
      [OURS]: (items) => fold(from(items).pipe(fork(createOrderCheckingBody(), { priority: getPriority }))),
      // Its sorted array takes minutes for a million tasks.
      'p-queue': { run: (items) => runPQueue(items), maxSize: 50_000 },
      'p-queue with a heap': {
        run: (items) => runPQueue(items, { queueClass: HeapQueue }),
        maxSize: 200_000,
      },
      async 'async.priorityQueue'(items) {
        const body = createOrderCheckingBody();
        let total = 0;
        const queue = priorityQueue<number>((item, done) => {
          body(item).then((value) => ((total += value), done()), done);
        }, CONCURRENCY);
        // With a callback, `push` creates no promise. Lower numbers start first.
        const ignoreResult = (): void => {};
        for (const item of items) void queue.push(item, -getPriority(item), ignoreResult);
        await queue.drain();
        return total;
      },
    },
    targets: [{ times: 2, than: 'p-queue' }, { times: 2, than: 'p-queue with a heap' }, ...extraTargets],
  });

export default defineSuite('Priorities', [
  createPriorityRow(1_000),
  // The logarithm of 1,000,000 is twice that of 1,000.
  createPriorityRow(1_000_000, [{ within: 2, ofRow: '1000' }]),
]);
