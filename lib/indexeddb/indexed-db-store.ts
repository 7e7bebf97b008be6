import { openDB, unwrap, type DBSchema, type IDBPDatabase, type IDBPTransaction } from 'idb';
import { CheckpointError, createNotOwnerError } from '../checkpoint/errors.ts';
import { retryTransient } from '../checkpoint/retry-transient.ts';
import type { CheckpointStore, StoreOpenOptions, StoreSession } from '../checkpoint/store.ts';
import { validateValue } from '../options/validate-options.ts';
import { nonEmptyStringValidator } from '../options/validators.ts';

interface Schema extends DBSchema {
  owners: { key: string; value: string };
  records: { key: [key: string, name: string]; value: string };
}

const STORES = ['owners', 'records'] as const;

const RETRY_TIMEOUT_MS = 10_000;
const MAX_RETRY_DELAY_MS = 1000;

/** The errors of a new transaction on a closed connection, and of one that the browser aborts as it closes. */
const CONNECTION_ERROR_NAMES = ['InvalidStateError', 'UnknownError', 'AbortError'];

const isConnectionError = (error: unknown): boolean =>
  error instanceof DOMException && CONNECTION_ERROR_NAMES.includes(error.name);

type Transaction = IDBPTransaction<Schema, typeof STORES, 'readwrite'>;

/**
 * Stores checkpoints in a dedicated IndexedDB database, shared by the origin's tabs and workers. Requires the package
 * `idb`.
 */
export function indexedDbStore(name: string): CheckpointStore {
  validateValue('indexedDbStore', 'the name', name, nonEmptyStringValidator);
  return { open: (key, options = {}) => openSession(name, key, options) };
}

async function openSession(
  database: string,
  key: string,
  { validate, signal }: StoreOpenOptions,
): Promise<StoreSession> {
  const throwCheckpointError = (cause: unknown): never => {
    if (cause instanceof CheckpointError) throw cause;
    const problem = `cannot use the IndexedDB database ${JSON.stringify(database)}: ${String(cause)}`;
    throw new CheckpointError('CHECKPOINT_STORE_FAILED', key, problem, { cause });
  };
  let db: IDBPDatabase<Schema> | undefined;
  let isClaimed = false;
  const disconnect = (): void => {
    db?.close();
    db = undefined;
  };
  const runWithRetry = <T>(
    operation: (tx: Transaction) => Promise<T>,
    timeoutMs = RETRY_TIMEOUT_MS,
  ): Promise<T> =>
    retryTransient(
      async () => {
        try {
          return await runTransaction((db ??= await connect(database, !isClaimed)), operation);
        } catch (error) {
          disconnect();
          throw error;
        }
      },
      { isTransient: isConnectionError, timeoutMs, maxDelayMs: MAX_RETRY_DELAY_MS, signal },
    ).catch(throwCheckpointError);
  // Unlike randomUUID, getRandomValues is available on pages served over plain HTTP.
  const owner = crypto.getRandomValues(new Uint32Array(4)).join();
  const isOwner = async (tx: Transaction): Promise<boolean> =>
    (await tx.objectStore('owners').get(key)) === owner;

  const records = await runWithRetry(async (tx) => {
    const store = tx.objectStore('records');
    // An array sorts after every string.
    const range = IDBKeyRange.bound([key], [key, []]);
    const [keys, texts] = await Promise.all([store.getAllKeys(range), store.getAll(range)]);
    const stored = new Map(keys.map(([, name], index) => [name, texts[index]!]));
    validate?.(stored);
    await tx.objectStore('owners').put(owner, key);
    return stored;
  });
  isClaimed = true;

  return {
    records,
    write: (changes) =>
      runWithRetry(async (tx) => {
        if (!(await isOwner(tx))) throw createNotOwnerError(key);
        // The transaction reports any failure, so the requests need no promises of their own.
        const store = unwrap(tx.objectStore('records'));
        for (const [name, text] of changes) {
          if (text === undefined) store.delete([key, name]);
          else store.put(text, [key, name]);
        }
      }),
    async close() {
      // A failure leaves only an owner's token, which the key's next owner replaces.
      await runWithRetry(async (tx) => {
        if (await isOwner(tx)) await tx.objectStore('owners').delete(key);
      }, 0).catch(() => undefined);
      disconnect();
    },
  };
}

async function connect(name: string, canCreate: boolean): Promise<IDBPDatabase<Schema>> {
  let wasDeleted = false;
  const db: IDBPDatabase<Schema> = await openDB<Schema>(name, undefined, {
    upgrade(created, _oldVersion, _newVersion, tx) {
      if (canCreate) return STORES.forEach((store) => created.createObjectStore(store));
      wasDeleted = true;
      tx.done.catch(() => undefined);
      tx.abort();
    },
    // A request to delete the database blocks until this connection closes.
    blocking: () => db.close(),
  }).catch((error: unknown) => {
    throw wasDeleted ? new Error('it was deleted while the checkpoint was open') : error;
  });
  if (STORES.every((store) => db.objectStoreNames.contains(store))) return db;
  db.close();
  throw new Error('it contains other data. Pass the name of a database that is used only for checkpoints');
}

/** Resolves once the changes are on disk. The default durability does not wait for that. */
async function runTransaction<T>(
  db: IDBPDatabase<Schema>,
  operation: (tx: Transaction) => Promise<T>,
): Promise<T> {
  const tx = db.transaction(STORES, 'readwrite', { durability: 'strict' });
  const pendingResult = operation(tx).catch((error: unknown) => {
    if (!tx.error) tx.abort();
    throw error;
  });
  const [result] = await Promise.all([pendingResult, tx.done]);
  return result;
}
