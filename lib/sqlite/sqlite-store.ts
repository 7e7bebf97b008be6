import { randomUUID } from 'node:crypto';
import { resolve } from 'node:path';
import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { createNotOwnerError } from '../checkpoint/errors.ts';
import { retryTransient } from '../checkpoint/retry-transient.ts';
import type { CheckpointStore, StoreOpenOptions, StoreSession } from '../checkpoint/store.ts';
import { validateValue } from '../options/validate-options.ts';
import { createValidator, nonEmptyStringValidator } from '../options/validators.ts';
import { Connection } from './connection.ts';
import { createCorruptIndexError, isBusyError, toCheckpointError } from './errors.ts';

const SCHEMA = [
  `CREATE TABLE IF NOT EXISTS rx_activity_checkpoints (
    id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, owner TEXT NOT NULL
  )`,
  `CREATE TABLE IF NOT EXISTS rx_activity_records (
    checkpoint INTEGER NOT NULL, name TEXT NOT NULL, text TEXT NOT NULL, PRIMARY KEY (checkpoint, name)
  )`,
];

const FIND_KEY = 'SELECT id FROM rx_activity_checkpoints WHERE key = ?';
const SCAN_KEYS = 'SELECT id FROM rx_activity_checkpoints NOT INDEXED WHERE key = ?';
const SCAN_RECORDS = 'SELECT 1 FROM rx_activity_records NOT INDEXED WHERE checkpoint = ?';
const CLAIM = `
  INSERT INTO rx_activity_checkpoints (key, owner) VALUES (?, ?)
  ON CONFLICT (key) DO UPDATE SET owner = excluded.owner RETURNING id`;
const READ = 'SELECT name, text FROM rx_activity_records WHERE checkpoint = ?';
const CHECK_OWNER = 'SELECT 1 FROM rx_activity_checkpoints WHERE id = ? AND owner = ?';
const PUT = 'INSERT INTO rx_activity_records VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET text = excluded.text';
const REMOVE = 'DELETE FROM rx_activity_records WHERE checkpoint = ? AND name = ?';
/** Deletes the key's row if it has no records. */
const RELEASE = `
  DELETE FROM rx_activity_checkpoints WHERE id = ? AND owner = ?
  AND NOT EXISTS (SELECT 1 FROM rx_activity_records WHERE checkpoint = id)`;

const LOCK_TIMEOUT_MS = 30_000;
/** Short lock waits are normal in a shared file, so the last write of a stopped flow still waits this long. */
const CLOSE_TIMEOUT_MS = 1000;
const MAX_RETRY_DELAY_MS = 5;

const filePathValidator = createValidator(
  "a file's path (memoryStore() keeps checkpoints in memory)",
  (path) => nonEmptyStringValidator.accepts(path) && path !== ':memory:',
);

/**
 * Stores checkpoints in the SQLite file at `path`, through `node:sqlite`, and creates the file if it is missing. Any
 * number of keys and processes on one machine can share the file.
 */
export function sqliteStore(path: string): CheckpointStore {
  validateValue('sqliteStore', 'the path', path, filePathValidator);
  const absolutePath = resolve(path);
  return { open: (key, options = {}) => openSession(absolutePath, key, options) };
}

/** Stores a new owner token in the key's row. Every write checks the token, which fences off the previous owner. */
async function openSession(path: string, key: string, options: StoreOpenOptions): Promise<StoreSession> {
  // SQLite's own busy handler blocks the event loop, and is skipped while a new file changes to WAL mode.
  const retryWhileBusy = <T>(operation: () => T, timeoutMs = LOCK_TIMEOUT_MS): Promise<T> =>
    retryTransient(operation, {
      isTransient: isBusyError,
      timeoutMs,
      maxDelayMs: MAX_RETRY_DELAY_MS,
      signal: options.signal,
      abortTimeoutMs: CLOSE_TIMEOUT_MS,
    }).catch((error: unknown) => {
      throw toCheckpointError(error, path, key);
    });

  const connection = await retryWhileBusy(() => Connection.acquire(path));
  const runTransaction = <T>(body: () => T, timeoutMs?: number): Promise<T> =>
    retryWhileBusy(() => connection.runTransaction(body), timeoutMs);
  const owner = randomUUID();
  // JSON keeps keys distinct that differ only in a lone surrogate.
  const keyText = JSON.stringify(key);
  const { id, records } = await runTransaction(() => {
    for (const sql of SCHEMA) connection.getStatement(sql).run();
    const records = readRecords(connection, keyText);
    options.validate?.(records);
    return { id: connection.getStatement(CLAIM).get(keyText, owner)!.id!, records };
  }).catch((error: unknown) => {
    connection.release();
    throw error;
  });
  let closing: Promise<void> | undefined;
  return {
    records,
    async write(changes) {
      // The commit blocks the event loop, so yield first to let pending work finish and join the next write.
      await yieldToEventLoop();
      await runTransaction(() => {
        if (!connection.getStatement(CHECK_OWNER).get(id, owner)) throw createNotOwnerError(key);
        for (const [name, text] of changes) {
          if (text === undefined) connection.getStatement(REMOVE).run(id, name);
          else connection.getStatement(PUT).run(id, name, text);
        }
      });
    },
    // A failure leaves only an empty row, which the key's next owner reuses.
    close: () =>
      (closing ??= runTransaction(() => connection.getStatement(RELEASE).run(id, owner), CLOSE_TIMEOUT_MS)
        .catch(() => undefined)
        .then(() => connection.release())),
  };
}

/**
 * SQLite has no page checksums, so a corrupt index can return no rows or another key's. The checkpoint's header
 * detects neither, so both lookups are compared with a table scan.
 */
function readRecords(connection: Connection, keyText: string): Map<string, string> {
  const records = new Map<string, string>();
  const id = connection.getStatement(FIND_KEY).get(keyText)?.id;
  if (id !== connection.getStatement(SCAN_KEYS).get(keyText)?.id)
    throw createCorruptIndexError('rx_activity_checkpoints');
  if (id === undefined) return records;
  for (const { name, text } of connection.getStatement(READ).iterate(id))
    records.set(String(name), String(text));
  if (records.size === 0 && connection.getStatement(SCAN_RECORDS).get(id))
    throw createCorruptIndexError('rx_activity_records');
  return records;
}
