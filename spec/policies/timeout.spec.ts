import { fork, iterative, RunTimeoutError } from 'rx-activity';
import { NEVER, of } from 'rxjs';
import { describe, expect, it } from 'vitest';
import {
  recordNotifications,
  ManualStep,
  createPendingPromise,
  waitUntilAborted,
  useVirtualClock,
} from '../support/index.ts';

describe('timeoutMs', () => {
  it('aborts the attempt, and calls onError with RunTimeoutError and a signal that is not aborted', async () => {
    const clock = useVirtualClock();
    const node = fork((_: number, { signal }) => waitUntilAborted(signal), {
      timeoutMs: 50,
      onError: (error, _, { signal }) => [error, signal.aborted, clock.now()],
    });
    const recorded = recordNotifications(of(1).pipe(node));
    await clock.advance(100);
    expect(recorded.values).toEqual([[expect.any(RunTimeoutError), false, 50]]);
  });

  it('does not count the wait for a slot, and leaves no timer', async () => {
    const clock = useVirtualClock();
    const recorded = recordNotifications(
      of([1, 2, 3]).pipe(iterative(([n]) => clock.after(40, n), { timeoutMs: 50 })),
    );
    await clock.advance(120);
    expect([recorded.values, clock.timers()]).toEqual([[[1, 2, 3]], 0]);
  });

  it('does not count the time under downstream backpressure', async () => {
    const clock = useVirtualClock();
    const manualStep = new ManualStep();
    const node = fork(async (n: number) => n, { timeoutMs: 10 });
    const recorded = recordNotifications(
      of(1, 2, 3).pipe(node, fork(manualStep.step, { maxParallelTasks: 1 })),
    );
    await clock.advance(1000);
    await manualStep.finishAll();
    expect(recorded).toMatchObject({ values: [1, 2, 3], state: 'completed' });
  });

  it('applies to a body that is a node', async () => {
    const clock = useVirtualClock();
    const recorded = recordNotifications(
      of([1]).pipe(
        iterative(
          fork(() => NEVER),
          { timeoutMs: 10 },
        ),
      ),
    );
    await clock.advance(10);
    expect(recorded.error).toBeInstanceOf(RunTimeoutError);
  });

  it('leaves no timer after a stop', async () => {
    const clock = useVirtualClock();
    const recorded = recordNotifications(
      of(1, 2).pipe(fork(createPendingPromise, { maxParallelTasks: 1, timeoutMs: 10, maxWaitMs: 10 })),
    );
    await clock.advance(1);
    expect(clock.timers()).toBeGreaterThan(0);
    recorded.unsubscribe();
    expect(clock.timers()).toBe(0);
  });
});
