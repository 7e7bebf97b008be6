import { DefinitionError, fork, pull, start, type Context } from 'rx-activity';
import { Observable, of } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import { createFlowResource } from '../../lib/core/flow-resource.ts';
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

describe('errors of dispose callbacks', () => {
  it('fail the run with the first error, and the others are logged once each', async () => {
    const [onError, errorLog] = [vi.fn(), vi.fn()];
    const step = (_: number, ctx: Context) => {
      ctx.onDispose(() => throwValue(secondError));
      ctx.onDispose(() => throwValue(firstError));
    };
    await collectValues(of(1).pipe(fork(step, { onError, errorLog })));
    expect(onError).toHaveBeenCalledExactlyOnceWith(firstError, 1, expect.anything());
    expect(errorLog).toHaveBeenCalledExactlyOnceWith(secondError, 1, expect.anything());
  });

  it("are logged when a stop unsubscribes from a branch's Observable, and the other branches still stop", async () => {
    const consoleErrors = captureConsoleErrors();
    const tornDown: number[] = [];
    const result = recordNotifications(
      of(1, 2).pipe(fork((id) => new Observable(() => () => (tornDown.push(id), throwValue(firstError))))),
    );
    await flushTasks();
    result.unsubscribe();
    expect(tornDown).toEqual([1, 2]);
    expect(consoleErrors).toMatchObject([{ errors: [firstError] }, { errors: [firstError] }]);
  });
});

it('a stop does not throw for an iterator without a return method', async () => {
  const consoleErrors = captureConsoleErrors();
  const result = recordNotifications(
    pull({ [Symbol.iterator]: () => ({ next: () => ({ value: 1 }) }) }).pipe(fork(new ManualStep().step)),
  );
  result.unsubscribe();
  await flushTasks();
  expect(consoleErrors).toEqual([]);
});

describe("a flow's resource", () => {
  it('is opened once per flow, and the flow completes only after it has closed', async () => {
    const closing = createDeferred();
    let openCount = 0;
    const getResource = createFlowResource(
      () => ++openCount,
      () => closing.promise,
    );
    const node = fork((_: number, ctx) => getResource(ctx));
    const results = [recordNotifications(of(1, 2).pipe(node)), recordNotifications(of(1).pipe(node))];
    await flushTasks();
    expect(results).toMatchObject([
      { values: [1, 1], state: 'open' },
      { values: [2], state: 'open' },
    ]);
    closing.resolve();
    await flushTasks();
    expect(results.map(({ state }) => state)).toEqual(['completed', 'completed']);
  });

  it('has its close error logged, and the flow still completes', async () => {
    const consoleErrors = captureConsoleErrors();
    const getResource = createFlowResource(
      () => 'pool',
      () => Promise.reject(firstError),
    );
    expect(await collectValues(of(1).pipe(fork((_, ctx) => getResource(ctx))))).toEqual(['pool']);
    expect(consoleErrors).toEqual([firstError]);
  });

  it('is closed by a stop, and cannot be reopened', async () => {
    const [open, close] = [vi.fn(() => 'pool'), vi.fn()];
    const getResource = createFlowResource(open, close);
    const manualStep = new ManualStep();
    const flow = start(fork(manualStep.step));
    trackPromise(flow.send(1));
    await flushTasks();
    getResource(manualStep.ctx(1));
    flow.stop();
    expect(() => getResource(manualStep.ctx(1))).toThrow('the flow was stopped');
    expect(open).toHaveBeenCalledOnce();
    expect(close).toHaveBeenCalledOnce();
  });

  it.each([undefined, 0, {}])('rejects %s as ctx', (ctx) => {
    const use = () => createFlowResource(() => 'pool', vi.fn())(ctx as never);
    expect(use).toThrow(DefinitionError);
    expect(use).toThrow('this step needs the ctx that its node gave');
  });
});
