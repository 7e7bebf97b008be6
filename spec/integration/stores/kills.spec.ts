import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import * as fc from 'fast-check';
import pg from 'pg';
import { clearCheckpoint, type CheckpointStore } from 'rx-activity/checkpoint';
import { postgresStore } from 'rx-activity/postgres';
import { sqliteStore } from 'rx-activity/sqlite';
import { afterAll, beforeAll, beforeEach, describe, expect, it } from 'vitest';
import { startPostgres, type Postgres } from '../../../examples/support/postgres.ts';
import { createTempDirectory } from '../../../examples/support/temp-directory.ts';
import { readRecords } from '../../stores/conformance.ts';
import { bundleProgram, type Program } from './bundle.ts';
import { History } from './history.ts';
import { JOBS, KEY, type Entry, type JobName } from './jobs.ts';

const NAMES = Object.keys(JOBS) as JobName[];
const directory = createTempDirectory();
let program: Program;
let fileCount = 0;

beforeAll(async () => void (program = await bundleProgram('spec/integration/stores/job-process.ts')));
afterAll(() => [program, directory].forEach(({ remove }) => remove()));

interface StoreLocation {
  readonly address: string;
  readonly store: CheckpointStore;
}

function createFileLocation(): StoreLocation {
  const address = join(directory.path, `${fileCount++}.db`);
  return { address, store: sqliteStore(address) };
}

const startProcess = (
  name: JobName,
  { address }: StoreLocation,
  history: History,
  ...extraArguments: string[]
) => program.start([name, address, String(history.nextPage), ...extraArguments]);

const getLastEntry = (entries: Entry[]) => JSON.stringify(entries.at(-1));

async function runToCompletion(name: JobName, location: StoreLocation, history: History) {
  expect(history.addLog(await startProcess(name, location, history).waitForSuccess()).at(-1)).toEqual({
    type: 'completed',
  });
  expect(await readRecords(location.store, KEY)).toEqual({});
  history.assertConsistent();
}

/** Runs the job again and again, each time to its end, until `count` of its processes have been killed. */
async function killRepeatedly(name: JobName, count: number, createLocation: () => StoreLocation) {
  // A quarter of the delays start before the store is opened, and the rest at the first run.
  const killPoint = fc.tuple(
    fc.constantFrom(/"ready"/, ...Array<RegExp>(3).fill(/"ran"|"completed"/)),
    fc.nat(30),
  );
  const killPoints = await fc.sample(fc.noBias(killPoint), { seed: 9, numRuns: 10 * count });
  let [location, history] = [createLocation(), await History.create(name)];
  let [killCount, busyKillCount] = [0, 0];
  while (killCount < count) {
    const [startPattern, delayMs] = killPoints.pop()!;
    const child = startProcess(name, location, history);
    await child.waitFor(startPattern);
    await sleep(delayMs);
    const { signal, stdout, stderr } = await child.kill('SIGKILL');
    const entries = history.addLog(stdout);
    expect([stderr, entries.filter(({ type }) => type === 'failed')]).toEqual(['', []]);
    if (signal === 'SIGKILL') killCount++;
    if (!history.hasAllOutputs) {
      expect(entries).not.toContainEqual({ type: 'completed' });
      if (entries.some(({ type }) => type === 'ran')) busyKillCount++;
    } else if (Object.keys(await readRecords(location.store, KEY)).length === 0) {
      history.assertConsistent();
      [location, history] = [createLocation(), await History.create(name)];
    }
  }
  await runToCompletion(name, location, history);
  expect(busyKillCount).toBeGreaterThan(count / 4);
}

async function expectFencing(location: StoreLocation) {
  const history = await History.create('aggregate');
  const first = startProcess('aggregate', location, history, 'gated');
  await first.waitFor(/"ran"/);
  const successor = await location.store.open(KEY);
  first.process.stdin!.end();
  expect(getLastEntry(history.addLog(await first.waitForSuccess()))).toContain('CHECKPOINT_NOT_OWNER');
  await successor.close();
  expect(await readRecords(location.store, KEY)).toEqual(Object.fromEntries(successor.records));
  await runToCompletion('aggregate', location, history);
}

describe('a job on SQLite', () => {
  const count = Math.ceil(200 / NAMES.length);

  it.each(NAMES)(`emits the output of an uninterrupted run despite ${count} kills: %s`, (name) =>
    killRepeatedly(name, count, createFileLocation),
  );

  it('stops when another process takes its key, and changes nothing more', () =>
    expectFencing(createFileLocation()));

  it('can be started by several processes at once on a new file', async () => {
    const { address } = createFileLocation();
    const logs = await Promise.all(
      [1, 2, 3, 4].map(() => program.start(['aggregate', address, '0']).waitForSuccess()),
    );
    const results = logs.map((log) => /completed|CHECKPOINT_\w+/.exec(log)?.[0]);
    expect(results).toContain('completed');
    for (const result of results) expect(result).toBeOneOf(['completed', 'CHECKPOINT_NOT_OWNER']);
  });
});

describe('a job on PostgreSQL', () => {
  let server: Postgres;
  let location: StoreLocation;

  beforeAll(async () => {
    server = await startPostgres();
    const pool = new pg.Pool({ connectionString: server.url });
    location = { address: server.url, store: postgresStore(pool) };
    return () => pool.end().then(() => server.stop());
  });

  beforeEach(() => clearCheckpoint(location.store, KEY));

  it.each(NAMES)('emits the output of an uninterrupted run despite 8 kills: %s', (name) =>
    killRepeatedly(name, 8, () => location),
  );

  it('stops when another process takes its key, and changes nothing more', () => expectFencing(location));

  it.each(NAMES)('completes in the same process after a server crash: %s', async (name) => {
    const history = await History.create(name);
    const child = startProcess(name, location, history, 'gated');
    await child.waitFor(/"first":150,/);
    await server.restart(() => child.process.stdin!.end());
    expect(history.addLog(await child.waitForSuccess()).at(-1)).toEqual({ type: 'completed' });
    expect(await readRecords(location.store, KEY)).toEqual({});
    history.assertConsistent();
  });
});
