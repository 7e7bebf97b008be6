import { fork, iterative, parallel, pull, start, transaction, tryCatch, type Node } from 'rx-activity';
import { map, of, Subject } from 'rxjs';
import { describe, expect, it } from 'vitest';
import {
  collectValues,
  recordNotifications,
  createCounter,
  flushTasks,
  createDeferred,
  ManualStep,
  throwValue,
  RecordingDatabase,
  useVirtualClock,
  trackPromise,
} from '../support/index.ts';

const failure = new Error('failure');

describe('backpressure', () => {
  it('propagates to a pull inside a body, and is released', async () => {
    const source = createCounter(5);
    const manualStep = new ManualStep();
    const result = recordNotifications(
      of('file').pipe(
        fork(() => pull(source)),
        fork(manualStep.step, { maxParallelTasks: 1 }),
      ),
    );
    await flushTasks();
    expect(source.reads).toBe(2);
    await manualStep.finishAll();
    expect(result).toMatchObject({ values: [1, 2, 3, 4, 5], state: 'completed' });
  });

  it.each([
    ['tryCatch', (body: Node<number[], unknown, unknown>) => tryCatch(body, throwValue)],
    ['transaction', (body: Node<number[], unknown, unknown>) => transaction(new RecordingDatabase(), body)],
  ])('propagates through %s to an interleaved node whose calls are still pending', async (_name, wrap) => {
    const manualStep = new ManualStep<number[]>();
    recordNotifications(
      pull([[1], [2], [3]]).pipe(wrap(parallel(manualStep.step, { interleave: true, maxConcurrency: 2 }))),
    );
    await flushTasks();
    expect(manualStep.started).toEqual([[1], [2]]);
  });

  it('is applied while the handler of tryCatch is pending, and is then released', async () => {
    const manualStep = new ManualStep<number[]>();
    const handling = createDeferred();
    const node = tryCatch(iterative(manualStep.step), () => handling.promise);
    const source = createCounter();
    recordNotifications(
      pull(source).pipe(
        map((id) => [id]),
        node,
      ),
    );
    await manualStep.fail([1], failure);
    expect(manualStep.running).toEqual([[2]]);
    expect(source.reads).toBe(2);
    handling.resolve();
    await flushTasks();
    expect(source.reads).toBe(3);
  });
});

describe('a fork', () => {
  it('does not start the next branch on the call stack that completed the previous one', async () => {
    const completion$ = new Subject<never>();
    const started: number[] = [];
    recordNotifications(
      of(1, 2).pipe(fork((id) => (started.push(id), completion$), { maxParallelTasks: 1 })),
    );
    await flushTasks();
    completion$.complete();
    expect(started).toEqual([1]);
    await flushTasks();
    expect(started).toEqual([1, 2]);
  });

  it('starts the oldest record first when several keys are released before a slot is', async () => {
    const manualStep = new ManualStep<string>();
    const node = fork(manualStep.step, {
      key: (name) => name[0],
      maxParallelTasks: 3,
      output: 'ordered',
      window: 4,
    });
    const result = recordNotifications(of('x1', 'a1', 'b1', 'c1', 'a2', 'b2', 'c2').pipe(node));
    await manualStep.finish('b1', 'c1', 'a1', 'x1');
    expect(manualStep.started.slice(4)).toEqual(['a2', 'b2', 'c2']);
    await manualStep.finishAll();
    expect(result.state).toBe('completed');
  });

  it('loses no unblocked keyed record when another record is cancelled', async () => {
    const manualStep = new ManualStep<string>();
    const flow = start(
      fork(manualStep.step, { key: (name) => name[0], maxParallelTasks: 3, output: 'ordered', window: 2 }),
    );
    const controller = new AbortController();
    for (const name of ['x1', 'a1', 'a2']) trackPromise(flow.send(name));
    trackPromise(flow.send('b1', { signal: controller.signal }));
    await manualStep.finish('a1');
    controller.abort();
    await manualStep.finishAll();
    expect(manualStep.started).toEqual(['x1', 'a1', 'a2']);
  });

  it('creates no timer if maxWaitMs is Infinity', async () => {
    const clock = useVirtualClock();
    recordNotifications(
      of(1, 2).pipe(fork(new ManualStep().step, { maxParallelTasks: 1, maxWaitMs: Infinity })),
    );
    await flushTasks();
    expect(clock.timers()).toBe(0);
  });

  it('keeps a single set of slots in a flow with many nodes', async () => {
    const manualStep = new ManualStep();
    const forks = Array.from({ length: 40 }, () => fork(manualStep.step, { maxParallelTasks: 1 }));
    const sender = fork(async (id: number, ctx) => {
      for (const other of forks.slice(0, -1)) await ctx.send(other, 0);
      await Promise.all([id, id + 1].map((record) => ctx.send(forks.at(-1)!, record)));
    });
    const done = collectValues(of(1).pipe(sender));
    await flushTasks();
    expect(manualStep.started.filter((id) => id > 0)).toEqual([1]);
    await manualStep.finishAll();
    await done;
  });
});

describe('a rate', () => {
  const rate = { limit: 1, perMs: 1000 };

  it.each<[string, Node<number[], unknown, unknown>]>([
    ['fork', fork(new ManualStep<number[]>().step, { rate })],
    ['parallel', parallel(new ManualStep<number[]>().step, { rate, interleave: true })],
  ])('of %s keeps its timer only while an input is waiting', async (_name, node) => {
    const clock = useVirtualClock();
    const flow = start(node);
    const controllers = [1, 2, 3].map(() => new AbortController());
    for (const { signal } of controllers) trackPromise(flow.send([0], { signal }));
    await flushTasks();
    const timerCounts = [];
    for (const controller of controllers.slice(1)) {
      controller.abort();
      await flushTasks();
      timerCounts.push(clock.timers());
    }
    expect(timerCounts).toEqual([1, 0]);
  });
});

describe('a reentrant send inside a transaction', () => {
  function startReentrantTransaction() {
    const manualStep = new ManualStep<number[]>();
    const db = new RecordingDatabase();
    const node: Node<number[], unknown, unknown> = iterative((chunk: number[], ctx) =>
      chunk[0] === 1 ? ctx.send(node, [2]).then(() => chunk) : manualStep.step(chunk, ctx),
    );
    return { manualStep, db, result: recordNotifications(of([1]).pipe(transaction(db, node))) };
  }

  it('delays the commit', async () => {
    const { manualStep, db, result } = startReentrantTransaction();
    await flushTasks();
    expect(db.log).toEqual(['begin 1']);
    await manualStep.finish([2]);
    expect(db.log).toEqual(['begin 1', 'commit 1']);
    expect(result.values).toEqual([[[1]], [[2]]]);
  });

  it('causes a rollback when it fails', async () => {
    const { manualStep, db, result } = startReentrantTransaction();
    await manualStep.fail([2], failure);
    expect(db.log).toEqual(['begin 1', 'rollback 1']);
    expect(result).toMatchObject({ values: [], error: failure });
  });
});
