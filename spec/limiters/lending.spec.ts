import {
  batch,
  chainNodes,
  createLimiter,
  mapBatches,
  fork,
  parallel,
  pull,
  tryCatch,
  type Branch,
  type Context,
  type ForkNode,
  type Limiter,
  type NodeRef,
} from 'rx-activity';
import { delay, from, of, Subject } from 'rxjs';
import { describe, expect, it } from 'vitest';
import {
  createRange,
  flushTasks,
  ManualStep,
  recordNotifications,
  useVirtualClock,
} from '../support/index.ts';
import { getStats } from './get-stats.ts';
import { sendAndWait } from './send-and-wait.ts';

type Target = NodeRef<number[], unknown>;

const inputs = createRange(1, 6);

describe.each([
  [1, {}],
  [2, {}],
  [3, { timeoutMs: 60_000, retry: { count: 1 } }],
])('with maxConcurrency %i and %o', (maxConcurrency, policies) => {
  function createFixture() {
    const clock = useVirtualClock();
    const limiter = createLimiter({ maxConcurrency });
    const calls = { active: 0, peak: 0, total: 0 };
    async function callApi<T>(value: T): Promise<T> {
      calls.peak = Math.max(calls.peak, ++calls.active);
      await clock.after(1 + ((calls.total++ * 7) % 5));
      calls.active--;
      return value;
    }
    async function expectCompletion(output$: Parameters<typeof recordNotifications>[0], callCount: number) {
      const recorded = recordNotifications(output$);
      await clock.advance(900);
      expect([recorded.state, calls.total, calls.peak]).toEqual(['completed', callCount, maxConcurrency]);
      expect([getStats(limiter), clock.timers()]).toMatchObject([{ running: 0, waiting: 0 }, 0]);
    }
    return { options: { limiter, ...policies }, callApi, expectCompletion };
  }

  const sends: Record<string, (ctx: Context, node: Target, n: number) => Promise<unknown>> = {
    'awaits the reply': (ctx, node, n) => ctx.send(node, [n]),
    'awaits the result': (ctx, node, n) => sendAndWait(ctx, node, [n]),
    'awaits a promise derived from the result': async (ctx, node, n) =>
      ((await ctx.send(node, [n])) as Partial<Branch<unknown>>).result?.catch(() => {}),
  };
  const targets: Record<
    string,
    (step: (input: number[]) => unknown, options: { limiter: Limiter }) => Target
  > = {
    'a fork': (step, options) => fork(step, options),
    'a full fork': (step, options) => fork(step, { ...options, maxParallelTasks: 1 }),
    parallel: (step, options) => parallel(step, options),
    mapBatches: (step, options) =>
      mapBatches(async ([record]: number[][]) => void (await step(record!)), { ...options, maxSize: 1 }),
    'a chain': (step, options) =>
      chainNodes(
        fork((input: number[]) => input, { maxParallelTasks: 1 }),
        fork(step, { ...options, maxParallelTasks: 1 }),
      ),
    'a batch': (step, options) =>
      batch(
        fork((n: number) => step([n]), options),
        { commit: () => {} },
      ),
    'a fork with ids': (step, options) => fork(step, { ...options, id: () => crypto.randomUUID() }),
    'a scope around parallel': (step, options) => tryCatch(parallel(step, options), () => {}),
    'a full fork without a limiter around a fork': (step, options) =>
      fork(fork(step, options), { maxParallelTasks: 1 }),
  };

  describe.each(Object.keys(sends))('a run that %s', (sendName) => {
    it.each(Object.keys(targets))('of %s ends, and keeps the limit before and after', async (targetName) => {
      const { options, callApi, expectCompletion } = createFixture();
      const inner = targets[targetName]!(callApi, options);
      const outer = fork(async (n: number, ctx) => {
        await callApi(n);
        await Promise.all([sends[sendName]!(ctx, inner, n), sends[sendName]!(ctx, inner, n)]);
        await callApi(n);
      }, options);
      await expectCompletion(from(inputs).pipe(outer), 24);
    });
  });

  it('lends the permit to a node that is the body', async () => {
    const { options, callApi, expectCompletion } = createFixture();
    await expectCompletion(
      of(inputs, inputs).pipe(fork(parallel(fork(callApi, options), options), options)),
      12,
    );
  });

  it('lends the permit of a batch of mapBatches to the nodes in a chain', async () => {
    const { options, callApi, expectCompletion } = createFixture();
    const inner = fork(callApi<number>, { ...options, maxParallelTasks: 1 });
    const sendRecords = async (records: number[], ctx: Context) => (
      await sendAndWait(ctx, inner, await callApi(1)),
      records
    );
    const chain = chainNodes(
      mapBatches(sendRecords, { ...options, maxSize: 2 }),
      fork(callApi<number>, options),
    );
    await expectCompletion(from(inputs).pipe(chain), 12);
  });

  it('lends the permit of a generator to the next node of its chain', async () => {
    const { options, callApi, expectCompletion } = createFixture();
    async function* generate(_: number) {
      for (const n of [1, 2, 3, 4]) yield await callApi(n);
    }
    const chain = chainNodes(
      fork(generate, options),
      fork(callApi<number>, { ...options, maxParallelTasks: 1 }),
    );
    await expectCompletion(from(inputs).pipe(chain), 48);
  });

  it('keeps the permit while a body without the limiter runs', async () => {
    const { options, callApi, expectCompletion } = createFixture();
    const limitedBody = fork(fork(callApi), options);
    const sibling = fork(callApi<number>, options);
    const root = fork((n: number, ctx) => Promise.all([ctx.send(limitedBody, n), ctx.send(sibling, n)]));
    await expectCompletion(from(inputs).pipe(root), 12);
  });

  it('lends the permit to an input that the run sends to its own node', async () => {
    const { options, callApi, expectCompletion } = createFixture();
    const node: ForkNode<number, never> = fork(
      async (depth: number, ctx) => {
        await callApi(depth);
        if (depth < 2) await sendAndWait(ctx, node, depth + 1);
      },
      { ...options, maxParallelTasks: 16 },
    );
    await expectCompletion(of(0, 0, 0).pipe(node), 9);
  });

  it.each([false, true])(
    'lends the permit under backpressure through delay, with a body: %s',
    async (hasBody) => {
      const { options, callApi, expectCompletion } = createFixture();
      async function* generate() {
        for (const n of [1, 2, 3, 4]) yield await callApi(n);
      }
      const first = hasBody ? fork(fork(generate), options) : fork(generate, options);
      const second = fork(callApi, { ...options, maxParallelTasks: maxConcurrency });
      await expectCompletion(from(inputs).pipe(first, delay(1), second), 48);
    },
  );

  it.each(['generator', 'pull', 'body'])('lends the permit while backpressure pauses a %s', async (kind) => {
    const { options, callApi, expectCompletion } = createFixture();
    async function* generate() {
      for (const n of [1, 2, 3, 4]) yield await callApi(n);
    }
    const step = kind === 'pull' ? () => pull([1, 2, 3, 4]) : generate;
    const first = kind === 'body' ? fork(fork(generate), options) : fork<number, unknown>(step, options);
    const output$ = from(inputs).pipe(first, fork(callApi, { ...options, maxParallelTasks: maxConcurrency }));
    await expectCompletion(output$, kind === 'pull' ? 24 : 48);
  });
});

it('keeps the permit of an Observable that backpressure cannot pause', async () => {
  const limiter = createLimiter({ maxConcurrency: 1 });
  const [next, other] = [new ManualStep(), new ManualStep()];
  const chunks$ = new Subject<number>();
  of(0)
    .pipe(
      fork(() => chunks$, { limiter }),
      fork(next.step, { maxParallelTasks: 1 }),
    )
    .subscribe();
  of(9).pipe(fork(other.step, { limiter })).subscribe();
  await flushTasks();
  for (const n of [1, 2, 3]) chunks$.next(n);
  await flushTasks();
  expect(other.started).toEqual([]);
  chunks$.complete();
  await flushTasks();
  expect(other.started).toEqual([9]);
});

it('charges the rates of a borrower, and not those of a lender that resumes', async () => {
  const clock = useVirtualClock();
  const limiter = createLimiter({ maxConcurrency: 1, rates: [{ limit: 1, perMs: 100 }] });
  const inner = parallel(clock.now, { limiter });
  const outer = fork(async (n: number, ctx) => [await ctx.send(inner, [n]), clock.now()].flat(2), {
    limiter,
  });
  const recorded = recordNotifications(of(1).pipe(outer));
  await clock.advance(100);
  expect(recorded.values).toEqual([[100, 100]]);
});

it('leaves no waiter when a lender is stopped while it waits to resume', async () => {
  const limiter = createLimiter({ maxConcurrency: 1 });
  const manual = new ManualStep();
  const inner = fork(manual.step, { limiter, maxParallelTasks: 1 });
  const outer = fork(
    async (_: number, ctx) => {
      for (const n of [1, 2, 3]) await ctx.send(inner, n);
    },
    { limiter },
  );
  const subscription = of(0).pipe(outer).subscribe();
  await manual.finish(1);
  subscription.unsubscribe();
  await manual.finishAll();
  expect(getStats(limiter)).toMatchObject({ running: 0, waiting: 0 });
});

it.each([0, 5])(
  'lends the permit to a node that only the queue of another node leads to, after %i ms',
  async (delayMs) => {
    const clock = useVirtualClock();
    const limiter = createLimiter({ maxConcurrency: 1 });
    const createSender =
      (node: NodeRef<unknown, unknown>, beforeSend?: (ctx: Context) => unknown) =>
      async (n: unknown, ctx: Context) => {
        await beforeSend?.(ctx);
        return (await sendAndWait(ctx, node, n))[0];
      };
    const limited = fork((n) => n, { limiter });
    const unrelated = fork(() => {});
    const sendLate = async (ctx: Context) => (await ctx.send(unrelated, 0), clock.after(delayMs));
    const busy = fork(createSender(limited, sendLate), { maxParallelTasks: 1 });
    const holder = fork(createSender(fork(createSender(busy))), { limiter });
    const root = fork((n: number, ctx) => createSender(n === 1 ? holder : busy)(n, ctx));
    const recorded = recordNotifications(of(1, 2).pipe(root));
    for (let turn = 0; turn < 4; turn++) await clock.advance(5);
    expect(recorded).toMatchObject({ values: [2, 1], state: 'completed' });
  },
);
