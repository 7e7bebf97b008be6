import { closeSync, copyFileSync, openSync, statSync } from 'node:fs';
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { DatabaseSync } from 'node:sqlite';
import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import BetterSqlite from 'better-sqlite3';
import { sqliteStore } from 'rx-activity/sqlite';
import { beforeEach, describe, expect, it, onTestFinished } from 'vitest';
import { createTempDirectory } from '../../examples/support/temp-directory.ts';
import { createChanges, readRecords } from './conformance.ts';

const FIXTURE = join(import.meta.dirname, 'fixtures/release-0.1.0.db');
let path: string;

beforeEach(() => {
  const directory = createTempDirectory();
  path = join(directory.path, 'jobs.db');
  return directory.remove;
});

/** Queries what a SIGKILL would leave. Another process copies the files, so that this one keeps its locks. */
function queryAfterCrash(sql: string) {
  execFileSync('sh', ['-c', 'cp "$0" "$0.copy"; [ ! -e "$0-wal" ] || cp "$0-wal" "$0.copy-wal"', path]);
  const database = new DatabaseSync(`${path}.copy`);
  const rows = database.prepare(sql).all();
  database.close();
  return rows.flatMap((row) => Object.values(row));
}

const getStoredNames = () => queryAfterCrash('SELECT name FROM rx_activity_records ORDER BY name');

async function openSession() {
  const session = await sqliteStore(path).open('job');
  onTestFinished(() => session.close());
  await session.write(createChanges({ a: '1' }));
  return session;
}

function openBetterSqlite() {
  const database = new BetterSqlite(path);
  onTestFinished(() => void database.close());
  return database;
}

const CONFLICT = {
  code: 'CHECKPOINT_STORE_FAILED',
  message: expect.stringMatching(/second SQLite library.*node:sqlite only/) as unknown,
};

// The fixture is the database and the WAL of a killed process. It is never written again.
describe('a file that release 0.1.0 wrote with better-sqlite3', () => {
  it('opens without a WAL', async () => {
    copyFileSync(FIXTURE, path);
    expect(await readRecords(sqliteStore(path), 'job')).toEqual({ a: 'checkpointed', b: 'deleted' });
  });

  it('opens with the commits in its WAL', async () => {
    for (const suffix of ['', '-wal']) copyFileSync(FIXTURE + suffix, path + suffix);
    expect(await readRecords(sqliteStore(path), 'job')).toEqual({
      a: 'checkpointed',
      c: 'only in the WAL é😀',
    });
  });
});

describe("an application that opens the store's file with node:sqlite", () => {
  it('does not affect later writes when it closes the file', async () => {
    const session = await openSession();
    const application = new DatabaseSync(path);
    application.exec('CREATE TABLE orders (id)');
    await session.write(createChanges({ b: '1' }));
    application.close();
    await session.write(createChanges({ c: '1' }));
    expect(getStoredNames()).toEqual(['a', 'b', 'c']);
  });
});

describe("an application that opens the store's file with better-sqlite3", () => {
  it('fails the write after it closes the file, and the next session continues', async () => {
    const session = await openSession();
    openBetterSqlite().exec('CREATE TABLE orders (id)').close();
    await expect(session.write(createChanges({ b: '1' }))).rejects.toMatchObject(CONFLICT);
    const nextSession = await sqliteStore(path).open('job');
    await nextSession.write(createChanges({ c: '1' }));
    expect(getStoredNames()).toEqual(['a', 'c']);
    await nextSession.close();
  });

  it('fails a write that its open transaction would overwrite', async () => {
    const session = await openSession();
    const application = openBetterSqlite().exec('BEGIN; CREATE TABLE orders AS SELECT 7');
    await expect(session.write(createChanges({ b: '1' }))).rejects.toMatchObject(CONFLICT);
    application.exec('COMMIT');
    expect([getStoredNames(), queryAfterCrash('SELECT * FROM orders')]).toEqual([['a'], [7]]);
  });

  it('keeps its own commits when the store closes, with any number of open descriptors', async () => {
    const descriptors = Array.from({ length: 300 }, () => openSync(import.meta.filename, 'r'));
    onTestFinished(() => descriptors.forEach((descriptor) => closeSync(descriptor)));
    const session = await openSession();
    const application = openBetterSqlite().exec('CREATE TABLE orders AS SELECT 7');
    await session.close();
    application.exec('INSERT INTO orders VALUES (8)');
    expect([getStoredNames(), queryAfterCrash('SELECT * FROM orders')]).toEqual([['a'], [7, 8]]);
  });

  it('keeps the WAL that it created after it deleted the first one', async () => {
    const session = await openSession();
    openBetterSqlite().exec('CREATE TABLE orders (id)').close();
    openBetterSqlite().exec('INSERT INTO orders VALUES (7)');
    await session.close();
    expect([getStoredNames(), queryAfterCrash('SELECT * FROM orders')]).toEqual([['a'], [7]]);
  });

  it('fails open if it has the file open in WAL mode, and keeps its own commits', async () => {
    const application = openBetterSqlite().exec('PRAGMA journal_mode = WAL; CREATE TABLE orders AS SELECT 7');
    await expect(sqliteStore(path).open('job')).rejects.toMatchObject(CONFLICT);
    application.exec('INSERT INTO orders VALUES (8)');
    expect(queryAfterCrash('SELECT * FROM orders')).toEqual([7, 8]);
  });

  it('delays open until its transaction in rollback journal mode has committed', async () => {
    const application = openBetterSqlite().exec(
      'CREATE TABLE orders (id); BEGIN; INSERT INTO orders VALUES (7)',
    );
    const opening = openSession();
    await yieldToEventLoop();
    expect(statSync(`${path}-wal`, { throwIfNoEntry: false })).toBeUndefined();
    application.exec('COMMIT').close();
    await opening;
    expect([getStoredNames(), queryAfterCrash('SELECT * FROM orders')]).toEqual([['a'], [7]]);
  });
});
