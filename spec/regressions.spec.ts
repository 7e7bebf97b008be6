// Regression tests for failures that users of other concurrency libraries have reported.
import {
  batch,
  createMonitor,
  DefinitionError,
  FlowClosedError,
  fork,
  iterative,
  parallel,
  pull,
  QueueFullError,
  RunTimeoutError,
  start,
  tryCatch,
  type ForkOptions,
} from 'rx-activity';
import { concat, defer, from, of, Subject } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import {
  collectValues,
  recordNotifications,
  createCounter,
  getCurrentValue,
  flushTasks,
  ManualStep,
  throwValue,
  createRange,
  RetentionTracker,
  useVirtualClock,
  trackPromise,
} from './support/index.ts';

const testError = new Error('boom');

describe('under overload', () => {
  it.each([
    ['return', () => 'ran', 0, 'ran'],
    ['throw', () => throwValue(testError), 0, 'Error'],
    ['time out', () => 'ran', 10, 'SlotTimeoutError'],
  ])(
    '100,000 items that %s, queued behind a slow item, all settle',
    async (_, runRemaining, maxWaitMs, outcome) => {
      const clock = useVirtualClock();
      const node = fork((n: number) => (n === 0 ? clock.after(20) : runRemaining()), {
        maxParallelTasks: 1,
        maxWaitMs,
        onError: (error) => (error as Error).name,
      });
      const done = collectValues(from(createRange(0, 100_000)).pipe(node));
      await clock.advance(20);
      const outcomes = await done;
      expect([outcomes.length, new Set(outcomes)]).toEqual([100_000, new Set([outcome])]);
    },
  );

  function pushBurst(count: number, options: ForkOptions<number>) {
    const manualStep = new ManualStep();
    const rejected: unknown[] = [];
    const source = new Subject<number>();
    const errorLog = (error: unknown, n: unknown) =>
      rejected.push(error instanceof QueueFullError ? n : error);
    recordNotifications(source.pipe(fork(manualStep.step, { ...options, errorLog })));
    createRange(1, count).forEach((n) => source.next(n));
    return { manualStep, lost: rejected };
  }

  it('of 1,000 pushed records, 2 run, 10 wait and 988 are reported', async () => {
    const { manualStep, lost: rejected } = pushBurst(1000, { maxParallelTasks: 2, maxQueued: 10 });
    await flushTasks();
    expect([manualStep.running, rejected]).toEqual([[1, 2], createRange(13, 1000)]);
    await manualStep.finishAll();
    expect(manualStep.started).toEqual(createRange(1, 12));
  });

  it.each([
    [{ maxQueued: 1 }, [1, 2], [3, 4]],
    [{ maxQueued: 1, overflow: 'reject' }, [1, 2], [3, 4]],
    [{ maxQueued: 1, overflow: 'dropOldest' }, [1, 4], [2, 3]],
    [{ maxQueued: 1, maxParallelTasks: 8, key: () => 'one' }, [1, 2], [3, 4]],
    [{ maxQueued: 0 }, [1], [2, 3, 4]],
    [{ maxQueued: 0, overflow: 'dropOldest' }, [1], [2, 3, 4]],
  ] as const)('a fork with %o runs %j and reports %j', async (options, expectedStarted, expectedRejected) => {
    const { manualStep, lost: rejected } = pushBurst(4, { maxParallelTasks: 1, ...options });
    await manualStep.finishAll();
    expect([manualStep.started, rejected]).toEqual([expectedStarted, expectedRejected]);
  });

  it('an infinite generator is read only as branches complete, and is closed once', async () => {
    const [manualStep, source] = [new ManualStep(), createCounter()];
    const recorded = recordNotifications(pull(source).pipe(fork(manualStep.step, { maxParallelTasks: 2 })));
    await manualStep.finish(1, 2);
    recorded.unsubscribe();
    expect(source).toMatchObject({ reads: 3 + 2, closes: 1 });
  });

  it('a send resolves when it acquires a slot, not when its branch completes', async () => {
    const clock = useVirtualClock();
    const { send } = start(fork(() => clock.after(100), { maxParallelTasks: 2 }));
    const times = Promise.all(createRange(1, 3).map((n) => send(n).then(clock.now)));
    await clock.advance(200);
    expect(await times).toEqual([0, 0, 100]);
  });
});

describe('limits', () => {
  it.each<[string, (n: number) => unknown, string]>([
    ['return', (n) => `ran ${n}`, 'ran'],
    ['throw', throwValue, 'failed'],
    ['reject', async (n) => throwValue(n), 'failed'],
  ])('from 1 to 25 give one outcome to each of 0 to 20 inputs whose bodies %s', async (_, branch, status) => {
    for (const inputs of createRange(0, 20).map((size) => createRange(1, size))) {
      for (const maxParallelTasks of createRange(1, 25)) {
        const node = fork(branch, { maxParallelTasks, onError: (__, n) => `failed ${n}` });
        expect((await collectValues(from(inputs).pipe(node))).sort()).toEqual(
          inputs.map((n) => `${status} ${n}`).sort(),
        );
      }
    }
  });

  it.each([0, NaN, 1.5])('of %o are rejected at construction', (limit) => {
    expect(() => fork(throwValue, { maxParallelTasks: limit })).toThrow(DefinitionError);
    expect(() => parallel(throwValue, { maxConcurrency: limit })).toThrow(DefinitionError);
  });

  it('of nested nodes do not deadlock', async () => {
    const inner = parallel(async ([n]: number[]) => n, { maxConcurrency: 2 });
    const outer = parallel((chunk: number[], ctx) => ctx.send(inner, chunk), {
      chunkSize: 3,
      maxConcurrency: 2,
    });
    expect((await collectValues(of(createRange(1, 12)).pipe(outer))).flat(2)).toEqual(createRange(1, 12));
  });

  it('include dispose callbacks, so a lock is released before the next chunk acquires it', async () => {
    const log: string[] = [];
    const node = iterative((_: number[], { onDispose }) => {
      log.push('acquire');
      onDispose(() => flushTasks().then(() => log.push('release')));
    });
    await collectValues(of([1, 2]).pipe(node));
    expect(log).toEqual(['acquire', 'release', 'acquire', 'release']);
  });

  it('are enforced after a timeout, for a body that ignores its signal', async () => {
    const clock = useVirtualClock();
    const manualStep = new ManualStep();
    const options = { maxParallelTasks: 1, timeoutMs: 10, retry: { count: 1 }, onError: () => 'late' };
    const recorded = recordNotifications(of(1, 2).pipe(fork(manualStep.step, options)));
    await clock.advance(1000);
    expect(manualStep.ctx(1).signal.reason).toBeInstanceOf(RunTimeoutError);
    await manualStep.finish(1);
    expect(manualStep.ctx(1).signal.aborted).toBe(false);
    await clock.advance(1000);
    await manualStep.finishAll();
    expect([manualStep.started, manualStep.peak, recorded.values]).toEqual([[1, 1, 2], 1, ['late', 2]]);
  });

  it('on the rate use a sliding window, and keep no timer when idle', async () => {
    const clock = useVirtualClock();
    const flow = start(fork(clock.now, { rate: { limit: 2, perMs: 1000 } }));
    const recorded = recordNotifications(flow.output$);
    for (const delayMs of [0, 900, 100, 0]) {
      await clock.advance(delayMs);
      expect(clock.timers()).toBe(0);
      void flow.send(0);
    }
    await clock.advance(900);
    expect([recorded.values, clock.timers()]).toEqual([[0, 900, 1000, 1900], 0]);
  });

  it('start queued work immediately when raised, and cancel no run when lowered', async () => {
    const [manualStep, monitor] = [new ManualStep(), createMonitor()];
    recordNotifications(
      from(createRange(1, 10)).pipe(fork(manualStep.step, { maxParallelTasks: 3, monitor })),
    );
    await flushTasks();
    monitor.setConcurrency(1);
    await manualStep.finish(1, 2, 3);
    expect(manualStep.running).toEqual([4]);
    monitor.setConcurrency(3);
    await flushTasks();
    monitor.setConcurrency(1);
    await manualStep.finish(4);
    expect(manualStep.running.map((n) => [n, manualStep.ctx(n).signal.aborted])).toEqual([
      [5, false],
      [6, false],
    ]);
  });
});

describe('order', () => {
  it('of output leaves no slot idle, and emits the values of each item contiguously', async () => {
    const clock = useVirtualClock();
    const [starts, observed]: [number[], string[]] = [[], []];
    const branch = (n: number) => {
      starts.push(clock.now());
      return concat(
        of(`${n}a`),
        defer(() => clock.after(n === 1 ? 30 : 10, `${n}b`)),
      );
    };
    of(1, 2, 3)
      .pipe(fork(branch, { maxParallelTasks: 2, output: 'ordered' }))
      .subscribe((value) => observed.push(`${value}@${clock.now()}`));
    await clock.advance(30);
    expect([starts, observed.join(' ')]).toEqual([[0, 0, 10], '1a@0 1b@30 2a@30 2b@30 3a@30 3b@30']);
  });

  it('within keys runs every key under the total limit', async () => {
    const manualStep = new ManualStep<string>();
    const node = fork(manualStep.step, { key: (record) => record[0], maxParallelTasks: 2 });
    const recorded = recordNotifications(of('a1', 'b1', 'a2', 'c1', 'b2').pipe(node));
    await manualStep.finish('b1');
    expect(manualStep.running).toEqual(['a1', 'c1']);
    await manualStep.finishAll();
    expect([manualStep.started, manualStep.peak, recorded.state]).toEqual([
      ['a1', 'b1', 'c1', 'a2', 'b2'],
      2,
      'completed',
    ]);
  });

  it('within keys retains none of 10,000 idle keys, and a key can be reused', async () => {
    const tracker = new RetentionTracker();
    const { send } = start(fork(async (_: object) => 'done', { key: (record) => record }));
    const runRecord = async (record: object) => (await send(record)).result;
    await Promise.all(createRange(1, 10_000).map(() => runRecord(tracker.track({}))));
    expect(await tracker.countRetained()).toBe(0);
    const reusedKey = {};
    expect([await runRecord(reusedKey), await runRecord(reusedKey)]).toEqual([['done'], ['done']]);
  });

  it('of commits is the batch order, each after the last nested branch of its batch', async () => {
    const manualStep = new ManualStep();
    const commits: number[] = [];
    const nested = fork(manualStep.step);
    const body = fork(
      async (n: number, ctx) => (n === 2 && (await ctx.send(nested, 20)), manualStep.step(n, ctx)),
    );
    recordNotifications(
      of([1], [2], [3]).pipe(batch(body, { commit: (records) => commits.push(...records), maxOpen: 3 })),
    );
    await manualStep.finish(3);
    expect(commits).toEqual([]);
    await manualStep.finish(1, 2);
    expect(commits).toEqual([1]);
    await manualStep.finish(20);
    expect(commits).toEqual([1, 2, 3]);
  });

  it.each([
    ['mid-run joins the invocation', 25, [['1,2', '3,4', '5', '6,7', '8']]],
    [
      'during onFinalize starts a new one',
      35,
      [
        ['1,2', '3,4', '5'],
        ['6,7', '8'],
      ],
    ],
  ])('of chunks is the arrival order, and an arrival that comes %s', async (_, arrivalTimeMs, aggregates) => {
    const clock = useVirtualClock();
    const source = new Subject<number[]>();
    const options = { chunkSize: 2, interleave: true, onFinalize: () => clock.after(10) };
    const recorded = recordNotifications(
      source.pipe(iterative((chunk) => clock.after(10, chunk.join()), options)),
    );
    source.next(createRange(1, 5));
    await clock.advance(arrivalTimeMs);
    source.next(createRange(6, 8));
    await clock.advance(100);
    expect(recorded.values).toEqual(aggregates);
  });
});

describe('failures', () => {
  it("of a branch propagate to the innermost scope only, with the branch's record and metadata", async () => {
    const outer = vi.fn();
    const branch = fork(
      (n: number, { updateMeta }) => {
        updateMeta((meta) => void (meta.step = 'parse'));
        return n === 2 ? throwValue(testError) : n;
      },
      { meta: (n) => ({ n }) },
    );
    const inner = tryCatch(branch, (error, n, { meta }) => [error, n, meta]);
    const outputs = await collectValues(of(1, 2, 3, 4).pipe(tryCatch(inner, outer)));
    expect(outputs).toEqual([1, [testError, 2, { n: 2, step: 'parse' }], 3, 4]);
    expect(outer).not.toHaveBeenCalled();
  });

  it.each([
    [2, { value: [[1, 2, 4, 5, 6, 8, 9, 10]] }, 10],
    [1, { error: 7 }, 7],
    [0, { error: 3 }, 3],
  ])(
    'of partitions 3 and 7 under maxFailures %i give %j, after %i starts',
    async (maxFailures, end, starts) => {
      const body = vi.fn(async ([n]: number[]) => (n === 3 || n === 7 ? throwValue(n) : n));
      const node = parallel(body, { maxConcurrency: 1, maxFailures, onError: () => {} });
      const result = trackPromise(collectValues(of(createRange(1, 10)).pipe(node)));
      await flushTasks();
      expect(result).toMatchObject(end);
      expect(body).toHaveBeenCalledTimes(starts);
    },
  );

  it('propagate after the last sibling has ended, so that no side effect follows the error', async () => {
    const clock = useVirtualClock();
    const log: string[] = [];
    const node = parallel(async ([ms]: number[], { signal }) => {
      await clock.after(ms!);
      if (ms === 10) throw testError;
      log.push(`effect, aborted: ${signal.aborted}`);
    });
    of([10, 30])
      .pipe(node)
      .subscribe({ error: () => log.push(`error at ${clock.now()}`) });
    await clock.advance(100);
    expect(log).toEqual(['effect, aborted: true', 'error at 30']);
  });
});

describe('termination', () => {
  it('by its signal rejects a queued send immediately, and a stop rejects the others', async () => {
    const manualStep = new ManualStep();
    const flow = start(fork(manualStep.step, { maxParallelTasks: 1 }));
    const controller = new AbortController();
    const { result } = await flow.send(0);
    const sends = createRange(1, 3).map((n) =>
      trackPromise(flow.send(n, n === 2 ? { signal: controller.signal } : {})),
    );
    controller.abort('enough');
    await expect(flow.send(4, { signal: controller.signal })).rejects.toBe('enough');
    expect(sends).toEqual([
      { state: 'pending' },
      { state: 'rejected', error: 'enough' },
      { state: 'pending' },
    ]);
    flow.stop();
    await expect(result).rejects.toBeInstanceOf(FlowClosedError);
    await manualStep.finishAll();
    expect(sends.map(({ error }) => error instanceof FlowClosedError)).toEqual([true, false, true]);
    expect(manualStep.started).toEqual([0]);
  });

  it.each([
    [undefined, { completed: 5, failed: 0, dropped: 0 }],
    [15, { completed: 2, failed: 0, dropped: 3 }],
  ])('by a drain with timeoutMs %o, with 2 running and 3 queued, returns %j', async (timeoutMs, counts) => {
    const clock = useVirtualClock();
    const flow = start(fork(() => clock.after(10), { maxParallelTasks: 2 }));
    createRange(1, 5).forEach((n) => void flow.send(n));
    const drained = flow.drain({ timeoutMs });
    await expect(flow.send(6)).rejects.toBeInstanceOf(FlowClosedError);
    await clock.advance(30);
    expect(await drained).toEqual(counts);
  });

  it('followed by a resubscription, as in React, leaves one active run and no timer', async () => {
    const clock = useVirtualClock();
    const [manualStep, monitor] = [new ManualStep(), createMonitor()];
    const flow$ = of(1).pipe(fork(manualStep.step, { monitor, maxWaitMs: 100 }));
    const stats = recordNotifications(monitor.stats$);
    await flushTasks();
    expect([stats.values.length, manualStep.started]).toEqual([1, []]);
    recordNotifications(flow$).unsubscribe();
    recordNotifications(flow$);
    await flushTasks();
    expect([manualStep.started, getCurrentValue(monitor.stats$)?.running, clock.timers()]).toEqual([
      [1],
      1,
      0,
    ]);
  });
});

describe('metadata', () => {
  it('is a snapshot from the time of the send, in which a class instance keeps its identity', async () => {
    const manualStep = new ManualStep();
    const { send } = start(fork(manualStep.step, { maxParallelTasks: 1 }));
    const handle = new AbortController();
    const meta = { user: { name: 'Ann' }, attachments: ['a'], handle };
    void send(1, { meta });
    void send(2, { meta });
    meta.user.name = 'caller';
    meta.attachments.push('caller');
    await flushTasks();
    manualStep.ctx(1).updateMeta((draft) => void (draft.attachments as string[]).push('branch'));
    await manualStep.finish(1);
    expect(manualStep.ctx(1).meta).toEqual({ user: { name: 'Ann' }, attachments: ['a', 'branch'], handle });
    expect(manualStep.ctx(2).meta).toEqual({ user: { name: 'Ann' }, attachments: ['a'], handle });
    expect(manualStep.ctx(2).meta.handle).toBe(handle);
    expect(meta.attachments).toEqual(['a', 'caller']);
  });
});
