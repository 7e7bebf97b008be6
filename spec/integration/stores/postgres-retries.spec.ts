import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';
import pg from 'pg';
import { parallel, start } from 'rx-activity';
import { durable, type CheckpointStore } from 'rx-activity/checkpoint';
import { postgresStore } from 'rx-activity/postgres';
import { afterAll, beforeAll, beforeEach, describe, expect, it, onTestFinished, vi } from 'vitest';
import { startPostgres, type Postgres } from '../../../examples/support/postgres.ts';
import { MAX_WRITE_LENGTH } from '../../../lib/checkpoint/store.ts';
import { createChanges, readRecords } from '../../stores/conformance.ts';

let server: Postgres;
let key: string;

beforeAll(async () => void (server = await startPostgres()));
afterAll(() => server.stop());
beforeEach(({ task }) => void (key = task.id));

function createPool(config: pg.PoolConfig = {}) {
  const pool = new pg.Pool({ connectionString: server.url, ...config });
  onTestFinished(() => pool.end());
  return pool;
}

const readStored = () => readRecords(postgresStore(createPool()), key);

const startService = (store: CheckpointStore) =>
  start(parallel(([n]: number[]) => n, { checkpoint: durable({ store, key, source: 'live' }) }));

/** Resolves when `pool.connect` has been called twice, so that the first attempt has failed. */
async function waitForRetry(pool: pg.Pool) {
  const spy = vi.spyOn(pool, 'connect');
  await vi.waitUntil(() => spy.mock.calls.length >= 2, { timeout: 20_000 });
  spy.mockRestore();
}

type Interceptor = (message: Buffer, client: Socket, upstream: Socket) => void;

/** A TCP proxy to the test's server. `intercept` takes over a connection at the next message that has `sql`. */
async function startProxy() {
  let pending: { sql: string; interceptor: Interceptor } | undefined;
  const sockets: Socket[] = [];
  const url = new URL(server.url);
  const [port, host] = [Number(url.port), url.hostname];
  const proxy = createServer((client) => {
    const upstream = connect(port, host);
    for (const socket of [client, upstream]) sockets.push(socket.on('error', () => undefined));
    upstream.pipe(client);
    client.on('end', () => upstream.end());
    client.on('data', (message: Buffer) => {
      if (pending === undefined || !message.includes(pending.sql)) return void upstream.write(message);
      const { interceptor } = pending;
      pending = undefined;
      upstream.unpipe(client);
      client.removeAllListeners('data').removeAllListeners('end');
      interceptor(message, client, upstream);
    });
  }).listen(0, host);
  await once(proxy, 'listening');
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy();
    proxy.close();
  });
  url.port = String((proxy.address() as AddressInfo).port);
  return {
    store: postgresStore(createPool({ connectionString: url.href })),
    intercept: (sql: string) =>
      new Promise<Parameters<Interceptor>>((resolve) => {
        pending = { sql, interceptor: (...args) => resolve(args) };
      }),
  };
}

/** Sends `message` to the server, and waits for the ReadyForQuery message that follows its commit. */
async function executeOnServer(message: Buffer, upstream: Socket) {
  upstream.write(message);
  for await (const reply of upstream) if ((reply as Buffer).includes('Z\0\0\0\x05I')) return;
  throw new Error('the server closed the connection');
}

const CLAIM = 'INSERT INTO rx_activity_checkpoints';
const WRITE = 'WITH owned';

describe('postgresStore after a transient error', () => {
  beforeAll(async () => {
    const pool = new pg.Pool({ connectionString: server.url });
    await readRecords(postgresStore(pool), 'creates the tables');
    await pool.end();
  });

  it('keeps senders waiting through a server restart', async () => {
    const pool = createPool();
    const service = startService(postgresStore(pool));
    await service.send([0]);
    let sends: Promise<unknown> | undefined;
    await server.restart(() => {
      sends = Promise.all([service.send([1]), service.send([2])]);
      return waitForRetry(pool);
    });
    expect(await sends).toEqual([[1], [2]]);
    await service.drain();
    expect(await readStored()).toEqual({});
  });

  it('opens a checkpoint when the server starts after the flow', async () => {
    const pool = createPool();
    let service!: ReturnType<typeof startService>;
    await server.restart(() => {
      service = startService(postgresStore(pool));
      return waitForRetry(pool);
    });
    expect(await service.send([1])).toEqual([1]);
    await service.drain();
  });

  it('retries while every connection of the pool is in use', async () => {
    const pool = createPool({ max: 1, connectionTimeoutMillis: 200 });
    const session = await postgresStore(pool).open(key);
    const client = await pool.connect();
    const retried = waitForRetry(pool);
    const writing = session.write(createChanges({ a: '1' }));
    await retried;
    client.release();
    await writing;
    expect(await readStored()).toEqual({ a: '1' });
  });

  it.each([CLAIM, WRITE])('succeeds if the reply to the committed statement %j is lost', async (sql) => {
    const { store, intercept } = await startProxy();
    const intercepted = intercept(sql);
    const writing = store.open(key).then((session) => session.write(createChanges({ a: '1' })));
    const [message, client, upstream] = await intercepted;
    await executeOnServer(message, upstream);
    client.destroy();
    await writing;
    expect(await readStored()).toEqual({ a: '1' });
  });

  it.each([CLAIM, WRITE])('ignores a failed attempt of %j that executes after a later write', async (sql) => {
    const { store, intercept } = await startProxy();
    const intercepted = intercept(sql);
    const opening = store.open(key);
    const writing = opening.then((session) => session.write(createChanges({ a: 'old' })));
    const [message, client, upstream] = await intercepted;
    client.destroy();
    await writing;
    const session = await opening;
    await session.write(createChanges({ a: 'new' }));
    await executeOnServer(message, upstream);
    await session.write(createChanges({ b: '1' }));
    expect(await readStored()).toEqual({ a: 'new', b: '1' });
  });

  it('does not take the key back from an owner that opened it during the retries', async () => {
    const { store, intercept } = await startProxy();
    const session = await store.open(key);
    const intercepted = intercept(WRITE);
    const writing = session.write(createChanges({ a: 'stale' }));
    const [, client] = await intercepted;
    await postgresStore(createPool()).open(key);
    client.destroy();
    await expect(writing).rejects.toMatchObject({ code: 'CHECKPOINT_NOT_OWNER' });
    expect(await readStored()).toEqual({});
  });

  it('replaces a connection that does not reply for 30 seconds', async () => {
    const { store, intercept } = await startProxy();
    const session = await store.open(key);
    vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] });
    onTestFinished(() => void vi.useRealTimers());
    const intercepted = intercept(WRITE);
    const writing = session.write(createChanges({ a: '1' }));
    await intercepted;
    await vi.advanceTimersByTimeAsync(30_000);
    await vi.waitUntil(() => vi.getTimerCount() === 0);
    await writing;
    expect(await readStored()).toEqual({ a: '1' });
  });

  it('does not retry an authentication error', async () => {
    const url = Object.assign(new URL(server.url), { password: 'wrong' });
    const pool = createPool({ connectionString: url.href });
    const spy = vi.spyOn(pool, 'connect');
    await expect(postgresStore(pool).open(key)).rejects.toThrow('password authentication failed');
    expect(spy).toHaveBeenCalledOnce();
  });

  it.each(['open', 'write'])(
    'leaves no timer if the flow stops during the retries of %s',
    async (operation) => {
      const printError = vi.spyOn(console, 'error').mockImplementation(() => undefined);
      onTestFinished(() => printError.mockRestore());
      const pool = createPool();
      let service = operation === 'write' ? startService(postgresStore(pool)) : undefined;
      await service?.send([0]);
      await server.restart(async () => {
        // The timers that RxJS sets from here on never fire, so only the stop can end a backoff delay.
        const timers = new Set<unknown>();
        const setTimer = vi.spyOn(globalThis, 'setInterval').mockImplementation(() => {
          const timer = {} as NodeJS.Timeout;
          timers.add(timer);
          return timer;
        });
        const clearTimer = vi
          .spyOn(globalThis, 'clearInterval')
          .mockImplementation((timer) => timers.delete(timer) || clearTimeout(timer));
        try {
          service ??= startService(postgresStore(pool));
          const sending = service.send([1]);
          await vi.waitUntil(() => timers.size > 0 && pool.totalCount === 0);
          service.stop();
          await expect(sending).rejects.toMatchObject({ name: 'FlowClosedError' });
          await vi.waitUntil(() => timers.size === 0 && pool.totalCount === 0);
        } finally {
          setTimer.mockRestore();
          clearTimer.mockRestore();
        }
      });
      expect(printError.mock.calls).toMatchObject(
        operation === 'open' ? [] : [[{ code: 'CHECKPOINT_STORE_FAILED' }]],
      );
    },
  );
});

describe('a write to postgresStore above the statement size limit', () => {
  const createRecords = (character: string) =>
    new Map(['a', 'b', 'c'].map((name) => [name, character.repeat(MAX_WRITE_LENGTH * 0.6)]));

  it('is atomic across its statements', async () => {
    const pool = createPool({ max: 1 });
    const session = await postgresStore(pool).open(key);
    await session.write(createRecords('1'));
    await expect(session.write(createRecords('2').set('invalid', '\0'))).rejects.toThrow('invalid byte');
    const { records } = await postgresStore(pool).open(key);
    await expect(session.write(createRecords('3'))).rejects.toMatchObject({ code: 'CHECKPOINT_NOT_OWNER' });
    expect(records).toEqual(createRecords('1'));
    expect(await readStored()).toEqual(Object.fromEntries(records));
  });

  it('is retried whole if the connection is lost before COMMIT', async () => {
    const { store, intercept } = await startProxy();
    const session = await store.open(key);
    const intercepted = intercept('COMMIT');
    const writing = session.write(createRecords('1'));
    const [, client, upstream] = await intercepted;
    for (const socket of [client, upstream]) socket.destroy();
    await writing;
    expect(await readStored()).toEqual(Object.fromEntries(createRecords('1')));
  });
});
