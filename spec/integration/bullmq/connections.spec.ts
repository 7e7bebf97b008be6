import { Queue } from 'bullmq';
import { Cluster, Redis } from 'ioredis';
import { fork, start } from 'rx-activity';
import { bullmq, serve, type BullmqOptions } from 'rx-activity/bullmq';
import { of } from 'rxjs';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { findFreePort, LOOPBACK } from '../../../examples/support/ports.ts';
import { ChildProcessHandle, findProgram } from '../../../examples/support/processes.ts';
import { createTempDirectory } from '../../../examples/support/temp-directory.ts';
import { collectValues } from '../../support/index.ts';
import { waitUntil, useRedis } from './fixture.ts';

const createQueue = useRedis();

const TIMEOUT_MS = 1500;

/** Runs a job, leaves the queue idle for longer than `TIMEOUT_MS`, and runs another. */
async function expectIdleQueueToWork(name: string, options: BullmqOptions, observer: Redis) {
  const errors: Error[] = [];
  const { connection, prefix } = options;
  const worker = serve(name, (number: number) => number + 1, { connection, prefix });
  worker.on('error', (error) => errors.push(error));
  onTestFinished(() => worker.close(true));
  const flow = start(fork(bullmq(name, { ...options, onConnectionError: (error) => errors.push(error) })));
  onTestFinished(flow.stop);
  const listEventClients = async () =>
    String(await observer.client('LIST'))
      .split('\n')
      .filter((line) => line.includes(`${btoa(name)}:qe`));

  expect(await (await flow.send(1)).result).toEqual([2]);
  // Redis reports idle time in whole seconds, so 3 means more than 2.
  await waitUntil(
    async () => errors.length > 0 || / idle=([3-9]|\d\d+) /.test((await listEventClients()).join()),
  );
  expect(await (await flow.send(2)).result).toEqual([3]);
  expect(errors).toEqual([]);
  await flow.drain();
  await waitUntil(async () => (await listEventClients()).length === 0);
}

function disconnectAfterTest<Client extends Redis | Cluster>(client: Client): Client {
  onTestFinished(() => client.disconnect());
  return client;
}

describe('maxLenEvents', () => {
  it.each([
    [50, 50],
    [undefined, 10_000],
  ])('set to %s is %s after a flow has used the queue', async (maxLen, expectedLength) => {
    const { name: baseName, options } = createQueue();
    const name = `${baseName}-events`;
    const { connection } = options;
    const streams = maxLen === undefined ? undefined : { events: { maxLen } };
    const queue = new Queue(name, { connection, streams, skipMetasUpdate: maxLen === undefined });
    const worker = serve(name, () => 1, { connection });
    onTestFinished(async () => void (await Promise.all([queue.close(), worker.close(true)])));
    // Resolves once the constructor has written the metadata.
    await queue.getVersion();
    await collectValues(of(1).pipe(fork(bullmq(name, options))));
    expect(await queue.getMeta()).toHaveProperty('maxLenEvents', expectedLength);
  });
});

describe.each(['commandTimeout', 'socketTimeout'])('an idle queue causes no error with %s', (option) => {
  it.each(['connection options', 'a client'])('in %s', async (form) => {
    const { name, redis } = createQueue();
    const options = { [option]: TIMEOUT_MS, maxRetriesPerRequest: null };
    const connection =
      form === 'a client'
        ? disconnectAfterTest(new Redis(redis.url, options))
        : { url: redis.url, ...options };
    await expectIdleQueueToWork(name, { connection }, disconnectAfterTest(new Redis(redis.url)));
  });
});

describe('on a Redis Cluster', () => {
  let port: number;
  let server: ChildProcessHandle;
  let observer: Redis;
  let directory: ReturnType<typeof createTempDirectory>;

  beforeAll(async () => {
    directory = createTempDirectory();
    port = await findFreePort();
    server = new ChildProcessHandle(findProgram('redis-server', 'redis-server'), [
      ...['--bind', LOOPBACK, '--port', String(port), '--dir', directory.path, '--save', ''],
      ...[
        '--cluster-enabled',
        'yes',
        '--cluster-port',
        String(await findFreePort()),
        '--cluster-announce-ip',
        LOOPBACK,
      ],
    ]);
    await server.waitFor(/ready to accept connections/i);
    observer = new Redis(port, LOOPBACK);
    await observer.cluster('ADDSLOTSRANGE', 0, 16_383);
    await waitUntil(async () => (await observer.cluster('INFO')).includes('cluster_state:ok'));
  });

  afterAll(async () => {
    observer.disconnect();
    await server.kill('SIGKILL');
    directory.remove();
  });

  const createCluster = () =>
    disconnectAfterTest(
      new Cluster([{ host: LOOPBACK, port }], {
        redisOptions: { commandTimeout: TIMEOUT_MS, maxRetriesPerRequest: null },
      }),
    );

  it.each([
    ['sizes', '{sizes}'],
    ['{names}', undefined],
  ])('jobs of queue %s with prefix %s run and are removed', async (name, prefix) => {
    await expectIdleQueueToWork(name, { connection: createCluster(), prefix }, observer);
    expect(await observer.keys('*~*')).toEqual([]);
  });

  it.each([undefined, 'jobs', '{}'])('prefix %s is rejected for lack of a hash tag', async (prefix) => {
    const options = { connection: createCluster(), prefix };
    await options.connection.ping();
    expect(() => bullmq('sizes', options)).toThrow(/must contain a hash tag, such as prefix: "{sizes}"/);
    expect(() => serve('sizes', () => 1, options)).toThrow(/must contain a hash tag/);
  });
});
