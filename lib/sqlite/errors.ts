import { CheckpointError } from '../checkpoint/errors.ts';

const SQLITE_BUSY = 5;
const SQLITE_CORRUPT = 11;
const SQLITE_NOTADB = 26;

/** An error with the shape of `node:sqlite`'s, for a condition that SQLite does not detect itself. */
const createSqliteError = (errcode: number, message: string): Error =>
  Object.assign(new Error(message), { errcode });

export const createBusyError = (): Error => createSqliteError(SQLITE_BUSY, 'database is locked');

export const createCorruptIndexError = (table: string): Error =>
  createSqliteError(SQLITE_CORRUPT, `the index of ${table} does not match the table`);

/** `errcode` is an extended result code, whose low byte is the primary result code. */
const getPrimaryCode = (error: unknown): number => ((error as { errcode?: number }).errcode ?? 0) & 0xff;

export const isBusyError = (error: unknown): boolean => getPrimaryCode(error) === SQLITE_BUSY;

export function toCheckpointError(cause: unknown, path: string, key: string): CheckpointError {
  if (cause instanceof CheckpointError) return cause;
  const problem = `cannot use ${path}: ${(cause as Error).message}`;
  if (![SQLITE_CORRUPT, SQLITE_NOTADB].includes(getPrimaryCode(cause))) {
    return new CheckpointError('CHECKPOINT_STORE_FAILED', key, problem, { cause });
  }
  const recoveryHint = 'Restore the file, or pass a different path to discard the stored work';
  return new CheckpointError('CHECKPOINT_DAMAGED', key, `${problem}. ${recoveryHint}`, { cause });
}
