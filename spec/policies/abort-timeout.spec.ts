import {
  batch,
  createMonitor,
  fork,
  iterative,
  parallel,
  pull,
  RunTimeoutError,
  SlotTimeoutError,
  start,
  transaction,
  tryCatch,
  type Context,
} from 'rx-activity';
import { of } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import {
  recordNotifications,
  createCounter,
  flushTasks,
  ManualStep,
  createPendingPromise,
  throwValue,
  waitUntilAborted,
  useVirtualClock,
  trackPromise,
} from '../support/index.ts';

const timeoutMs = 20;
const DEFAULT_ABORT_TIMEOUT_MS = 10_000;
const getErrorName = (error: unknown) => (error as Error).name;
const onError = getErrorName;
const database = { transaction: async (work: () => unknown) => work() };

describe('timeoutMs with a step that ignores its signal', () => {
  it("rejects the sender's result at the deadline, and drains after abortTimeoutMs", async () => {
    const clock = useVirtualClock();
    const flow = start(fork((_: number) => createPendingPromise(), { timeoutMs, errorLog() {} }));
    const result = trackPromise((await flow.send(1)).result);
    const counts = trackPromise(flow.drain());
    await clock.advance(timeoutMs);
    expect(result.error).toBeInstanceOf(RunTimeoutError);
    await clock.advance(DEFAULT_ABORT_TIMEOUT_MS - 1);
    expect(counts.state).toBe('pending');
    await clock.advance(1);
    expect([counts.value, clock.timers()]).toEqual([{ completed: 0, failed: 1, dropped: 0 }, 0]);
  });

  it.each([parallel, iterative])('emits the aggregate of %o at the deadline', async (createNode) => {
    const clock = useVirtualClock();
    const output = recordNotifications(
      of([1]).pipe(createNode(createPendingPromise, { timeoutMs, onError })),
    );
    await clock.advance(timeoutMs);
    expect(output.values).toEqual([['RunTimeoutError']]);
    await clock.advance(DEFAULT_ABORT_TIMEOUT_MS);
    expect([output.state, clock.timers()]).toEqual(['completed', 0]);
  });

  it('fails a pipe without waiting for abortTimeoutMs', async () => {
    const clock = useVirtualClock();
    const output = recordNotifications(of([1]).pipe(parallel(createPendingPromise, { timeoutMs })));
    await clock.advance(timeoutMs + 1);
    expect([getErrorName(output.error), clock.timers()]).toEqual(['RunTimeoutError', 0]);
  });

  it('keeps the slot until the step ends, and discards its late result', async () => {
    const clock = useVirtualClock();
    const manualStep = new ManualStep();
    const output = recordNotifications(
      of(1, 2).pipe(fork(manualStep.step, { maxParallelTasks: 1, timeoutMs, onError })),
    );
    await clock.advance(1000);
    expect([output.values, manualStep.started]).toEqual([['RunTimeoutError'], [1]]);
    await manualStep.finish(1, 2);
    expect(output).toMatchObject({ values: ['RunTimeoutError', 2], state: 'completed' });
    expect([manualStep.peak, clock.timers()]).toEqual([1, 0]);
  });

  it('keeps the slot of the outer node whose body timed out', async () => {
    const clock = useVirtualClock();
    const manualStep = new ManualStep();
    const inner = tryCatch(fork(manualStep.step, { timeoutMs, onError }), throwValue);
    const output = recordNotifications(of(1, 2).pipe(fork(inner, { maxParallelTasks: 1 })));
    await clock.advance(1000);
    expect([output.values, manualStep.started]).toEqual([['RunTimeoutError'], [1]]);
    await manualStep.finish(1, 2);
    expect(output).toMatchObject({ values: ['RunTimeoutError', 2], state: 'completed' });
  });

  it('keeps the slot of iterative occupied across invocations', async () => {
    const clock = useVirtualClock();
    const manualStep = new ManualStep<number[]>();
    const flow = start(iterative(manualStep.step, { timeoutMs }));
    const [first, second] = [trackPromise(flow.send([1])), trackPromise(flow.send([2]))];
    await clock.advance(timeoutMs);
    expect([getErrorName(first.error), manualStep.started]).toEqual(['RunTimeoutError', [[1]]]);
    await manualStep.finish([1], [2]);
    expect([second.value, manualStep.peak]).toEqual([[[2]], 1]);
  });

  it('keeps the key, rejects its records after abortTimeoutMs, and frees it when the step ends', async () => {
    const clock = useVirtualClock();
    const manualStep = new ManualStep();
    const key = (n: number) => n % 2;
    const flow = start(fork(manualStep.step, { key, timeoutMs, abortTimeoutMs: 100, errorLog() {} }));
    void flow.send(1);
    const blockedSend = trackPromise(flow.send(3));
    await clock.advance(timeoutMs + 99);
    expect(blockedSend.state).toBe('pending');
    await clock.advance(1);
    expect(blockedSend.error).toBeInstanceOf(SlotTimeoutError);
    await expect(flow.send(5)).rejects.toThrow('did not end within abortTimeoutMs');
    await flow.send(2);
    await manualStep.finish(1);
    await flow.send(7);
    await flushTasks();
    expect(manualStep.started).toEqual([1, 2, 7]);
  });

  it('fails a pipe when all slots are abandoned, without reading the rest of its source', async () => {
    const clock = useVirtualClock();
    const source = createCounter();
    const output = recordNotifications(
      pull(source).pipe(fork(createPendingPromise, { maxParallelTasks: 2, timeoutMs, onError })),
    );
    await clock.advance(timeoutMs + DEFAULT_ABORT_TIMEOUT_MS);
    expect(output.values).toEqual(['RunTimeoutError', 'RunTimeoutError', 'SlotTimeoutError']);
    expect([getErrorName(output.error), source.reads, clock.timers()]).toEqual(['SlotTimeoutError', 3, 0]);
  });

  it('passes the queued records of a completed source to onError, and completes', async () => {
    const clock = useVirtualClock();
    const output = recordNotifications(
      of(1, 2, 3).pipe(fork(createPendingPromise, { maxParallelTasks: 1, timeoutMs, onError })),
    );
    await clock.advance(timeoutMs + DEFAULT_ABORT_TIMEOUT_MS);
    expect(output.values).toEqual(['RunTimeoutError', 'SlotTimeoutError', 'SlotTimeoutError']);
    expect(output.state).toBe('completed');
  });

  it('fails an invocation when all slots are abandoned', async () => {
    const clock = useVirtualClock();
    const step = vi.fn(createPendingPromise);
    const output = recordNotifications(of([1, 2]).pipe(iterative(step, { timeoutMs, onError })));
    await clock.advance(timeoutMs + DEFAULT_ABORT_TIMEOUT_MS);
    expect([getErrorName(output.error), step.mock.calls.length]).toEqual(['SlotTimeoutError', 1]);
  });

  it('continues in the remaining slots while one is abandoned, and ignores its late result', async () => {
    const clock = useVirtualClock();
    const manualStep = new ManualStep<number[]>();
    const options = { maxConcurrency: 2, timeoutMs, abortTimeoutMs: 5, onError };
    const output = recordNotifications(of([1, 2, 3, 4]).pipe(parallel(manualStep.step, options)));
    await clock.advance(15);
    await manualStep.finish([2]);
    await clock.advance(15);
    await manualStep.finish([3], [1], [4]);
    expect([output.values, manualStep.peak]).toEqual([[['RunTimeoutError', [2], [3], [4]]], 2]);
  });

  it('does not reject queued records with abortTimeoutMs: Infinity', async () => {
    const clock = useVirtualClock();
    const manualStep = new ManualStep();
    const options = { maxParallelTasks: 1, timeoutMs, abortTimeoutMs: Infinity, onError };
    const output = recordNotifications(of(1, 2).pipe(fork(manualStep.step, options)));
    await clock.advance(100 * DEFAULT_ABORT_TIMEOUT_MS);
    await manualStep.finish(1, 2);
    expect(output).toMatchObject({ values: ['RunTimeoutError', 2], state: 'completed' });
  });

  it('starts a retry only after the step has ended, and reports the failure at the deadline', async () => {
    const clock = useVirtualClock();
    const manualStep = new ManualStep();
    const monitor = createMonitor();
    const events = recordNotifications(monitor.events$);
    const output = recordNotifications(
      of(1).pipe(fork(manualStep.step, { timeoutMs, retry: { count: 1 }, monitor })),
    );
    await clock.advance(timeoutMs);
    expect(events.values.at(-1)).toMatchObject({ type: 'retried', error: { name: 'RunTimeoutError' } });
    await clock.advance(1000);
    await manualStep.finish(1, 1);
    expect([output.values, manualStep.peak]).toEqual([[1], 1]);
  });

  it('delays the retry of an outer node until the step has ended', async () => {
    const clock = useVirtualClock();
    const manualStep = new ManualStep<number[]>();
    const output = recordNotifications(
      of([1]).pipe(fork(parallel(manualStep.step, { timeoutMs }), { retry: { count: 1 } })),
    );
    await clock.advance(1000);
    expect(manualStep.started).toHaveLength(1);
    await manualStep.finish([1], [1]);
    expect([output.values, manualStep.peak]).toEqual([[[[1]]], 1]);
  });

  it('skips the retries once the step is abandoned', async () => {
    const clock = useVirtualClock();
    const step = vi.fn(createPendingPromise);
    const output = recordNotifications(of(1).pipe(fork(step, { timeoutMs, retry: { count: 3 }, onError })));
    await clock.advance(timeoutMs + DEFAULT_ABORT_TIMEOUT_MS);
    expect(output).toMatchObject({ values: ['RunTimeoutError'], state: 'completed' });
    expect(step).toHaveBeenCalledTimes(1);
  });

  it.each([
    ['fork', fork(createPendingPromise)],
    ['tryCatch', tryCatch(createPendingPromise, throwValue)],
    ['transaction', transaction(database, createPendingPromise)],
  ])('reports at the deadline and completes if the step is inside %s', async (_, body) => {
    const clock = useVirtualClock();
    const output = recordNotifications(of(1).pipe(fork(body, { timeoutMs, onError })));
    await clock.advance(timeoutMs);
    expect(output.values).toEqual(['RunTimeoutError']);
    await clock.advance(DEFAULT_ABORT_TIMEOUT_MS);
    expect([output.state, clock.timers()]).toEqual(['completed', 0]);
  });

  it('still bounds the drain after the sender has cancelled the step', async () => {
    const clock = useVirtualClock();
    const controller = new AbortController();
    const flow = start(fork((_: number) => createPendingPromise(), { timeoutMs }));
    await flow.send(1, { signal: controller.signal });
    await flushTasks();
    controller.abort();
    const counts = trackPromise(flow.drain());
    await clock.advance(timeoutMs + DEFAULT_ABORT_TIMEOUT_MS);
    expect(counts.value).toEqual({ completed: 0, failed: 0, dropped: 1 });
  });

  it('delays onFinalize and a commit until the step has ended', async () => {
    const clock = useVirtualClock();
    const manualStep = new ManualStep<unknown>();
    const [onFinalize, commit] = [vi.fn(), vi.fn()];
    recordNotifications(of([1]).pipe(parallel(manualStep.step, { timeoutMs, onError, onFinalize })));
    recordNotifications(of([2]).pipe(batch(fork(manualStep.step, { timeoutMs, onError }), { commit })));
    await clock.advance(1000);
    expect([onFinalize.mock.calls.length, commit.mock.calls.length]).toEqual([0, 0]);
    await manualStep.finishAll();
    expect([onFinalize.mock.calls.length, commit.mock.calls.length]).toEqual([1, 1]);
  });

  it('leaves no timer after a stop', async () => {
    const clock = useVirtualClock();
    const output = recordNotifications(of(1).pipe(fork(createPendingPromise, { timeoutMs, onError })));
    await clock.advance(timeoutMs);
    expect(clock.timers()).toBe(1);
    output.unsubscribe();
    expect(clock.timers()).toBe(0);
  });
});

it.each([onError, undefined])(
  'the stream ends after the dispose callbacks of a step that honors its timeout, with onError %o',
  async (handler) => {
    const clock = useVirtualClock();
    const step = (_: number[], { signal, onDispose }: Context) => {
      onDispose(() => clock.after(500));
      return waitUntilAborted(signal);
    };
    const output = recordNotifications(of([1]).pipe(parallel(step, { timeoutMs, onError: handler })));
    await clock.advance(timeoutMs + 499);
    expect(output.state).toBe('open');
    await clock.advance(1);
    expect(output.state).toBe(handler ? 'completed' : 'errored');
  },
);

describe.each([undefined, 50])('with abortTimeoutMs %s, a sibling that never ends', (abortTimeoutMs) => {
  const error = new Error('chunk 2 failed');
  const step = async (input: number | number[]) =>
    Number(input) === 2 ? throwValue(error) : createPendingPromise();
  const waitMs = abortTimeoutMs ?? DEFAULT_ABORT_TIMEOUT_MS;
  const commit = () => {};

  it.each([
    ['parallel', parallel(step, { abortTimeoutMs })],
    ['parallel with a limit', parallel(step, { abortTimeoutMs, maxConcurrency: 2 })],
    ['parallel with a timeout', parallel(step, { abortTimeoutMs, timeoutMs: 3_600_000 })],
    ['parallel around transaction', parallel(transaction(database, step), { abortTimeoutMs })],
    ['batch around fork', batch(fork(step), { abortTimeoutMs, commit })],
    ['batch with a branch', batch((n: number, ctx) => ctx.send(fork(step), n), { abortTimeoutMs, commit })],
  ])('delays the error of %s by exactly that duration', async (_, node) => {
    const clock = useVirtualClock();
    const output = recordNotifications(of([1, 2]).pipe(node as never));
    await clock.advance(waitMs - 1);
    expect(output.state).toBe('open');
    await clock.advance(1);
    expect([output.error, clock.timers()]).toEqual([error, 0]);
  });
});

it('an abandoned sibling is disposed when it ends, and its result is not delivered to another run', async () => {
  const clock = useVirtualClock();
  const manualStep = new ManualStep<number[]>();
  const disposeCallback = vi.fn();
  const flow = start(
    parallel(fork(manualStep.step, { maxParallelTasks: 2 }), { abortTimeoutMs: 50, timeoutMs }),
  );
  const first = trackPromise(flow.send([1]));
  await flushTasks();
  manualStep.ctx([1]).onDispose(disposeCallback);
  await clock.advance(timeoutMs + 50);
  const second = trackPromise(flow.send([2]));
  await manualStep.finish([1]);
  expect([first.state, second.state, disposeCallback.mock.calls.length]).toEqual(['rejected', 'pending', 1]);
  await manualStep.finish([2]);
  expect(second.value).toEqual([[2]]);
});
