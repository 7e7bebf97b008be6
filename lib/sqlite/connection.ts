import { mkdirSync } from 'node:fs';
import { dirname } from 'node:path';
import { DatabaseSync, type StatementSync } from 'node:sqlite';
import { createBusyError } from './errors.ts';
import { hasOpenRollbackJournal, WalGuard } from './wal-guard.ts';

// On macOS only fullfsync reaches the disk.
const SETTINGS = 'PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON';
const OPEN_WAL = 'SELECT 1 FROM sqlite_schema LIMIT 1';

const connections = new Map<string, Connection>();

/** A reference-counted connection that all sessions on one file share. Its transactions are synchronous. */
export class Connection {
  private readonly database: DatabaseSync;
  /** A read-only connection never deletes the WAL, and prevents `database` from doing so while it is open. */
  private readonly readOnlyDatabase: DatabaseSync;
  private readonly guard: WalGuard;
  private readonly statements = new Map<string, StatementSync>();
  private referenceCount = 0;
  private conflict: Error | undefined = undefined;

  /** Each call needs one `release`. */
  static acquire(path: string): Connection {
    connections.get(path)?.closeOnConflict();
    const connection = connections.getOrInsertComputed(path, () => new Connection(path));
    connection.referenceCount++;
    return connection;
  }

  private constructor(private readonly path: string) {
    mkdirSync(dirname(path), { recursive: true });
    if (hasOpenRollbackJournal(path)) throw createBusyError();
    const opened = new DisposableStack();
    try {
      this.database = opened.use(new DatabaseSync(path));
      this.database.exec(`${SETTINGS}; ${OPEN_WAL}`);
      this.readOnlyDatabase = opened.use(new DatabaseSync(path, { readOnly: true }));
      this.readOnlyDatabase.exec(OPEN_WAL);
      this.guard = new WalGuard(this.database.location()!);
    } catch (error) {
      opened.dispose();
      throw error;
    }
  }

  getStatement(sql: string): StatementSync {
    return this.statements.getOrInsertComputed(sql, () => this.database.prepare(sql));
  }

  /** Returns only if the commit is in the WAL that the next process will read. */
  runTransaction<T>(body: () => T): T {
    const { database } = this;
    this.closeOnConflict();
    if (this.conflict !== undefined) throw this.conflict;
    database.exec('BEGIN IMMEDIATE');
    try {
      const result = body();
      database.exec('COMMIT');
      // Another thread may have deleted the WAL during the transaction.
      this.guard.assertWalExists();
      return result;
    } finally {
      if (database.isTransaction) database.exec('ROLLBACK');
    }
  }

  release(): void {
    if (--this.referenceCount > 0) return;
    this.guard.resetThrottle();
    this.closeOnConflict();
    if (this.conflict === undefined) this.closeInOrder(this.readOnlyDatabase, this.database);
  }

  /** Leaves the WAL on disk after a conflict, because the other library may be using it. */
  private closeOnConflict(): void {
    if (this.conflict !== undefined) return;
    try {
      this.guard.assertWalExists();
      this.guard.assertSingleLibrary();
    } catch (error) {
      this.conflict = error as Error;
      this.closeInOrder(this.database, this.readOnlyDatabase);
    }
  }

  private closeInOrder(...databases: DatabaseSync[]): void {
    connections.delete(this.path);
    for (const database of databases) database.close();
  }
}
