import {
  createLimiter,
  createMonitor,
  DefinitionError,
  fork,
  InputError,
  iterative,
  mapBatches,
  parallel,
  pull,
  start,
} from 'rx-activity';
import { from, merge, NEVER, of } from 'rxjs';
import { TestScheduler } from 'rxjs/testing';
import { describe, expect, it, vi } from 'vitest';
import {
  createCounter,
  createRange,
  flushTasks,
  ManualStep,
  recordNotifications,
  throwValue,
  useVirtualClock,
} from '../support/index.ts';
import { getStats } from './get-stats.ts';

const IDLE = { running: 0, waiting: 0, blockedBy: undefined };
const weightedRate = { limit: 10, perMs: 1000, cost: (cost: number) => cost };

describe('maxConcurrency', () => {
  it('is shared by nodes of every kind in separate flows, which take turns', async () => {
    const limiter = createLimiter({ maxConcurrency: 1 });
    const manual = new ManualStep<unknown, unknown>();
    of('a', 'b', 'c').pipe(fork(manual.step, { limiter })).subscribe();
    await flushTasks();
    of([1, 2]).pipe(parallel(manual.step, { limiter })).subscribe();
    of([3, 4]).pipe(iterative(manual.step, { limiter })).subscribe();
    await manual.finishAll();
    expect([manual.started, manual.peak]).toEqual([['a', 'b', [1], [3], 'c', [2], [4]], 1]);
    expect(getStats(limiter)).toMatchObject(IDLE);
  });

  it('runs a long backlog of synchronous steps without recursion', async () => {
    const limiter = createLimiter({ maxConcurrency: 1 });
    const manual = new ManualStep();
    of(0).pipe(fork(manual.step, { limiter })).subscribe();
    await flushTasks();
    const recordings = [1, 2].map(() =>
      recordNotifications(of(createRange(1, 20_000)).pipe(parallel(([n]) => n, { limiter, output: 'each' }))),
    );
    await manual.finish(0);
    expect(recordings.map(({ values }) => values.length)).toEqual([20_000, 20_000]);
  });

  it('holds no permit during a retry delay, and acquires one for the retry', async () => {
    const clock = useVirtualClock();
    const manual = new ManualStep();
    const limiter = createLimiter({ maxConcurrency: 1 });
    of(1, 2)
      .pipe(fork(manual.step, { limiter, retry: { count: 1, delayMs: 10 } }))
      .subscribe();
    await manual.fail(1, 'failure');
    await clock.advance(10);
    expect(manual.started).toEqual([1, 2]);
    await manual.finish(2);
    expect(manual.started).toEqual([1, 2, 1]);
  });

  it('acquires one permit for a retry that released its slot', async () => {
    const clock = useVirtualClock();
    const manual = new ManualStep();
    const limiter = createLimiter({ maxConcurrency: 1 });
    const retry = { count: 1, delayMs: 10, releaseSlot: true };
    of(1, 2)
      .pipe(fork(manual.step, { limiter, retry, maxParallelTasks: 1 }))
      .subscribe();
    await manual.fail(1, 'failure');
    await clock.advance(10);
    await manual.finishAll();
    expect([manual.started, manual.peak]).toEqual([[1, 2, 1], 1]);
    expect(getStats(limiter)).toMatchObject(IDLE);
  });

  it.each([{}, { timeoutMs: 60_000 }])(
    'holds no permit while an output waits for the next node, with %o',
    async (options) => {
      const limiter = createLimiter({ maxConcurrency: 1 });
      const next = new ManualStep();
      const step = vi.fn(async (n: number) => n);
      const recorded = recordNotifications(
        of(1, 2, 3, 4).pipe(fork(step, { limiter, ...options }), fork(next.step, { maxParallelTasks: 1 })),
      );
      await flushTasks();
      expect(step).toHaveBeenCalledTimes(4);
      expect(getStats(limiter)).toMatchObject(IDLE);
      await next.finishAll();
      expect(recorded.values).toEqual([1, 2, 3, 4]);
    },
  );

  it.each(['ends', 'is abandoned'])('keeps the permit of a timed-out step until it %s', async (ending) => {
    const clock = useVirtualClock();
    const manual = new ManualStep();
    const errorLog = vi.fn();
    const limiter = createLimiter({ maxConcurrency: 1 });
    const recorded = recordNotifications(
      of(1, 2).pipe(fork(manual.step, { limiter, timeoutMs: 100, abortTimeoutMs: 50, errorLog })),
    );
    await clock.advance(149);
    expect([manual.started, errorLog.mock.calls.length]).toEqual([[1], 1]);
    await (ending === 'ends' ? manual.finish(1) : clock.advance(1));
    expect(manual.started).toEqual([1, 2]);
    await manual.finishAll();
    expect([recorded.state, getStats(limiter).running]).toEqual(['completed', 0]);
  });

  it('leaves no waiter or permit after a stop, once the aborted step has ended', async () => {
    const manual = new ManualStep();
    const limiter = createLimiter({ maxConcurrency: 1 });
    const subscription = of(1, 2).pipe(fork(manual.step, { limiter })).subscribe();
    await flushTasks();
    subscription.unsubscribe();
    expect(getStats(limiter)).toMatchObject({ running: 1, waiting: 0 });
    await manual.finish(1);
    expect([manual.started, getStats(limiter).running]).toEqual([[1], 0]);
  });

  it('releases the permit of a run that a listener cancels as it starts', async () => {
    const limiter = createLimiter({ maxConcurrency: 1 });
    const monitor = createMonitor();
    const step = vi.fn();
    const subscription = of(1).pipe(fork(step, { limiter, monitor })).subscribe();
    monitor.events$.subscribe(({ type }) => type === 'started' && subscription.unsubscribe());
    await flushTasks();
    expect(step).not.toHaveBeenCalled();
    expect(getStats(limiter)).toMatchObject(IDLE);
  });

  it('skips a waiter whose monitor is paused', async () => {
    const manual = new ManualStep();
    const limiter = createLimiter({ maxConcurrency: 1 });
    const monitor = createMonitor();
    of(1, 2).pipe(fork(manual.step, { limiter, monitor })).subscribe();
    of(3).pipe(fork(manual.step, { limiter })).subscribe();
    await flushTasks();
    monitor.pause();
    await manual.finish(1, 3);
    monitor.resume();
    await manual.finishAll();
    expect(manual.started).toEqual([1, 3, 2]);
  });

  it('follows setConcurrency', async () => {
    const manual = new ManualStep();
    const limiter = createLimiter({ maxConcurrency: 1 });
    from(createRange(1, 5)).pipe(fork(manual.step, { limiter })).subscribe();
    await flushTasks();
    limiter.setConcurrency(3);
    await flushTasks();
    expect(manual.running).toEqual([1, 2, 3]);
    limiter.setConcurrency(1);
    await manual.finish(1, 2);
    expect(manual.running).toEqual([3]);
  });
});

describe('rates', () => {
  it('starts one input of cost 6 in each window of 10', async () => {
    const clock = useVirtualClock();
    const recorded = recordNotifications(
      of(6, 6, 6).pipe(fork((_) => clock.now(), { limiter: createLimiter({ rates: [weightedRate] }) })),
    );
    await clock.advance(2000);
    expect(recorded.values).toEqual([0, 1000, 2000]);
  });

  it('does not let a light input of another node overtake a heavy one', async () => {
    const clock = useVirtualClock();
    const starts: number[][] = [];
    const node = fork((cost: number) => void starts.push([cost, clock.now()]), {
      limiter: createLimiter({ rates: [weightedRate] }),
    });
    of(3, 9).pipe(node).subscribe();
    of(1).pipe(node).subscribe();
    await clock.advance(1000);
    expect(starts).toEqual([
      [3, 0],
      [9, 1000],
      [1, 1000],
    ]);
  });

  it('starts the next waiter when a heavy one is cancelled', async () => {
    const clock = useVirtualClock();
    const node = fork((_: number) => clock.now(), { limiter: createLimiter({ rates: [weightedRate] }) });
    const heavy = of(3, 9).pipe(node).subscribe();
    const light = recordNotifications(of(1).pipe(node));
    await clock.advance(10);
    heavy.unsubscribe();
    await clock.advance(0);
    expect([light.values, clock.timers()]).toEqual([[10], 0]);
  });

  it('charges the input that starts, when a priority replaces the waiting one', async () => {
    const clock = useVirtualClock();
    const starts: number[][] = [];
    const limiter = createLimiter({ rates: [weightedRate] });
    const flow = start(
      fork((cost: number) => void starts.push([cost, clock.now()]), { limiter, priority: (cost) => -cost }),
    );
    for (const cost of [5, 9]) await flow.send(cost);
    await clock.advance(10);
    await flow.send(2);
    await clock.advance(2000);
    expect(starts).toEqual([
      [5, 0],
      [2, 10],
      [9, 1010],
    ]);
  });

  it('counts a start when it happens, and not while it waits for another limit', async () => {
    const clock = useVirtualClock();
    const startTimes: number[] = [];
    const limiter = createLimiter({ maxConcurrency: 2, rates: [{ limit: 2, perMs: 100 }] });
    const step = (n: number) => (startTimes.push(clock.now()), clock.after(n <= 2 ? 500 : 0));
    from(createRange(1, 6))
      .pipe(fork(step, { limiter, rate: { limit: 3, perMs: 1000 } }))
      .subscribe();
    await clock.advance(2000);
    expect(startTimes).toEqual([0, 0, 500, 1000, 1000, 1500]);
  });

  it('fits fractional costs that sum to the limit', async () => {
    const clock = useVirtualClock();
    const limiter = createLimiter({ rates: [{ limit: 3, perMs: 1000, cost: () => 0.1 }] });
    const recorded = recordNotifications(from(createRange(1, 31)).pipe(fork((n) => n, { limiter })));
    await clock.advance(999);
    expect(recorded.values).toHaveLength(30);
  });

  it('calls cost once for each attempt', async () => {
    const clock = useVirtualClock();
    const cost = vi.fn(weightedRate.cost);
    const flow = start(
      fork((n: number) => n, { limiter: createLimiter({ rates: [{ ...weightedRate, cost }] }) }),
    );
    for (const n of [8, 9, 10]) await flow.send(n);
    await clock.advance(2000);
    expect(cost.mock.calls).toEqual([[8], [9], [10]]);
  });

  it.each([
    [() => 11, InputError],
    [() => -1, InputError],
    [() => NaN, InputError],
    [() => '1' as never, InputError],
    [() => throwValue(new RangeError()), RangeError],
  ])('fails only the input whose cost is %s, without a retry', async (getBadCost, errorClass) => {
    const errorLog = vi.fn();
    const cost = vi.fn((n: number) => (n === 2 ? getBadCost() : 5));
    const limiter = createLimiter({ maxConcurrency: 1, rates: [{ ...weightedRate, cost }] });
    const recorded = recordNotifications(
      of(1, 2, 3).pipe(fork(async (n) => n, { limiter, errorLog, retry: { count: 3 } })),
    );
    await flushTasks();
    expect(recorded).toMatchObject({ values: [1, 3], state: 'completed' });
    expect(errorLog).toHaveBeenCalledExactlyOnceWith(expect.any(errorClass), 2, expect.anything());
    expect(cost).toHaveBeenCalledTimes(3);
  });

  it('passes the chunk to cost in parallel', async () => {
    const clock = useVirtualClock();
    const limiter = createLimiter({
      rates: [{ limit: 3, perMs: 100, cost: (chunk: number[]) => chunk.length }],
    });
    const recorded = recordNotifications(
      of([1, 2, 3, 4, 5]).pipe(parallel(clock.now, { limiter, chunkSize: 2 })),
    );
    await clock.advance(100);
    expect(recorded.values).toEqual([[0, 100, 100]]);
  });

  it('passes the batch to cost in mapBatches', async () => {
    const clock = useVirtualClock();
    const limiter = createLimiter({
      rates: [{ limit: 3, perMs: 100, cost: (records: number[]) => records.length }],
    });
    const step = (records: number[]) => records.map(clock.now);
    const recorded = recordNotifications(of(1, 2, 3, 4, 5).pipe(mapBatches(step, { limiter, maxSize: 2 })));
    await clock.advance(100);
    expect(recorded.values).toEqual([0, 0, 100, 100, 100]);
  });

  it('applies backpressure to pull, and leaves no timer after a stop', async () => {
    const clock = useVirtualClock();
    const source = createCounter();
    const limiter = createLimiter({ rates: [{ limit: 2, perMs: 1000 }] });
    const recorded = recordNotifications(pull(source).pipe(fork((n) => n, { limiter })));
    await clock.advance(1000);
    expect(recorded.values).toEqual([1, 2, 3, 4]);
    expect(source.reads).toBeLessThanOrEqual(4 + 8 + 1);
    recorded.unsubscribe();
    expect([clock.timers(), getStats(limiter).waiting]).toEqual([0, 0]);
  });

  it.each([11_000, -11_000])(
    'MediaWiki-MCP-Server#557: ignores a system clock change of %i ms',
    async (changeMs) => {
      const clock = useVirtualClock();
      const limiter = createLimiter({ rates: [{ limit: 1, perMs: 1000 }] });
      limiter.pauseFor(500);
      const recorded = recordNotifications(of(1, 2).pipe(fork((n) => n, { limiter })));
      const counts = [];
      for (const durationMs of [499, 1, 999, 1]) {
        vi.setSystemTime(Date.now() + changeMs);
        await clock.advance(durationMs);
        counts.push(recorded.values.length);
      }
      expect(counts).toEqual([0, 1, 1, 2]);
    },
  );

  it('runs on the TestScheduler of its nodes', () => {
    const limiter = createLimiter({ maxConcurrency: 1, rates: [{ limit: 2, perMs: 5 }] });
    const scheduler = new TestScheduler((actual, expected) => expect(actual).toEqual(expected));
    scheduler.run(({ cold, expectObservable }) => {
      const node = fork((letter: string) => cold('-(x|)', { x: letter }), { limiter, scheduler });
      expectObservable(cold('abcd|').pipe(node)).toBe('-ab---c(d|)');
    });
  });
});

describe('pauseFor', () => {
  it.each(['step', 'delayMs'])('bottleneck#52: delays a due retry when called in %s', async (caller) => {
    const clock = useVirtualClock();
    const limiter = createLimiter({ maxConcurrency: 1 });
    const starts: string[] = [];
    const step = async (job: string, attempt: number) => {
      starts.push(`${job}@${clock.now()}`);
      if (attempt > 1 || job === 'c') return;
      if (job === 'a' && caller === 'step') limiter.pauseFor(400);
      throwValue(job);
    };
    const delayMs = (_: number, job: unknown) => (
      job === 'a' && caller === 'delayMs' && limiter.pauseFor(400),
      20
    );
    of('b', 'a', 'c')
      .pipe(fork((job, ctx) => step(job, ctx.provenance.attempt), { limiter, retry: { count: 1, delayMs } }))
      .subscribe();
    await clock.advance(400);
    expect(starts).toEqual(['b@0', 'a@0', 'c@400', 'b@400', 'a@400']);
  });

  it('extends a pause but never shortens it, and needs no timer without a waiter', async () => {
    const clock = useVirtualClock();
    const limiter = createLimiter();
    limiter.pauseFor(100);
    expect(clock.timers()).toBe(0);
    const recorded = recordNotifications(of(1).pipe(fork(clock.now, { limiter })));
    await clock.advance(50);
    limiter.pauseFor(200);
    limiter.pauseFor(10);
    await clock.advance(200);
    expect(recorded.values).toEqual([250]);
  });
});

it('emits stats at subscription and after each change', async () => {
  const clock = useVirtualClock();
  const limiter = createLimiter({ maxConcurrency: 1, rates: [{ limit: 1, perMs: 100 }] });
  const stats = recordNotifications(limiter.stats$);
  of(1, 2)
    .pipe(fork(() => clock.after(10), { limiter }))
    .subscribe();
  await clock.advance(50);
  limiter.pauseFor(100);
  await clock.advance(200);
  expect(stats.values.map(Object.values)).toEqual([
    [0, 0, 1, undefined],
    [1, 1, 1, 'concurrency'],
    [0, 1, 1, 'rate'],
    [0, 1, 1, 'pause'],
    [1, 0, 1, undefined],
    [0, 0, 1, undefined],
  ]);
});

it.each([
  [() => createLimiter({ maxConcurrency: 0 }), 'maxConcurrency must be an integer of 1 or more'],
  [() => createLimiter({ concurrency: 2 } as never), 'use maxConcurrency'],
  [() => createLimiter({ rates: weightedRate as never }), 'rates must be an array'],
  [() => createLimiter({ rates: [weightedRate, { limit: 1 } as never] }), 'rates[1].perMs must be'],
  [() => createLimiter({ adaptive: { min: 8, max: 4 } }), 'adaptive.max must be adaptive.min (8) or more'],
  [() => createLimiter().pauseFor(NaN), 'durationMs must be a number of milliseconds'],
  [() => createLimiter().setConcurrency(1.5), 'maxConcurrency must be an integer'],
  [() => fork(() => {}, { limiter: { maxConcurrency: 1 } as never }), 'the result of createLimiter()'],
])('rejects %s', (action, message) => {
  expect(action).toThrow(DefinitionError);
  expect(action).toThrow(message);
});

describe('one unsubscription from several flows with a shared limiter', () => {
  it('starts no attempt in a flow that it has yet to stop', async () => {
    const started: string[] = [];
    const node = fork((name: string) => (started.push(name), NEVER), {
      limiter: createLimiter({ maxConcurrency: 1 }),
    });
    const subscription = merge(of('first').pipe(node), of('second').pipe(node)).subscribe();
    const otherSubscription = of('other').pipe(node).subscribe();
    await flushTasks();
    subscription.unsubscribe();
    await flushTasks();
    expect(started).toEqual(['first', 'other']);
    otherSubscription.unsubscribe();
  });
});
