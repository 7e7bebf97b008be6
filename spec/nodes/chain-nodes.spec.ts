import {
  batch,
  chainNodes,
  DefinitionError,
  fork,
  iterative,
  mapBatches,
  parallel,
  pull,
  start,
  transaction,
  tryCatch,
  type Context,
} from 'rx-activity';
import { durable, memoryStore } from 'rx-activity/checkpoint';
import { activity, outputPin, token } from 'rx-activity/graph';
import { map, of, range } from 'rxjs';
import { TestScheduler } from 'rxjs/testing';
import { describe, expect, it, vi } from 'vitest';
import {
  captureConsoleErrors,
  collectValues,
  createRange,
  flushTasks,
  ManualStep,
  RecordingDatabase,
  recordNotifications,
  throwValue,
  trackPromise,
  useVirtualClock,
  waitUntilAborted,
} from '../support/index.ts';

const boom = new Error('boom');
const increment = fork((value: number) => value + 1, { maxParallelTasks: 1 });
const failOn = (failing: number) => (value: number) => {
  if (value === failing) throw boom;
  return value;
};

describe('chainNodes', () => {
  it('passes each output of a stage to the next', async () => {
    const node = chainNodes(
      fork((value: number) => of(value, -value)),
      increment,
      fork(String),
    );
    expect(await collectValues(of(1, 2).pipe(node))).toEqual(['2', '0', '3', '-1']);
  });

  it('resolves a send when the first fork has a slot, with a branch of the last outputs', async () => {
    const manualStep = new ManualStep();
    const branch = await start(
      chainNodes(
        fork((value: number) => of(value, value + 1)),
        fork(manualStep.step),
      ),
    ).send(1);
    const result = trackPromise(branch.result);
    await manualStep.finish(2);
    expect(result.state).toBe('pending');
    await manualStep.finish(1);
    expect(await branch.result).toEqual([2, 1]);
  });

  it('resolves a send to stages without a fork with the last outputs', async () => {
    const double = parallel((chunk: number[]) => chunk[0]! * 2);
    const sum = tryCatch((values: number[]) => values.reduce((total, value) => total + value), throwValue);
    expect(
      await start(
        chainNodes(
          double,
          iterative((chunk: number[]) => chunk[0]! + 1),
          sum,
        ),
      ).send([1, 2]),
    ).toEqual([8]);
  });

  it('is the body of a node, and a stage of a chain', async () => {
    const pair = chainNodes(increment, increment);
    expect(await collectValues(of(0, 10).pipe(fork(pair)))).toEqual([2, 12]);
    expect(await collectValues(pull(createRange(1, 20)).pipe(chainNodes(pair, pair)))).toEqual(
      createRange(5, 24),
    );
  });

  it('does not deadlock on a node that is inside two stages', async () => {
    const node = chainNodes(tryCatch(increment, throwValue), tryCatch(increment, throwValue));
    expect(await collectValues(pull(createRange(1, 5)).pipe(node))).toEqual(createRange(3, 7));
  });

  it('takes the inputs that a later stage sends to the chain', async () => {
    const visit = (depth: number, { send }: Context) =>
      depth < 4 ? send(node, depth).then(() => depth) : depth;
    const node: typeof increment = chainNodes(increment, fork(visit, { maxParallelTasks: 1 }));
    expect(await collectValues(of(0).pipe(node))).toEqual([1, 2, 3, 4]);
  });

  it('passes on the outputs of what a stage sends to itself', async () => {
    const countDown: typeof increment = fork(async (value: number, { send }) => {
      if (value > 1) await send(countDown, value - 1);
      return value;
    });
    const { result } = await start(chainNodes(countDown, increment)).send(3);
    expect((await result).toSorted()).toEqual([2, 3, 4]);
  });

  it('passes on the one aggregate of a stage whose inputs have interleaved', async () => {
    const manualStep = new ManualStep<number[]>();
    const collect = parallel(manualStep.step, { interleave: true });
    const wrap = fork((value: number) => [value]);
    const node = chainNodes(
      wrap,
      collect,
      fork((chunks) => chunks.flat().join()),
    );
    const result = recordNotifications(range(1, 3).pipe(node));
    await manualStep.finishAll();
    expect([result.values, result.state]).toEqual([['1,2,3'], 'completed']);
  });

  it('takes graphs as stages', async () => {
    const Amount = token<number>('Amount');
    const doubling = activity('doubling', (a) =>
      a
        .inputPin(Amount, (n) => n.flow('double'))
        .action(
          'double',
          (c) => c.output(Amount, c.tokens(Amount)[0]! * 2),
          (n) => n.flow(Amount, outputPin(Amount)),
        )
        .outputPin(Amount),
    );
    const wrap = fork((amount: ReturnType<typeof Amount.of>) => [amount]);
    const node = chainNodes(doubling, wrap, doubling);
    expect(await collectValues(of([Amount.of(1)]).pipe(node))).toEqual([Amount.of(4)]);
  });

  it('gives a stage without a queue one input at a time', async () => {
    const manualStep = new ManualStep();
    const { values } = recordNotifications(
      range(1, 3).pipe(
        chainNodes(
          fork((value: number) => value),
          tryCatch(manualStep.step, throwValue),
        ),
      ),
    );
    await manualStep.finishAll();
    expect([values, manualStep.peak]).toEqual([[1, 2, 3], 1]);
  });

  it('runs in the virtual time of TestScheduler', () => {
    const scheduler = new TestScheduler((actual, expected) => expect(actual).toEqual(expected));
    scheduler.run(({ cold, expectObservable }) => {
      const delay = fork((value: string) => cold('--(x|)', { x: value }), { scheduler });
      expectObservable(cold('ab|').pipe(chainNodes(delay, delay))).toBe('----a(b|)');
    });
  });

  it.each([
    [[], 'there are no stages'],
    [[increment, map(String)], 'stage 2 must be a node, such as fork(step)'],
  ])('rejects the stages %o', (stages, message) => {
    const define = () => chainNodes(...(stages as [never]));
    expect(define).toThrow(DefinitionError);
    expect(define).toThrow(message);
  });
});

describe('what passes from stage to stage', () => {
  const mark = (value: number, { updateMeta }: Context) => {
    updateMeta((draft) => void (draft.seen = value));
    return Promise.resolve(value);
  };
  const readContext = fork((_: number, { meta, provenance }) => ({ meta, provenance }));

  it.each([
    ['a fork', {}],
    ['a fork with ordered output', { output: 'ordered' }],
    ['a fork with a retry and a timeout', { retry: { count: 1 }, timeoutMs: 60_000 }],
  ] as const)('is the metadata and provenance of the run of %s', async (_, options) => {
    const { send } = start(chainNodes(fork(mark, { ...options, name: 'first' }), readContext));
    const branches = await Promise.all([send(1, { meta: { tenant: 'a' } }), send(2)]);
    const [first, second] = (await Promise.all(branches.map(({ result }) => result))).flat();
    expect([first!.meta, second!.meta]).toEqual([{ tenant: 'a', seen: 1 }, { seen: 2 }]);
    expect(second!.provenance.parent).toMatchObject({ node: 'first', arrival: 1 });
    expect(second!.provenance.id).toBe(`${second!.provenance.parent!.id}/0`);
  });

  it.each(['each', 'ordered'] as const)(
    "is each record's own after mapBatches with output '%s'",
    async (output) => {
      const node = chainNodes(
        fork(mark),
        mapBatches((records: number[]) => records, { maxSize: 2, output }),
        readContext,
      );
      expect(await collectValues(of(1, 2).pipe(node))).toMatchObject([
        {
          meta: { seen: 1 },
          provenance: { parent: { node: 'mapBatches', arrival: 0, parent: { node: 'fork' } } },
        },
        { meta: { seen: 2 }, provenance: { parent: { node: 'mapBatches', arrival: 1 } } },
      ]);
    },
  );
});

describe('backpressure in a chain', () => {
  it('passes from the last stage to pull', async () => {
    let readCount = 0;
    const manualStep = new ManualStep();
    const source = createRange(1, 100)
      .values()
      .map((value) => (readCount++, value));
    recordNotifications(
      pull(source).pipe(chainNodes(increment, increment, fork(manualStep.step, { maxParallelTasks: 1 }))),
    );
    await flushTasks();
    expect(readCount).toBe(4);
    await manualStep.finish(3);
    expect(readCount).toBe(5);
  });

  it('passes from the last stage to a sender', async () => {
    const manualStep = new ManualStep();
    const { send } = start(chainNodes(increment, fork(manualStep.step, { maxParallelTasks: 1 })));
    const sends = [1, 2, 3].map((value) => trackPromise(send(value)));
    await flushTasks();
    expect(sends.map(({ state }) => state)).toEqual(['resolved', 'resolved', 'pending']);
    await manualStep.finish(2);
    expect(sends[2]!.state).toBe('resolved');
  });

  it('fills the batches of mapBatches after the source has completed, and flushes the last at once', async () => {
    const clock = useVirtualClock();
    const manualStep = new ManualStep<number[]>();
    const slow = fork((value: number) => clock.after(10, value), { maxParallelTasks: 1 });
    recordNotifications(
      range(1, 5).pipe(chainNodes(slow, mapBatches(manualStep.step, { maxSize: 3, maxDelayMs: 60_000 }))),
    );
    await clock.advance(50);
    expect(manualStep.started).toEqual([
      [1, 2, 3],
      [4, 5],
    ]);
  });
});

describe('cancelling an input of a chain', () => {
  it('aborts it in a later stage, and no other input', async () => {
    const manualStep = new ManualStep();
    const flow = start(chainNodes(increment, fork(manualStep.step)));
    const controller = new AbortController();
    const [branch] = await Promise.all([flow.send(1, { signal: controller.signal }), flow.send(2)]);
    await flushTasks();
    controller.abort(boom);
    await expect(branch.result).rejects.toBe(boom);
    expect([manualStep.ctx(2).signal.aborted, manualStep.ctx(3).signal.aborted]).toEqual([true, false]);
    await manualStep.finishAll();
    expect(await flow.drain()).toEqual({ completed: 1, failed: 0, dropped: 1 });
  });

  it.each([
    ['a fork', (step: ManualStep['step']) => fork(step, { maxParallelTasks: 1 })],
    ['a stage without a queue', (step: ManualStep['step']) => tryCatch(step, throwValue)],
  ])('withdraws it while it waits for %s', async (_, createStage) => {
    const manualStep = new ManualStep();
    const flow = start(
      chainNodes(
        fork((value: number) => value + 1),
        createStage(manualStep.step) as typeof increment,
      ),
    );
    const controller = new AbortController();
    await Promise.all([flow.send(1), flow.send(2, { signal: controller.signal })]);
    await flushTasks();
    controller.abort();
    void flow.send(3);
    await manualStep.finishAll();
    expect(manualStep.started).toEqual([2, 4]);
    expect(await flow.drain()).toEqual({ completed: 2, failed: 0, dropped: 1 });
  });

  it('aborts every stage when the flow is stopped', async () => {
    const flow = start(
      chainNodes(
        increment,
        fork((_: number, { signal }) => waitUntilAborted(signal)),
      ),
    );
    const { result } = await flow.send(1);
    await flushTasks();
    flow.stop();
    await expect(result).rejects.toMatchObject({ name: 'FlowClosedError' });
  });
});

describe('errors in a chain', () => {
  const laterStages = [
    ['a fork', fork(failOn(2))],
    ['a stage that has a caller', tryCatch(failOn(2), throwValue) as unknown as typeof increment],
  ] as const;

  it.each(laterStages)('reject the result, and are not also reported, from %s', async (_, stage) => {
    const consoleErrors = captureConsoleErrors();
    const flow = start(chainNodes(increment, stage));
    await expect((await flow.send(1)).result).rejects.toBe(boom);
    expect(await (await flow.send(2)).result).toEqual([3]);
    expect(await flow.drain()).toEqual({ completed: 1, failed: 1, dropped: 0 });
    expect(consoleErrors).toEqual([]);
  });

  it.each(laterStages)('reach a tryCatch, whose result skips the later stages, from %s', async (_, stage) => {
    const node = tryCatch(chainNodes(increment, stage, increment), (_error, input) => `failed ${input}`);
    expect(await collectValues(of(1, 2).pipe(node))).toEqual(['failed 2', 4]);
  });

  it.each(laterStages)('fail a pipe that has no handler, from %s', async (_, stage) => {
    captureConsoleErrors();
    await expect(collectValues(of(1, 2).pipe(chainNodes(increment, stage)))).rejects.toThrow('boom');
  });

  it('are each reported if one input has several', async () => {
    const consoleErrors = captureConsoleErrors();
    const flow = start(
      chainNodes(
        fork(() => of(1, 2)),
        fork((value: number) => Promise.reject(new Error(`${value}`))),
      ),
    );
    await expect((await flow.send(0)).result).rejects.toThrow('1');
    await flow.drain();
    expect(consoleErrors).toEqual([new Error('2')]);
  });

  it('reject the send if no fork lies before them, and cancel the earlier stage', async () => {
    const started: number[] = [];
    const first = iterative(async ([value]: number[]) => (started.push(value!), value!), { output: 'each' });
    const flow = start(chainNodes(first, tryCatch(failOn(2), throwValue)));
    await expect(flow.send([1, 2, 3, 4])).rejects.toBe(boom);
    expect(started).toEqual([1, 2]);
    expect(await flow.send([5])).toEqual([5]);
  });
});

describe('a chain in a scope', () => {
  it('delays the commit of a batch until its last stage has ended', async () => {
    const manualStep = new ManualStep();
    const commit = vi.fn();
    recordNotifications(of([1, 2]).pipe(batch(chainNodes(increment, fork(manualStep.step)), { commit })));
    await manualStep.finish(3);
    expect(commit).not.toHaveBeenCalled();
    await manualStep.finish(2);
    expect(commit).toHaveBeenCalledExactlyOnceWith([1, 2], [2, 3], [1, 2]);
  });

  it('runs the stages before its first fork in a transaction, and no later one', async () => {
    const db = new RecordingDatabase();
    const createStage = () =>
      tryCatch(
        async (value: number, ctx) => (db.log.push(`handle ${ctx.transaction !== undefined}`), value),
        throwValue,
      );
    const delay = fork((value: number) => flushTasks().then(() => value));
    await collectValues(
      of(1).pipe(transaction(db, chainNodes(createStage(), createStage(), delay, createStage()))),
    );
    expect(db.log).toEqual(['begin 1', 'handle true', 'handle true', 'commit 1', 'handle false']);
  });

  it('rolls a transaction back when a later stage fails', async () => {
    const db = new RecordingDatabase();
    const node = transaction(
      db,
      chainNodes(tryCatch(failOn(0), throwValue), tryCatch(failOn(1), throwValue)),
    );
    await expect(start(node).send(1)).rejects.toBe(boom);
    expect(db.log).toEqual(['begin 1', 'rollback 1']);
  });
});

describe('the controls of a started chain', () => {
  it('resolve sendRequest with the last output, and reject it with the error of any stage', async () => {
    const consoleErrors = captureConsoleErrors();
    const { sendRequest } = start(
      chainNodes(
        fork((value: number) => of(0, value)),
        fork(failOn(2)),
        increment,
      ),
    );
    expect(await sendRequest(1)).toBe(2);
    await expect(sendRequest(2)).rejects.toBe(boom);
    expect(consoleErrors).toEqual([]);
  });

  it("give every stage send's id, without taking the outputs of one input for duplicates", async () => {
    const last = fork((value: number, { provenance }) => `${provenance.inputId} ${value}`, {
      dedupeMs: 1000,
    });
    const { send } = start(
      chainNodes(
        fork((_: number) => of(1, 2)),
        last,
      ),
    );
    const branches = await Promise.all([send(0, { id: 'job' }), send(0, { id: 'job' })]);
    for (const { result } of branches) expect(await result).toEqual(['job 1', 'job 2']);
  });

  it("give a duplicate of the first stage the chain's result, and not that stage's output", async () => {
    const { sendRequest } = start(
      chainNodes(
        fork((value: number) => value, { id: (value) => value }),
        increment,
      ),
    );
    expect(await Promise.all([sendRequest(1), sendRequest(1)])).toEqual([2, 2]);
  });

  it("apply send's priority and setPriority in a later stage", async () => {
    const [first, last] = [new ManualStep<string>(), new ManualStep<string>()];
    const flow = start(chainNodes(fork(first.step), fork(last.step, { maxParallelTasks: 1 })));
    for (const id of ['a', 'b', 'c', 'd', 'e'])
      void flow.send(id, { id, priority: id === 'c' ? 1 : undefined });
    await first.finish('a', 'b', 'c', 'd');
    flow.setPriority('d', 2);
    flow.setPriority('e', 3);
    await first.finish('e');
    await last.finishAll();
    expect(last.started).toEqual(['a', 'e', 'd', 'c', 'b']);
  });

  it('reset a key in a later stage', async () => {
    const flow = start(
      chainNodes(increment, fork(failOn(2), { key: () => 'a', perKey: { stopOnError: true } })),
    );
    await expect(flow.sendRequest(1)).rejects.toBe(boom);
    await expect(flow.sendRequest(2)).rejects.toMatchObject({ cause: boom });
    flow.resetKey('a');
    expect(await flow.sendRequest(2)).toBe(3);
  });
});

describe('a checkpoint in a chain', () => {
  const takeFirst = (chunk: number[]) => chunk[0]!;

  it('on the first stage resumes the work that the last stage had not finished', async () => {
    const checkpoint = durable({ store: memoryStore(), key: 'job', source: 'replayed' });
    const createJob = (manualStep: ManualStep) =>
      of([1, 2, 3]).pipe(
        chainNodes(parallel(takeFirst, { checkpoint, output: 'each' }), increment, fork(manualStep.step)),
      );
    const [before, after] = [new ManualStep(), new ManualStep()];
    const interrupted = recordNotifications(createJob(before));
    await before.finish(3);
    interrupted.unsubscribe();
    await before.finishAll();
    const resumed = recordNotifications(createJob(after));
    await after.finishAll();
    expect([after.started, resumed.state]).toEqual([[2, 4], 'completed']);
    expect(after.ctx(4).provenance.id).toBe(before.ctx(4).provenance.id);
  });

  it('that is live lets the first stage of a started chain resume after a stop', async () => {
    const checkpoint = durable({ store: memoryStore(), key: 'jobs', source: 'live' });
    const startJobs = ({ step }: ManualStep) =>
      start(chainNodes(parallel(takeFirst, { checkpoint, output: 'each' }), fork(step)));
    const [before, after] = [new ManualStep(), new ManualStep()];
    const interrupted = startJobs(before);
    await interrupted.send([1, 2]);
    await before.finish(1);
    interrupted.stop();
    await before.finishAll();
    const resumed = startJobs(after);
    const { values } = recordNotifications(resumed.output$);
    await after.finishAll();
    await resumed.drain();
    expect(values).toEqual([2]);
  });

  it('on a later stage is an error that names the fix', async () => {
    const checkpoint = durable({ store: memoryStore(), key: 'job', source: 'replayed' });
    const job = of(1).pipe(
      chainNodes(
        fork((value: number) => [value]),
        parallel(takeFirst, { checkpoint }),
      ),
    );
    await expect(collectValues(job)).rejects.toThrow('Move the checkpoint option to the outermost node');
  });
});
