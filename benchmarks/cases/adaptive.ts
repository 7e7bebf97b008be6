import fastq from 'fastq';
import { createLimiter, fork, pull } from 'rx-activity';
import { OURS, defineRow, defineSuite, type Row, type Work } from '../harness/row.ts';
import { CAPACITIES, followSchedule, SERVICE_MS, type OverloadPolicy } from '../servers/capacity-server.ts';
import { HttpError, startServerProcess, type ServerProcess } from '../servers/server-process.ts';
import { CONCURRENCY, fold, generateIntegers } from '../support/workloads.ts';

const TIME_PER_SUCCESS = 'µs per successful call';
const MAX_CAPACITY = Math.max(...CAPACITIES);
const INFORMED_CLIENT = 'a client that knows the capacity';
const FIXED_CLIENT = `a fixed limit of ${CONCURRENCY}`;

/** Calls the server continuously until `signal` aborts, and then awaits its pending calls. */
type Client = (call: () => Promise<number>, signal: AbortSignal, durationMs: number) => Promise<unknown>;

function ignoreOverload(error: unknown): number {
  if (error instanceof HttpError && error.status === 503) return 0;
  throw error;
}

const runAdaptiveClient: Client = (call, signal) =>
  fold(
    pull(generateIntegers(Infinity), { signal }).pipe(
      fork(call, {
        maxParallelTasks: 1024,
        limiter: createLimiter({ adaptive: {} }),
        onError: ignoreOverload,
      }),
    ),
  );

const createQueueClient =
  (knowsCapacity: boolean): Client =>
  (call, signal, durationMs) => {
    const queue = fastq.promise(call, knowsCapacity ? CAPACITIES[0]! : CONCURRENCY);
    if (knowsCapacity) void followSchedule(durationMs, (capacity) => (queue.concurrency = capacity));
    async function callRepeatedly(): Promise<void> {
      while (!signal.aborted) await queue.push(undefined).catch(ignoreOverload);
    }
    return Promise.all(Array.from({ length: MAX_CAPACITY }, callRepeatedly));
  };

/** Only responses within the schedule are measured. The result checks the client's count against the server's. */
const createContender =
  (policy: OverloadPolicy, runClient: Client): Work<{ server: ServerProcess; durationMs: number }> =>
  async ({ server, durationMs }, meter) => {
    await server.request(`/start?durationMs=${durationMs}`);
    const signal = AbortSignal.timeout(durationMs);
    const counts = { started: 0, succeeded: 0, measured: 0 };
    let totalLatencyMs = 0;

    async function call(): Promise<number> {
      if (signal.aborted) return 0;
      const startTime = performance.now();
      counts.started++;
      await server.request(`/${policy}`);
      counts.succeeded++;
      totalLatencyMs += performance.now() - startTime;
      if (!signal.aborted) counts.measured++;
      return 1;
    }

    await runClient(call, signal, durationMs);
    meter.record(TIME_PER_SUCCESS, (durationMs * 1_000) / counts.measured);
    if (policy === 'queue') meter.record('ms mean latency', totalLatencyMs / counts.succeeded);
    else meter.record('% rejected', 100 * (1 - counts.succeeded / counts.started));
    return counts.succeeded > 0 && counts.succeeded === (await server.request('/success-count'));
  };

/** Its size is the duration in milliseconds. */
const createAdaptiveRow = (policy: OverloadPolicy, title: string): Row =>
  defineRow({
    name: policy,
    title: `Calls of ${SERVICE_MS} ms, at a capacity of ${CAPACITIES.join(', ')} for a second each. ${title}`,
    size: CAPACITIES.length * 1_000,
    rankBy: TIME_PER_SUCCESS,
    quickSize: 500,
    setUp: async (durationMs) => ({
      server: await startServerProcess(import.meta.resolve('../servers/capacity-server.ts'), MAX_CAPACITY),
      durationMs,
    }),
    tearDown: ({ server }) => server.stop(),
    expected: () => true,
    contenders: {
      [OURS]: createContender(policy, runAdaptiveClient),
      [INFORMED_CLIENT]: createContender(policy, createQueueClient(true)),
      [FIXED_CLIENT]: createContender(policy, createQueueClient(false)),
    },
    targets: [
      { times: 0.9, than: INFORMED_CLIENT },
      { times: 2, than: FIXED_CLIENT },
    ],
  });

export default defineSuite('Adaptive concurrency, on a server whose capacity moves', [
  createAdaptiveRow('reject', 'Further calls get a 503'),
  createAdaptiveRow('queue', 'Further calls wait'),
]);
