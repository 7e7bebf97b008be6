import Bottleneck from 'bottleneck';
import { Redis } from 'ioredis';
import { createRedisLimiter } from 'rx-activity/redis';
import { startRedis } from '../../examples/support/redis.ts';
import { OURS, defineRow, defineSuite } from '../harness/row.ts';
import { BOTTLENECK_SIZE, sendAtOnce } from '../support/queues.ts';
import { runForksWithLimiter } from '../support/shared-limiter.ts';
import { CONCURRENCY, createBoundedBody, createIntegers, doublingWorkload } from '../support/workloads.ts';

/** Connections stay open between runs. */
async function setUp(size: number) {
  const redis = await startRedis();
  const client = new Redis(redis.url);
  const limiter = createRedisLimiter<number>(client, { name: 'ours', maxConcurrency: CONCURRENCY });
  const connection = new Bottleneck.IORedisConnection({ client: client.duplicate() });
  const bottleneck = new Bottleneck({ id: 'peer', connection, maxConcurrent: CONCURRENCY });
  await bottleneck.ready();
  async function close(): Promise<void> {
    await bottleneck.disconnect();
    await Promise.all([connection.disconnect(true), client.quit()]);
    await redis.stop();
  }
  return { items: createIntegers(size), limiter, bottleneck, close };
}

export default defineSuite('The Redis limiter', [
  defineRow({
    name: 'concurrency',
    title: `\`createRedisLimiter\`, ${CONCURRENCY} permits, 1,000 records in one process`,
    size: 1_000,
    setUp,
    tearDown: ({ close }) => close(),
    expected: doublingWorkload.expected,
    contenders: {
      [OURS]: ({ items, limiter }) => runForksWithLimiter(items, limiter),
      Bottleneck: {
        run: ({ items, bottleneck }) => sendAtOnce(items, bottleneck.wrap(createBoundedBody(CONCURRENCY))),
        maxSize: BOTTLENECK_SIZE,
      },
    },
  }),
]);
