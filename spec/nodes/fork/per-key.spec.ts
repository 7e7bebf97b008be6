import {
  batch,
  CancelledError,
  createMonitor,
  DefinitionError,
  fork,
  parallel,
  pull,
  QueueFullError,
  start,
  tryCatch,
} from 'rx-activity';
import { durable, memoryStore } from 'rx-activity/checkpoint';
import { of, range, Subject } from 'rxjs';
import { TestScheduler } from 'rxjs/testing';
import { describe, expect, it, vi } from 'vitest';
import {
  collectValues,
  createCounter,
  flushTasks,
  RetentionTracker,
  getCurrentValue,
  ManualStep,
  recordNotifications,
  trackPromise,
  useVirtualClock,
  waitUntilAborted,
} from '../../support/index.ts';

const key = (record: string) => record[0];

describe('perKey.maxParallelTasks', () => {
  it('bounds each key under the total limit, oldest first', async () => {
    const manualStep = new ManualStep<string>();
    const node = fork(manualStep.step, { key, maxParallelTasks: 3, perKey: { maxParallelTasks: 2 } });
    recordNotifications(of('a1', 'a2', 'a3', 'b1', 'b2').pipe(node));
    await flushTasks();
    expect(manualStep.running).toEqual(['a1', 'a2', 'b1']);
    await manualStep.finish('b1');
    expect(manualStep.running).toEqual(['a1', 'a2', 'b2']);
    await manualStep.finish('a2');
    expect(manualStep.running).toEqual(['a1', 'b2', 'a3']);
  });
});

describe('perKey.rate', () => {
  function recordStarts(clock: { now(): number }, shouldFail = (_record: string, _attempt: number) => false) {
    const starts: string[] = [];
    const step = (record: string, ctx: { provenance: { attempt: number } }) => {
      starts.push(`${record}@${clock.now()}`);
      if (shouldFail(record, ctx.provenance.attempt)) throw new Error('boom');
    };
    return { starts, step };
  }
  const perKey = { rate: { limit: 1, perMs: 5000 } };

  it('holds no slot for a record that waits for the rate of its key', async () => {
    const clock = useVirtualClock();
    const { starts, step } = recordStarts(clock);
    const output = recordNotifications(
      pull(['a1', 'a2', 'a3', 'b1']).pipe(fork(step, { key, perKey, maxParallelTasks: 1 })),
    );
    await clock.advance(10_000);
    expect(starts).toEqual(['a1@0', 'b1@0', 'a2@5000', 'a3@10000']);
    expect([output.state, clock.timers()]).toEqual(['completed', 0]);
  });

  it('remembers a start after its key has become idle, without a timer', async () => {
    const clock = useVirtualClock();
    const { starts, step } = recordStarts(clock);
    const { send } = start(fork(step, { key, perKey }));
    await send('a1');
    await clock.advance(1000);
    expect(clock.timers()).toBe(0);
    trackPromise(send('a2'));
    await clock.advance(9000);
    await send('a3');
    await flushTasks();
    expect(starts).toEqual(['a1@0', 'a2@5000', 'a3@10000']);
  });

  it('counts a start when the node-wide rate lets it happen', async () => {
    const clock = useVirtualClock();
    const { starts, step } = recordStarts(clock);
    const options = { key, perKey: { ...perKey, maxParallelTasks: 2 }, rate: { limit: 1, perMs: 3000 } };
    recordNotifications(of('b1', 'a1', 'a2').pipe(fork(step, options)));
    await clock.advance(10_000);
    expect(starts).toEqual(['b1@0', 'a1@3000', 'a2@8000']);
  });

  it('applies to retries, which keep their key and release their slot meanwhile', async () => {
    const clock = useVirtualClock();
    const { starts, step } = recordStarts(clock, (record, attempt) => record === 'a1' && attempt === 1);
    recordNotifications(
      of('a1', 'a2', 'b1').pipe(fork(step, { key, perKey, maxParallelTasks: 1, retry: { count: 1 } })),
    );
    await clock.advance(10_000);
    expect(starts).toEqual(['a1@0', 'b1@0', 'a1@5000', 'a2@10000']);
  });

  it('lets no record outside the window of ordered output reserve the start of a retry', async () => {
    const clock = useVirtualClock();
    const node = fork(
      (record: string, { provenance }) => {
        if (record === 'a1' && provenance.attempt === 1) throw new Error('unavailable');
        return record;
      },
      {
        key: (record) => record[0],
        perKey: { maxParallelTasks: 2, rate: { limit: 1, perMs: 10 } },
        output: 'ordered',
        window: 1,
        retry: { count: 1, delayMs: 20 },
      },
    );
    const output = recordNotifications(of('a1', 'a2', 'b1', 'b2').pipe(node));
    await clock.advance(100);
    expect([output.values, output.state]).toEqual([['a1', 'a2', 'b1', 'b2'], 'completed']);
  });

  it('forgets a key whose starts have left the window', async () => {
    const clock = useVirtualClock();
    const tracker = new RetentionTracker();
    const { sendRequest } = start(fork(() => 0, { key: () => tracker.track({}), perKey }));
    for (let index = 0; index < 10; index++) await sendRequest(index);
    await clock.advance(5000);
    await sendRequest(10);
    expect(await tracker.countRetained()).toBe(1);
  });

  it('removes its timer when the flow stops', async () => {
    const clock = useVirtualClock();
    const output = recordNotifications(of('a1', 'a2').pipe(fork((record) => record, { key, perKey })));
    await flushTasks();
    expect(clock.timers()).toBe(1);
    output.unsubscribe();
    expect(clock.timers()).toBe(0);
  });

  it('runs on a TestScheduler', () => {
    const scheduler = new TestScheduler((actual, expected) => expect(actual).toEqual(expected));
    scheduler.run(({ cold, expectObservable }) => {
      const node = fork((letter: string) => letter, {
        key: (letter) => letter.toLowerCase(),
        perKey: { rate: { limit: 1, perMs: 5 } },
        scheduler,
      });
      expectObservable(cold('aAb|').pipe(node)).toBe('a-b--(A|)');
    });
  });

  it('does not deadlock ordered output whose later records stream more than the window', async () => {
    const clock = useVirtualClock();
    const step = (record: string) => (record === 'b1' ? pull([1, 2, 3, 4, 5, 6]) : of(0));
    const node = fork(step, { key, perKey, maxParallelTasks: 1, output: 'ordered', window: 4 });
    const output = recordNotifications(of('a1', 'a2', 'b1').pipe(node));
    await clock.advance(5000);
    expect(output).toMatchObject({ state: 'completed', values: [0, 0, 1, 2, 3, 4, 5, 6] });
  });
});

describe('perKey.maxQueued', () => {
  it.each([
    ['reject', 'a3', ['a1', 'b1', 'a2']],
    ['dropOldest', 'a2', ['a1', 'b1', 'a3']],
  ] as const)(
    'with overflow %s fails %s, and no record of another key',
    async (overflow, rejected, started) => {
      const manualStep = new ManualStep<string>();
      const errorLog = vi.fn();
      const node = fork(manualStep.step, { key, perKey: { maxQueued: 1 }, overflow, errorLog });
      recordNotifications(of('a1', 'a2', 'a3', 'b1').pipe(node));
      await manualStep.finishAll();
      expect(manualStep.started).toEqual(started);
      expect(errorLog).toHaveBeenCalledExactlyOnceWith(
        expect.any(QueueFullError),
        rejected,
        expect.anything(),
      );
      expect(String(errorLog.mock.calls[0]![0])).toContain('perKey.maxQueued is 1');
    },
  );

  it('pauses pull instead of failing its records', async () => {
    const records = ['a1', 'a2', 'a3', 'a4', 'a5', 'b1'];
    const output = await collectValues(
      pull(records).pipe(fork(async (record) => record, { key, perKey: { maxQueued: 2 } })),
    );
    expect(output.toSorted()).toEqual(records);
  });
});

describe('perKey.whenBusy', () => {
  it.each([
    ['keepLatest', ['a1', 'b1', 'a4'], ['a1', 'b1', 'a4'], 2],
    ['ignore', ['a1', 'b1'], ['a1', 'b1'], 3],
    ['switch', ['a1', 'b1', 'a4'], ['b1', 'a4'], 3],
  ] as const)('%s starts %j and emits %j', async (whenBusy, started, emitted, dropped) => {
    const manualStep = new ManualStep<string>();
    const [source, monitor, onError] = [new Subject<string>(), createMonitor(), vi.fn()];
    const output = recordNotifications(
      source.pipe(fork(manualStep.step, { key, perKey: { whenBusy }, monitor, onError })),
    );
    for (const record of ['a1', 'a2', 'b1', 'a3', 'a4']) {
      source.next(record);
      await flushTasks();
    }
    source.complete();
    expect(manualStep.ctx('a1').signal.aborted).toBe(whenBusy === 'switch');
    await manualStep.finishAll();
    expect(manualStep.started).toEqual(started);
    expect(output).toMatchObject({ state: 'completed', values: emitted });
    expect(getCurrentValue(monitor.stats$)).toMatchObject({ waiting: 0, running: 0, failed: 0, dropped });
    expect(onError).not.toHaveBeenCalled();
  });

  it.each(['keepLatest', 'ignore', 'switch'] as const)(
    '%s rejects a dropped send, which may be ignored',
    async (whenBusy) => {
      const manualStep = new ManualStep<string>();
      const { send, drain } = start(fork(manualStep.step, { key, perKey: { whenBusy } }));
      await send('a1');
      await flushTasks();
      const second = trackPromise(send('a2'));
      void send('a3');
      void send('a4');
      await manualStep.finishAll();
      expect(second.error).toBeInstanceOf(CancelledError);
      const completed = whenBusy === 'keepLatest' ? 2 : 1;
      expect(await drain()).toEqual({ completed, failed: 0, dropped: 4 - completed });
    },
  );

  it('keepLatest replaces a record that waits for a slot, and keeps its position', async () => {
    const manualStep = new ManualStep<string>();
    const node = fork(manualStep.step, { key, maxParallelTasks: 1, perKey: { whenBusy: 'keepLatest' } });
    recordNotifications(of('c1', 'a1', 'b1', 'a2').pipe(node));
    await manualStep.finishAll();
    expect(manualStep.started).toEqual(['c1', 'a2', 'b1']);
  });

  it('switch starts only the last record of a synchronous burst', async () => {
    const step = vi.fn((record: string) => record);
    expect(
      await collectValues(of('a1', 'a2', 'a3').pipe(fork(step, { key, perKey: { whenBusy: 'switch' } }))),
    ).toEqual(['a3']);
    expect(step).toHaveBeenCalledOnce();
  });

  it.each(['keepLatest', 'ignore', 'switch'] as const)(
    '%s lets the event loop turn while it drops an endless source',
    async (whenBusy) => {
      const source = createCounter(100_000);
      const output = recordNotifications(
        pull(source).pipe(fork(new ManualStep().step, { key: () => 'a', perKey: { whenBusy } })),
      );
      output.unsubscribe();
      expect(source.reads).toBeLessThan(1000);
    },
  );

  it('switch cancels a retry that is waiting', async () => {
    const clock = useVirtualClock();
    const step = (record: string) => (record === 'a1' ? Promise.reject(new Error('boom')) : record);
    const retry = { count: 1, delayMs: 1000, releaseSlot: true };
    const { send } = start(fork(step, { key, perKey: { whenBusy: 'switch' }, retry }));
    const first = trackPromise((await send('a1')).result);
    await flushTasks();
    expect(await (await send('a2')).result).toEqual(['a2']);
    expect([first.error instanceof CancelledError, clock.timers()]).toEqual([true, 0]);
  });

  it('switch aborts the oldest run of a key that has several', async () => {
    const node = fork((record: string, { signal }) => (record === 'a3' ? record : waitUntilAborted(signal)), {
      key,
      perKey: { whenBusy: 'switch', maxParallelTasks: 2 },
    });
    const { send } = start(node);
    const results = [trackPromise((await send('a1')).result), trackPromise((await send('a2')).result)];
    await (
      await send('a3')
    ).result;
    expect(results.map(({ state }) => state)).toEqual(['rejected', 'pending']);
  });

  const createAutosave = () =>
    fork(async (record: string) => record, { key, perKey: { whenBusy: 'keepLatest' } });

  it('lets an enclosing batch commit', async () => {
    const commit = vi.fn();
    await collectValues(of(['a1', 'a2', 'a3']).pipe(batch(createAutosave(), { commit })));
    expect(commit.mock.calls.map(([, outputs]) => outputs as unknown)).toEqual([['a1', 'a3']]);
  });

  it('does not cancel the other partitions of an enclosing node', async () => {
    const autosave = fork(async ([record]: string[]) => record, {
      key: () => 'a',
      perKey: { whenBusy: 'keepLatest' },
    });
    expect(await collectValues(of(['a1', 'a2', 'a3']).pipe(parallel(autosave, { output: 'each' })))).toEqual([
      'a1',
      'a3',
    ]);
  });

  it('reaches no tryCatch', async () => {
    const handler = vi.fn();
    expect(await collectValues(of('a1', 'a2', 'a3').pipe(tryCatch(createAutosave(), handler)))).toEqual([
      'a1',
      'a3',
    ]);
    expect(handler).not.toHaveBeenCalled();
  });

  it('acknowledges a superseded output to a checkpoint', async () => {
    const store = memoryStore();
    const countStarts = async () => {
      const step = vi.fn(async ([record]: string[]) => record!);
      const checkpoint = durable({ store, key: 'edits', source: 'live' });
      const records = countStarts.hasRun ? [] : [['a1', 'a2', 'a3']];
      countStarts.hasRun = true;
      await collectValues(
        pull(records).pipe(parallel(step, { checkpoint, output: 'each' }), createAutosave()),
      );
      return step.mock.calls.length;
    };
    countStarts.hasRun = false;
    expect([await countStarts(), await countStarts()]).toEqual([3, 0]);
  });
});

describe('perKey.stopOnError', () => {
  const boom = new Error('boom');
  const perKey = { stopOnError: true };

  it('fails the later records of the key unstarted, after the first error', async () => {
    const step = vi.fn(async (record: string) => (record === 'a1' ? Promise.reject(boom) : record));
    const errorLog = vi.fn();
    expect(await collectValues(of('a1', 'a2', 'b1').pipe(fork(step, { key, perKey, errorLog })))).toEqual([
      'b1',
    ]);
    expect(step.mock.calls.map(([record]) => record)).toEqual(['a1', 'b1']);
    expect(errorLog.mock.calls.map(([error, record]) => [record, error] as unknown)).toEqual([
      ['a1', boom],
      ['a2', expect.objectContaining({ name: 'CancelledError', cause: boom })],
    ]);
  });

  it('rejects new sends until the monitor resets the key', async () => {
    const monitor = createMonitor();
    const step = (record: string) => (record === 'a1' ? Promise.reject(boom) : record);
    const { send } = start(fork(step, { key, perKey, monitor, onError: () => 'handled' }));
    await (
      await send('a1')
    ).result;
    await expect(send('a2')).rejects.toMatchObject({
      cause: boom,
      message: expect.stringContaining('resetKey') as unknown,
    });
    monitor.resetKey('a');
    expect(await (await send('a3')).result).toEqual(['a3']);
  });

  it('leaves no timer of maxWaitMs for the records that it fails', async () => {
    const clock = useVirtualClock();
    const node = fork(() => Promise.reject(boom), { key, perKey, maxWaitMs: 30, errorLog: () => {} });
    await collectValues(of('a1', 'a2').pipe(node));
    expect(clock.timers()).toBe(0);
  });

  it('waits for the last retry', async () => {
    const node = fork(
      (record: string, ctx) => (ctx.provenance.attempt === 1 ? Promise.reject(boom) : record),
      { key, perKey, retry: { count: 1 } },
    );
    expect(await collectValues(of('a1', 'a2').pipe(node))).toEqual(['a1', 'a2']);
  });

  it('stops the key while an asynchronous handler runs', async () => {
    const [manualStep, handler] = [new ManualStep<string>(), new ManualStep<string>()];
    const node = fork(manualStep.step, {
      key,
      perKey: { ...perKey, maxParallelTasks: 2 },
      onError: (_, record, ctx) => handler.step(record, ctx),
    });
    recordNotifications(of('a1', 'a2', 'a3').pipe(node));
    await manualStep.fail('a1', boom);
    await manualStep.finish('a2');
    expect([manualStep.started, handler.started]).toEqual([
      ['a1', 'a2'],
      ['a1', 'a3'],
    ]);
  });

  it('lets earlier records run when a later one is rejected', async () => {
    const manualStep = new ManualStep<string>();
    const errorLog = vi.fn();
    const source = new Subject<string>();
    recordNotifications(
      source.pipe(fork(manualStep.step, { key, perKey: { ...perKey, maxQueued: 1 }, errorLog })),
    );
    for (const record of ['a1', 'a2', 'a3']) source.next(record);
    await manualStep.finishAll();
    source.next('a4');
    expect(manualStep.started).toEqual(['a1', 'a2']);
    expect(errorLog.mock.calls.map(([error]) => (error as Error).name)).toEqual([
      'QueueFullError',
      'CancelledError',
    ]);
  });

  it('rejects a long backlog without recursion', async () => {
    const errorLog = vi.fn();
    await collectValues(
      range(0, 20_000).pipe(fork(() => Promise.reject(boom), { key: () => 'a', perKey, errorLog })),
    );
    expect(errorLog).toHaveBeenCalledTimes(20_000);
  });
});

describe('the definition of perKey', () => {
  it.each([
    [{ perKey: {} }, 'perKey needs key'],
    [{ key, perKey: { whenBusy: 'switch', maxQueued: 1 } }, 'remove perKey.maxQueued'],
    [{ key, perKey: { whenBusy: 'latest' } }, 'perKey.whenBusy must be "queue" or "keepLatest"'],
    [{ key, perKey: { concurrency: 2 } }, 'use maxParallelTasks'],
    [{ key, perKey: { rate: { limit: 1 } } }, 'perKey.rate.perMs must be'],
  ])('rejects %o', (options, message) => {
    const define = () => fork(String, options as never);
    expect(define).toThrow(DefinitionError);
    expect(define).toThrow(message);
  });
});
