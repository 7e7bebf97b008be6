import { mock } from 'node:test';
import { fork, parallel, RunTimeoutError } from 'rx-activity';
import { checkFlow } from 'rx-activity/testing';
import { NEVER, of, Subject } from 'rxjs';
import { afterEach, describe, expect, it, vi } from 'vitest';
import { collectValues, recordNotifications, flushTasks, createRange } from '../support/index.ts';

afterEach(() => {
  mock.timers.reset();
  vi.useRealTimers();
});

async function advanceMockTimers(durationMs: number) {
  await flushTasks();
  mock.timers.tick(durationMs);
  await flushTasks();
}

describe("node:test's mock timers", () => {
  it('drive each timeout from the start of its own attempt', async () => {
    mock.timers.enable();
    const input$ = new Subject<number>();
    const onError = (error: unknown, input: number) => [input, error instanceof RunTimeoutError, Date.now()];
    const output = recordNotifications(input$.pipe(fork((_: number) => NEVER, { timeoutMs: 100, onError })));
    input$.next(1);
    await advanceMockTimers(30);
    input$.next(2);
    for (const durationMs of [69, 1, 29, 1]) await advanceMockTimers(durationMs);
    expect(output.values).toEqual([
      [1, true, 100],
      [2, true, 130],
    ]);
  });

  it.each([undefined, { apis: ['setInterval' as const] }])(
    'drive a rate with options %j',
    async (options) => {
      mock.timers.enable(options);
      const output = recordNotifications(
        of(1, 2, 3).pipe(fork((n) => n, { rate: { limit: 1, perMs: 3_600_000 } })),
      );
      await advanceMockTimers(1_800_000);
      expect(output.values).toEqual([1]);
      await advanceMockTimers(1_800_000);
      expect(output.values).toEqual([1, 2]);
      await advanceMockTimers(3_600_000);
      expect(output.values).toEqual([1, 2, 3]);
    },
  );

  it.each([undefined, 'setTimeout', 'setInterval', 'setImmediate', 'Date'] as const)(
    'make checkFlow reject, with apis %s',
    async (api) => {
      mock.timers.enable(api && { apis: [api] });
      await expect(checkFlow((work) => fork(work), { laws: [] })).rejects.toThrow(
        'the timers are faked already',
      );
    },
  );

  it('do not block a parallel of 5,000 if only setImmediate is mocked', async () => {
    mock.timers.enable({ apis: ['setImmediate'] });
    const [outputs] = await collectValues(of(createRange(1, 5000)).pipe(parallel(async ([n]) => n)));
    expect(outputs).toHaveLength(5000);
  });
});

describe('a copy of the library that was imported under fake timers', () => {
  it('completes a parallel of 5,000 after they are removed', async () => {
    vi.resetModules();
    vi.useFakeTimers();
    const library = await import('rx-activity');
    vi.useRealTimers();
    const [outputs] = await collectValues(of(createRange(1, 5000)).pipe(library.parallel(async ([n]) => n)));
    expect(outputs).toHaveLength(5000);
  });
});
