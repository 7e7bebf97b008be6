import fastq from 'fastq';
import pLimit from 'p-limit';
import pMap from 'p-map';
import PQueue from 'p-queue';
import { fork, iterative, start, type OutputMode } from 'rx-activity';
import { from } from 'rxjs';
import { OURS, defineRow, defineSuite, type Meter, type Row } from '../harness/row.ts';
import { barePromises } from '../support/lower-bounds.ts';
import { sendSerially, sumResults, runPQueue } from '../support/queues.ts';
import {
  formatCount,
  doubleFirst,
  doubleAsync,
  doublingWorkload,
  fold,
  createGatedBody,
  CONCURRENCY,
  createIntegers,
  sum,
} from '../support/workloads.ts';

const QUEUE_CONTENDERS = {
  'p-limit': (items: number[]) => {
    const limit = pLimit(CONCURRENCY);
    return sumResults(items.map((item) => limit(doubleAsync, item)));
  },
  fastq: (items: number[]) => {
    const queue = fastq.promise(doubleAsync, CONCURRENCY);
    return sumResults(items.map((item) => queue.push(item)));
  },
};

const createBurstRow = (size: number): Row =>
  defineRow({
    name: `start/burst/${size}`,
    title: `\`start(fork).send\`, ${formatCount(size)} senders at once, each with its own promise`,
    size,
    ...doublingWorkload,
    contenders: {
      async [OURS](items) {
        const { send, output$, drain } = start(fork(doubleAsync));
        const total = fold(output$);
        await Promise.all(items.map((item) => send(item)));
        await drain();
        return total;
      },
      ...QUEUE_CONTENDERS,
      ...(size <= 10_000 && { 'p-queue': (items: number[]) => runPQueue(items) }),
      'bare promises': barePromises,
    },
    targets: [{ times: 1.5, than: 'p-limit' }],
  });

async function sendToIterative(items: number[], output: OutputMode): Promise<number> {
  const { send, drain } = start(iterative(doubleFirst, { interleave: true, output }));
  const replies = await Promise.all(items.map((item) => send([item])));
  await drain();
  return sum(replies.map(([value]) => value!));
}

const getCancellationCount = (size: number): number => Math.min(1_000, size / 2);

/** Queues every item, then times the cancellation of those in the middle. Returns the cancelled count. */
async function cancelMiddle(
  items: number[],
  meter: Meter,
  send: (item: number, signal?: AbortSignal) => Promise<unknown>,
): Promise<number> {
  const firstIndex = (items.length - getCancellationCount(items.length)) / 2;
  const controllers = createIntegers(getCancellationCount(items.length)).map(() => new AbortController());
  const reason = new Error('cancelled');
  const cancelled: Promise<number>[] = [];
  for (const item of items) {
    const signal = controllers[item - firstIndex]?.signal;
    const sent = send(item, signal).then(
      () => 0,
      (error) => Number(error === reason),
    );
    if (signal !== undefined) cancelled.push(sent);
  }
  return meter.time(() => {
    for (const controller of controllers) controller.abort(reason);
    return sumResults(cancelled);
  });
}

const createCancelRow = (size: number): Row =>
  defineRow({
    name: `cancel/${size}`,
    title: `Cancelling 1,000 inputs in the middle of ${formatCount(size)} queued inputs`,
    size,
    setUp: createIntegers,
    operations: getCancellationCount,
    expected: getCancellationCount,
    contenders: {
      async [OURS](items, meter) {
        const { send, stop } = start(fork(createGatedBody().body));
        const cancelled = await cancelMiddle(items, meter, (item, signal) => send(item, { signal }));
        stop();
        return cancelled;
      },
      'p-queue': (items, meter) => {
        const queue = new PQueue({ concurrency: CONCURRENCY });
        const { body } = createGatedBody();
        return cancelMiddle(items, meter, (item, signal) => queue.add(() => body(item), { signal }));
      },
    },
    targets: size > 100_000 ? [{ times: 2 }, { within: 2, ofRow: 'cancel/100000' }] : [{ times: 2 }],
  });

export default defineSuite('start and ctx.send', [
  createBurstRow(100),
  createBurstRow(10_000),
  createBurstRow(333_333),
  defineRow({
    name: 'start/request',
    title: '`start(fork).sendRequest`, 10,000 callers at once, each awaiting its own result',
    size: 10_000,
    ...doublingWorkload,
    contenders: {
      async [OURS](items) {
        const { sendRequest, drain } = start(fork(doubleAsync));
        const total = await sumResults(items.map((item) => sendRequest(item) as Promise<number>));
        await drain();
        return total;
      },
      ...QUEUE_CONTENDERS,
    },
    targets: [
      { times: 2, than: 'p-limit' },
      { times: 0.6, than: 'fastq' },
    ],
  }),
  defineRow({
    name: 'start/in-turn',
    title: '`start(fork).send`, each of 10,000 results awaited before the next send',
    size: 10_000,
    ...doublingWorkload,
    contenders: {
      async [OURS](items) {
        const { send, drain } = start(fork(doubleAsync));
        let total = 0;
        for (const item of items) total += (await (await send(item)).result)[0]!;
        await drain();
        return total;
      },
      'p-limit': (items) => {
        const limit = pLimit(CONCURRENCY);
        return sendSerially(items, (item) => limit(doubleAsync, item));
      },
      fastq: (items) => {
        const queue = fastq.promise(doubleAsync, CONCURRENCY);
        return sendSerially(items, (item) => queue.push(item));
      },
    },
    targets: [{ times: 1.5, than: 'p-limit' }],
  }),
  defineRow({
    name: 'start/iterative',
    title: '`start(iterative).send`, 10,000 senders at once, processed serially',
    size: 10_000,
    ...doublingWorkload,
    contenders: {
      // Each send resolves when its own partition completes, as with the peer.
      [OURS]: (items) => sendToIterative(items, 'each'),
      [`${OURS}, with the aggregate`]: (items) => sendToIterative(items, 'aggregate'),
      'bare promises': barePromises,
      fastq: (items) => {
        const queue = fastq.promise(doubleAsync, 1);
        return sumResults(items.map((item) => queue.push(item)));
      },
    },
    targets: [{ times: 0.5, than: 'fastq' }],
  }),
  defineRow({
    name: 'ctx',
    title: '`ctx.send` from each of 10,000 branches to a second fork, awaiting its result',
    size: 10_000,
    ...doublingWorkload,
    contenders: {
      [OURS]: (items) => {
        const inner = fork(doubleAsync, { maxParallelTasks: CONCURRENCY / 2 });
        return fold(
          from(items).pipe(fork(async (item, ctx) => (await (await ctx.send(inner, item)).result)[0])),
        );
      },
      'p-map + p-limit': async (items) => {
        const limit = pLimit(CONCURRENCY / 2);
        return sum(await pMap(items, (item) => limit(doubleAsync, item), { concurrency: CONCURRENCY }));
      },
      'p-map + fastq': async (items) => {
        const queue = fastq.promise(doubleAsync, CONCURRENCY / 2);
        return sum(await pMap(items, (item) => queue.push(item), { concurrency: CONCURRENCY }));
      },
    },
    targets: [{ times: 0.5, than: 'p-map + fastq' }],
  }),
  createCancelRow(100_000),
  createCancelRow(400_000),
]);
