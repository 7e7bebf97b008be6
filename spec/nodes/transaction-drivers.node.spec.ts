import { DatabaseSync } from 'node:sqlite';
import BetterSqlite from 'better-sqlite3';
import { drizzle } from 'drizzle-orm/better-sqlite3';
import { DefinitionError, start, transaction, type Database } from 'rx-activity';
import { defer } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import { flushTasks } from '../support/index.ts';

type Work = (handle: unknown) => Promise<void>;

function createNodeSqliteAdapter() {
  const db = new DatabaseSync(':memory:');
  return {
    transaction(work: Work) {
      db.exec('begin');
      const result = work(db);
      db.exec('commit');
      return result;
    },
  };
}

describe('transaction', () => {
  const sqlite = new BetterSqlite(':memory:');

  it.each<[string, Database, RegExp]>([
    ['Drizzle on better-sqlite3', drizzle(sqlite), /synchronous Drizzle driver/],
    [
      'Drizzle on better-sqlite3 behind an async adapter',
      { transaction: async (work: Work) => (await flushTasks(), drizzle(sqlite).transaction(work)) },
      /synchronous Drizzle driver/,
    ],
    [
      'better-sqlite3',
      { transaction: (work: Work) => sqlite.transaction(work)(sqlite) },
      /threw synchronously/,
    ],
    [
      'an adapter that commits and returns the promise',
      createNodeSqliteAdapter(),
      /promise from work itself/,
    ],
    [
      'an adapter that returns nothing',
      { transaction: (work: Work) => void work(null) },
      /returned undefined/,
    ],
    [
      'an async adapter that does not await work',
      { transaction: async (work: Work) => void work(null) },
      /must await work/,
    ],
    ['a method that returns a wrapper function', sqlite, /never called work/],
    [
      'a method that calls work after it has settled',
      {
        transaction: (work: Work) =>
          void flushTasks()
            .then(work)
            .catch(() => {}),
      },
      /never called work/,
    ],
  ])('rejects %s before the body runs', async (_, db, message) => {
    const body = vi.fn();
    const reply = start(transaction(db, body)).send(1);
    await expect(reply).rejects.toThrow(DefinitionError);
    await expect(reply).rejects.toThrow(message);
    await flushTasks();
    await flushTasks();
    expect(body).not.toHaveBeenCalled();
    expect(sqlite.inTransaction).toBe(false);
  });

  it('does not run the body when better-sqlite3 throws behind an async adapter', async () => {
    const body = vi.fn();
    const db = { transaction: async (work: Work) => (await flushTasks(), sqlite.transaction(work)(sqlite)) };
    await expect(start(transaction(db, body)).send(1)).rejects.toThrow(/cannot return a promise/);
    await flushTasks();
    expect(body).not.toHaveBeenCalled();
  });

  it('accepts a method that returns an Observable', async () => {
    const db = { transaction: (work: Work) => defer(() => work('handle')) };
    expect(await start(transaction(db, (_, ctx) => ctx.transaction)).send(1)).toEqual(['handle']);
  });
});
