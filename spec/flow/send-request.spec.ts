import {
  batch,
  CancelledError,
  DefinitionError,
  FlowClosedError,
  fork,
  iterative,
  parallel,
  start,
  transaction,
  tryCatch,
  type Context,
} from 'rx-activity';
import { activity, outputPin, token } from 'rx-activity/graph';
import { EMPTY, of } from 'rxjs';
import { describe, expect, expectTypeOf, it, vi } from 'vitest';
import {
  captureConsoleErrors,
  flushTasks,
  ManualStep,
  RecordingDatabase,
  recordNotifications,
  throwValue,
  trackPromise,
  useVirtualClock,
} from '../support/index.ts';

const boom = new Error('boom');
const double = (value: number) => Promise.resolve(value * 2);
const fail = (_value: number): number => throwValue(boom);

describe('sendRequest', () => {
  it('resolves with the last output, and emits every output', async () => {
    const { sendRequest, output$, drain } = start(fork((value: number) => of(value, value + 1)));
    const output = recordNotifications(output$);
    expect(await Promise.all([sendRequest(1), sendRequest(10)])).toEqual([2, 11]);
    expect(output.values).toEqual([1, 2, 10, 11]);
    expect(await drain()).toEqual({ completed: 2, failed: 0, dropped: 0 });
  });

  it('resolves with undefined if there is no output', async () => {
    expect(await start(fork(() => EMPTY)).sendRequest(1)).toBeUndefined();
  });

  it('resolves with the output of its own input on every kind of node', async () => {
    const doubleFirst = ([value]: number[]) => double(value!);
    const Value = token<number>('Value');
    const graph = activity('double', (a) =>
      a
        .inputPin(Value, (n) => n.flow('double'))
        .action(
          'double',
          (c) => c.output(Value, c.tokens(Value)[0]! * 2),
          (n) => n.flow(Value, outputPin(Value)),
        )
        .outputPin(Value),
    );
    const collections = [start(parallel(doubleFirst)), start(iterative(doubleFirst, { output: 'each' }))];
    for (const { sendRequest } of collections)
      expect(await Promise.all([sendRequest([1, 2]), sendRequest([3])])).toEqual([4, 6]);
    expect(await start(tryCatch(fork(double), () => 0)).sendRequest(1)).toBe(2);
    expect(await start(fork(fork(double))).sendRequest(1)).toBe(2);
    expect(await start(transaction(new RecordingDatabase(), fork(double))).sendRequest(1)).toBe(2);
    expect(await start(batch(fork(double), { commit() {} })).sendRequest([1, 2])).toBe(4);
    expect(await start(graph).sendRequest([Value.of(1)])).toMatchObject({ value: 2 });
  });

  it.each([
    ['a fork', () => fork(fail)],
    ['a fork inside a fork', () => fork(fork(fail))],
    ['a fork inside a transaction', () => transaction(new RecordingDatabase(), fork(fail))],
    ['an onError that throws', () => fork(() => throwValue('first'), { onError: () => fail(0) })],
    [
      'a handler that throws',
      () =>
        tryCatch(
          fork(() => throwValue('first')),
          () => fail(0),
        ),
    ],
    ['a step', () => tryCatch(fail, (error) => throwValue(error))],
  ])('gives the error of %s to the caller alone', async (_, createNode) => {
    const [consoleErrors, errorLog] = [captureConsoleErrors(), vi.fn()];
    for (const options of [{}, { errorLog }]) {
      const { sendRequest, output$, drain } = start<number, unknown, unknown>(createNode(), options);
      const output = recordNotifications(output$);
      await expect(sendRequest(1)).rejects.toBe(boom);
      expect(await drain()).toEqual({ completed: 0, failed: 1, dropped: 0 });
      expect(output.state).toBe('completed');
    }
    expect([consoleErrors, errorLog.mock.calls]).toEqual([[], []]);
  });

  it('lets onError and tryCatch handle the error first', async () => {
    expect(await start(fork(fail, { onError: () => 'own' })).sendRequest(1)).toBe('own');
    expect(await start(tryCatch(fork(fail), () => 'scope')).sendRequest(1)).toBe('scope');
  });

  it('does not take the error of a branch that its step has sent', async () => {
    const [inner, errorLog] = [fork(fail), vi.fn()];
    const node = fork(async (value: number, ctx) => {
      await ctx.send(inner, value);
      await flushTasks();
      return value;
    });
    expect(await start(node, { errorLog }).sendRequest(1)).toBe(1);
    expect(errorLog).toHaveBeenCalledExactlyOnceWith(boom, 1, expect.anything());
  });

  it('waits for retries, and rejects with a timeout', async () => {
    const clock = useVirtualClock();
    const step = (attempt: number, ctx: Context) =>
      ctx.provenance.attempt === attempt ? 'done' : clock.after(20);
    const { sendRequest } = start(fork(step, { timeoutMs: 10, retry: { count: 1 } }));
    const results = [2, 3].map((attempt) => trackPromise(sendRequest(attempt)));
    await clock.advance(100);
    expect(results).toMatchObject([{ value: 'done' }, { error: { name: 'RunTimeoutError' } }]);
  });

  it('rejects when it is refused, cancelled or stopped, although its step goes on', async () => {
    const controller = new AbortController();
    const { sendRequest, stop, cancelInput } = start(
      fork(new ManualStep().step, { maxParallelTasks: 3, maxQueued: 0 }),
    );
    const results = [{ signal: controller.signal }, { id: 'b' }, {}, {}].map((options) =>
      trackPromise(sendRequest(1, options)),
    );
    await flushTasks();
    controller.abort(boom);
    cancelInput('b');
    stop();
    await flushTasks();
    expect(results.map(({ error }) => error)).toEqual([
      boom,
      expect.any(CancelledError),
      expect.any(FlowClosedError),
      expect.objectContaining({ name: 'QueueFullError' }),
    ]);
    await expect(sendRequest(1)).rejects.toThrow(FlowClosedError);
  });

  it.each([{ id: '' }, { id: {} }, { id: NaN }, { priority: NaN }, { priority: '1' }])(
    'rejects the options %o',
    async (options) => {
      const result = start(fork(double)).sendRequest(1, options as never);
      await expect(result).rejects.toThrow(DefinitionError);
      await expect(result).rejects.toThrow(`sendRequest: ${Object.keys(options)[0]} must be`);
    },
  );

  it('infers the type of one output', () => {
    expectTypeOf(start(fork(double)).sendRequest).returns.resolves.toEqualTypeOf<number | undefined>();
    expectTypeOf(start(fork(double)).sendRequest)
      .parameter(0)
      .toEqualTypeOf<number>();
    expectTypeOf(
      start(parallel((chunk: number[]) => chunk.join())).sendRequest,
    ).returns.resolves.toEqualTypeOf<string | undefined>();
    expectTypeOf(start(tryCatch(fork(double), () => 'none')).sendRequest).returns.resolves.toEqualTypeOf<
      number | string | undefined
    >();
  });
});
