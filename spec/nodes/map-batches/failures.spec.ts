import {
  DeadlockError,
  DefinitionError,
  fork,
  mapBatches,
  pull,
  QueueFullError,
  RunTimeoutError,
  SlotTimeoutError,
  start,
  tryCatch,
  type BatchContext,
  type Context,
  type ForkNode,
} from 'rx-activity';
import { of, range, Subject } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import {
  captureConsoleErrors,
  collectValues,
  createCounter,
  createDeferred,
  createRange,
  flushTasks,
  ManualStep,
  recordNotifications,
  throwValue,
  trackPromise,
  useVirtualClock,
  waitUntilAborted,
} from '../../support/index.ts';

const boom = new Error('boom');
const failEven = (records: number[]) => records.map((record) => (record % 2 === 0 ? boom : record));

describe('a failure in mapBatches', () => {
  it('fails only the record whose result is an Error, without a retry', async () => {
    const step = vi.fn(failEven);
    const node = mapBatches(step, { maxSize: 3, retry: { count: 1 }, onError: (_, record) => -record });
    expect(await collectValues(range(1, 3).pipe(node))).toEqual([1, -2, 3]);
    expect(step).toHaveBeenCalledTimes(1);
  });

  it('fails every record of a step that throws, each with its own metadata and provenance', async () => {
    const node = tryCatch(
      mapBatches((_: number[]) => throwValue(boom), { maxSize: 2, meta: (record) => ({ record }) }),
      (error, record, { meta, provenance }) => [error, record, meta, provenance.arrival],
    );
    expect(await collectValues(of(7, 8).pipe(node))).toEqual([
      [boom, 7, { record: 7 }, 0],
      [boom, 8, { record: 8 }, 1],
    ]);
  });

  it('reaches the tryCatch of each record, when records of several share a batch', async () => {
    const step = vi.fn((_: string[]) => throwValue(boom));
    const shared = mapBatches(step, { maxSize: 2 });
    const createScope = (name: string) => tryCatch(shared, (_, record) => `${name} caught ${record}`);
    const scopes = [createScope('first'), createScope('second')].map((scope) => fork(scope));
    const node = fork(async (index: number, { send }) => (await send(scopes[index]!, `${index}`)).result);
    expect(await collectValues(of(0, 1).pipe(node))).toEqual([['first caught 0'], ['second caught 1']]);
    expect(step).toHaveBeenCalledTimes(1);
  });

  it('goes to errorLog once for each record, and without one fails the stream at its end', async () => {
    const errorLog = vi.fn<(error: unknown, record: unknown) => void>();
    expect(await collectValues(range(1, 4).pipe(mapBatches(failEven, { maxSize: 4, errorLog })))).toEqual([
      1, 3,
    ]);
    expect(errorLog.mock.calls.map(([, record]) => record)).toEqual([2, 4]);
    captureConsoleErrors();
    await expect(collectValues(range(1, 4).pipe(mapBatches(failEven, { maxSize: 4 })))).rejects.toMatchObject(
      { count: 2 },
    );
  });

  it('rejects only the sendRequest of its record', async () => {
    const consoleErrors = captureConsoleErrors();
    const flow = start(mapBatches(failEven, { maxSize: 10 }));
    expect(await Promise.allSettled([1, 2, 3].map((record) => flow.sendRequest(record)))).toMatchObject([
      { value: 1 },
      { reason: boom },
      { value: 3 },
    ]);
    expect(await flow.drain()).toEqual({ completed: 2, failed: 1, dropped: 0 });
    expect(consoleErrors).toEqual([]);
  });

  it('holds the slot while its handlers run, one at a time', async () => {
    const handler = new ManualStep();
    const step = vi.fn((_: number[]) => throwValue(boom));
    const node = mapBatches(step, {
      maxSize: 2,
      maxParallelTasks: 1,
      onError: (_, record, ctx) => handler.step(record, ctx),
    });
    const { values } = recordNotifications(range(1, 4).pipe(node));
    await handler.finish(1);
    expect([handler.running, step.mock.calls.length]).toEqual([[2], 1]);
    await handler.finishAll();
    expect([values, handler.peak]).toEqual([[1, 2, 3, 4], 1]);
  });

  it.each(['weight', 'key', 'priority', 'meta', 'id'])(
    'of the option %s fails that record alone',
    async (option) => {
      const getValue = (record: number) =>
        record === 2 ? throwValue(boom) : ({ meta: {}, id: record }[option] ?? 1);
      const step = vi.fn((records: number[]) => records);
      const options = {
        maxSize: 3,
        maxWeight: 10,
        weight: () => 1,
        [option]: getValue,
        onError: (error: unknown) => error,
      };
      expect(await collectValues(range(1, 3).pipe(mapBatches(step, options)))).toEqual([boom, 1, 3]);
      expect(step).toHaveBeenCalledTimes(1);
    },
  );

  it.each([-1, NaN, '3', Promise.resolve(1)])(
    'rejects the send of a record whose weight is %o',
    async (weight) => {
      const { send } = start(
        mapBatches(() => {}, { maxSize: 2, maxWeight: 5, weight: () => weight as number }),
      );
      await expect(send(1)).rejects.toThrow(DefinitionError);
    },
  );
});

describe('retry and timeoutMs', () => {
  it('give each attempt the same records, even if the step has modified the array', async () => {
    const clock = useVirtualClock();
    const attempts: unknown[] = [];
    const step = (records: number[], ctx: BatchContext) => {
      attempts.push([records.splice(0), ctx.records[0]!.provenance.attempt]);
      if (attempts.length === 1) throw boom;
    };
    const { send } = start(
      mapBatches(step, { maxSize: 5, maxParallelTasks: 1, retry: { count: 1, delayMs: 10 } }),
    );
    await Promise.all([send(1), send(2)]);
    await clock.advance(5);
    await send(3);
    await clock.advance(5);
    expect(attempts).toEqual([
      [[1, 2], 1],
      [[1, 2], 2],
      [[3], 1],
    ]);
  });

  it('fail every record of a batch that takes too long', async () => {
    const clock = useVirtualClock();
    const node = mapBatches((_: number[], { signal }) => waitUntilAborted(signal), {
      maxSize: 2,
      timeoutMs: 10,
      onError: (error) => error,
    });
    const { values } = recordNotifications(of(1, 2).pipe(node));
    await clock.advance(10);
    expect(values).toEqual([expect.any(RunTimeoutError), expect.any(RunTimeoutError)]);
  });

  it('let another batch run during the delay with releaseSlot', async () => {
    const clock = useVirtualClock();
    const step = (records: number[], { provenance }: BatchContext) =>
      records[0] === 1 && provenance.attempt === 1 ? throwValue(boom) : records;
    const retry = { count: 1, delayMs: 10, releaseSlot: true };
    const { values } = recordNotifications(
      range(1, 4).pipe(mapBatches(step, { maxSize: 2, maxParallelTasks: 1, retry })),
    );
    await clock.advance(10);
    expect(values).toEqual([3, 4, 1, 2]);
  });
});

describe('cancelling a record', () => {
  function startWithControllers(maxSize: number) {
    const manualStep = new ManualStep<number[], BatchContext>();
    const flow = start(mapBatches(manualStep.step, { maxSize, maxParallelTasks: 1 }));
    const send = (record: number) => {
      const controller = new AbortController();
      return Object.assign(trackPromise(flow.sendRequest(record, { signal: controller.signal })), {
        cancel: () => controller.abort(boom),
      });
    };
    return { manualStep, flow, send };
  }

  it('removes it from a batch that has not started, and drops a batch that becomes empty', async () => {
    const { manualStep, flow, send } = startWithControllers(2);
    const requests = createRange(1, 7).map(send);
    for (const index of [0, 2, 3, 6]) requests[index]!.cancel();
    await manualStep.finishAll();
    expect(manualStep.started).toEqual([[2], [5, 6]]);
    expect(await flow.drain()).toEqual({ completed: 3, failed: 0, dropped: 4 });
  });

  it('discards its result without aborting a running batch', async () => {
    const { manualStep, flow, send } = startWithControllers(2);
    const { values } = recordNotifications(flow.output$);
    const [first, second] = [send(1), send(2)];
    await flushTasks();
    first.cancel();
    await flushTasks();
    expect([first.state, manualStep.ctx([1, 2]).signal.aborted]).toEqual(['rejected', false]);
    await manualStep.finishAll();
    expect([second.state, values]).toEqual(['resolved', [2]]);
  });

  it('aborts a running batch with its last record', async () => {
    const { manualStep, flow, send } = startWithControllers(2);
    const requests = [send(1), send(2)];
    await flushTasks();
    for (const request of requests) request.cancel();
    expect(manualStep.ctx([1, 2]).signal.reason).toBe(boom);
    await manualStep.finishAll();
    expect(await flow.drain()).toEqual({ completed: 0, failed: 0, dropped: 2 });
  });

  it('happens to every record when the flow is stopped', async () => {
    const { manualStep, flow, send } = startWithControllers(2);
    const requests = createRange(1, 5).map(send);
    await flushTasks();
    requests.push(send(6), send(7));
    flow.stop();
    await flushTasks();
    expect(new Set(requests.map(({ state }) => state))).toEqual(new Set(['rejected']));
    expect([manualStep.started, manualStep.ctx([1, 2]).signal.aborted]).toEqual([[[1, 2]], true]);
  });
});

describe('overload', () => {
  it.each([
    ['reject', [6, 7], [[1, 2], [3, 4], [5]]],
    ['dropOldest', [3, 4], [[1, 2], [5, 6], [7]]],
  ] as const)("counts maxQueued in records, with overflow '%s'", async (overflow, rejected, batches) => {
    const manualStep = new ManualStep<number[]>();
    const onError = vi.fn<(error: unknown, record: unknown) => void>();
    recordNotifications(
      range(1, 7).pipe(
        mapBatches(manualStep.step, { maxSize: 2, maxParallelTasks: 1, maxQueued: 3, overflow, onError }),
      ),
    );
    await manualStep.finishAll();
    expect(onError.mock.calls.map(([error, record]) => error instanceof QueueFullError && record)).toEqual(
      rejected,
    );
    expect(manualStep.started).toEqual(batches);
  });

  it('does not count the records that gather for a free slot, and rejects the send of one that does not fit', async () => {
    const manualStep = new ManualStep<number[]>();
    const { send } = start(mapBatches(manualStep.step, { maxSize: 10, maxParallelTasks: 1, maxQueued: 0 }));
    await Promise.all([send(1), send(2), send(3)]);
    await flushTasks();
    await expect(send(4)).rejects.toThrow(QueueFullError);
    expect(manualStep.started).toEqual([[1, 2, 3]]);
  });

  it.each([
    { maxQueued: 2 },
    { maxQueued: 2, key: (record: number) => record % 7 },
    { key: (record: number) => record % 2, perKey: { maxQueued: 1 } },
  ])('is never caused by pull, with %o', async (options) => {
    const node = mapBatches(async (records: number[]) => records, {
      maxSize: 5,
      maxParallelTasks: 2,
      ...options,
    });
    expect(await collectValues(pull(createCounter(200)).pipe(node))).toHaveLength(200);
  });

  it('counts perKey.maxQueued in the records of one key', async () => {
    const manualStep = new ManualStep<string[]>();
    const onError = vi.fn<(error: unknown, record: unknown) => void>();
    const node = mapBatches(manualStep.step, {
      maxSize: 2,
      key: (record) => record[0],
      perKey: { maxQueued: 1 },
      onError,
    });
    recordNotifications(of('a1', 'a2', 'a3', 'a4', 'b1').pipe(node));
    await manualStep.finishAll();
    expect(onError.mock.calls.map(([, record]) => record)).toEqual(['a4']);
    expect(manualStep.started.flat().toSorted()).toEqual(['a1', 'a2', 'a3', 'b1']);
  });

  it('fails each record that has waited maxWaitMs for a slot', async () => {
    const clock = useVirtualClock();
    const manualStep = new ManualStep<number[]>();
    const flow = start(mapBatches(manualStep.step, { maxSize: 5, maxParallelTasks: 1, maxWaitMs: 10 }));
    const requests = [];
    for (const record of [1, 2, 3]) {
      requests.push(flow.sendRequest(record).catch((error: unknown) => error));
      await clock.advance(6);
    }
    await manualStep.finishAll();
    expect(await Promise.all(requests)).toEqual([1, expect.any(SlotTimeoutError), 3]);
    expect(clock.timers()).toBe(0);
  });
});

describe('a step that sends to its own node', () => {
  it('adds records to later batches', async () => {
    const node: ForkNode<number, number> = mapBatches(
      async (records: number[], { send }) => {
        for (const record of records)
          if (record < 4) await Promise.all([send(node, record * 2), send(node, record * 2 + 1)]);
        return records;
      },
      { maxSize: 2, maxParallelTasks: 1 },
    );
    expect(await collectValues(of(1).pipe(node))).toEqual(createRange(1, 7));
  });

  it('detects a second deadlock whose record joins the batch of the first', async () => {
    const clock = useVirtualClock();
    const errors: unknown[] = [];
    const source = new Subject<number>();
    const node: ForkNode<number, number> = mapBatches(
      async (records: number[], { send }) => {
        if (records[0] === 1) for (const record of [2, 3, 4]) source.next(record);
        try {
          if (records[0]! <= 2) await (await send(node, 100)).result;
        } catch (error) {
          errors.push(error);
        }
        return records;
      },
      { maxSize: 3, maxDelayMs: 10, maxParallelTasks: 1 },
    );
    const output = recordNotifications(source.pipe(node));
    source.next(1);
    await clock.advance(15);
    source.next(5);
    source.complete();
    await clock.advance(5000);
    expect([errors, output.state]).toEqual([
      [expect.any(DeadlockError), expect.any(DeadlockError)],
      'completed',
    ]);
  });

  it.each([false, true])(
    'detects a cycle through a record that is not the oldest of its batch (from another node: %s)',
    async (isOtherNode) => {
      const clock = useVirtualClock();
      const errors: unknown[] = [];
      const awaitResult = async (target: ForkNode<number, unknown>, input: number, { send }: Context) => {
        try {
          await (
            await send(target, input)
          ).result;
        } catch (error) {
          errors.push(error);
        }
      };
      // Input 1 awaits record 100, whose batch awaits input 200, for which there is no slot.
      const single: ForkNode<number, unknown> = fork(
        (input: number, ctx) => input === 1 && awaitResult(batched, 100, ctx),
        { maxParallelTasks: 1 },
      );
      const batched: ForkNode<number, unknown> = mapBatches(
        async ([first]: number[], ctx) => {
          if (first === 1) await awaitResult(batched, 100, ctx);
          if (first === 2) await awaitResult(isOtherNode ? single : batched, 200, ctx);
        },
        {
          maxSize: 2,
          maxParallelTasks: 2,
          key: (record) => record === 1,
          perKey: { maxParallelTasks: 2 },
          maxDelayMs: 10,
        },
      );
      const flow = start(
        fork((input: number, { send }) => void send(input === 1 && isOtherNode ? single : batched, input)),
      );
      await flow.send(isOtherNode ? 2 : 1);
      await clock.advance(5);
      await flow.send(isOtherNode ? 1 : 2);
      await clock.advance(5000);
      expect(errors).toContainEqual(expect.any(DeadlockError));
      await flow.drain();
    },
  );

  it('detects a cycle through a retry that has released its slot', async () => {
    const clock = useVirtualClock();
    const errors: unknown[] = [];
    const node: ForkNode<string, unknown> = mapBatches(
      async ([record]: string[], { send }) => {
        if (record === 'child') throw new Error('unavailable');
        try {
          await (
            await send(node, 'child')
          ).result;
        } catch (error) {
          errors.push(error);
        }
      },
      {
        maxSize: 1,
        maxParallelTasks: 2,
        retry: { count: 1, delayMs: 10, releaseSlot: true },
        onError: () => {},
      },
    );
    const source = new Subject<string>();
    recordNotifications(source.pipe(node));
    source.next('parent');
    await clock.advance(5);
    source.next('parent');
    await clock.advance(5000);
    expect(errors).toEqual([expect.any(DeadlockError), expect.any(DeadlockError)]);
  });

  it('fails with DeadlockError if it awaits a result that needs its slot', async () => {
    const clock = useVirtualClock();
    const failure = createDeferred<unknown>();
    const node: ForkNode<number, number> = mapBatches(
      async (records: number[], { send }) =>
        records[0] === 1 ? await (await send(node, 2)).result : records,
      { maxSize: 2, maxParallelTasks: 1, onError: failure.resolve },
    );
    recordNotifications(of(1).pipe(node));
    await clock.advance(0);
    await clock.advance(1000);
    expect(await failure.promise).toBeInstanceOf(DeadlockError);
  });
});
