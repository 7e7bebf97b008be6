import { createLimiter, fork, parallel, type Context, type NodeRef } from 'rx-activity';
import { from } from 'rxjs';
import { expect, it } from 'vitest';
import { createRange, recordNotifications, useVirtualClock } from '../support/index.ts';
import { getStats } from './get-stats.ts';
import { sendAndWait } from './send-and-wait.ts';
import { createRandom } from './simulated-server.ts';

it.each(createRange(1, 30))(
  'completes and returns every permit in random nested flows, with seed %i',
  async (seed) => {
    const clock = useVirtualClock();
    const random = createRandom(seed * 7_654_321);
    const pick = <T>(...values: T[]) => values[Math.floor(random() * values.length)]!;
    const maxConcurrency = pick(1, 2, 3);
    const limiter = createLimiter({
      maxConcurrency,
      rates: pick([], [{ limit: 6, perMs: 10, cost: () => pick(1, 5) }]),
    });
    const calls = { active: 0, peak: 0 };
    async function callApi({ signal }: Context) {
      if (signal.aborted) return;
      calls.peak = Math.max(calls.peak, ++calls.active);
      await clock.after(pick(1, 2, 9));
      calls.active--;
      if (random() < 0.15) throw new Error('call failed');
    }
    const createOptions = () => ({
      limiter,
      errorLog: () => {},
      timeoutMs: pick(Infinity, Infinity, 8, 40),
      rate: pick(undefined, { limit: 2, perMs: 7 }),
      retry: pick(undefined, { count: 1, delayMs: pick(0, 3) }),
    });
    const createForkOptions = () => ({
      ...createOptions(),
      maxParallelTasks: pick(1, 2, 8),
      output: pick('each' as const, 'ordered' as const),
    });
    const createStep = (target?: NodeRef<number[], unknown>) => async (_: unknown, ctx: Context) => {
      await callApi(ctx);
      if (target !== undefined) await sendAndWait(ctx, target, [1, 2]);
      await callApi(ctx);
      return 1;
    };
    const createNode = (target?: NodeRef<number[], unknown>): NodeRef<number[], unknown> =>
      random() < 0.5
        ? fork(createStep(target), createForkOptions())
        : parallel(createStep(target), createOptions());
    const innerNode = createNode(pick(undefined, createNode()));
    const generator = fork(async function* (_: number, ctx) {
      for (const n of [1, 2, 3]) yield (await callApi(ctx), n);
    }, createForkOptions());
    const output$ = from(createRange(1, 4)).pipe(generator, fork(createStep(innerNode), createForkOptions()));
    const [stopped, completed] = [recordNotifications(output$), recordNotifications(output$)];
    await clock.advance(pick(5, 20, 60));
    stopped.unsubscribe();
    for (let turn = 0; turn < 100 && (completed.state !== 'completed' || calls.active > 0); turn++)
      await clock.advance(500);
    expect([completed.state, getStats(limiter), clock.timers()]).toMatchObject([
      'completed',
      { running: 0, waiting: 0 },
      0,
    ]);
    expect(calls.peak).toBeLessThanOrEqual(maxConcurrency);
  },
);
