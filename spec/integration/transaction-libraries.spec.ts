import { AsyncLocalStorage } from 'node:async_hooks';
import { drizzle } from 'drizzle-orm/node-postgres';
import knex, { type Knex } from 'knex';
import { Kysely, PostgresDialect, sql, type Transaction as KyselyTransaction } from 'kysely';
import pg from 'pg';
import postgres, { type TransactionSql } from 'postgres';
import {
  iterative,
  start,
  transaction,
  TransactionAbortedError,
  tryCatch,
  type Context,
  type Database,
} from 'rx-activity';
import { Sequelize, type Transaction as SequelizeTransaction } from 'sequelize';
import { DataSource, type EntityManager } from 'typeorm';
import { afterAll, beforeEach, describe, expect, expectTypeOf, it } from 'vitest';
import { startPostgres } from '../../examples/support/postgres.ts';

const server = await startPostgres();
const pool = new pg.Pool({ connectionString: server.url });
const knexDb = knex({ client: 'pg', connection: server.url });
const sequelize = new Sequelize(server.url, { logging: false });
const typeOrm = await new DataSource({ type: 'postgres', url: server.url }).initialize();
const kysely = new Kysely<object>({ dialect: new PostgresDialect({ pool }) });
const postgresJs = postgres(server.url);
const storage = new AsyncLocalStorage<Knex.Transaction>();

const kyselyAdapter = {
  transaction: (work: (handle: KyselyTransaction<object>) => Promise<void>) =>
    kysely.transaction().execute(work),
};
const postgresJsAdapter = {
  transaction: (work: (handle: TransactionSql) => Promise<void>) => postgresJs.begin(work),
};
const nodePostgresAdapter = {
  async transaction(work: (client: pg.PoolClient) => Promise<void>) {
    const client = await pool.connect();
    try {
      await client.query('begin');
      await work(client);
      await client.query('commit');
    } catch (error) {
      await client.query('rollback');
      throw error;
    } finally {
      client.release();
    }
  },
};
const ambientAdapter = {
  transaction: (work: () => Promise<void>) =>
    (storage.getStore() ?? knexDb).transaction((handle) => storage.run(handle, work)),
};

type Execute = (handle: never, statement: string) => PromiseLike<unknown>;

const LIBRARIES: [string, Database, Execute][] = [
  ['Knex', knexDb, (handle: Knex.Transaction, statement) => handle.raw(statement)],
  ['Drizzle', drizzle(pool), (handle: ReturnType<typeof drizzle>, statement) => handle.execute(statement)],
  [
    'Sequelize',
    sequelize,
    (handle: SequelizeTransaction, statement) => sequelize.query(statement, { transaction: handle }),
  ],
  ['TypeORM', typeOrm, (handle: EntityManager, statement) => handle.query(statement)],
  [
    'Kysely',
    kyselyAdapter,
    (handle: KyselyTransaction<object>, statement) => sql.raw(statement).execute(handle),
  ],
  ['postgres.js', postgresJsAdapter, (handle: TransactionSql, statement) => handle.unsafe(statement)],
  ['node-postgres', nodePostgresAdapter, (client: pg.PoolClient, statement) => client.query(statement)],
];

const INSERT = 'insert into orders values (1)';

async function getRowCount() {
  return (await pool.query('select from orders')).rowCount;
}

beforeEach(() => pool.query('drop table if exists orders; create table orders (id int primary key)'));

afterAll(async () => {
  await Promise.all([pool.end(), knexDb.destroy(), sequelize.close(), typeOrm.destroy(), postgresJs.end()]);
  await server.stop();
});

describe.each(LIBRARIES)('transaction on PostgreSQL with %s', (library, db, execute) => {
  const runStatement = async (ctx: Context, statement: string) =>
    void (await execute(ctx.transaction as never, statement));
  const insertTwice = async (_: unknown, ctx: Context) => {
    await runStatement(ctx, INSERT);
    await runStatement(ctx, INSERT);
  };

  it('commits before it replies', async () => {
    const node = transaction(db, async (_: number, ctx) => (await runStatement(ctx, INSERT), 'saved'));
    expect([await start(node).send(1), await getRowCount()]).toEqual([['saved'], 1]);
  });

  it('rolls back when the body throws', async () => {
    await expect(start(transaction(db, insertTwice)).send(1)).rejects.not.toBeInstanceOf(
      TransactionAbortedError,
    );
    expect(await getRowCount()).toBe(0);
  });

  it.each([
    ['tryCatch', tryCatch(insertTwice, () => 'saved')],
    ['onError', iterative(insertTwice, { onError: () => 'saved' })],
    ['the step', (input: unknown, ctx: Context) => insertTwice(input, ctx).catch(() => 'saved')],
  ])('emits nothing when %s handles a failed statement', async (_, body) => {
    const service = start(transaction(db, body as never));
    const outputs: unknown[] = [];
    service.output$.subscribe((output) => outputs.push(output));
    await expect(service.send([1])).rejects.toBeInstanceOf(TransactionAbortedError);
    expect([outputs, await getRowCount()]).toEqual([[], 0]);
  });

  it('commits when a handled statement was rolled back to a savepoint', async () => {
    async function insertInSavepoint(_: number, ctx: Context) {
      await runStatement(ctx, INSERT);
      // postgres.js fails the transaction for any error outside its own savepoint method.
      if (library === 'postgres.js')
        return void (await (ctx.transaction as TransactionSql).savepoint((handle) => handle.unsafe(INSERT)));
      await runStatement(ctx, 'savepoint duplicate');
      await runStatement(ctx, INSERT).finally(() => runStatement(ctx, 'rollback to duplicate'));
    }
    const node = transaction(
      db,
      tryCatch(insertInSavepoint, () => 'duplicate'),
    );
    expect([await start(node).send(1), await getRowCount()]).toEqual([['duplicate'], 1]);
  });
});

describe('transaction on PostgreSQL with an adapter that passes no handle', () => {
  const insert = async () => void (await storage.getStore()!.raw(INSERT));

  it('emits nothing when tryCatch handles a failed statement, and sets that error as the cause', async () => {
    const node = transaction(
      ambientAdapter,
      tryCatch(
        () => insert().then(insert),
        () => 'saved',
      ),
    );
    await expect(start(node).send(1)).rejects.toMatchObject({
      code: 'TRANSACTION_ABORTED',
      cause: { code: '23505' },
    });
    expect(await getRowCount()).toBe(0);
  });

  it('commits when tryCatch handles an error that is not from PostgreSQL', async () => {
    const node = transaction(
      ambientAdapter,
      tryCatch(
        () => insert().then(() => JSON.parse('{') as never),
        () => 'saved',
      ),
    );
    expect([await start(node).send(1), await getRowCount()]).toEqual([['saved'], 1]);
  });

  it('commits when the statement failed in a nested transaction', async () => {
    const nested = tryCatch(transaction(ambientAdapter, insert), () => 'duplicate');
    const node = transaction(
      ambientAdapter,
      async (input: number, ctx) => (await insert(), ctx.send(nested, input)),
    );
    expect([await start(node).send(1), await getRowCount()]).toEqual([[['duplicate']], 1]);
  });
});

it('reports that Kysely without its adapter never called work', async () => {
  await expect(start(transaction(kysely, () => 1)).send(1)).rejects.toThrow(/never called work.*Kysely/);
});

it('infers the type of each handle', () => {
  transaction(sequelize, (_, ctx) => expectTypeOf(ctx.transaction).toEqualTypeOf<SequelizeTransaction>());
  transaction(typeOrm, (_, ctx) => expectTypeOf(ctx.transaction).toEqualTypeOf<EntityManager>());
  transaction(kyselyAdapter, (_, ctx) =>
    expectTypeOf(ctx.transaction).toEqualTypeOf<KyselyTransaction<object>>(),
  );
  transaction(postgresJsAdapter, (_, ctx) => expectTypeOf(ctx.transaction).toEqualTypeOf<TransactionSql>());
});
