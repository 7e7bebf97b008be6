import { fork, iterative, RunTimeoutError, SlotTimeoutError, start } from 'rx-activity';
import { asyncScheduler, NEVER, of, range, type SchedulerLike } from 'rxjs';
import { TestScheduler } from 'rxjs/testing';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import {
  recordNotifications,
  flushTasks,
  createPendingPromise,
  throwValue,
  waitUntilAborted,
  useVirtualClock,
} from '../support/index.ts';

const HOUR_MS = 3_600_000;
const onError = (error: unknown) => error;

describe.each([HOUR_MS, -HOUR_MS])('a change of the system time by %i ms', (changeMs) => {
  it.each([
    [
      'timeoutMs',
      fork((_: number, { signal }) => waitUntilAborted(signal), { timeoutMs: 100, onError }),
      [],
      [expect.any(RunTimeoutError), expect.any(RunTimeoutError)],
    ],
    [
      'maxWaitMs',
      fork((_: number) => createPendingPromise(), { maxParallelTasks: 1, maxWaitMs: 100, onError }),
      [],
      [expect.any(SlotTimeoutError)],
    ],
    ['rate', fork((n: number) => n, { rate: { limit: 1, perMs: 100 } }), [1], [1, 2]],
  ])('does not move the deadline of %s', async (_, node, expectedBefore, expectedAfter) => {
    const clock = useVirtualClock();
    vi.setSystemTime(2 * HOUR_MS);
    const output = recordNotifications(of(1, 2).pipe(node));
    await clock.advance(50);
    vi.setSystemTime(2 * HOUR_MS + changeMs);
    await clock.advance(49);
    expect(output.values).toEqual(expectedBefore);
    await clock.advance(1);
    expect(output.values).toEqual(expectedAfter);
  });
});

describe('under real timers', () => {
  it.each<[string, SchedulerLike | undefined]>([
    ['no scheduler', undefined],
    ['asyncScheduler', asyncScheduler],
  ])('a rate with %s stays exhausted when Date.now() passes its window', async (_, scheduler) => {
    const step = vi.fn();
    const flow = start(fork(step, { rate: { limit: 1, perMs: HOUR_MS }, scheduler }));
    onTestFinished(() => flow.stop());
    await (
      await flow.send(1)
    ).result;
    const dateNow = vi.spyOn(Date, 'now').mockReturnValue(Date.now() + 2 * HOUR_MS);
    onTestFinished(() => dateNow.mockRestore());
    void flow.send(2);
    await flushTasks();
    expect(step).toHaveBeenCalledTimes(1);
  });

  it('timeoutMs expires although Date is frozen', async () => {
    vi.useFakeTimers({ toFake: ['Date'] });
    onTestFinished(() => void vi.useRealTimers());
    const { result } = await start(fork(() => NEVER, { timeoutMs: 5, errorLog() {} })).send(1);
    await expect(result).rejects.toBeInstanceOf(RunTimeoutError);
  });
});

describe('in virtual time', () => {
  it('a node without a scheduler follows TestScheduler.run', () => {
    new TestScheduler((actual, expected) => expect(actual).toEqual(expected)).run(
      ({ cold, expectObservable }) => {
        const node = iterative(([letter]: string[]) => letter, {
          rate: { limit: 1, perMs: 5 },
          output: 'each',
        });
        expectObservable(cold('a--b|', { a: ['a'], b: ['b'] }).pipe(node)).toBe('a----(b|)');
      },
    );
  });

  it('a rate window continues on fake timers that are installed after the flow started', async () => {
    const step = vi.fn();
    const flow = start(fork(step, { rate: { limit: 1, perMs: HOUR_MS } }));
    await (
      await flow.send(1)
    ).result;
    const clock = useVirtualClock();
    void flow.send(2);
    await clock.advance(HOUR_MS - 10);
    expect(step).toHaveBeenCalledTimes(1);
    await clock.advance(10);
    expect(step).toHaveBeenCalledTimes(2);
  });

  it.each([
    ['timeoutMs', { timeoutMs: 2 ** 32 }, 1],
    ['maxWaitMs', { maxWaitMs: 2 ** 32, maxParallelTasks: 1 }, 2],
  ])('a %s above 2^31 - 1 ms expires on time', async (_, options, inputCount) => {
    const clock = useVirtualClock();
    const output = recordNotifications(
      range(inputCount).pipe(fork(() => NEVER, { ...options, onError: clock.now })),
    );
    await clock.advance(2 ** 33);
    expect(output.values).toEqual([2 ** 32]);
  });

  it('a rate window above 2^31 - 1 ms elapses in full', async () => {
    const clock = useVirtualClock();
    const output = recordNotifications(
      of(1, 2).pipe(fork(clock.now, { rate: { limit: 1, perMs: 2 ** 32 } })),
    );
    await clock.advance(2 ** 33);
    expect(output.values).toEqual([0, 2 ** 32]);
  });

  it('a retry delay above 2^31 - 1 ms elapses in full', async () => {
    const clock = useVirtualClock();
    const delayMs = 60 * 24 * HOUR_MS;
    const startTimes: number[] = [];
    const step = () => throwValue(startTimes.push(clock.now()));
    recordNotifications(of(1).pipe(fork(step, { retry: { count: 1, delayMs: () => delayMs }, onError })));
    await clock.advance(2 * delayMs);
    expect(startTimes).toEqual([0, delayMs]);
  });
});
