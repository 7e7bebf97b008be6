import { createHash, randomBytes } from 'node:crypto';
import { CheckpointError, createNotOwnerError } from '../checkpoint/errors.ts';
import { retryTransient } from '../checkpoint/retry-transient.ts';
import type { CheckpointStore, StoreOpenOptions, StoreSession } from '../checkpoint/store.ts';
import { DefinitionError } from '../core/errors.ts';
import { validateOptions } from '../options/validate-options.ts';
import { allowInfinity, createDurationValidator, isObject } from '../options/validators.ts';
import { getErrorProperty } from '../util/error-property.ts';
import { noop } from '../util/noop.ts';
import { withConnection, type PostgresPool, type RunQuery } from './pool.ts';
import { readRecords, writeRecords } from './records.ts';
import { CLAIM, CREATE_TABLES, RELEASE } from './statements.ts';
import { isTransientError } from './transient-errors.ts';

export interface PostgresStoreOptions {
  /** How long an operation is retried after its first transient error. The default is 60,000. */
  readonly retryTimeoutMs?: number | undefined;
}

const UNDEFINED_TABLE = '42P01';
const DEFAULT_RETRY_TIMEOUT_MS = 60_000;
const RELEASE_TIMEOUT_MS = 1000;
const MAX_RETRY_DELAY_MS = 1000;

/**
 * Stores checkpoints in two PostgreSQL tables, and creates them if they are missing. It acquires a connection for one
 * operation at a time, retries transient errors, and never ends `pool`.
 */
export function postgresStore(pool: PostgresPool, options: PostgresStoreOptions = {}): CheckpointStore {
  // Reject a single client: a write could join its user's open transaction, and be rolled back with it.
  if (!isObject(pool) || !('totalCount' in pool)) {
    // The message omits the argument, because a connection string contains a password.
    throw new DefinitionError('postgresStore: the argument must be a Pool from the package "pg"');
  }
  validateOptions('postgresStore', options, { retryTimeoutMs: allowInfinity(createDurationValidator(0)) });
  const { retryTimeoutMs = DEFAULT_RETRY_TIMEOUT_MS } = options;
  // With no listener, an idle connection that the server drops would end the process. The pool replaces it.
  pool.off('error', noop);
  pool.on('error', noop);
  return { open: (key, openOptions = {}) => openSession(pool, key, retryTimeoutMs, openOptions) };
}

async function openSession(
  pool: PostgresPool,
  key: string,
  retryTimeoutMs: number,
  { validate, signal }: StoreOpenOptions,
): Promise<StoreSession> {
  const runWithRetry = <T>(
    body: (runQuery: RunQuery) => Promise<T>,
    timeoutMs = retryTimeoutMs,
  ): Promise<T> =>
    retryTransient(() => withConnection(pool, body), {
      isTransient: isTransientError,
      timeoutMs,
      maxDelayMs: MAX_RETRY_DELAY_MS,
      signal,
    }).catch((cause: NodeJS.ErrnoException) => {
      const problem = `cannot use PostgreSQL: ${cause.message || cause.code}`;
      throw new CheckpointError('CHECKPOINT_STORE_FAILED', key, problem, { cause });
    });
  // A text column cannot contain NUL, and an index limits the length of its keys.
  const keyText = JSON.stringify(key);
  const id = createHash('sha256').update(keyText).digest();
  const sessionId = randomBytes(10).toString('hex');
  const createToken = (writeNumber: number): string => sessionId + writeNumber.toString(16).padStart(12, '0');
  const [firstToken, lastToken] = [createToken(0), createToken(2 ** 48 - 1)];
  let writeCount = 0;

  if (validate !== undefined)
    validate(await runWithRetry((runQuery) => withTables(runQuery, () => readRecords(runQuery, id))));
  await runWithRetry((runQuery) => {
    // A flow that has stopped during the retries must not fence off the current owner.
    signal?.throwIfAborted();
    return withTables(runQuery, () => runQuery(CLAIM, [id, firstToken, lastToken, keyText]));
  });
  return {
    // The earlier owner may have written since `validate`.
    records: await runWithRetry((runQuery) => readRecords(runQuery, id)),
    async write(changes) {
      const ownership = [id, firstToken, createToken(++writeCount)];
      if (!(await runWithRetry((runQuery) => writeRecords(runQuery, ownership, changes))))
        throw createNotOwnerError(key);
    },
    // A failure leaves only an empty row, which the key's next owner reuses.
    close: () =>
      runWithRetry(
        (runQuery) => runQuery(RELEASE, [id, firstToken, lastToken]),
        Math.min(retryTimeoutMs, RELEASE_TIMEOUT_MS),
      ).then(noop, noop),
  };
}

/** Creates the tables only when they are missing, so a role that may not create any can use existing ones. */
async function withTables<T>(runQuery: RunQuery, operation: () => Promise<T>): Promise<T> {
  try {
    return await operation();
  } catch (error) {
    if (getErrorProperty(error, 'code') !== UNDEFINED_TABLE) throw error;
    await runQuery(CREATE_TABLES);
    return operation();
  }
}
