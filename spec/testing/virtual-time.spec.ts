import { setTimeout as sleep } from 'node:timers/promises';
import * as fc from 'fast-check';
import { fork, SlotTimeoutError } from 'rx-activity';
import { checkFlow, laws, type Law } from 'rx-activity/testing';
import {
  concatMap,
  concatWith,
  delay,
  ignoreElements,
  interval,
  mergeMap,
  pipe,
  repeat,
  defer,
  tap,
} from 'rxjs';
import { afterEach, describe, expect, it, vi } from 'vitest';

const zeroDelayOptions = { gapMs: fc.constant(0), durationMs: fc.constant(0), seed: 1, runs: 20 };

const createIntervalLaw = (ms: number): Law => ({
  name: 'pace',
  check: ({ outputs, items }) =>
    expect(outputs.map(({ at }) => at)).toEqual(items.map(({ index }) => (index + 1) * ms)),
});

afterEach(() => vi.useRealTimers());

describe('virtual time', () => {
  it.each([
    ['setTimeout', (ms: number) => new Promise((resolve) => setTimeout(resolve, ms))],
    ['node:timers/promises', (ms: number) => sleep(ms)],
  ])('drives a step that waits an hour on %s', (_name, wait) =>
    checkFlow(
      (work) =>
        fork(
          work.wrap((id: number) => wait(3_600_000).then(() => id)),
          { maxParallelTasks: 1 },
        ),
      {
        ...zeroDelayOptions,
        laws: [createIntervalLaw(3_600_000)],
      },
    ),
  );

  it("drives RxJS's schedulers", () =>
    checkFlow((work) => concatMap((id) => defer(() => work(id)).pipe(delay(30_000))), {
      ...zeroDelayOptions,
      laws: [createIntervalLaw(30_000)],
    }));

  it("drives the library's timers", async () => {
    const rejectionTimes = new Set<number>();
    await checkFlow(
      (work, { report }) => fork(work, { maxParallelTasks: 1, maxWaitMs: 30_000, onError: report }),
      {
        ...zeroDelayOptions,
        durationMs: fc.constant(60_000),
        laws: [
          {
            name: 'refusals',
            check: ({ reports }) =>
              reports.forEach(({ at, error }) => error instanceof SlotTimeoutError && rejectionTimes.add(at)),
          },
        ],
      },
    );
    expect([...rejectionTimes]).toEqual([30_000]);
  });

  it('reports an endless interval as a hang', async () => {
    const check = checkFlow(() => concatWith(interval(1000).pipe(ignoreElements())), {
      ...zeroDelayOptions,
      laws: [],
    });
    await expect(check).rejects.toThrow('the stream never ends');
  });

  it.each([0, 10])('reports endlessly repeated work of %i ms as a hang', async (ms) => {
    const check = checkFlow((work) => mergeMap((id) => defer(() => work(id)).pipe(repeat())), {
      ...zeroDelayOptions,
      durationMs: fc.constant(ms),
      maxInputs: 1,
      laws: [],
    });
    await expect(check).rejects.toThrow('the stream never ends. The flow never becomes idle.');
  });

  it('restores the timers and the console after a failure', async () => {
    const getGlobals = () => [
      setTimeout,
      setImmediate,
      Date,
      performance,
      console.error,
      process.listeners('unhandledRejection'),
    ];
    const before = getGlobals();
    await expect(
      checkFlow(
        (work) =>
          pipe(
            tap(),
            mergeMap((id) => work(id)),
          ),
        { laws: [laws.bound(1)], seed: 1 },
      ),
    ).rejects.toThrow('bound');
    expect(getGlobals()).toEqual(before);
  });

  it('rejects if the test runner has installed fake timers', async () => {
    vi.useFakeTimers();
    await expect(checkFlow((work) => fork(work), { laws: [] })).rejects.toThrow(
      'the timers are faked already',
    );
  });
});
