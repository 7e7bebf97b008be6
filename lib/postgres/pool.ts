import { firstValueFrom, from, throwError, timeout } from 'rxjs';
import { noop } from '../util/noop.ts';

interface ErrorEmitter {
  on(event: 'error', listener: () => void): unknown;
  off(event: 'error', listener: () => void): unknown;
}

interface PostgresClient extends ErrorEmitter {
  query(text: string, values: unknown[]): Promise<{ rows: unknown[] }>;
  release(shouldDestroy?: boolean): void;
}

/** What the store uses of a `Pool` from the package `pg`. */
export interface PostgresPool extends ErrorEmitter {
  readonly totalCount: number;
  connect(): Promise<PostgresClient>;
}

/** `byteCount` is the expected size of the request or the reply. Each 100 bytes add 1 ms to the timeout. */
export type RunQuery = (text: string, values?: unknown[], byteCount?: number) => Promise<unknown[]>;

/** A connection that the network has dropped without a reset never reports an error. */
export const QUERY_TIMEOUT_MS = 30_000;

const createTimeoutError = (timeoutMs: number): Error =>
  Object.assign(new Error(`the server did not reply within ${timeoutMs} ms`), { code: 'ETIMEDOUT' });

/** Runs `body` on one pooled connection. A failure destroys the connection, which rolls back its transaction. */
export async function withConnection<T>(
  pool: PostgresPool,
  body: (runQuery: RunQuery) => Promise<T>,
): Promise<T> {
  const client = await pool.connect();
  // The pool does not listen to a borrowed client. The error also rejects the query.
  client.on('error', noop);
  let hasFailed = true;
  try {
    const result = await body(async (text, values = [], byteCount = 0) => {
      const timeoutMs = QUERY_TIMEOUT_MS + Math.floor(byteCount / 100);
      const reply$ = from(client.query(text, values)).pipe(
        timeout({ first: timeoutMs, with: () => throwError(() => createTimeoutError(timeoutMs)) }),
      );
      return (await firstValueFrom(reply$)).rows;
    });
    hasFailed = false;
    return result;
  } finally {
    client.release(hasFailed);
    client.off('error', noop);
  }
}
