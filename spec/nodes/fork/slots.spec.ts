import {
  FlowClosedError,
  fork,
  parallel,
  SlotTimeoutError,
  start,
  tryCatch,
  type Context,
  type ForkNode,
} from 'rx-activity';
import { concat, EMPTY, from, NEVER, of, Subject, takeUntil, throwError } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import {
  collectValues,
  recordNotifications,
  flushTasks,
  ManualStep,
  yieldToEventLoop,
  createRange,
  useVirtualClock,
  trackPromise,
} from '../../support/index.ts';

describe('fork', () => {
  it('starts nothing when it is built or piped', async () => {
    const branch = vi.fn();
    of(1).pipe(fork(branch));
    await flushTasks();
    expect(branch).not.toHaveBeenCalled();
  });

  it('passes the record to the branch by reference, unfrozen', async () => {
    const record = { id: 1 };
    const [observed] = await collectValues(of(record).pipe(fork((input) => input)));
    expect(observed).toBe(record);
    expect(Object.isFrozen(record)).toBe(false);
  });

  it('never runs a branch on the call stack of the emitter or the sender', async () => {
    const branch = vi.fn();
    recordNotifications(of(1).pipe(fork(branch)));
    void start(fork(branch)).send(2);
    expect(branch).not.toHaveBeenCalled();
    await flushTasks();
    expect(branch).toHaveBeenCalledTimes(2);
  });

  it('never runs a branch on the call stack of an emission by its own subscriber', async () => {
    const source = new Subject<number>();
    const log: string[] = [];
    source.pipe(fork((n) => (log.push(`run ${n}`), n))).subscribe((n) => {
      if (n === 1) source.next(2);
      log.push(`seen ${n}`);
    });
    source.next(1);
    await flushTasks();
    expect(log).toEqual(['run 1', 'seen 1', 'run 2', 'seen 2']);
  });

  it('runs eight branches concurrently by default', async () => {
    const manualStep = new ManualStep();
    recordNotifications(from(createRange(1, 20)).pipe(fork(manualStep.step)));
    await flushTasks();
    expect(manualStep.running).toEqual(createRange(1, 8));
  });

  it('assigns a free slot to the oldest queued record, and emits results in completion order', async () => {
    const manualStep = new ManualStep();
    const recorded = recordNotifications(
      from(createRange(1, 5)).pipe(fork(manualStep.step, { maxParallelTasks: 2 })),
    );
    await manualStep.finish(2);
    expect(manualStep.running).toEqual([1, 3]);
    await manualStep.finish(3, 4, 1, 5);
    expect(recorded).toMatchObject({ values: [2, 3, 4, 1, 5], state: 'completed' });
    expect(manualStep).toMatchObject({ started: createRange(1, 5), peak: 2 });
  });

  it('has separate slots for each subscription', async () => {
    const manualStep = new ManualStep();
    const node = fork(manualStep.step, { maxParallelTasks: 1 });
    recordNotifications(of(1, 2).pipe(node));
    recordNotifications(of(3, 4).pipe(node));
    await flushTasks();
    expect(manualStep.running).toEqual([1, 3]);
  });

  it('shares its slots among all partitions that send to it', async () => {
    const manualStep = new ManualStep();
    const node = fork(manualStep.step, { maxParallelTasks: 2 });
    recordNotifications(
      of(createRange(1, 6)).pipe(parallel(async ([n], ctx) => void (await ctx.send(node, n!)))),
    );
    await manualStep.finishAll();
    expect(manualStep).toMatchObject({ started: createRange(1, 6), peak: 2 });
  });

  it('ignores later mutations of its options', async () => {
    const manualStep = new ManualStep();
    const options = { maxParallelTasks: 1 };
    const node = fork(manualStep.step, options);
    options.maxParallelTasks = 5;
    recordNotifications(of(1, 2).pipe(node));
    await flushTasks();
    expect(manualStep.running).toEqual([1]);
  });
});

describe('a fork with maxWaitMs', () => {
  it('rejects the send with a recoverable 503, and never starts the record', async () => {
    const clock = useVirtualClock();
    const manualStep = new ManualStep();
    const onError = vi.fn();
    const flow = start(fork(manualStep.step, { name: 'api', maxParallelTasks: 1, maxWaitMs: 30, onError }));
    await flow.send(1);
    const queuedSend = trackPromise(flow.send(2));
    await clock.advance(29);
    expect(queuedSend.state).toBe('pending');
    await clock.advance(1);
    expect(queuedSend.error).toBeInstanceOf(SlotTimeoutError);
    expect(queuedSend.error).toMatchObject({ code: 503, recoverable: true });
    expect(String(queuedSend.error)).toMatch(/api.*30 ms/);
    await manualStep.finishAll();
    expect(manualStep.started).toEqual([1]);
    expect(onError).not.toHaveBeenCalled();
    expect(await flow.drain()).toEqual({ completed: 1, failed: 1, dropped: 0 });
  });

  it('measures the timeout of each record from its arrival until it acquires a slot', async () => {
    const clock = useVirtualClock();
    const manualStep = new ManualStep();
    const { send } = start(fork(manualStep.step, { maxParallelTasks: 1, maxWaitMs: 30 }));
    const sends = [trackPromise(send(1)), trackPromise(send(2))];
    await clock.advance(20);
    sends.push(trackPromise(send(3)));
    await manualStep.finish(1);
    await clock.advance(29);
    expect(sends.map(({ state }) => state)).toEqual(['resolved', 'resolved', 'pending']);
    await clock.advance(1);
    expect(sends[2]!.error).toBeInstanceOf(SlotTimeoutError);
    expect(manualStep.ctx(2).signal.aborted).toBe(false);
    expect(clock.timers()).toBe(0);
  });

  it('handles the 503 of a piped record as a branch error', async () => {
    const clock = useVirtualClock();
    const manualStep = new ManualStep();
    const node = fork(manualStep.step, { maxParallelTasks: 1, maxWaitMs: 30 });
    const recorded = recordNotifications(
      of(1, 2).pipe(tryCatch(node, (error, n) => `${(error as Error).name} ${n}`)),
    );
    await clock.advance(30);
    await manualStep.finishAll();
    expect(recorded).toMatchObject({ values: ['SlotTimeoutError 2', 1], state: 'completed' });
  });

  it('propagates the 503 of ctx.send to the error handler of the sender', async () => {
    const clock = useVirtualClock();
    const inner = fork(new ManualStep().step, { maxParallelTasks: 1, maxWaitMs: 30 });
    const outer = fork(async (n: number, ctx) => void (await ctx.send(inner, n)), {
      onError: (error, n) => ({ n, code: (error as SlotTimeoutError).code }),
    });
    const recorded = recordNotifications(of(1, 2).pipe(outer));
    await clock.advance(30);
    expect(recorded.values).toEqual([{ n: 2, code: 503 }]);
  });

  it('does not time out a send between two full forks that wait for each other', async () => {
    const clock = useVirtualClock();
    const options = { maxParallelTasks: 1, errorLog: vi.fn() };
    const createForwardingStep =
      (getTarget: () => ForkNode<number, never>) => async (hopCount: number, ctx: Context) => {
        if (hopCount > 0) await ctx.send(getTarget(), hopCount - 1);
      };
    const a: ForkNode<number, never> = fork(
      createForwardingStep(() => b),
      { ...options, maxWaitMs: 30 },
    );
    const b: ForkNode<number, never> = fork(
      createForwardingStep(() => a),
      options,
    );
    const recorded = recordNotifications(
      of(a, b).pipe(fork(async (node, ctx) => void (await ctx.send(node, 1)))),
    );
    await clock.advance(0);
    expect([recorded.state, options.errorLog.mock.calls.length, clock.timers()]).toEqual(['completed', 0, 0]);
  });

  it('waits indefinitely and creates no timer if maxWaitMs is 0', async () => {
    const clock = useVirtualClock();
    const { send } = start(fork(new ManualStep().step, { maxParallelTasks: 1, maxWaitMs: 0 }));
    await send(1);
    const waiting = trackPromise(send(2));
    expect(clock.timers()).toBe(0);
    await clock.advance(1e9);
    expect(waiting.state).toBe('pending');
  });
});

describe('the termination of a fork', () => {
  it('is synchronous for an empty source', () => {
    expect(recordNotifications(EMPTY.pipe(fork(vi.fn()))).state).toBe('completed');
  });

  it('waits for every branch, including nested branches', async () => {
    const manualStep = new ManualStep();
    const inner = fork(manualStep.step);
    const recorded = recordNotifications(
      of(1).pipe(fork((n, ctx) => ctx.send(inner, n).then(() => 'outer'))),
    );
    await flushTasks();
    expect(recorded).toMatchObject({ values: ['outer'], state: 'open' });
    await manualStep.finish(1);
    expect(recorded).toMatchObject({ values: ['outer'], state: 'completed' });
  });

  it('delivers an error from upstream after the accepted records have drained', async () => {
    const manualStep = new ManualStep();
    const error = new Error('source');
    const source = concat(
      of(1, 2),
      throwError(() => error),
    );
    const recorded = recordNotifications(source.pipe(fork(manualStep.step, { maxParallelTasks: 1 })));
    await manualStep.finish(1);
    expect(recorded.state).toBe('open');
    await manualStep.finish(2);
    expect(recorded).toMatchObject({ values: [1, 2], state: 'errored', error });
  });

  it('drains when takeUntil closes its source', async () => {
    const manualStep = new ManualStep();
    const closing = new Subject<void>();
    const recorded = recordNotifications(
      concat(of(1, 2), NEVER).pipe(takeUntil(closing), fork(manualStep.step, { maxParallelTasks: 1 })),
    );
    closing.next();
    await manualStep.finishAll();
    expect(recorded).toMatchObject({ values: [1, 2], state: 'completed' });
  });

  it('on unsubscribe aborts running branches, drops queued records and unsubscribes from the source', async () => {
    const manualStep = new ManualStep();
    const source = new Subject<number>();
    const onError = vi.fn();
    const recorded = recordNotifications(
      source.pipe(fork(manualStep.step, { maxParallelTasks: 2, onError })),
    );
    createRange(1, 4).forEach((n) => source.next(n));
    await flushTasks();
    recorded.unsubscribe();
    expect(source.observed).toBe(false);
    expect(manualStep.ctx(1).signal.reason).toBeInstanceOf(FlowClosedError);
    expect(manualStep.ctx(2).signal.aborted).toBe(true);
    await manualStep.finish(1);
    await manualStep.fail(2, new Error('aborted'));
    expect(manualStep.started).toEqual([1, 2]);
    expect(recorded.values).toEqual([]);
    expect(onError).not.toHaveBeenCalled();
  });

  it.each([1023, 1024, 1025, 1026, 2049])(
    'preserves FIFO order in a queue of %i records that drains and refills',
    async (length) => {
      const source = new Subject<number>();
      const recorded = recordNotifications(source.pipe(fork((n) => n, { maxParallelTasks: 1 })));
      for (const round of [1, 2, 3]) {
        createRange((round - 1) * length + 1, round * length).forEach((n) => source.next(n));
        while (recorded.values.length < round * length) await yieldToEventLoop();
      }
      expect(recorded.values).toEqual(createRange(1, 3 * length));
    },
  );

  it('starts no branch after a synchronous unsubscribe', async () => {
    const branch = vi.fn();
    recordNotifications(of(1, 2).pipe(fork(branch))).unsubscribe();
    await flushTasks();
    expect(branch).not.toHaveBeenCalled();
  });
});
