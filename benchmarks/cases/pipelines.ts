import fastq from 'fastq';
import { pMapIterable } from 'p-map';
import { chainNodes, fork, pull, start, toAsyncIterable } from 'rx-activity';
import { OURS, defineRow, defineSuite } from '../harness/row.ts';
import { sendAtOnce, type Send } from '../support/queues.ts';
import {
  CONCURRENCY,
  doubleAsync,
  doublingWorkload,
  foldIterable,
  generateIntegers,
} from '../support/workloads.ts';

export default defineSuite('toAsyncIterable and chainNodes', [
  defineRow({
    name: 'iterable',
    title: '`toAsyncIterable` after a fork, 10,000 items of an async generator',
    size: 10_000,
    setUp: (length) => length,
    expected: doublingWorkload.expected,
    contenders: {
      [OURS]: (length) =>
        foldIterable(toAsyncIterable(pull(generateIntegers(length)).pipe(fork(doubleAsync)))),
      pMapIterable: (length) =>
        foldIterable(pMapIterable(generateIntegers(length), doubleAsync, { concurrency: CONCURRENCY })),
    },
    targets: [{ times: 1.5, than: 'pMapIterable' }],
  }),
  defineRow({
    name: 'chain',
    title: '`sendRequest` to `chainNodes` of three forks, 10,000 callers at once',
    size: 10_000,
    setUp: doublingWorkload.setUp,
    expected: (size) => doublingWorkload.expected(size) * 4,
    contenders: {
      async [OURS](items) {
        await using flow = start(chainNodes(fork(doubleAsync), fork(doubleAsync), fork(doubleAsync)));
        return await sendAtOnce(items, flow.sendRequest as Send);
      },
      'three fastq queues'(items) {
        function createStage(): Send {
          const queue = fastq.promise(doubleAsync, CONCURRENCY);
          return (item) => queue.push(item);
        }
        const [first, second, third] = [createStage(), createStage(), createStage()];
        return sendAtOnce(items, (item) => first(item).then(second).then(third));
      },
    },
    targets: [{ times: 0.6 }],
  }),
]);
