import { retry, handleWhen, ConstantBackoff } from 'cockatiel';
import pMap from 'p-map';
import pThrottle from 'p-throttle';
import { createLimiter, fork } from 'rx-activity';
import { from } from 'rxjs';
import { OURS, defineRow, defineSuite, type Work } from '../harness/row.ts';
import { REQUEST_LIMIT, TOKEN_LIMIT, WINDOW_MS, type QuotaReport } from '../servers/quota-server.ts';
import { HttpError, startServerProcess, type ServerProcess } from '../servers/server-process.ts';
import type { Send } from '../support/queues.ts';
import { CONCURRENCY, createIntegers, fold, sum } from '../support/workloads.ts';

const UNUSED_SHARE = '% of the quota unused';
const REJECTED_COUNT = 'responses with 429';
const MAX_RETRY_COUNT = 100;
const RETRY_DELAY_MS = 20;

/** The quota of requests limits the first two thirds, and the quota of tokens the rest. */
const createTokenCounts = (size: number): number[] =>
  createIntegers(size).map((index) => (index < (size * 2) / 3 ? 20 : 180) + ((index * 7) % 41));

const isRejection = (error: unknown): boolean => error instanceof HttpError && error.status === 429;

const createContender =
  (
    sendAll: (tokenCounts: number[], send: Send) => Promise<number>,
  ): Work<{ server: ServerProcess; tokenCounts: number[] }> =>
  async ({ server, tokenCounts }, meter) => {
    const total = await sendAll(tokenCounts, (tokenCount) => server.request(`/work?tokens=${tokenCount}`));
    const { acceptedCount, rejectedCount, utilization } = await server.request<QuotaReport>('/report');
    meter.record(UNUSED_SHARE, 100 * (1 - utilization));
    meter.record(REJECTED_COUNT, rejectedCount);
    return { total, acceptedCount };
  };

const quotaRow = defineRow({
  name: 'requests-and-tokens',
  title: `${REQUEST_LIMIT} requests and 10,000 tokens a second`,
  size: 300,
  quickSize: REQUEST_LIMIT + 20,
  rankBy: UNUSED_SHARE,
  setUp: async (size) => ({
    server: await startServerProcess(import.meta.resolve('../servers/quota-server.ts'), CONCURRENCY),
    tokenCounts: createTokenCounts(size),
  }),
  tearDown: ({ server }) => server.stop(),
  expected: (size) => ({ total: sum(createTokenCounts(size)), acceptedCount: size }),
  contenders: {
    [OURS]: createContender((tokenCounts, send) => {
      const limiter = createLimiter<number>({
        rates: [
          { limit: REQUEST_LIMIT, perMs: WINDOW_MS },
          { limit: TOKEN_LIMIT, perMs: WINDOW_MS, cost: (tokenCount) => tokenCount },
        ],
      });
      const retryOptions = { count: MAX_RETRY_COUNT, delayMs: RETRY_DELAY_MS, when: isRejection };
      return fold(from(tokenCounts).pipe(fork(send, { limiter, retry: retryOptions })));
    }),
    'p-throttle': createContender(async (tokenCounts, send) => {
      // The margin for jitter that our limiter adds by itself.
      const window = { interval: WINDOW_MS * 1.03, strict: true };
      // With a `weight`, its strict mode checks the window again when a call is due, and uses more of the quota.
      const limitRequests = pThrottle({ ...window, limit: REQUEST_LIMIT, weight: () => 1 });
      const limitTokens = pThrottle({
        ...window,
        limit: TOKEN_LIMIT,
        weight: (tokenCount: number) => tokenCount,
      });
      const sendThrottled = limitTokens(limitRequests(send));
      const policy = retry(handleWhen(isRejection), {
        maxAttempts: MAX_RETRY_COUNT,
        backoff: new ConstantBackoff(RETRY_DELAY_MS),
      });
      const sendWithRetries: Send = (tokenCount) => policy.execute(() => sendThrottled(tokenCount));
      return sum(await pMap(tokenCounts, sendWithRetries, { concurrency: CONCURRENCY }));
    }),
  },
  targets: [{ atMost: 5 }, { atMost: 0, measure: REJECTED_COUNT }],
});

export default defineSuite('Quotas, on a server that enforces them', [quotaRow]);
