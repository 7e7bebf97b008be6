import { join } from 'node:path';
import pg from 'pg';
import { fork, parallel, pull } from 'rx-activity';
import { durable, memoryStore, type CheckpointStore } from 'rx-activity/checkpoint';
import { postgresStore } from 'rx-activity/postgres';
import { sqliteStore } from 'rx-activity/sqlite';
import { map, of, type Observable } from 'rxjs';
import { startPostgres } from '../../examples/support/postgres.ts';
import { createTempDirectory } from '../../examples/support/temp-directory.ts';
import {
  OURS,
  defineRow,
  defineSuite,
  type Contenders,
  type Row,
  type Target,
  type Work,
} from '../harness/row.ts';
import { createCheckpointedJob, type DurableJob } from '../support/durable-job.ts';
import {
  createDbosJob,
  createLangGraphJob,
  createRowPerItemJob,
  stopDbos,
} from '../support/durable-peers.ts';
import {
  formatCount,
  doubleFirst,
  doublingWorkload,
  fold,
  generateIntegers,
  CONCURRENCY,
  createIntegers,
} from '../support/workloads.ts';

/** A SQLite file path or a PostgreSQL URL, with the items to process. */
interface StoreFixture {
  readonly items: number[];
  readonly address: string;
  readonly closers: (() => unknown)[];
}

const ROW_LOOP = 'a SQLite row per item';
const formatConcurrency = (limit: number): string => `${limit === 1 ? 'one' : limit} at a time`;

const diskWorkload = {
  expected: doublingWorkload.expected,
  setUp(size: number): StoreFixture {
    const directory = createTempDirectory();
    return {
      items: createIntegers(size),
      address: join(directory.path, 'jobs.db'),
      closers: [directory.remove],
    };
  },
  async tearDown({ closers }: StoreFixture): Promise<void> {
    for (const close of closers.toReversed()) await close();
  },
};

/** Connects once, untimed, and runs a new job in each sample. */
function createConnectedContender(
  limit: number,
  connect: (fixture: StoreFixture) => DurableJob | Promise<DurableJob>,
): Work<StoreFixture> {
  let job: DurableJob | undefined;
  let jobFixture: StoreFixture | undefined;
  return async (fixture, meter) => {
    if (jobFixture !== fixture) [job, jobFixture] = [await connect(fixture), fixture];
    return meter.time(() => job!(fixture.items, limit));
  };
}

const createSqliteRow = (limit: number): Row =>
  defineRow({
    name: `sqlite/${limit}`,
    title: `2,000 stored results on SQLite, ${formatConcurrency(limit)}`,
    size: 2000,
    ...diskWorkload,
    contenders: {
      [OURS]: createConnectedContender(limit, ({ address }) => createCheckpointedJob(sqliteStore(address))),
      [ROW_LOOP]: createConnectedContender(limit, ({ address }) => createRowPerItemJob(address)),
      'LangGraph.js': {
        run: createConnectedContender(limit, ({ address }) => createLangGraphJob(address)),
        maxSize: 200,
      },
    },
    targets: [
      { times: 3, than: ROW_LOOP },
      { times: 10, than: 'LangGraph.js' },
    ],
  });

const createPostgresRow = (limit: number): Row =>
  defineRow({
    name: `postgres/${limit}`,
    title: `2,000 stored results on PostgreSQL, ${formatConcurrency(limit)}`,
    size: 2000,
    ...diskWorkload,
    async setUp(size): Promise<StoreFixture> {
      const server = await startPostgres();
      return { items: createIntegers(size), address: server.url, closers: [() => server.stop()] };
    },
    contenders: {
      [OURS]: createConnectedContender(limit, ({ address, closers }) => {
        const pool = new pg.Pool({ connectionString: address });
        closers.push(() => pool.end());
        return createCheckpointedJob(postgresStore(pool));
      }),
      'DBOS steps': createConnectedContender(limit, ({ address, closers }) => {
        closers.push(stopDbos);
        return createDbosJob(address);
      }),
    },
    targets: [{ times: 10, than: 'DBOS steps' }],
  });

/** The last node of a pipe, which acknowledges each output. */
const sinkNode = fork((value: number) => value);

function runStreamedJob(store: CheckpointStore, size: number): Observable<number> {
  const checkpoint = durable({ store, key: 'job', source: 'replayed' });
  return of(generateIntegers(size)).pipe(
    parallel(doubleFirst, { maxConcurrency: CONCURRENCY, output: 'each', checkpoint }),
  );
}

/** Without a node downstream, the checkpoint stores every output until the job ends. */
function createSinkContenders<Fixture>(
  createWork: (consume: (outputs$: Observable<number>) => Promise<number>) => Work<Fixture>,
): Contenders<Fixture> {
  return {
    [OURS]: createWork((outputs$) => fold(outputs$.pipe(sinkNode))),
    [`${OURS}, with no node downstream`]: { run: createWork((outputs$) => fold(outputs$)), maxSize: 10_000 },
  };
}

const createStreamedCostRow = (size: number, targets: Target[]): Row =>
  defineRow({
    name: `streamed/${size}`,
    title: `${formatCount(size)} partitions streamed into a fork, on SQLite`,
    size,
    ...diskWorkload,
    contenders: createSinkContenders<StoreFixture>(
      (consume) =>
        ({ address, items }) =>
          consume(runStreamedJob(sqliteStore(address), items.length)),
    ),
    targets,
  });

/** Creates a store that calls `onSize` after each write, with the total length of its names and texts. */
function createSizeTrackingStore(onSize: (size: number) => void): CheckpointStore {
  const sizes = new Map<string, number>();
  let totalSize = 0;
  return {
    async open(key) {
      const session = await memoryStore().open(key);
      return {
        ...session,
        write(changes) {
          for (const [name, text] of changes) {
            totalSize += (text === undefined ? 0 : name.length + text.length) - (sizes.get(name) ?? 0);
            if (text === undefined) sizes.delete(name);
            else sizes.set(name, name.length + text.length);
          }
          onSize(totalSize);
          return session.write(changes);
        },
      };
    },
  };
}

const createStreamedSizeRow = (size: number, targets: Target[]): Row =>
  defineRow({
    name: `size/${size}`,
    title: `The checkpoint at its largest, over ${formatCount(size)} partitions streamed into a fork`,
    size,
    rankBy: 'bytes',
    setUp: (size) => size,
    expected: doublingWorkload.expected,
    contenders: createSinkContenders<number>((consume) => async (size, meter) => {
      let maxSize = 0;
      const total = await consume(
        runStreamedJob(
          createSizeTrackingStore((bytes) => (maxSize = Math.max(maxSize, bytes))),
          size,
        ),
      );
      meter.record('bytes', maxSize);
      return total;
    }),
    targets,
  });

export default defineSuite('Checkpoints', [
  createSqliteRow(1),
  createSqliteRow(CONCURRENCY),
  createPostgresRow(1),
  createPostgresRow(CONCURRENCY),
  defineRow({
    name: 'memory',
    title: '2,000 stored results in memory, which is the cost of a checkpoint without its store',
    size: 2000,
    ...doublingWorkload,
    contenders: { [OURS]: (items) => createCheckpointedJob(memoryStore())(items, CONCURRENCY) },
  }),
  defineRow({
    name: 'live/sqlite',
    title: '2,000 live arrivals on SQLite, each stored before it is accepted',
    size: 2000,
    ...diskWorkload,
    contenders: {
      [OURS]: ({ address, items }) => {
        const checkpoint = durable({ store: sqliteStore(address), key: 'job', source: 'live' });
        const node = parallel(doubleFirst, {
          maxConcurrency: CONCURRENCY,
          interleave: true,
          output: 'each',
          checkpoint,
        });
        return fold(
          pull(items).pipe(
            map((item) => [item]),
            node,
            sinkNode,
          ),
        );
      },
      [ROW_LOOP]: {
        run: createConnectedContender(CONCURRENCY, ({ address }) => createRowPerItemJob(address)),
        isLowerBound: true,
      },
    },
    // A source that waits for each acceptance prevents group commits.
    targets: [{ within: 2, of: ROW_LOOP }],
  }),
  createStreamedCostRow(10_000, []),
  createStreamedCostRow(1_000_000, [{ within: 1.25, ofRow: 'streamed/10000' }]),
  createStreamedSizeRow(10_000, []),
  createStreamedSizeRow(1_000_000, [{ within: 1.25, ofRow: 'size/10000' }]),
]);
