import {
  createMonitor,
  DefinitionError,
  fork,
  InputError,
  mapBatches,
  pull,
  start,
  type BatchContext,
} from 'rx-activity';
import { NEVER, concat, of, range, Subject } from 'rxjs';
import { TestScheduler } from 'rxjs/testing';
import { describe, expect, it, vi } from 'vitest';
import {
  collectValues,
  createCounter,
  createRange,
  flushTasks,
  getCurrentValue,
  ManualStep,
  recordNotifications,
  RetentionTracker,
  trackPromise,
  useVirtualClock,
} from '../../support/index.ts';

const key = (record: string) => record[0];

describe('mapBatches', () => {
  it('calls the step with batches of maxSize, and emits each result alone', async () => {
    const step = vi.fn((records: number[]) => records.map((record) => record * 10));
    expect(await collectValues(range(1, 5).pipe(mapBatches(step, { maxSize: 2 })))).toEqual([
      10, 20, 30, 40, 50,
    ]);
    expect(step.mock.calls.map(([records]) => records)).toEqual([[1, 2], [3, 4], [5]]);
  });

  it('emits nothing for a step that returns nothing, or for an undefined result', async () => {
    expect(await collectValues(range(1, 3).pipe(mapBatches(async () => {}, { maxSize: 2 })))).toEqual([]);
    const node = mapBatches(() => [undefined, null, [3]], { maxSize: 3 });
    expect(await collectValues(range(1, 3).pipe(node))).toEqual([null, [3]]);
  });

  it('gathers the sends of one turn of the event loop, and gives each sender its own result', async () => {
    const step = vi.fn((records: number[]) => records.map((record) => -record));
    const { send } = start(mapBatches(step, { maxSize: 100 }));
    const branches = [await send(1), await send(2), await send(3)];
    expect(await Promise.all(branches.map(({ result }) => result))).toEqual([[-1], [-2], [-3]]);
    expect(await (await send(4)).result).toEqual([-4]);
    expect(step.mock.calls.map(([records]) => records)).toEqual([[1, 2, 3], [4]]);
  });

  it('keeps filling the open batch while every slot is busy, and makes senders wait once it is full', async () => {
    const manualStep = new ManualStep<number[]>();
    const { send } = start(mapBatches(manualStep.step, { maxSize: 2, maxParallelTasks: 1 }));
    const sends = [];
    for (const record of [1, 2, 3, 4]) {
      sends.push(trackPromise(send(record)));
      await flushTasks();
    }
    expect(sends.map(({ state }) => state)).toEqual(['resolved', 'resolved', 'resolved', 'pending']);
    await manualStep.finish([1]);
    expect(sends[3]!.state).toBe('resolved');
    await manualStep.finishAll();
    expect(manualStep.started).toEqual([[1], [2, 3], [4]]);
  });

  it('runs in the virtual time of TestScheduler', () => {
    const scheduler = new TestScheduler((actual, expected) => expect(actual).toEqual(expected));
    scheduler.run(({ cold, expectObservable }) => {
      const node = (maxDelayMs: number) =>
        mapBatches((records: string[]) => records.map(() => records.join('')), {
          maxSize: 2,
          maxDelayMs,
          scheduler,
        });
      const values = { x: 'ab', y: 'c', z: 'd' };
      expectObservable(cold('ab-----c----d|').pipe(node(3))).toBe('-(xx)-----y--(z|)', values);
      expectObservable(cold('c-(ab)-|').pipe(node(0))).toBe('y-(xx)-|', values);
    });
  });

  it('holds the slot of a batch until the next node has accepted its results', async () => {
    const manualStep = new ManualStep();
    const step = vi.fn((records: number[]) => records);
    recordNotifications(
      range(1, 6).pipe(
        mapBatches(step, { maxSize: 3, maxParallelTasks: 1 }),
        fork(manualStep.step, { maxParallelTasks: 1 }),
      ),
    );
    await manualStep.finish(1);
    expect(step).toHaveBeenCalledTimes(1);
    await manualStep.finish(2);
    expect(step).toHaveBeenCalledTimes(2);
    await manualStep.finishAll();
    expect(manualStep.started).toEqual([1, 2, 3, 4, 5, 6]);
  });

  it('gives the step the metadata and provenance of each record, and no metadata of its own', async () => {
    const manualStep = new ManualStep<string[], BatchContext>();
    const { send } = start(mapBatches(manualStep.step, { maxSize: 2, meta: (record) => ({ record }) }));
    await Promise.all([send('a', { meta: { tenant: 1 } }), send('b')]);
    await flushTasks();
    const { meta, records } = manualStep.ctx(['a', 'b']);
    expect(meta).toEqual({});
    expect(records).toMatchObject([
      { meta: { record: 'a', tenant: 1 }, provenance: { node: 'mapBatches', arrival: 0 } },
      { meta: { record: 'b' }, provenance: { node: 'mapBatches', arrival: 1 } },
    ]);
    expect(records[0]!.provenance.id).not.toBe(records[1]!.provenance.id);
  });

  it('has ctx.records for piped records', async () => {
    const node = mapBatches(
      (_: number[], { records }) => records.map(({ provenance }) => provenance.arrival),
      { maxSize: 2 },
    );
    expect(await collectValues(range(1, 5).pipe(node))).toEqual([0, 1, 2, 3, 4]);
  });

  it('is counted by a monitor in batches', async () => {
    const monitor = createMonitor();
    const manualStep = new ManualStep<number[]>();
    recordNotifications(
      range(1, 5).pipe(
        mapBatches(manualStep.step, { maxSize: 2, maxParallelTasks: 1, monitor, onError() {} }),
      ),
    );
    await manualStep.fail([1, 2], new Error('boom'));
    expect(getCurrentValue(monitor.stats$)).toMatchObject({
      waiting: 1,
      running: 1,
      completed: 0,
      failed: 1,
    });
    await manualStep.finishAll();
    expect(getCurrentValue(monitor.stats$)).toMatchObject({
      waiting: 0,
      running: 0,
      completed: 2,
      failed: 1,
    });
  });
});

describe('maxDelayMs', () => {
  async function* readEvery2Ms(clock: ReturnType<typeof useVirtualClock>, count: number, reads: number[]) {
    for (let record = 1; record <= count; record++) {
      reads.push(record);
      yield record;
      await clock.after(2);
    }
  }

  it('stops reading a timed source after two batches when the only slot is blocked', async () => {
    const clock = useVirtualClock();
    const manualStep = new ManualStep<number[]>();
    const reads: number[] = [];
    const node = mapBatches(manualStep.step, { maxSize: 20, maxDelayMs: 10, maxParallelTasks: 1 });
    recordNotifications(pull(readEvery2Ms(clock, Infinity, reads)).pipe(node));
    await clock.advance(1000);
    expect(manualStep.started).toEqual([[1, 2, 3, 4, 5]]);
    expect(reads).toHaveLength(25);
  });

  it('flushes three records of an idle source 10 ms after the first', async () => {
    const clock = useVirtualClock();
    const manualStep = new ManualStep<number[]>();
    const source = concat(pull(readEvery2Ms(clock, 3, [])), NEVER);
    recordNotifications(source.pipe(mapBatches(manualStep.step, { maxSize: 20, maxDelayMs: 10 })));
    await clock.advance(9);
    expect(manualStep.started).toEqual([]);
    await clock.advance(1);
    expect(manualStep.started).toEqual([[1, 2, 3]]);
  });

  it('counts from the first record of each batch', async () => {
    const clock = useVirtualClock();
    const starts: number[] = [];
    const source = new Subject<number>();
    recordNotifications(
      source.pipe(mapBatches(() => void starts.push(clock.now()), { maxSize: 2, maxDelayMs: 10 })),
    );
    source.next(1);
    await clock.advance(6);
    source.next(2);
    source.next(3);
    await clock.advance(20);
    expect(starts).toEqual([6, 16]);
    expect(clock.timers()).toBe(0);
  });

  it('does not delay completion, a drain, or what a drained run sends', async () => {
    const clock = useVirtualClock();
    const node = mapBatches((records: number[]) => records, { maxSize: 10, maxDelayMs: 60_000 });
    expect(await collectValues(of(1, 2).pipe(node))).toEqual([1, 2]);
    for (const target of [
      node,
      fork(async (record: number, { send }) => (await send(node, record)).result),
    ]) {
      const flow = start<number, unknown, unknown>(target);
      void flow.send(1);
      expect(await flow.drain()).toEqual({ completed: 1, failed: 0, dropped: 0 });
    }
    expect(clock.timers()).toBe(0);
  });

  it('leaves no timer and starts nothing after an unsubscription', async () => {
    const clock = useVirtualClock();
    const step = vi.fn();
    recordNotifications(
      concat(of(1), NEVER).pipe(mapBatches(step, { maxSize: 2, maxDelayMs: 10 })),
    ).unsubscribe();
    expect(clock.timers()).toBe(0);
    await clock.advance(10);
    expect(step).not.toHaveBeenCalled();
  });
});

describe('maxWeight', () => {
  const options = { maxSize: 100, maxWeight: 5, weight: (record: string) => record.length };

  it('caps a batch, and lets a heavier record go alone', async () => {
    const manualStep = new ManualStep<string[]>();
    recordNotifications(
      of('aa', 'bbb', 'c', 'dddddddd', 'ee', 'ffff').pipe(mapBatches(manualStep.step, options)),
    );
    await manualStep.finishAll();
    expect(manualStep.started).toEqual([['aa', 'bbb'], ['c'], ['dddddddd'], ['ee'], ['ffff']]);
  });

  it('bounds what pull reads ahead', async () => {
    const source = createCounter();
    const node = mapBatches(new ManualStep<number[]>().step, {
      maxSize: 100,
      maxWeight: 6,
      weight: () => 2,
      maxParallelTasks: 1,
    });
    recordNotifications(pull(source).pipe(node));
    await flushTasks();
    expect(source.reads).toBe(7);
  });
});

describe('key', () => {
  it('puts one key in a batch, and runs the batches of a key in order', async () => {
    const manualStep = new ManualStep<string[]>();
    recordNotifications(
      of('a1', 'b1', 'a2', 'a3', 'b2', 'a4', 'a5').pipe(mapBatches(manualStep.step, { maxSize: 2, key })),
    );
    await flushTasks();
    expect(manualStep.running).toEqual([
      ['a1', 'a2'],
      ['b1', 'b2'],
    ]);
    await manualStep.finishAll();
    expect(manualStep.started.slice(2)).toEqual([['a3', 'a4'], ['a5']]);
  });

  it('bounds what pull reads ahead by window, and does not wait for maxDelayMs when that is full', async () => {
    useVirtualClock();
    const source = createCounter();
    const manualStep = new ManualStep<number[]>();
    const options = { maxSize: 10, maxDelayMs: 60_000, maxParallelTasks: 2, window: 50 };
    recordNotifications(
      pull(source).pipe(mapBatches(manualStep.step, { ...options, key: (record) => record })),
    );
    await flushTasks();
    expect([manualStep.running, source.reads]).toEqual([[[1], [2]], 53]);
    await manualStep.finish([1]);
    expect([manualStep.running, source.reads]).toEqual([[[2], [3]], 54]);
  });

  it('retains neither idle keys nor records', async () => {
    const tracker = new RetentionTracker();
    const flow = start(mapBatches((_: object[]) => {}, { maxSize: 2, key: (record) => record }));
    for (let index = 0; index < 20; index++) void flow.send(tracker.track({}));
    await flushTasks();
    expect(await tracker.countRetained()).toBe(0);
    await flow.drain();
  });
});

describe("output: 'ordered'", () => {
  it('emits in the order of the records, across keys and with the results of onError', async () => {
    const manualStep = new ManualStep<string[]>();
    const node = mapBatches(manualStep.step, {
      maxSize: 2,
      key,
      output: 'ordered',
      onError: async (_, record) => `!${record}`,
    });
    const { values } = recordNotifications(of('a1', 'b1', 'c1', 'a2', 'b2').pipe(node));
    await manualStep.finish(['c1']);
    await manualStep.fail(['b1', 'b2'], new Error('boom'));
    expect(values).toEqual([]);
    await manualStep.finish(['a1', 'a2']);
    expect(values).toEqual(['a1', '!b1', 'c1', 'a2', '!b2']);
  });

  it('lets pull read at most window records ahead of the oldest unfinished one', async () => {
    const source = createCounter();
    const step = (records: number[]) => (records[0] === 1 ? new Promise<number[]>(() => {}) : records);
    recordNotifications(pull(source).pipe(mapBatches(step, { maxSize: 2, output: 'ordered', window: 10 })));
    await flushTasks();
    expect(source.reads).toBe(11);
  });

  it('does not wait for maxDelayMs when the oldest record has exhausted the window', async () => {
    useVirtualClock();
    const options = { maxSize: 2, maxDelayMs: 60_000, output: 'ordered', window: 4 } as const;
    const node = mapBatches((records: number[]) => records, { ...options, key: (record) => record === 1 });
    expect(await collectValues(pull(createRange(1, 20)).pipe(node))).toEqual(createRange(1, 20));
  });
});

describe('a wrong definition or result', () => {
  it.each([
    [{}, 'maxSize must be an integer of 1 or more'],
    [{ maxSize: 0 }, 'maxSize must be an integer of 1 or more'],
    [{ maxSize: 2, maxDelayMs: Infinity }, 'maxDelayMs must be a number of milliseconds'],
    [{ maxSize: 2, maxWeight: 5 }, 'maxWeight needs weight'],
    [{ maxSize: 2, weight: () => 1 }, 'weight needs maxWeight'],
    [{ maxSize: 2, maxDelayMs: 10, maxWaitMs: 10 }, 'set it above maxDelayMs'],
    [{ maxSize: 2, perKey: {} }, 'perKey needs key'],
    [{ maxSize: 2, key, perKey: { whenBusy: 'switch' } }, 'use fork'],
    [{ maxSize: 2, priority: () => 1, output: 'ordered' }, "use output 'each'"],
    [{ maxSize: 2, concurrency: 2 }, 'use maxParallelTasks'],
  ])('rejects the options %o', (options, message) => {
    const define = () => mapBatches(() => {}, options as never);
    expect(define).toThrow(DefinitionError);
    expect(define).toThrow(message);
  });

  it.each([
    [[1], 'an array of 1'],
    [{ rowCount: 2 }, 'an object'],
  ])('fails every record, without a retry, if the step returns %o', async (result, actual) => {
    const step = vi.fn(async () => result as never[]);
    const node = mapBatches(step, { maxSize: 2, retry: { count: 2 }, onError: (error) => error });
    const message = `mapBatches: the step must return nothing or an array of 2, one result for each record, but it returned ${actual}`;
    expect(await collectValues(of(1, 2).pipe(node))).toEqual([
      new InputError(message),
      new InputError(message),
    ]);
    expect(step).toHaveBeenCalledTimes(1);
  });
});

describe('a stopped mapBatches', () => {
  it('leaves no timer while a step ignores its signal', async () => {
    const clock = useVirtualClock();
    const step = () => new Promise<void>(() => {});
    const subscription = concat(of(1, 2), NEVER)
      .pipe(mapBatches(step, { maxSize: 2, maxDelayMs: 60_000 }))
      .subscribe();
    await clock.advance(0);
    subscription.unsubscribe();
    expect(vi.getTimerCount()).toBe(0);
  });
});
