import { fork, parallel, pull, start } from 'rx-activity';
import { of } from 'rxjs';
import { describe, expect, it } from 'vitest';
import {
  recordNotifications,
  createCounter,
  throwValue,
  createRange,
  useVirtualClock,
} from '../support/index.ts';

const rate = { limit: 2, perMs: 1000 };

describe('rate', () => {
  it.each([{}, { reentrant: true }, { interleave: true }])(
    'is shared across the invocations of parallel with %o',
    async (mode) => {
      const clock = useVirtualClock();
      const recorded = recordNotifications(
        of([1, 2, 3], [4, 5]).pipe(parallel(clock.now, { ...mode, rate, output: 'each' })),
      );
      await clock.advance(2000);
      expect(recorded).toMatchObject({ values: [0, 0, 1000, 1000, 2000], state: 'completed' });
    },
  );

  it('counts retries', async () => {
    const clock = useVirtualClock();
    const startTimes: number[] = [];
    const step = () => throwValue(startTimes.push(clock.now()));
    const recorded = recordNotifications(
      of(1, 2).pipe(fork(step, { rate, retry: { count: 2 }, errorLog: () => {} })),
    );
    await clock.advance(2000);
    expect([startTimes, recorded.state]).toEqual([[0, 0, 1000, 1000, 2000, 2000], 'completed']);
  });

  it('applies backpressure to pull', async () => {
    const clock = useVirtualClock();
    const source = createCounter();
    const recorded = recordNotifications(pull(source).pipe(fork((n) => n, { rate })));
    await clock.advance(2000);
    expect(recorded.values).toEqual(createRange(1, 6));
    expect(source.reads).toBeLessThanOrEqual(6 + 8 + 1);
    recorded.unsubscribe();
    expect(clock.timers()).toBe(0);
  });

  it('clears its timer when the queued records are cancelled', async () => {
    const clock = useVirtualClock();
    const flow = start(fork((n: number) => n, { rate }));
    const controller = new AbortController();
    for (const n of createRange(1, 4)) void flow.send(n, { signal: controller.signal });
    await clock.advance(1);
    controller.abort();
    expect(clock.timers()).toBe(0);
    expect(await flow.drain()).toEqual({ completed: 2, failed: 0, dropped: 2 });
  });
});
