import { createLimiter, fork, start, type RateOptions } from 'rx-activity';
import { from, merge, tap, timer, VirtualTimeScheduler } from 'rxjs';
import { expect, it, onTestFinished, vi } from 'vitest';
import { flushTasks } from '../support/index.ts';
import { createRandom } from './simulated-server.ts';

const WINDOW_MS = 1000;
const WINDOW_COUNT = 30;

// `marginMs` covers the variation of the time that a call takes to reach the server.
it.each([
  { quota: 'requests', maxTokens: 100, marginMs: 0 },
  { quota: 'tokens', maxTokens: 400, marginMs: 0 },
  { quota: 'requests', maxTokens: 100, marginMs: 20 },
  { quota: 'tokens', maxTokens: 400, marginMs: 20 },
] as const)(
  'uses 0.95 of a quota that a server enforces, with no rejection: %o',
  ({ quota, maxTokens, marginMs }) => {
    const limits = { requests: 100, tokens: 10_000 };
    const scheduler = new VirtualTimeScheduler(undefined, WINDOW_MS * WINDOW_COUNT - 1);
    const random = createRandom(7);
    const arrivals: { time: number; tokens: number }[] = [];
    const getUsage = (calls: typeof arrivals) => ({
      requests: calls.length,
      tokens: calls.reduce((sum, { tokens }) => sum + tokens, 0),
    });
    let rejectionCount = 0;
    function receiveCall(tokens: number) {
      arrivals.push({ time: scheduler.now(), tokens });
      const usage = getUsage(arrivals.slice(-200).filter(({ time }) => time > scheduler.now() - WINDOW_MS));
      if (usage.requests > limits.requests || usage.tokens > limits.tokens) rejectionCount++;
    }
    const perMs = WINDOW_MS + marginMs;
    const limiter = createLimiter({
      rates: [
        { limit: limits.requests, perMs },
        { limit: limits.tokens, perMs, cost: (tokens: number) => tokens },
      ],
    });
    const callServer = (tokens: number) =>
      timer(1 + Math.floor(random() * marginMs), scheduler).pipe(tap(() => receiveCall(tokens)));
    const createJob = () =>
      from(Array.from({ length: 2000 }, () => Math.ceil(random() * maxTokens))).pipe(
        fork(callServer, { limiter, scheduler }),
      );
    const subscription = merge(createJob(), createJob()).subscribe();
    scheduler.flush();
    subscription.unsubscribe();
    expect(rejectionCount).toBe(0);
    expect(getUsage(arrivals)[quota] / (limits[quota] * WINDOW_COUNT)).toBeGreaterThan(0.95);
  },
);

it.each([
  ['a limiter', (rate: RateOptions) => ({ limiter: createLimiter({ rates: [rate] }) })],
  ['rate', (rate: RateOptions) => ({ rate })],
  ['perKey.rate', (rate: RateOptions) => ({ key: () => 'host', perKey: { rate } })],
])('%s adds a margin for jitter to its window on the real clock', async (_, createOptions) => {
  let nowMs = 1000;
  vi.spyOn(performance, 'now').mockImplementation(() => nowMs);
  onTestFinished(() => void vi.restoreAllMocks());
  const countStartsAfter = async (elapsedMs: number) => {
    const step = vi.fn();
    const { send, stop } = start(fork(step, createOptions({ limit: 1, perMs: 10_000 })));
    await send(1);
    await flushTasks();
    nowMs += elapsedMs;
    void send(2);
    await flushTasks();
    stop();
    return step.mock.calls.length;
  };
  expect([await countStartsAfter(10_290), await countStartsAfter(10_310)]).toEqual([1, 2]);
});
