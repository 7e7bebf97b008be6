import { batch, FlowClosedError, fork, InputError, parallel, pull, start, tryCatch } from 'rx-activity';
import { map, of } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import {
  collectValues,
  recordNotifications,
  createCounter,
  flushTasks,
  createDeferred,
  ManualStep,
  captureConsoleErrors,
  throwValue,
  trackPromise,
  reusedCollections,
} from '../support/index.ts';

const testError = new Error('boom');
const failOnTwo = (n: number) => (n === 2 ? throwValue(testError) : n);

function createLoggingHooks() {
  const log: string[] = [];
  const hooks = {
    commit: (records: number[]) => log.push(`commit ${records.join()}`),
    rollback: (records: number[]) => log.push(`rollback ${records.join()}`),
  };
  return { log, hooks };
}

describe('batch', () => {
  it('commits once, after its last branch, with the outputs in input order', async () => {
    const [manualStep, commit] = [new ManualStep(), vi.fn()];
    const recorded = recordNotifications(
      of([1, 2, 3]).pipe(batch(fork(manualStep.step, { maxParallelTasks: 2 }), { commit })),
    );
    await manualStep.finish(2, 3);
    expect([recorded.values, commit.mock.calls]).toEqual([[2, 3], []]);
    await manualStep.finish(1);
    expect(commit).toHaveBeenCalledExactlyOnceWith([1, 2, 3], [1, 2, 3], [1, 2, 3]);
    expect(recorded.state).toBe('completed');
  });

  it('runs a step one record at a time, across batches', async () => {
    const manualStep = new ManualStep();
    recordNotifications(of([1, 2], [3]).pipe(batch(manualStep.step, createLoggingHooks().hooks)));
    await manualStep.finishAll();
    expect(manualStep).toMatchObject({ started: [1, 2, 3], peak: 1 });
  });

  it('keeps at most two batches open by default, until a commit completes', async () => {
    const committed = createDeferred();
    const [body, commit] = [vi.fn(), vi.fn(() => committed.promise)];
    const source = createCounter(10);
    const pages = pull(source).pipe(map((n) => [n]));
    const recorded = recordNotifications(pages.pipe(batch(fork(body), { commit })));
    await flushTasks();
    expect([body.mock.calls.length, commit.mock.calls.length, source.reads]).toEqual([2, 1, 3]);
    committed.resolve();
    await flushTasks();
    expect(commit).toHaveBeenCalledTimes(10);
    expect(recorded.state).toBe('completed');
  });

  it('commits an empty batch', () => {
    const { log, hooks } = createLoggingHooks();
    recordNotifications(of([]).pipe(batch(failOnTwo, hooks)));
    expect(log).toEqual(['commit ']);
  });

  it('reads its records from the async iterable that select returns', async () => {
    const commit = vi.fn();
    async function* generateRows(last: number) {
      yield* createCounter(last);
    }
    await collectValues(of(2).pipe(batch(generateRows, (n) => -n, { commit })));
    expect(commit).toHaveBeenCalledExactlyOnceWith([1, 2], [-1, -2], 2);
  });

  it('commits the original records when the sender mutates its array', async () => {
    const { log, hooks } = createLoggingHooks();
    const { send } = start(batch(async (n: number) => n, hooks));
    const buffer = [1, 3];
    const sent = send(buffer);
    buffer.fill(9);
    expect(await sent).toEqual([1, 3]);
    expect(log).toEqual(['commit 1,3']);
  });

  it.each(reusedCollections)(
    'runs every record when the sender mutates its %s',
    async (_, createCollection) => {
      const { collection, items, reuse } = createCollection();
      const { send } = start(batch(async (record: unknown) => record, { commit() {} }));
      const sent = send(collection);
      reuse();
      expect(await sent).toEqual(items);
    },
  );

  it('passes every record to rollback when a failed commit has mutated the array', async () => {
    const rolledBack: number[] = [];
    const node = batch((n: number) => n, {
      commit: (records) => Promise.reject(new Error(`lost ${records.shift()}`)),
      rollback: (records) => rolledBack.push(...records),
    });
    await expect(collectValues(of([1, 2]).pipe(node))).rejects.toThrow('lost 1');
    expect(rolledBack).toEqual([1, 2]);
  });

  it.each(['onError', 'tryCatch'])('commits after %s has handled an error', async (handlerKind) => {
    const { log, hooks } = createLoggingHooks();
    const handled = createDeferred();
    const handler = () => handled.promise;
    const node =
      handlerKind === 'onError'
        ? batch(fork(failOnTwo, { onError: handler }), hooks)
        : batch(tryCatch(fork(failOnTwo), handler), hooks);
    recordNotifications(of([1, 2]).pipe(node));
    await flushTasks();
    expect(log).toEqual([]);
    handled.resolve();
    await flushTasks();
    expect(log).toEqual(['commit 1,2']);
  });

  it('commits without waiting for downstream operators', async () => {
    const { log, hooks } = createLoggingHooks();
    const manualStep = new ManualStep();
    recordNotifications(of([1]).pipe(batch(fork(failOnTwo), hooks), fork(manualStep.step)));
    await flushTasks();
    expect([manualStep.running, log]).toEqual([[1], ['commit 1']]);
  });

  it('commits after a nested batch', async () => {
    const { log, hooks } = createLoggingHooks();
    const inner = batch((n: number) => [n, n], fork(failOnTwo), hooks);
    await collectValues(of([1, 3]).pipe(batch(inner, hooks)));
    expect(log).toEqual(['commit 1,1', 'commit 3,3', 'commit 1,3']);
  });
});

describe('a failed batch', () => {
  it('is rolled back with all later ones, after earlier ones have committed', async () => {
    const { log, hooks } = createLoggingHooks();
    const manualStep = new ManualStep();
    const recorded = recordNotifications(
      of([1], [2, 3], [4]).pipe(batch(fork(manualStep.step), { ...hooks, maxOpen: 3 })),
    );
    await manualStep.finish(4);
    await manualStep.fail(2, testError);
    expect([manualStep.ctx(1).signal.aborted, manualStep.ctx(3).signal.aborted]).toEqual([false, true]);
    await manualStep.finish(1);
    expect(log).toEqual(['commit 1']);
    await manualStep.finish(3);
    expect(log).toEqual(['commit 1', 'rollback 2,3', 'rollback 4']);
    expect(recorded.error).toBe(testError);
  });

  it('is rolled back even if errorLog receives the error', async () => {
    const { log, hooks } = createLoggingHooks();
    await expect(
      collectValues(of([2]).pipe(batch(fork(failOnTwo, { errorLog: () => {} }), hooks))),
    ).rejects.toBe(testError);
    expect(log).toEqual(['rollback 2']);
  });

  it('fails the flow, bypassing enclosing error handlers', async () => {
    const handler = vi.fn();
    const node = batch(failOnTwo, createLoggingHooks().hooks);
    await expect(collectValues(of([2]).pipe(tryCatch(node, handler)))).rejects.toBe(testError);
    await expect(
      collectValues(of([2]).pipe(fork(node, { onError: handler, retry: { count: 1 } }))),
    ).rejects.toBe(testError);
    await expect(collectValues(of([2]).pipe(parallel(node, { onError: handler })))).rejects.toBe(testError);
    expect(handler).not.toHaveBeenCalled();
  });

  it('runs none of its remaining records', async () => {
    const body = vi.fn(failOnTwo);
    await expect(
      collectValues(of([1, 2, 3], [4]).pipe(batch(body, createLoggingHooks().hooks))),
    ).rejects.toBe(testError);
    expect(body).toHaveBeenCalledTimes(2);
  });

  it('is rolled back with the error of a rejected commit', async () => {
    const rollback = vi.fn<(records: number[], reason: unknown) => void>();
    const node = batch(fork(failOnTwo), {
      commit: () => flushTasks().then(() => throwValue(testError)),
      rollback,
    });
    await expect(collectValues(of([1], [3]).pipe(node))).rejects.toBe(testError);
    expect(rollback.mock.calls.map(([records, reason]) => [records, reason])).toEqual([
      [[1], testError],
      [[3], testError],
    ]);
  });

  it('propagates the original error when rollback also throws, and logs the rollback error', async () => {
    const consoleErrors = captureConsoleErrors();
    const node = batch(failOnTwo, { commit: vi.fn(), rollback: () => throwValue('rollback') });
    await expect(collectValues(of([2]).pipe(node))).rejects.toBe(testError);
    expect(consoleErrors).toEqual(['rollback']);
  });

  it('fails with InputError for a non-iterable arrival, after earlier batches commit', async () => {
    const { log, hooks } = createLoggingHooks();
    const result = collectValues(of([1], 7 as never).pipe(batch(fork(failOnTwo), hooks)));
    await expect(result).rejects.toBeInstanceOf(InputError);
    expect(log[0]).toBe('commit 1');
  });

  it('rejects its send, fails output$ and rejects further sends', async () => {
    const flow = start(batch(fork(failOnTwo), createLoggingHooks().hooks));
    const recorded = recordNotifications(flow.output$);
    await expect(flow.send([2])).rejects.toBe(testError);
    await expect(flow.send([1])).rejects.toMatchObject({ name: 'FlowClosedError', cause: testError });
    expect(recorded.error).toBe(testError);
  });
});

describe('a stopped batch', () => {
  it('is rolled back synchronously if it is open, and never commits', async () => {
    const { log, hooks } = createLoggingHooks();
    const manualStep = new ManualStep();
    const recorded = recordNotifications(of([1], [2], [3]).pipe(batch(fork(manualStep.step), hooks)));
    await manualStep.finish(2);
    recorded.unsubscribe();
    expect(log).toEqual(['rollback 1', 'rollback 2']);
    await manualStep.finishAll();
    expect(log).toHaveLength(2);
  });

  it('is not rolled back while its commit is in progress', async () => {
    const committed = createDeferred();
    const rollback = vi.fn();
    const flow = start(batch(failOnTwo, { commit: () => committed.promise, rollback }));
    const sent = trackPromise(flow.send([1]));
    flow.stop();
    committed.resolve();
    await flushTasks();
    expect(rollback).not.toHaveBeenCalled();
    expect(sent.error).toBeInstanceOf(FlowClosedError);
  });

  it('is the only one rolled back when the signal of its send aborts', async () => {
    const { log, hooks } = createLoggingHooks();
    const manualStep = new ManualStep();
    const flow = start(batch(fork(manualStep.step), hooks));
    const controller = new AbortController();
    trackPromise(flow.send([1], { signal: controller.signal }));
    trackPromise(flow.send([2]));
    await flushTasks();
    controller.abort();
    await manualStep.finishAll();
    expect(log).toEqual(['rollback 1', 'commit 2']);
    expect(await flow.drain()).toEqual({ completed: 1, failed: 0, dropped: 1 });
  });
});
