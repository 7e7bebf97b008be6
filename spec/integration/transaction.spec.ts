import { AsyncLocalStorage } from 'node:async_hooks';
import { sql } from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/node-postgres';
import knex, { type Knex } from 'knex';
import pg from 'pg';
import { fork, start, transaction, type Context, type Database } from 'rx-activity';
import { concatMap, lastValueFrom, of, toArray } from 'rxjs';
import { afterAll, beforeEach, describe, expect, expectTypeOf, it } from 'vitest';
import { startPostgres } from '../../examples/support/postgres.ts';
import { createDeferred } from '../support/index.ts';

const postgres = await startPostgres();
const pool = new pg.Pool({ connectionString: postgres.url });
const knexDb = knex({ client: 'pg', connection: postgres.url });
const drizzleDb = drizzle(pool);
const ambient = new AsyncLocalStorage<Knex.Transaction>();

type DrizzleTransaction = Parameters<Parameters<typeof drizzleDb.transaction>[0]>[0];

/** Each `insert` uses the transaction handle if one is visible, so that a leaked handle is detected. */
const CLIENTS: Record<string, { db: Database; insert: (name: string, ctx: Context) => Promise<unknown> }> = {
  Knex: {
    db: knexDb,
    insert: async (name, ctx) => ((ctx.transaction as Knex | undefined) ?? knexDb)('notes').insert({ name }),
  },
  Drizzle: {
    db: drizzleDb,
    insert: async (name, ctx) =>
      ((ctx.transaction as DrizzleTransaction | undefined) ?? drizzleDb).execute(
        sql`insert into notes (name) values (${name})`,
      ),
  },
  'a transaction in AsyncLocalStorage': {
    db: {
      transaction: (work: () => Promise<void>) => knexDb.transaction((handle) => ambient.run(handle, work)),
    },
    insert: async (name) => (ambient.getStore() ?? knexDb)('notes').insert({ name }),
  },
};

/** Returns the names that are visible to another connection. */
async function getCommittedNames(): Promise<string[]> {
  const { rows } = await pool.query<{ name: string }>('select name from notes order by name');
  return rows.map((row) => row.name);
}

beforeEach(() =>
  pool.query(`drop table if exists notes;
    create table notes (name text unique deferrable initially deferred, xid bigint default txid_current())`),
);

afterAll(async () => {
  await Promise.all([pool.end(), knexDb.destroy()]);
  await postgres.stop();
});

describe.each(Object.entries(CLIENTS))('transaction on PostgreSQL with %s', (_, { db, insert }) => {
  const save = async (name: string, ctx: Context) => insert(name, ctx).then(() => name);

  it('emits only after the commit', async () => {
    const visibleNames$ = of('a').pipe(transaction(db, save), concatMap(getCommittedNames));
    expect(await lastValueFrom(visibleNames$)).toEqual(['a']);
  });

  it('emits nothing when the commit itself fails', async () => {
    const duplicateInsert = transaction(db, async (name: string, ctx) => save(await save(name, ctx), ctx));
    const emitted: string[] = [];
    await expect(
      of('a')
        .pipe(duplicateInsert)
        .forEach((name) => emitted.push(name)),
    ).rejects.toThrow(/commit/i);
    expect([emitted, await getCommittedNames()]).toEqual([[], []]);
  });

  it('rolls back and releases its connection when the flow is stopped', async () => {
    const flow = start(
      transaction(db, async (name: string, ctx) => {
        await save(name, ctx);
        flow.stop();
      }),
    );
    await expect(flow.send('a')).rejects.toThrow();
    // The lock is granted only after that transaction has ended.
    await pool.query('begin; lock table notes; commit');
    expect(await getCommittedNames()).toEqual([]);
  });

  describe.each(['flow', 'sender'] as const)("and a fork whose asyncContext is '%s'", (asyncContext) => {
    it('commits without waiting for the branch', async () => {
      const released = createDeferred();
      const mail = fork((name: string, ctx) => released.promise.then(() => save(name, ctx)), {
        asyncContext,
      });
      const flow = start(
        transaction(db, async (name: string, ctx) => {
          await save(name, ctx);
          await ctx.send(mail, 'mail');
        }),
      );

      await flow.send('order');
      expect(await getCommittedNames()).toEqual(['order']);
      released.resolve();
      await flow.drain();
      expect(await getCommittedNames()).toEqual(['mail', 'order']);
    });

    it('does not roll back a statement that a branch ran while the transaction was open', async () => {
      const failure = new Error('out of stock');
      const audit = fork(save, { asyncContext });
      const order = transaction(db, async (name: string, ctx) => {
        await save(name, ctx);
        await (
          await ctx.send(audit, 'audit')
        ).result;
        throw failure;
      });
      await expect(lastValueFrom(of('order').pipe(order))).rejects.toBe(failure);
      expect(await getCommittedNames()).toEqual(['audit']);
    });

    it('runs no branch statement in a transaction when many transactions share two slots', async () => {
      const audit = fork(save, { asyncContext, maxParallelTasks: 2 });
      const order = transaction(db, async (n: number, ctx) => {
        await save(`${n} first`, ctx);
        await (
          await ctx.send(audit, `${n} audit`)
        ).result;
        await save(`${n} second`, ctx);
      });
      const numbers = Array.from({ length: 50 }, (_, n) => n);
      await lastValueFrom(of(...numbers).pipe(fork(order, { maxParallelTasks: 6 }), toArray()));

      const { rows } = await pool.query<{ names: string }>(
        "select string_agg(name, ', ' order by name) as names from notes group by xid",
      );
      const expected = numbers.flatMap((n) => [`${n} audit`, `${n} first, ${n} second`]);
      expect(rows.map((row) => row.names).sort()).toEqual(expected.sort());
    });
  });
});

it('passes the native handle of the library to the step, with its type', async () => {
  const withKnex = transaction(knexDb, (_: number, ctx) => {
    expectTypeOf(ctx.transaction).toEqualTypeOf<Knex.Transaction>();
    return ctx.transaction.isTransaction;
  });
  const withDrizzle = transaction(drizzleDb, (_: number, ctx) => {
    expectTypeOf(ctx.transaction).toEqualTypeOf<DrizzleTransaction>();
    return typeof ctx.transaction.rollback;
  });
  expect(await lastValueFrom(of(1).pipe(withKnex))).toBe(true);
  expect(await lastValueFrom(of(1).pipe(withDrizzle))).toBe('function');
});
