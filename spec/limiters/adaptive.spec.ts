import { createLimiter, fork } from 'rx-activity';
import { from, of } from 'rxjs';
import { beforeEach, describe, expect, it, onTestFinished, vi } from 'vitest';
import { createRange, flushTasks, ManualStep, throwValue, useVirtualClock } from '../support/index.ts';
import { getStats } from './get-stats.ts';
import {
  CAPACITIES,
  createRandom,
  LATENCY_MS,
  PHASE_MS,
  simulateLoad,
  type ServerOptions,
} from './simulated-server.ts';

beforeEach(() => {
  const spy = vi.spyOn(Math, 'random').mockImplementation(createRandom(1));
  onTestFinished(() => spy.mockRestore());
});

describe.each(['reject', 'queue'] as const)(
  'on a server with a moving capacity that %ss the excess',
  (excess) => {
    it.each([0, 0.5])(
      'reaches 0.9 times the ideal client and twice a limit of 8, with jitter %d',
      (jitter) => {
        const server: ServerOptions = {
          excess,
          getCapacity: (time) => CAPACITIES[Math.floor(time / PHASE_MS)]!,
          getLatencyMs: () => LATENCY_MS * (1 + jitter * (2 * Math.random() - 1)),
        };
        const idealLimiter = createLimiter({ maxConcurrency: 1 });
        const ideal = simulateLoad(idealLimiter, server, idealLimiter.setConcurrency);
        const fixed = simulateLoad(createLimiter({ maxConcurrency: 8 }), server);
        const adaptive = simulateLoad(createLimiter({ adaptive: {} }), server);
        expect(adaptive.successCount / ideal.successCount).toBeGreaterThan(0.9);
        expect(adaptive.successCount / fixed.successCount).toBeGreaterThan(2);
        expect(adaptive.rejectionCount / adaptive.successCount).toBeLessThan(0.05);
        expect(adaptive.meanLatencyMs).toBeLessThan(2 * LATENCY_MS);
      },
    );
  },
);

it.each<[string, ServerOptions['getLatencyMs']]>([
  ['is exponential', () => -LATENCY_MS * Math.log(Math.random())],
  ['has a tail of 30 times the median', () => (Math.random() < 0.02 ? 30 * LATENCY_MS : LATENCY_MS)],
  ['is bimodal', () => (Math.random() < 0.8 ? LATENCY_MS / 10 : 5 * LATENCY_MS)],
  ['triples permanently', (time) => (time < PHASE_MS ? LATENCY_MS : 3 * LATENCY_MS)],
])('stays near max without an overload, when the latency %s', (_, getLatencyMs) => {
  const server: ServerOptions = { excess: 'queue', getCapacity: () => Infinity, getLatencyMs };
  const ideal = simulateLoad(createLimiter({ maxConcurrency: 32 }), server);
  const adaptive = simulateLoad(createLimiter({ adaptive: { max: 32 } }), server);
  expect(adaptive.successCount / ideal.successCount).toBeGreaterThan(0.9);
});

describe('isOverload', () => {
  async function getLimitAfterFailure(error: unknown, isOverload?: (error: unknown) => boolean) {
    useVirtualClock();
    const manual = new ManualStep();
    const limiter = createLimiter({ adaptive: { max: 2, isOverload } });
    from(createRange(1, 3))
      .pipe(fork(manual.step, { limiter, errorLog: () => {} }))
      .subscribe();
    await manual.finish(1);
    await manual.fail(2, error);
    return getStats(limiter).limit;
  }

  it.each([
    [{ status: 429 }, 1],
    [{ statusCode: 503 }, 1],
    [{ response: { status: 504 } }, 1],
    [{ status: 404 }, 2],
    [undefined, 2],
  ])('by default sets the limit after %o to %i', async (error, limit) => {
    expect(await getLimitAfterFailure(error)).toBe(limit);
  });

  it('replaces the default', async () => {
    expect(await getLimitAfterFailure('busy', (error) => error === 'busy')).toBe(1);
    expect(await getLimitAfterFailure({ status: 429 }, () => false)).toBe(2);
  });

  it('fails the attempt with what it throws, and releases the permit', async () => {
    const errorLog = vi.fn();
    const limiter = createLimiter({ adaptive: { isOverload: () => throwValue('option error') } });
    of(1, 2).pipe(fork(throwValue, { limiter, errorLog })).subscribe();
    await flushTasks();
    expect(errorLog.mock.calls.map(([error]) => error as unknown)).toEqual(['option error', 'option error']);
  });
});

it('does not raise a limit that the load has not reached', async () => {
  const limiter = createLimiter({ adaptive: { min: 4 } });
  from(createRange(1, 100))
    .pipe(fork(async (n) => n, { limiter, maxParallelTasks: 2 }))
    .subscribe();
  await flushTasks();
  expect(getStats(limiter).limit).toBe(4);
});
