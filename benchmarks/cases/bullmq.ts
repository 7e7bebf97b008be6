import { Queue, QueueEvents, Worker } from 'bullmq';
import pMap from 'p-map';
import { parallel, start } from 'rx-activity';
import { bullmq, serve } from 'rx-activity/bullmq';
import { startRedis } from '../../examples/support/redis.ts';
import { OURS, defineRow, defineSuite } from '../harness/row.ts';
import { double, doublingWorkload, createIntegers, sum } from '../support/workloads.ts';

const SIZE = 2000;
const CONCURRENCY = 64;
const TARGETS = [{ within: 1.25, of: 'BullMQ' }];

const doubleFirst = async ([number]: number[]): Promise<number> => double(number!);

/** The worker runs in the contender's process, so both sides are measured. Connections stay open. */
async function setUp(size: number, maxConcurrency: number) {
  const redis = await startRedis();
  const options = { connection: { url: redis.url } };
  const workerOptions = { ...options, concurrency: CONCURRENCY };
  const flow = start(parallel(bullmq<typeof doubleFirst>('ours', options), { maxConcurrency }));
  const queue = new Queue<number[], number>('bare', {
    ...options,
    defaultJobOptions: { removeOnComplete: true },
  });
  const events = new QueueEvents<number>('bare', { ...options, lastEventId: '0' });
  const connections = [
    queue,
    events,
    serve('ours', doubleFirst, workerOptions),
    new Worker<number[], number>('bare', (job) => doubleFirst(job.data), workerOptions),
  ];
  await Promise.all(connections.map((connection) => connection.waitUntilReady()));
  async function close(): Promise<void> {
    await Promise.all([flow.drain(), ...connections.map((connection) => connection.close())]);
    await redis.stop();
  }
  return { items: createIntegers(size), flow, queue, events, close };
}

type Fixture = Awaited<ReturnType<typeof setUp>>;

const common = {
  size: SIZE,
  expected: doublingWorkload.expected,
  tearDown: ({ close }: Fixture) => close(),
  targets: TARGETS,
};

const runFlow = async ({ items, flow }: Fixture): Promise<number> => sum(await flow.send(items));

let jobCount = 0;

/** The fastest use of BullMQ: results are read from events only, so a missed event loses a result. */
async function sumEventResults(
  { events }: Fixture,
  work: (registerJob: () => { jobId: string; result: Promise<number> }) => Promise<number[]>,
): Promise<number> {
  const resolvers = new Map<string, (result: number) => void>();
  events.on('completed', ({ jobId, returnvalue }) => resolvers.get(jobId)!(returnvalue));
  const results = await work(() => {
    const jobId = `job-${jobCount++}`;
    return { jobId, result: new Promise((resolve) => resolvers.set(jobId, resolve)) };
  });
  events.removeAllListeners('completed');
  return sum(results);
}

export default defineSuite('BullMQ', [
  defineRow({
    name: 'limited',
    title: `Jobs that do nothing, ${CONCURRENCY} in flight`,
    ...common,
    setUp: (size) => setUp(size, CONCURRENCY),
    contenders: {
      [OURS]: runFlow,
      BullMQ: (fixture) =>
        sumEventResults(fixture, (registerJob) => {
          async function runJob(item: number): Promise<number> {
            const { jobId, result } = registerJob();
            await fixture.queue.add('double', [item], { jobId });
            return result;
          }
          return pMap(fixture.items, runJob, { concurrency: CONCURRENCY });
        }),
    },
  }),
  defineRow({
    name: 'bulk',
    title: 'Jobs that do nothing, all added at once',
    ...common,
    setUp: (size) => setUp(size, -1),
    contenders: {
      [OURS]: runFlow,
      BullMQ: (fixture) =>
        sumEventResults(fixture, async (registerJob) => {
          const jobs = fixture.items.map((item) => ({ item, ...registerJob() }));
          await fixture.queue.addBulk(
            jobs.map(({ item, jobId }) => ({ name: 'double', data: [item], opts: { jobId } })),
          );
          return Promise.all(jobs.map(({ result }) => result));
        }),
    },
  }),
]);
