import fastq from 'fastq';
import pLimit from 'p-limit';
import pMemoize from 'p-memoize';
import { fork, start } from 'rx-activity';
import { OURS, defineRow, defineSuite, type Row } from '../harness/row.ts';
import { sendAtOnce, sendSerially, type Send } from '../support/queues.ts';
import { CONCURRENCY, createIntegers, doubleAsync, doublingWorkload } from '../support/workloads.ts';

const SIZE = 10_000;
const CALLERS_PER_ID = 4;

const createRequestRow = (name: string, title: string, sendAll: typeof sendAtOnce): Row =>
  defineRow({
    name,
    title: `\`sendRequest\` to a fork, ${title}`,
    size: SIZE,
    ...doublingWorkload,
    contenders: {
      async [OURS](items) {
        await using flow = start(fork(doubleAsync));
        return await sendAll(items, flow.sendRequest as Send);
      },
      'p-limit'(items) {
        const limit = pLimit(CONCURRENCY);
        return sendAll(items, (item) => limit(doubleAsync, item));
      },
      fastq(items) {
        const queue = fastq.promise(doubleAsync, CONCURRENCY);
        return sendAll(items, (item) => queue.push(item));
      },
    },
    targets: [
      { times: 2, than: 'p-limit' },
      { times: 0.6, than: 'fastq' },
    ],
  });

/** Creates a body that counts its calls. */
function createCountingBody(): { body: Send; getCallCount: () => number } {
  let callCount = 0;
  return { body: (item) => (callCount++, doubleAsync(item)), getCallCount: () => callCount };
}

export default defineSuite('sendRequest', [
  createRequestRow('burst', '10,000 callers at once', sendAtOnce),
  createRequestRow('in-turn', 'each of 10,000 results awaited before the next request', sendSerially),
  defineRow({
    name: 'id',
    title: `\`id\`, 10,000 callers at once, of which ${CALLERS_PER_ID} share each result`,
    size: SIZE,
    setUp: (size) => createIntegers(size).map((index) => index % (size / CALLERS_PER_ID)),
    expected: (size) => ({
      total: CALLERS_PER_ID * doublingWorkload.expected(size / CALLERS_PER_ID),
      callCount: size / CALLERS_PER_ID,
    }),
    contenders: {
      async [OURS](items) {
        const { body, getCallCount } = createCountingBody();
        await using flow = start(fork(body, { id: (item) => item }));
        return { total: await sendAtOnce(items, flow.sendRequest as Send), callCount: getCallCount() };
      },
      async 'p-memoize + fastq'(items) {
        const { body, getCallCount } = createCountingBody();
        const queue = fastq.promise(body, CONCURRENCY);
        // Without its cache, it shares only pending calls, as `id` does without `dedupeMs`.
        const send = pMemoize((item: number) => queue.push(item), { cache: false });
        return { total: await sendAtOnce(items, send), callCount: getCallCount() };
      },
    },
  }),
]);
