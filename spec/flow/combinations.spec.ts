import {
  batch,
  fork,
  iterative,
  parallel,
  pull,
  start,
  transaction,
  tryCatch,
  type Context,
  type Step,
} from 'rx-activity';
import { NEVER, of } from 'rxjs';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import {
  collectValues,
  recordNotifications,
  flushTasks,
  ManualStep,
  createPendingPromise,
  throwValue,
  createRange,
} from '../support/index.ts';

const db = { transaction: async (work: () => unknown) => work() };

describe('timeoutMs', () => {
  it.each<[string, Step<number, unknown>]>([
    ['a node', transaction(db, (n: number) => n) as never],
    [
      'an async generator',
      async function* (n) {
        yield n;
      },
    ],
  ])('excludes the time for which downstream backpressure delays the output of %s', async (_, body) => {
    vi.useFakeTimers();
    onTestFinished(() => void vi.useRealTimers());
    const manualStep = new ManualStep<unknown>();
    const timeoutNode = fork(body, { timeoutMs: 50, onError: () => 'timed out' });
    const recorded = recordNotifications(
      of(1, 2, 3).pipe(timeoutNode, fork(manualStep.step, { maxParallelTasks: 1 })),
    );
    await vi.advanceTimersByTimeAsync(1000);
    await manualStep.finishAll();
    expect(recorded).toMatchObject({ values: [1, 2, 3], state: 'completed' });
    expect(vi.getTimerCount()).toBe(0);
  });
});

describe('transaction around a node', () => {
  it('stops reading its source under downstream backpressure', async () => {
    const step = vi.fn(([n]: number[]) => n);
    const rows = createRange(1, 100).map((n) => [n]);
    recordNotifications(
      pull(rows).pipe(transaction(db, iterative(step)), fork(createPendingPromise, { maxParallelTasks: 1 })),
    );
    await flushTasks();
    expect(step.mock.calls.length).toBeLessThanOrEqual(10);
  });
});

describe('batch around an interleaved node', () => {
  it('commits each batch with its own outputs', async () => {
    const commit = vi.fn();
    const body = parallel(async ([n]: number[]) => n, { interleave: true });
    await collectValues(
      of([[1], [2]], [[3]]).pipe(batch(body, { commit: (_, outputs) => commit(outputs) as unknown })),
    );
    expect(commit.mock.calls).toEqual([[[[1, 2]]], [[[3]]]]);
  });
});

describe('batches whose senders are aborted together', () => {
  it.each(['a stop', 'a failed sibling'])(
    'commit nothing and are all rolled back after %s',
    async (cause) => {
      const hooks = { commit: vi.fn(), rollback: vi.fn() };
      const batchNode = batch(
        fork((n: number) => (n === 1 ? NEVER : n)),
        hooks,
      );
      const sibling = new ManualStep<number[]>();
      const step = (chunk: number[], ctx: Context) =>
        chunk[0] === 3 ? sibling.step(chunk, ctx) : ctx.send(batchNode, chunk);
      const recorded = recordNotifications(of([1, 2, 3]).pipe(parallel(step)));
      await flushTasks();
      if (cause === 'a stop') recorded.unsubscribe();
      else await sibling.fail([3], new Error('boom'));
      await flushTasks();
      expect([hooks.commit.mock.calls.length, hooks.rollback.mock.calls.length]).toEqual([0, 2]);
    },
  );
});

describe('a cancelled transaction', () => {
  it('stays open until a step that it sent to has ended', async () => {
    const manualStep = new ManualStep<number[]>();
    const onTransactionEnd = vi.fn();
    const database = { transaction: (work: () => Promise<unknown>) => work().finally(onTransactionEnd) };
    const inner = iterative(manualStep.step);
    const flow = start(transaction(database, (n: number, ctx) => ctx.send(inner, [n])));
    const controller = new AbortController();
    void flow.send(1, { signal: controller.signal });
    await flushTasks();
    controller.abort();
    await flushTasks();
    expect(onTransactionEnd).not.toHaveBeenCalled();
    await manualStep.finishAll();
    expect(onTransactionEnd).toHaveBeenCalledOnce();
  });
});

describe('tryCatch around an interleaved node with streamed output', () => {
  it('does not receive an earlier arrival that has already completed', async () => {
    const node = parallel(([n]: number[]) => (n === 2 ? throwValue('boom') : n), {
      interleave: true,
      output: 'each',
      onInitialize: flushTasks,
    });
    expect(await collectValues(of([1], [2]).pipe(tryCatch(node, (_, page) => page)))).toEqual([1, [2]]);
  });
});

describe('tryCatch around an ordered fork', () => {
  it("emits the handler's result at the index of the failed record", async () => {
    const manualStep = new ManualStep();
    const node = tryCatch(
      tryCatch(fork(manualStep.step, { output: 'ordered' }), throwValue),
      () => 'handled',
    );
    const recorded = recordNotifications(of(1, 2, 3).pipe(node));
    await manualStep.fail(2, new Error('boom'));
    await manualStep.finishAll();
    expect(recorded.values).toEqual([1, 'handled', 3]);
  });
});

describe('a keyed fork with maxQueued', () => {
  it('applies backpressure to pull, and rejects no record', async () => {
    const node = fork(async (n: number) => n, { key: () => 'one', maxQueued: 2 });
    expect(await collectValues(pull(createRange(1, 6)).pipe(node))).toEqual(createRange(1, 6));
  });
});

describe('drain', () => {
  it('counts an input as dropped if its nested branch was aborted', async () => {
    const inner = fork((n: number) => (n === 2 ? createPendingPromise() : n));
    const flow = start(fork((n: number, ctx) => ctx.send(inner, n)));
    await Promise.all([flow.send(1), flow.send(2)]);
    const counts = flow.drain();
    await flushTasks();
    flow.stop();
    expect(await counts).toEqual({ completed: 1, failed: 0, dropped: 1 });
  });
});
