import { TransactionAbortedError } from '../../core/errors.ts';
import { createRejectedPromise } from '../../util/deferred.ts';

// After a failed statement, PostgreSQL rejects every other one, but answers COMMIT with a rollback and no error.
const TEST_QUERY = 'select 1';
const IN_FAILED_SQL_TRANSACTION = '25P02';
const DRIZZLE_KIND = /* @__PURE__ */ Symbol.for('drizzle:entityKind');
const MAX_CAUSE_DEPTH = 8;

/** The members by which each library's transaction handle is recognized and queried. */
interface KnownHandle {
  /** Knex. */
  readonly client?: { readonly dialect?: unknown };
  raw?(sql: string): unknown;
  /** Drizzle. */
  readonly dialect?: { readonly constructor?: { readonly [DRIZZLE_KIND]?: unknown } };
  execute?(sql: string): unknown;
  /** Sequelize. */
  readonly sequelize?: { getDialect?(): string; query(sql: string, options: object): unknown };
  /** TypeORM. */
  readonly connection?: { readonly options?: { readonly type?: unknown } };
  /** TypeORM and node-postgres. */
  query?(sql: string): unknown;
  /** node-postgres. */
  readonly escapeIdentifier?: unknown;
  /** Kysely. */
  selectNoFrom?(select: (builder: KyselyExpressionBuilder) => unknown): { execute(): unknown };
  /** postgres.js. */
  readonly savepoint?: unknown;
  unsafe?(sql: string): unknown;
  /** Prisma. */
  $queryRawUnsafe?(sql: string): unknown;
}

interface KyselyExpressionBuilder {
  lit(value: number): { as(alias: string): unknown };
}

/** Starts {@link TEST_QUERY}. Returns `undefined` for an unknown handle, or one that is not PostgreSQL's. */
function startTestQuery(handle: KnownHandle): unknown {
  if (handle.client?.dialect === 'postgresql') return handle.raw?.(TEST_QUERY);
  if (handle.dialect?.constructor?.[DRIZZLE_KIND] === 'PgDialect') return handle.execute?.(TEST_QUERY);
  if (handle.sequelize?.getDialect?.() === 'postgres')
    return handle.sequelize.query(TEST_QUERY, { transaction: handle, logging: false });
  if (handle.connection?.options?.type === 'postgres' || handle.escapeIdentifier !== undefined)
    return handle.query?.(TEST_QUERY);
  if (handle.savepoint !== undefined && handle.unsafe !== undefined) return handle.unsafe(TEST_QUERY);
  // Kysely and Prisma do not expose their dialect, and the query is valid in all their built-in SQL dialects.
  if (handle.selectNoFrom !== undefined)
    return handle.selectNoFrom((builder) => builder.lit(1).as('one')).execute();
  return handle.$queryRawUnsafe?.(TEST_QUERY);
}

/** The SQLSTATE of the PostgreSQL server error that `error` is or wraps. */
export function getSqlState(error: unknown): string | undefined {
  for (let depth = 0; depth < MAX_CAUSE_DEPTH && typeof error === 'object' && error !== null; depth++) {
    // Sequelize wraps the driver's error in `original`.
    const { severity, code, original, cause } = error as Record<string, unknown>;
    if (typeof severity === 'string' && typeof code === 'string' && /^[0-9A-Z]{5}$/.test(code)) return code;
    error = original ?? cause;
  }
  return undefined;
}

/**
 * A promise that rejects if PostgreSQL would answer COMMIT on `handle` with a rollback, or `undefined` if there is
 * nothing to check. `statementError` is the first PostgreSQL error that failed a run in the transaction. It decides
 * for a handle that cannot be queried.
 */
export function checkCommittable(handle: unknown, statementError: unknown): Promise<unknown> | undefined {
  let query: unknown;
  try {
    query = handle === undefined || handle === null ? undefined : startTestQuery(handle);
  } catch (error) {
    return createRejectedPromise(error, false);
  }
  if (query === undefined)
    return statementError === undefined
      ? undefined
      : Promise.reject(new TransactionAbortedError(statementError));
  return Promise.resolve(query).catch((error: unknown) => {
    throw getSqlState(error) === IN_FAILED_SQL_TRANSACTION
      ? new TransactionAbortedError(statementError ?? error)
      : error;
  });
}
