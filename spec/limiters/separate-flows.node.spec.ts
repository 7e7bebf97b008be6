import { createLimiter, fork, start, type Limiter } from 'rx-activity';
import { lastValueFrom, NEVER, of, timeout } from 'rxjs';
import { describe, expect, it } from 'vitest';
import {
  collectValues,
  flushTasks,
  ManualStep,
  recordNotifications,
  useVirtualClock,
} from '../support/index.ts';
import { getStats } from './get-stats.ts';

type Step = ManualStep['step'];

/** The ways in which a step can wait for `step` in another flow. */
const waits: Record<
  string,
  (step: Step, limiter: Limiter) => (input: number) => Promise<number | undefined>
> = {
  sendRequest: (step, limiter) => start(fork(step, { limiter })).sendRequest,
  'a send and its result': (step, limiter) => {
    const { send } = start(fork(step, { limiter, maxParallelTasks: 1 }));
    return async (input) => (await (await send(input)).result)[0];
  },
  'a pipe': (step, limiter) => (input) => lastValueFrom(of(input).pipe(fork(step, { limiter }))),
};

describe('a step that waits for a separate flow with the same limiter', () => {
  it.each(
    Object.entries(waits).flatMap(([name, wait]) => [1, 2].map((limit) => [name, limit, wait] as const)),
  )('finishes through %s within a limit of %i', async (_, maxConcurrency, createWait) => {
    const limiter = createLimiter({ maxConcurrency });
    const manualStep = new ManualStep();
    const wait = createWait(manualStep.step, limiter);
    const outerStep = async (input: number) => {
      await manualStep.step(-input, undefined!);
      const result = await wait(input);
      await manualStep.step(input * 100, undefined!);
      return result;
    };
    const output = recordNotifications(of(1, 2, 3, 4).pipe(fork(outerStep, { limiter, timeoutMs: 60_000 })));
    await manualStep.finishAll();
    expect([output.state, output.values.toSorted()]).toEqual(['completed', [1, 2, 3, 4]]);
    expect(manualStep.peak).toBe(maxConcurrency);
    expect(getStats(limiter)).toMatchObject({ running: 0, waiting: 0 });
  });

  it('finishes if it returns the pipe', async () => {
    const limiter = createLimiter({ maxConcurrency: 1 });
    const inner = fork(async (input: number) => input * 2, { limiter });
    expect(await collectValues(of(1, 2).pipe(fork((input) => of(input).pipe(inner), { limiter })))).toEqual([
      2, 4,
    ]);
  });

  it('leaves no permit held after it has unsubscribed from the pipe', async () => {
    const clock = useVirtualClock();
    const limiter = createLimiter({ maxConcurrency: 1 });
    const inner = fork(() => NEVER, { limiter });
    const outer = fork(
      (input: number) => lastValueFrom(of(input).pipe(inner, timeout({ first: 10, with: () => of(input) }))),
      { limiter },
    );
    const output = recordNotifications(of(1, 2).pipe(outer));
    await clock.advance(50);
    expect(output).toMatchObject({ state: 'completed', values: [1, 2] });
    expect(getStats(limiter)).toMatchObject({ running: 0, waiting: 0 });
  });

  it('lends nothing for a send that has returned', async () => {
    const limiter = createLimiter({ maxConcurrency: 1 });
    const manualStep = new ManualStep();
    const { send } = start(fork(manualStep.step, { limiter }));
    recordNotifications(
      of(1).pipe(fork(async (input, ctx) => (await send(2), manualStep.step(input, ctx)), { limiter })),
    );
    await flushTasks();
    expect(manualStep.running).toEqual([1]);
    await manualStep.finishAll();
    expect(manualStep).toMatchObject({ started: [1, 2], peak: 1 });
  });
});
