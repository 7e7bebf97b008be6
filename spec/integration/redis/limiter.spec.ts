import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { Redis, type RedisOptions } from 'ioredis';
import { DefinitionError, fork, parallel, type Limiter, type LimiterStats, type Step } from 'rx-activity';
import { createRedisLimiter, type RedisLimiterOptions } from 'rx-activity/redis';
import { firstValueFrom, filter, from, lastValueFrom, merge, of, toArray } from 'rxjs';
import { afterAll, beforeAll, beforeEach, describe, expect, it, onTestFinished, vi } from 'vitest';
import { startScript } from '../../../examples/support/processes.ts';
import { startRedis } from '../../../examples/support/redis.ts';
import { createRange, ManualStep } from '../../support/index.ts';

let redis: Awaited<ReturnType<typeof startRedis>>;
let name: string;

beforeAll(async () => void (redis = await startRedis()));
afterAll(() => redis.stop());
beforeEach(() => void (name = randomUUID()));

const waitUntil = (assertion: () => unknown) => vi.waitFor(assertion, { timeout: 20_000, interval: 5 });
const waitForBlocker = (limiter: Limiter<never>, blocker: LimiterStats['blockedBy']) =>
  firstValueFrom(limiter.stats$.pipe(filter(({ blockedBy }) => blockedBy === blocker)));

async function connectClient(options: Omit<RedisOptions, 'replyMapping'> = {}) {
  const client = new Redis(redis.url, { retryStrategy: () => 50, ...options }).on('error', () => {});
  onTestFinished(() => client.disconnect());
  if (!options.lazyConnect) await once(client, 'ready');
  return client;
}

async function connectLimiter(options: Partial<RedisLimiterOptions<number>> = {}, clientOptions = {}) {
  return createRedisLimiter(await connectClient(clientOptions), { name, errorLog: () => {}, ...options });
}

function runInputs(limiter: Limiter<number>, step: Step<number, unknown>, ...inputs: number[]) {
  const subscription = from(inputs).pipe(fork(step, { limiter })).subscribe();
  onTestFinished(() => subscription.unsubscribe());
  return subscription;
}

describe('with several connections', () => {
  it('grants permits in the order of the requests', async () => {
    const manual = new ManualStep();
    for (const input of [1, 2, 3, 4]) {
      const limiter = await connectLimiter({ maxConcurrency: 1 });
      runInputs(limiter, manual.step, ...(input === 2 ? [2, 5] : [input]));
      await (input === 1
        ? waitUntil(() => expect(manual.started).toEqual([1]))
        : waitForBlocker(limiter, 'concurrency'));
    }
    for (const input of [1, 2, 3, 4, 5]) {
      await waitUntil(() => expect(manual.running).toEqual([input]));
      await manual.finish(input);
    }
  });

  it('does not let a light input overtake a heavy one, until that is cancelled', async () => {
    const options = { rates: [{ limit: 10, perMs: 600_000, cost: (cost: number) => cost }] };
    const [first, second] = [await connectLimiter(options), await connectLimiter(options)];
    const manual = new ManualStep();
    const heavy = runInputs(first, manual.step, 6.5, 6);
    await waitForBlocker(first, 'rate');
    runInputs(second, manual.step, 3, 0.5, 0.1);
    await waitForBlocker(second, 'rate');
    expect(manual.started).toEqual([6.5]);
    heavy.unsubscribe();
    await waitUntil(() => expect(manual.started).toEqual([6.5, 3, 0.5]));
    await waitForBlocker(second, 'rate');
    expect(manual.started).toHaveLength(3);
  });

  it('refunds a grant whose input was cancelled before the reply', async () => {
    const limiter = await connectLimiter({ maxConcurrency: 1, rates: [{ limit: 1, perMs: 600_000 }] });
    const step = vi.fn();
    const subscription = of([1])
      .pipe(parallel(step, { limiter: limiter as Limiter }))
      .subscribe();
    await Promise.resolve();
    subscription.unsubscribe();
    expect(await lastValueFrom(of(2).pipe(fork((n) => n, { limiter })))).toBe(2);
    expect(step).not.toHaveBeenCalled();
  });

  it('shares a pause', async () => {
    const client = await connectClient();
    const other = await connectLimiter();
    const pauseTime = Date.now();
    createRedisLimiter(client, { name }).pauseFor(300);
    await client.quit();
    const startTime = await lastValueFrom(of(1).pipe(fork(() => Date.now(), { limiter: other })));
    expect(startTime).toBeGreaterThanOrEqual(pauseTime + 299);
  });

  it('shares setConcurrency, until the configured value changes', async () => {
    const [first, second] = [
      await connectLimiter({ maxConcurrency: 1 }),
      await connectLimiter({ maxConcurrency: 1 }),
    ];
    const manual = new ManualStep();
    runInputs(first, manual.step, 1, 2, 3, 4, 5);
    await waitForBlocker(first, 'concurrency');
    second.setConcurrency(3);
    await waitUntil(() => expect(manual.running).toEqual([1, 2, 3]));
    await waitForBlocker(first, 'concurrency');
    expect(await firstValueFrom(first.stats$)).toMatchObject({ running: 3, waiting: 1, limit: 3 });
    second.setConcurrency(Infinity);
    await waitUntil(() => expect(manual.running).toHaveLength(5));
    const reconfigured = await connectLimiter({ maxConcurrency: 4 });
    runInputs(reconfigured, manual.step, 6);
    await waitForBlocker(reconfigured, 'concurrency');
    expect(await firstValueFrom(reconfigured.stats$)).toMatchObject({ running: 0, limit: 4 });
    await manual.finishAll();
  });

  it('lends permits to the nodes that runs send to', async () => {
    const calls = { active: 0, peak: 0 };
    async function callApi(value: unknown) {
      calls.peak = Math.max(calls.peak, ++calls.active);
      await new Promise(setImmediate);
      calls.active--;
      return value;
    }
    const createOutput = async () => {
      const options = { name, maxConcurrency: 1, rates: [{ limit: 60, perMs: 600_000 }] };
      const limiter = createRedisLimiter(await connectClient(), options);
      const inner = fork(callApi, { limiter, maxParallelTasks: 1 });
      const outer = fork(async (n: number, ctx) => callApi(await (await ctx.send(inner, n)).result), {
        limiter,
      });
      return from(createRange(1, 15)).pipe(outer);
    };
    const outputs = await lastValueFrom(merge(await createOutput(), await createOutput()).pipe(toArray()));
    expect([outputs.length, calls.peak]).toEqual([30, 1]);
  });

  it('leaves no key or connection once it is idle', async () => {
    const client = await connectClient();
    const limiter = await connectLimiter(
      { maxConcurrency: 1, rates: [{ limit: 2, perMs: 50 }] },
      { keyPrefix: 'app:', lazyConnect: true, connectionName: name },
    );
    await lastValueFrom(from(createRange(1, 6)).pipe(fork(async (n) => n, { limiter })));
    expect(await client.keys(`app:*${name}*`)).not.toEqual([]);
    await waitUntil(async () => expect(await client.keys(`*${name}*`)).toEqual([]));
    expect(((await client.client('LIST')) as string).split(name)).toHaveLength(2);
  });

  it.each([{}, { enableOfflineQueue: false }, { maxRetriesPerRequest: 0 }])(
    'starts nothing while Redis is down, and then resumes, with %o',
    async (clientOptions) => {
      const limiter = await connectLimiter({ maxConcurrency: 2 }, clientOptions);
      const manual = new ManualStep();
      runInputs(limiter, manual.step, 1, 2, 3, 4);
      await waitUntil(() => expect(manual.running).toEqual([1, 2]));
      await redis.restart(async () => {
        redis.deleteData();
        await manual.finish(1);
        await waitForBlocker(limiter, 'connection');
        expect(manual.started).toEqual([1, 2]);
      });
      await waitUntil(() => expect(manual.running).toEqual([2, 3]));
      await waitForBlocker(limiter, 'concurrency');
      expect(manual.started).toEqual([1, 2, 3]);
      await manual.finish(2, 3);
    },
  );

  it('logs an error of the script once, and resumes when its cause is removed', async () => {
    const client = await connectClient();
    const errorLog = vi.fn();
    const key = `rx-activity:limiter:{${name}}:leases`;
    await client.set(key, 'a string');
    const limiter = await connectLimiter({ errorLog });
    const output = lastValueFrom(of(1).pipe(fork((n) => n, { limiter })));
    await waitForBlocker(limiter, 'connection');
    await client.del(key);
    expect(await output).toBe(1);
    expect(errorLog).toHaveBeenCalledExactlyOnceWith(
      expect.objectContaining({ message: expect.stringContaining('WRONGTYPE') as unknown }),
    );
  });

  it('rejects a wrong client or a missing name', async () => {
    const client = await connectClient();
    expect(() => createRedisLimiter(redis.url as never, { name })).toThrow(DefinitionError);
    expect(() => createRedisLimiter(client, {} as never)).toThrow('name must be a string');
  });
});

describe('with several processes', () => {
  async function startServer() {
    const state = {
      open: new Map<string, ServerResponse>(),
      times: [] as number[],
      peak: 0,
      isHolding: true,
    };
    const server = createServer((request, response) => {
      const input = request.url!.slice(1);
      state.times.push(Date.now());
      state.peak = Math.max(state.peak, state.open.set(input, response).size);
      response.on('close', () => state.open.delete(input));
      if (!state.isHolding) setTimeout(() => respond(input), 2);
    }).listen(0, '127.0.0.1');
    function respond(input: string) {
      state.open.get(input)?.end();
      state.open.delete(input);
    }
    await once(server, 'listening');
    onTestFinished(() => server.close().closeAllConnections());
    const serverUrl = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
    function startWorker(prefix: string, inputCount: number, options: object) {
      const inputs = createRange(1, inputCount).map((n) => prefix + n);
      const argument = JSON.stringify({
        redisUrl: redis.url,
        serverUrl,
        inputs,
        options: { name, ...options },
      });
      const worker = startScript('spec/integration/redis/worker.ts', [argument]);
      onTestFinished(async () => void (await worker.kill('SIGKILL')));
      return worker;
    }
    function respondToAll() {
      state.isHolding = false;
      for (const input of [...state.open.keys()]) respond(input);
    }
    return { state, startWorker, respondToAll };
  }

  it('keeps the concurrency and the rate', async () => {
    const { state, startWorker, respondToAll } = await startServer();
    const options = { maxConcurrency: 3, rates: [{ limit: 20, perMs: 400 }] };
    const startTime = Date.now();
    const workers = ['a', 'b', 'c'].map((prefix) => startWorker(prefix, 40, options));
    await Promise.all(workers.map((worker) => worker.waitFor(/blocked by concurrency/)));
    await waitUntil(() => expect(state.open.size).toBe(3));
    const releaseTime = Date.now();
    respondToAll();
    await Promise.all(workers.map((worker) => worker.waitForSuccess()));
    expect([state.times.length, state.peak]).toEqual([120, 3]);
    // Only lower bounds, which a slow machine cannot break.
    const getEarliestTime = (index: number) =>
      index < 3 ? startTime : releaseTime + 400 * Math.floor((index - 3) / 20) - 1;
    expect(state.times.filter((time, index) => time < getEarliestTime(index))).toEqual([]);
  });

  it('renews the lease of a live process, and takes the permits and the position of a killed one', async () => {
    const { state, startWorker, respondToAll } = await startServer();
    const options = { maxConcurrency: 2, leaseMs: 1500 };
    const holder = startWorker('a', 3, options);
    await waitUntil(() => expect(state.open.size).toBe(2));
    const client = await connectClient();
    const getLeaseExpiry = async () =>
      Number((await client.zrange(`rx-activity:limiter:{${name}}:leases`, '0', '0', 'WITHSCORES'))[1]);
    const firstExpiry = await getLeaseExpiry();
    const waiter = startWorker('b', 4, options);
    await waiter.waitFor(/blocked by concurrency/);
    await waitUntil(async () => expect(await getLeaseExpiry()).toBeGreaterThan(firstExpiry + 2000));
    expect([...state.open.keys()].sort()).toEqual(['a1', 'a2']);
    await holder.kill('SIGKILL');
    await waitUntil(() => expect([...state.open.keys()].sort()).toEqual(['b1', 'b2']));
    respondToAll();
    await waiter.waitForSuccess();
  });

  it('completes all work across a restart of Redis', async () => {
    const { state, startWorker, respondToAll } = await startServer();
    const workers = ['a', 'b'].map((prefix) => startWorker(prefix, 20, { maxConcurrency: 2 }));
    await Promise.all(workers.map((worker) => worker.waitFor(/blocked by concurrency/)));
    await waitUntil(() => expect(state.open.size).toBe(2));
    await redis.restart(async () => {
      respondToAll();
      for (const worker of workers) await worker.waitFor(/concurrency[^]*blocked by connection/);
      expect(state.times).toHaveLength(2);
    });
    await Promise.all(workers.map((worker) => worker.waitForSuccess()));
    expect([state.times.length, state.peak]).toEqual([40, 2]);
  });
});
