import { fork, iterative, pull, start, tryCatch, UnhandledErrors, type Node } from 'rx-activity';
import { from, map, of } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import {
  collectValues,
  recordNotifications,
  createCounter,
  flushTasks,
  ManualStep,
  createPendingPromise,
  captureConsoleErrors,
  throwValue,
  createRange,
} from '../support/index.ts';

const testError = new Error('boom');
const failOnTwo = (n: number) => (n === 2 ? throwValue(testError) : n);

describe('tryCatch', () => {
  it("emits the handler's result and continues, synchronously for a synchronous step", () => {
    const recorded = recordNotifications(of(1, 2, 3).pipe(tryCatch(failOnTwo, (error, n) => of(error, n))));
    expect(recorded).toMatchObject({ values: [1, testError, 2, 3], state: 'completed' });
  });

  it('processes piped records serially for a step, including the handler', async () => {
    const [manualStep, handler] = [new ManualStep(), new ManualStep()];
    const recorded = recordNotifications(
      of(1, 2).pipe(tryCatch(manualStep.step, (_, n, ctx) => handler.step(n, ctx))),
    );
    await manualStep.fail(1, testError);
    expect(manualStep.running).toEqual([]);
    await handler.finish(1);
    await manualStep.finish(2);
    expect(recorded).toMatchObject({ values: [1, 2], state: 'completed' });
  });

  it('handles the errors of a long fork queue in order, each in the innermost scope', async () => {
    const failEveryThird = (n: number) => (n % 3 === 0 ? throwValue(n) : n);
    const inner = tryCatch(fork(failEveryThird, { maxParallelTasks: 1 }), (_, n) =>
      n % 2 ? -n : throwValue(n),
    );
    const outputs = await collectValues(
      from(createRange(1, 3000)).pipe(tryCatch(inner, (error) => `outer ${error as number}`)),
    );
    expect(outputs).toEqual(createRange(1, 3000).map((n) => (n % 3 ? n : n % 2 ? -n : `outer ${n}`)));
  });

  it('assigns arrival indexes to records that are queued in a fork', async () => {
    const crawl = fork(async (n: number, { send }) => void (n === 1 && (await send(node, 4))), {
      maxParallelTasks: 1,
      maxQueued: 2,
    });
    const node: Node<number, number, unknown> = tryCatch(
      crawl,
      (_, __, { provenance }) => provenance.arrival,
    );
    expect(await collectValues(of(1, 2, 3).pipe(node))).toEqual([3]);
  });

  it('preserves the concurrency and interleaving of a wrapped node', async () => {
    const [forkStep, chunkStep] = [new ManualStep(), new ManualStep<number[]>()];
    recordNotifications(
      from(createRange(1, 5)).pipe(tryCatch(fork(forkStep.step, { maxParallelTasks: 3 }), vi.fn())),
    );
    const recorded = recordNotifications(
      of([1], [2], [3]).pipe(tryCatch(iterative(chunkStep.step, { interleave: true }), vi.fn())),
    );
    await chunkStep.finishAll();
    expect(forkStep.running).toEqual([1, 2, 3]);
    expect(recorded.values).toEqual([[[1], [2], [3]]]);
  });

  it('catches the error of a nested branch after its body has returned', async () => {
    const manualStep = new ManualStep();
    const leaf = fork(manualStep.step);
    const middle = fork(async (n: number, ctx) => void (await ctx.send(leaf, n * 10)));
    const node = tryCatch(
      (n: number, ctx) => ctx.send(middle, n).then(() => 'returned'),
      (_, n) => `caught ${n}`,
    );
    const recorded = recordNotifications(of(1).pipe(node));
    await flushTasks();
    expect(recorded).toMatchObject({ values: ['returned'], state: 'open' });
    await manualStep.fail(10, testError);
    expect(recorded).toMatchObject({ values: ['returned', 'caught 10'], state: 'completed' });
  });

  it('routes each error of a shared fork to the scope that submitted the record', async () => {
    const shared = fork<number, never>(throwValue);
    const caught: string[] = [];
    const createTryCatch = (label: string) => tryCatch(shared, (_, n) => void caught.push(`${label}${n}`));
    const [a, b] = [createTryCatch('a'), createTryCatch('b')];
    await collectValues(of(1, 2).pipe(fork((n, ctx) => ctx.send(n === 1 ? a : b, n))));
    expect(caught).toEqual(['a1', 'b2']);
  });

  it.each([
    ['a step', failOnTwo],
    ['a branch', fork(failOnTwo) as unknown as typeof failOnTwo],
  ])('propagates the error of a handler for %s to the enclosing scope', async (_, body) => {
    const inner = tryCatch(body, (error) => throwValue(['again', error]));
    expect(await collectValues(of(2).pipe(tryCatch(inner, (error) => error)))).toEqual([
      ['again', testError],
    ]);
  });

  it("fails the pipe when the outermost handler throws for a step's error", async () => {
    const recorded = recordNotifications(of(1, 2, 3).pipe(tryCatch(async (n) => failOnTwo(n), throwValue)));
    await flushTasks();
    expect(recorded).toMatchObject({ values: [1], error: testError });
  });

  it("reports an unhandled error when the outermost handler throws for a branch's error", async () => {
    const consoleErrors = captureConsoleErrors();
    const recorded = recordNotifications(of(1, 2, 3).pipe(tryCatch(fork(failOnTwo), throwValue)));
    await flushTasks();
    expect([recorded.values, consoleErrors]).toEqual([[1, 3], [testError]]);
    expect(recorded.error).toBeInstanceOf(UnhandledErrors);
  });

  it('does not catch the errors of branches that its own handler forks', async () => {
    const deadLetters = fork<number, never>(() => throwValue('dead letters are down'));
    const inner = tryCatch(fork(failOnTwo), async (_, n, ctx) => void (await ctx.send(deadLetters, n)));
    expect(await collectValues(of(2).pipe(tryCatch(inner, (error) => error)))).toEqual([
      'dead letters are down',
    ]);
  });

  it('does not catch upstream or downstream errors', async () => {
    const handler = vi.fn();
    const node = tryCatch(
      fork((n: number) => n),
      handler,
    );
    await expect(collectValues(of(2).pipe(map(failOnTwo), node))).rejects.toBe(testError);
    await expect(collectValues(of(2).pipe(node, map(failOnTwo)))).rejects.toBe(testError);
    expect(handler).not.toHaveBeenCalled();
  });

  it('does not call the handler for a run that was stopped', async () => {
    const [manualStep, handler] = [new ManualStep(), vi.fn()];
    recordNotifications(of(1, 2).pipe(tryCatch(manualStep.step, handler))).unsubscribe();
    await manualStep.fail(1, manualStep.ctx(1).signal.reason);
    expect([manualStep.started, handler.mock.calls]).toEqual([[1], []]);
  });

  it("resolves a send with the handler's result", async () => {
    const { send } = start(tryCatch(failOnTwo, () => 'caught'));
    expect(await Promise.all([send(1), send(2)])).toEqual([[1], ['caught']]);
  });

  it('catches the 503 when a wrapped fork rejects a sent record', async () => {
    const saturatedFork = fork(createPendingPromise, { maxParallelTasks: 1, maxQueued: 0 });
    const { send } = start(tryCatch(saturatedFork, (error) => (error as Error).name));
    expect(await Promise.all([send(1), send(2)])).toEqual([[], ['QueueFullError']]);
  });

  it('applies backpressure to pull while the handler is pending', async () => {
    const source = createCounter(1000);
    recordNotifications(
      pull(source).pipe(
        tryCatch(
          iterative((n: number) => [n], throwValue),
          createPendingPromise,
        ),
      ),
    );
    await flushTasks();
    expect(source.reads).toBeLessThanOrEqual(3);
  });
});
