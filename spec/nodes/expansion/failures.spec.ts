import { CancelledError, fork, parallel, start, tryCatch, type Context } from 'rx-activity';
import { concat, from, NEVER, of, Subject, throwError } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import {
  collectValues,
  recordNotifications,
  flushTasks,
  ManualStep,
  captureConsoleErrors,
  throwValue,
} from '../../support/index.ts';
import { EXPANSION_NODES } from './expansion-nodes.ts';

const testError = new Error('boom');
const failOnTwo = async ([n]: number[]) => (n === 2 ? throwValue(testError) : n);

describe.each(EXPANSION_NODES)('a failure in %s', (_, createExpansion) => {
  it('is replaced by the result of onError at the same index', async () => {
    const node = createExpansion(failOnTwo, { onError: (error, chunk, { input }) => [error, chunk, input] });
    expect(await collectValues(of([1, 2, 3]).pipe(node))).toEqual([[1, [testError, [2], [1, 2, 3]], 3]]);
  });

  it('excludes the outputs of the failed partition from the aggregate', async () => {
    const emitThenThrow = () =>
      concat(
        of('partial'),
        throwError(() => testError),
      );
    expect(
      await collectValues(of([1]).pipe(createExpansion(emitThenThrow, { onError: () => 'instead' }))),
    ).toEqual([['instead']]);
  });

  it('fails the pipe with the original error if unhandled, skipping onFinalize and later arrivals', async () => {
    const [body, onFinalize] = [vi.fn(failOnTwo), vi.fn()];
    const source = new Subject<number[]>();
    const recorded = recordNotifications(source.pipe(createExpansion(body, { onFinalize })));
    source.next([2]);
    source.next([3]);
    await flushTasks();
    expect(recorded.error).toBe(testError);
    expect([body.mock.calls.length, onFinalize.mock.calls.length, source.observed]).toEqual([1, 0, false]);
  });

  it('counts against maxFailures separately in each invocation', async () => {
    const node = createExpansion(failOnTwo, { maxFailures: 1, onError: () => {} });
    expect(await collectValues(of([1, 2], [2, 3]).pipe(node))).toEqual([[1], [3]]);
  });

  it('is replaced by the error that onError throws', async () => {
    await expect(
      collectValues(of([2]).pipe(createExpansion(failOnTwo, { onError: () => throwValue('second') }))),
    ).rejects.toBe('second');
  });

  it('does not leak into the next invocation under start', async () => {
    const [onInitialize, onFinalize] = [vi.fn(), vi.fn()];
    const { send } = start(createExpansion(failOnTwo, { interleave: true, onInitialize, onFinalize }));
    await expect(send([1, 2])).rejects.toBe(testError);
    expect(onFinalize).not.toHaveBeenCalled();
    expect(await send([3])).toEqual([3]);
    expect([onInitialize.mock.calls.length, onFinalize.mock.calls.length]).toEqual([2, 1]);
  });

  it('does not leak into the next invocation under tryCatch', async () => {
    const node = tryCatch(createExpansion(failOnTwo), (__, arrival) => ({ lost: arrival }));
    expect(await collectValues(of([1, 2], [3]).pipe(node))).toEqual([{ lost: [1, 2] }, [3]]);
  });

  it('fails every arrival of an interleaved invocation', async () => {
    const node = tryCatch(createExpansion(failOnTwo, { interleave: true }), (__, arrival) => ({
      lost: arrival,
    }));
    expect(new Set(await collectValues(of([1], [2], [3]).pipe(node)))).toEqual(
      new Set([{ lost: [1] }, { lost: [2] }, { lost: [3] }]),
    );
  });

  it('of onInitialize runs neither a partition nor onFinalize', async () => {
    const unexpectedCallback = vi.fn();
    const node = createExpansion(unexpectedCallback, {
      onInitialize: () => Promise.reject(testError),
      onFinalize: unexpectedCallback,
      onError: unexpectedCallback,
    });
    await expect(collectValues(of([1]).pipe(node))).rejects.toBe(testError);
    expect(unexpectedCallback).not.toHaveBeenCalled();
  });

  it.each(['aggregate', 'each'] as const)("of onFinalize fails the send with output '%s'", async (output) => {
    const flow = start(createExpansion(failOnTwo, { output, onFinalize: () => throwValue(testError) }));
    const recorded = recordNotifications(flow.output$);
    await expect(flow.send([1])).rejects.toBe(testError);
    expect(recorded.values).toEqual(output === 'each' ? [1] : []);
  });

  it("of one interleaved arrival's source excludes its outputs from the aggregate", async () => {
    async function* generateThenThrow() {
      yield 7;
      throw testError;
    }
    const flow = start(createExpansion(failOnTwo, { interleave: true }));
    const recorded = recordNotifications(flow.output$);
    const sends = await Promise.allSettled([flow.send(generateThenThrow()), flow.send([1])]);
    expect(sends).toMatchObject([{ reason: testError }, { value: [1] }]);
    expect(recorded.values).toEqual([[1]]);
  });
});

describe('an unhandled failure in parallel', () => {
  it('aborts the sibling partitions, and propagates after they have ended', async () => {
    const manualStep = new ManualStep<number[]>();
    const recorded = recordNotifications(
      of([1, 2, 3]).pipe(parallel(manualStep.step, { maxConcurrency: 2, output: 'each' })),
    );
    await manualStep.fail([1], testError);
    expect(manualStep.ctx([2]).signal.reason).toBeInstanceOf(CancelledError);
    expect(manualStep.ctx([2]).signal.reason).toMatchObject({ cause: testError });
    expect(recorded.state).toBe('open');
    await manualStep.finish([2]);
    expect(recorded).toMatchObject({ values: [], error: testError });
    expect(manualStep.started).toEqual([[1], [2]]);
  });

  it('delays the next arrival until the sibling partitions have ended', async () => {
    const manualStep = new ManualStep<number[]>();
    recordNotifications(of([1, 2], [3]).pipe(tryCatch(parallel(manualStep.step), () => {})));
    await manualStep.fail([1], testError);
    expect(manualStep.running).toEqual([[2]]);
    await manualStep.finish([2]);
    expect(manualStep.running).toEqual([[3]]);
  });

  it('emits no ordered result that follows an aborted sibling', async () => {
    const manualStep = new ManualStep<number>();
    const step = ([n]: number[], ctx: Context) => (n === 1 ? NEVER : from(manualStep.step(n!, ctx)));
    const recorded = recordNotifications(
      of([1], [2], [3]).pipe(parallel(step, { output: 'ordered', interleave: true })),
    );
    await manualStep.finish(2);
    await manualStep.fail(3, testError);
    expect(recorded).toMatchObject({ values: [], error: testError });
  });

  it.each(['each', 'ordered'] as const)(
    'does not fail an arrival whose %s output is waiting for the downstream node',
    async (output) => {
      const [manualStep, next, handler] = [new ManualStep<number[]>(), new ManualStep<unknown>(), vi.fn()];
      const node = tryCatch(parallel(manualStep.step, { interleave: true, output }), handler);
      const recorded = recordNotifications(
        of([1], [2], [3]).pipe(node, fork(next.step, { maxParallelTasks: 1 })),
      );
      await manualStep.finish([1]);
      await manualStep.finish([2]);
      await manualStep.fail([3], testError);
      await next.finishAll();
      expect(recorded).toMatchObject({ values: [[1], [2]], state: 'completed' });
      expect(handler.mock.calls.map(([, arrival]) => arrival as unknown)).toEqual([[3]]);
    },
  );

  it('lets other reentrant invocations complete, and logs a second error', async () => {
    const consoleErrors = captureConsoleErrors();
    const manualStep = new ManualStep<number[]>();
    const recorded = recordNotifications(
      of([1], [2], [3]).pipe(parallel(manualStep.step, { reentrant: true })),
    );
    await manualStep.fail([1], testError);
    await manualStep.fail([2], 'second');
    await manualStep.finish([3]);
    expect(recorded).toMatchObject({ values: [[[3]]], error: testError });
    expect(consoleErrors).toEqual(['second']);
  });
});
