import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { DatabaseSync } from 'node:sqlite';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { sqliteStore } from 'rx-activity/sqlite';
import { beforeEach, describe, expect, it, onTestFinished, vi } from 'vitest';
import { createTempDirectory } from '../../examples/support/temp-directory.ts';
import { createChanges, describeStore, readRecords } from './conformance.ts';

let path: string;

beforeEach(() => {
  const directory = createTempDirectory();
  path = join(directory.path, 'jobs.db');
  return directory.remove;
});

function openDatabase() {
  const db = new DatabaseSync(path);
  onTestFinished(() => void db.close());
  return db;
}

async function openSession() {
  const session = await sqliteStore(path).open('job');
  onTestFinished(() => session.close());
  return session;
}

describeStore('sqliteStore', async () => [sqliteStore(path), sqliteStore(path)]);

describe('sqliteStore', () => {
  it('creates no file until it is opened, and then creates the directory', async () => {
    const store = sqliteStore(join(dirname(path), 'a/b/jobs.db'));
    expect(readdirSync(dirname(path))).toEqual([]);
    expect(await readRecords(store, 'job')).toEqual({});
    expect(readdirSync(join(dirname(path), 'a/b'))).toEqual(['jobs.db']);
  });

  it('syncs every commit, in a new file and in one that is opened again', async () => {
    const exec = vi.spyOn(DatabaseSync.prototype, 'exec');
    onTestFinished(() => exec.mockRestore());
    for (let n = 0; n < 2; n++) {
      const session = await openSession();
      await session.write(createChanges({ a: '1' }));
      const db = exec.mock.contexts.at(-1) as DatabaseSync;
      expect(db.prepare('PRAGMA synchronous').get()).toEqual({ synchronous: 2 });
      await session.close();
    }
  });

  it('ignores a second close, which leaves other sessions on the file open', async () => {
    const other = await sqliteStore(path).open('other');
    const session = await openSession();
    await session.close();
    await session.close();
    await other.write(createChanges({ a: '1' }));
    await other.close();
    await other.close();
    expect(readdirSync(dirname(path))).toEqual(['jobs.db']);
  });

  it('yields to the event loop before it writes', async () => {
    const session = await openSession();
    const order: string[] = [];
    setImmediate(() => order.push('turn'));
    await session.write(createChanges({ a: '1' }));
    expect(order).toEqual(['turn']);
  });

  it('applies nothing of a write that fails halfway', async () => {
    const session = await openSession();
    await session.write(createChanges({ a: 'old' }));
    openDatabase().exec(`CREATE TRIGGER full BEFORE INSERT ON rx_activity_records WHEN new.name = 'c'
      BEGIN SELECT RAISE(ABORT, 'no room'); END`);
    await expect(session.write(createChanges({ a: undefined, b: '1', c: '1' }))).rejects.toMatchObject({
      code: 'CHECKPOINT_STORE_FAILED',
      message: `checkpoint "job": cannot use ${path}: no room`,
    });
    expect(await readRecords(sqliteStore(path), 'job')).toEqual({ a: 'old' });
  });

  it("waits for the application's own transaction without blocking it, and does not modify its tables", async () => {
    const session = await openSession();
    const db = openDatabase();
    db.exec('BEGIN IMMEDIATE; CREATE TABLE orders (id); INSERT INTO orders VALUES (7)');
    const writing = session.write(createChanges({ a: '1' }));
    await nextTurn();
    db.exec('COMMIT');
    await writing;
    expect(await readRecords(sqliteStore(path), 'job')).toEqual({ a: '1' });
    expect(db.prepare('SELECT id FROM orders').all()).toEqual([{ id: 7 }]);
  });

  it('times out on a lock that is never released', async () => {
    const session = await openSession();
    openDatabase().exec('BEGIN IMMEDIATE');
    let now = 0;
    const clock = vi.spyOn(performance, 'now').mockImplementation(() => (now += 10_000));
    onTestFinished(() => clock.mockRestore());
    await expect(session.write(createChanges({ a: '1' }))).rejects.toThrow('database is locked');
  });

  it('waits at most 1 second for a lock after the signal is aborted', async () => {
    const session = await sqliteStore(path).open('job', { signal: AbortSignal.abort() });
    onTestFinished(() => session.close());
    openDatabase().exec('BEGIN IMMEDIATE');
    vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval', 'performance'] });
    onTestFinished(() => void vi.useRealTimers());
    const rejection = expect(session.write(createChanges({ a: '1' }))).rejects.toThrow('database is locked');
    await nextTurn();
    await vi.advanceTimersByTimeAsync(1010);
    expect(vi.getTimerCount()).toBe(0);
    await rejection;
  });

  it.each(['rx_activity_checkpoints', 'rx_activity_records'])(
    'never opens an empty or a wrong checkpoint after a bit flip in the index of %s',
    async (table) => {
      for (const key of ['job', 'other']) {
        const session = await sqliteStore(path).open(key);
        await session.write(createChanges({ name: key }));
        await session.close();
      }
      const db = new DatabaseSync(path);
      const { rootpage } = db
        .prepare("SELECT rootpage FROM sqlite_schema WHERE type = 'index' AND tbl_name = ?")
        .get(table)!;
      db.close();
      const original = readFileSync(path);
      const pageSize = original.readUInt16BE(16);
      const pageOffset = (Number(rootpage) - 1) * pageSize;
      const cellOffset = original.readUInt16BE(pageOffset + 5);
      let damagedCount = 0;
      // The page header and 2 cell pointers take 12 bytes. The bytes from there to the cells are unused.
      for (let offset = 0; offset < pageSize; offset = offset === 11 ? cellOffset : offset + 1) {
        for (let bit = 0; bit < 8; bit++) {
          const corrupted = Buffer.from(original);
          corrupted[pageOffset + offset]! ^= 1 << bit;
          writeFileSync(path, corrupted);
          const result = await readRecords(sqliteStore(path), 'job').then(
            (records) => Object.values(records).join(),
            (error: { code: string }) => error.code,
          );
          if (result === 'CHECKPOINT_DAMAGED') damagedCount++;
          // A record that is read under a wrong name or from a wrong row fails the format's checksum.
          else if (table === 'rx_activity_records') expect(result).not.toBe('');
          else expect(result).toBe('job');
        }
      }
      expect(damagedCount).toBeGreaterThan(50);
    },
  );

  it('leaves no row for a key without records', async () => {
    const session = await sqliteStore(path).open('job');
    await session.write(createChanges({ a: '1' }));
    await session.write(createChanges({ a: undefined }));
    await session.close();
    expect(openDatabase().prepare('SELECT * FROM rx_activity_checkpoints').all()).toEqual([]);
  });

  it('rejects a file that is not a database, and does not modify it', async () => {
    const text = 'id,total\n'.repeat(100);
    writeFileSync(path, text);
    await expect(sqliteStore(path).open('job')).rejects.toMatchObject({
      code: 'CHECKPOINT_DAMAGED',
      message: expect.stringContaining(`${path}: file is not a database. Restore`) as unknown,
    });
    expect(readFileSync(path, 'utf8')).toBe(text);
  });

  it('names a path that cannot be opened', async () => {
    await expect(sqliteStore(dirname(path)).open('job')).rejects.toThrow(`cannot use ${dirname(path)}`);
  });

  it.each([undefined, '', ':memory:'])('rejects the non-persistent path %j', (invalidPath) => {
    expect(() => sqliteStore(invalidPath as string)).toThrow(/sqliteStore: the path must be a file's path/);
  });
});
