import { batch, CancelledError, fork, iterative, parallel, start, type Context } from 'rx-activity';
import { of, Subject } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import {
  collectValues,
  recordNotifications,
  flushTasks,
  createDeferred,
  ManualStep,
  captureConsoleErrors,
  throwValue,
  trackPromise,
} from '../support/index.ts';

const [firstError, secondError] = [new Error('first'), new Error('second')];
const createMockHooks = () => ({ commit: vi.fn(), rollback: vi.fn() });

describe('a batch that fails while an earlier one is open', () => {
  // The branches start through ctx.send, so that the failure of the batch does not abort them.
  async function failTwice(error: Error) {
    const manualStep = new ManualStep();
    const log = vi.fn();
    const branches = fork(manualStep.step, { errorLog: log });
    const { commit, rollback } = createMockHooks();
    const body = async (id: number, ctx: Context) => void (await ctx.send(branches, id));
    const result = recordNotifications(of([1], [2, 3]).pipe(batch(body, { commit, rollback })));
    await manualStep.fail(2, firstError);
    await manualStep.fail(3, error);
    await manualStep.finish(1);
    expect(commit).toHaveBeenCalledExactlyOnceWith([1], [], [1]);
    expect(rollback).toHaveBeenCalledExactlyOnceWith([2, 3], firstError, [2, 3]);
    expect(result.error).toBe(firstError);
    return log.mock.calls.map(([logged]) => logged as unknown);
  }

  it('keeps its first error, and logs the next', async () =>
    expect(await failTwice(secondError)).toEqual([firstError, secondError]));

  it('logs a repeated error once', async () => expect(await failTwice(firstError)).toEqual([firstError]));
});

describe('a batch', () => {
  it('is rolled back synchronously by a stop, even if a step ignores its signal', async () => {
    const { commit, rollback } = createMockHooks();
    const result = recordNotifications(of([1]).pipe(batch(new ManualStep().step, { commit, rollback })));
    await flushTasks();
    result.unsubscribe();
    expect(rollback).toHaveBeenCalledOnce();
    expect(commit).not.toHaveBeenCalled();
  });

  it('whose select throws fails the flow after earlier batches commit', async () => {
    const manualStep = new ManualStep();
    const { commit, rollback } = createMockHooks();
    const select = (id: number) => (id === 2 ? throwValue(firstError) : [id]);
    const result = recordNotifications(
      of(1, 2).pipe(batch(select, manualStep.step, { commit, rollback, maxOpen: 1 })),
    );
    await manualStep.finish(1);
    expect(commit).toHaveBeenCalledOnce();
    expect(result.error).toBe(firstError);
  });

  it('does not commit when its node drops a record because the flow has failed', async () => {
    const manualStep = new ManualStep<number[]>();
    const { commit, rollback } = createMockHooks();
    const pages = batch(iterative(manualStep.step), { commit, rollback });
    const outer = parallel(
      ([name]: string[], ctx) => (name === 'bad' ? throwValue(firstError) : ctx.send(pages, [[1], [2]])),
      { reentrant: true },
    );
    const source = new Subject<string[]>();
    const result = recordNotifications(source.pipe(outer));
    source.next(['good']);
    source.next(['bad']);
    await manualStep.finishAll();
    expect(manualStep.started).toEqual([[1]]);
    expect(commit).not.toHaveBeenCalled();
    expect(rollback).toHaveBeenCalledOnce();
    expect(result).toMatchObject({ values: [], error: firstError });
  });

  it('assigns each record a unique id that is stable across retries of the sender', async () => {
    const ids: string[] = [];
    const pages = batch((_: number, ctx) => void ids.push(ctx.provenance.id), { commit() {} });
    const send = async (page: number[], ctx: Context) => {
      await ctx.send(pages, page);
      if (ctx.provenance.attempt === 1) throw firstError;
    };
    await collectValues(of([1, 2]).pipe(fork(send, { retry: { count: 1 } })));
    expect(new Set(ids).size).toBe(2);
    expect(ids.slice(2)).toEqual(ids.slice(0, 2));
  });

  it('assigns unique ids to the records of piped batches', async () => {
    const ids = await collectValues(
      of([1, 2], [3, 4]).pipe(batch((_, ctx) => ctx.provenance.id, { commit() {} })),
    );
    expect(new Set(ids).size).toBe(4);
  });

  it('that is cancelled before it opens calls no hook, and the next batch commits', async () => {
    const manualStep = new ManualStep();
    const { commit, rollback } = createMockHooks();
    const flow = start(batch(manualStep.step, { commit, rollback, maxOpen: 1 }));
    const controller = new AbortController();
    const sends = [flow.send([1]), flow.send([2], { signal: controller.signal }), flow.send([3])].map(
      trackPromise,
    );
    controller.abort();
    await manualStep.finishAll();
    expect(sends.map(({ value }) => value)).toEqual([[1], undefined, [3]]);
    expect(rollback).not.toHaveBeenCalled();
  });

  it('aborts its other records with a reason that has the failure as its cause', async () => {
    const manualStep = new ManualStep();
    recordNotifications(of([1, 2]).pipe(batch(fork(manualStep.step, { errorLog() {} }), createMockHooks())));
    await manualStep.fail(1, firstError);
    expect(manualStep.ctx(2).signal.reason).toBeInstanceOf(CancelledError);
    expect(manualStep.ctx(2).signal.reason).toMatchObject({
      message: 'batch: a batch has failed',
      cause: firstError,
    });
  });

  it('logs the error of a commit that fails after a stop', async () => {
    const consoleErrors = captureConsoleErrors();
    const commit = createDeferred();
    const result = recordNotifications(of([1]).pipe(batch((id) => id, { commit: () => commit.promise })));
    await flushTasks();
    result.unsubscribe();
    commit.reject(firstError);
    await flushTasks();
    expect(consoleErrors).toEqual([firstError]);
  });
});
