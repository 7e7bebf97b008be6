import pg from 'pg';
import { postgresStore } from 'rx-activity/postgres';
import { afterAll, beforeAll, beforeEach, describe, expect, it, onTestFinished } from 'vitest';
import { startPostgres, type Postgres } from '../../../examples/support/postgres.ts';
import { createChanges, describeStore, readRecords } from '../../stores/conformance.ts';

let server: Postgres;
let schemaCount = 0;

beforeAll(async () => void (server = await startPostgres()));
afterAll(() => server.stop());

beforeEach(async () => {
  const admin = new pg.Pool({ connectionString: server.url });
  await admin.query(`CREATE SCHEMA test${++schemaCount}`);
  await admin.end();
});

/** A pool on this test's own schema. */
function createPool({ max = 4, setting = 'application_name=test' } = {}) {
  const options = `-c search_path=test${schemaCount} -c ${setting}`;
  const pool = new pg.Pool({ connectionString: server.url, max, options });
  onTestFinished(() => pool.end());
  return pool;
}

for (const [name, options] of Object.entries({
  postgresStore: {},
  'postgresStore on pools of one': { max: 1 },
  'postgresStore where transactions are serializable': {
    setting: 'default_transaction_isolation=serializable',
  },
})) {
  describeStore(name, async () => [postgresStore(createPool(options)), postgresStore(createPool(options))]);
}

describe('postgresStore', () => {
  it('applies nothing of a write that fails halfway', async () => {
    const pool = createPool();
    const session = await postgresStore(pool).open('job');
    await session.write(createChanges({ a: 'old' }));
    await pool.query("ALTER TABLE rx_activity_records ADD CONSTRAINT room CHECK (name <> 'c')");
    await expect(session.write(createChanges({ a: undefined, b: '1', c: '1' }))).rejects.toThrow(
      /constraint "room"/,
    );
    expect(await readRecords(postgresStore(pool), 'job')).toEqual({ a: 'old' });
  });

  it('fails clearly if the server is down for retryTimeoutMs, and has lost nothing after its crash', async () => {
    const setting = 'synchronous_commit=off';
    const store = postgresStore(createPool({ setting }), { retryTimeoutMs: 100 });
    const session = await store.open('job');
    await session.write(createChanges({ a: '1' }));
    await server.restart(async () => {
      const failure = {
        code: 'CHECKPOINT_STORE_FAILED',
        message: expect.stringMatching(/PostgreSQL: \w/) as unknown,
      };
      await expect(session.write(createChanges({ a: '2' }))).rejects.toMatchObject(failure);
      await expect(store.open('other')).rejects.toMatchObject(failure);
      await session.close();
    });
    expect(await readRecords(store, 'job')).toEqual({ a: '1' });
  });

  it('continues if the server restarted before the next write', async () => {
    const store = postgresStore(createPool());
    const session = await store.open('job');
    await server.restart();
    await session.write(createChanges({ a: '1' }));
    expect(await readRecords(store, 'job')).toEqual({ a: '1' });
  });

  it('needs no privilege to create tables once they exist', async () => {
    const admin = createPool();
    await readRecords(postgresStore(admin), 'job');
    await admin.query(`CREATE ROLE worker; GRANT USAGE ON SCHEMA test${schemaCount} TO worker;
      GRANT SELECT, INSERT, UPDATE, DELETE ON rx_activity_checkpoints, rx_activity_records TO worker`);
    const store = postgresStore(createPool({ setting: 'role=worker' }));
    await (await store.open('job')).write(createChanges({ a: '1' }));
    expect(await readRecords(store, 'job')).toEqual({ a: '1' });
  });

  it('leaves no row for a key without records, and one listener however many stores share the pool', async () => {
    const pool = createPool();
    for (let n = 0; n < 12; n++) await readRecords(postgresStore(pool), `job ${n}`);
    expect((await pool.query('SELECT * FROM rx_activity_checkpoints')).rows).toEqual([]);
    expect(pool.listenerCount('error')).toBe(1);
  });

  it('rejects an invalid retryTimeoutMs', () => {
    expect(() => postgresStore(createPool(), { retryTimeoutMs: -1 })).toThrow('retryTimeoutMs must be');
  });

  it('rejects an argument that is not a pool', () => {
    for (const invalidPool of [server.url, new pg.Client(server.url)]) {
      expect(() => postgresStore(invalidPool as never)).toThrow(
        /^[^@]*must be a Pool from the package "pg"$/,
      );
    }
  });
});
