import {
  batch,
  DefinitionError,
  FlowClosedError,
  fork,
  iterative,
  parallel,
  start,
  UnhandledErrors,
} from 'rx-activity';
import { describe, expect, it, vi } from 'vitest';
import {
  recordNotifications,
  flushTasks,
  createDeferred,
  ManualStep,
  captureConsoleErrors,
  throwValue,
  createRange,
  waitUntilAborted,
  useVirtualClock,
  trackPromise,
} from '../support/index.ts';

describe('start', () => {
  it('has a hot output$ that does not replay', async () => {
    const { send, output$, drain } = start(iterative(([n]: number[]) => n, { output: 'each' }));
    await send([1]);
    const recorded = recordNotifications(output$);
    await send([2]);
    await drain();
    expect(recorded).toMatchObject({ values: [2], state: 'completed' });
  });

  it('rejects a send with an unknown option, without counting it', async () => {
    const flow = start(fork(vi.fn()));
    await expect(flow.send(1, { timeout: 1 } as never)).rejects.toBeInstanceOf(DefinitionError);
    expect(await flow.drain()).toEqual({ completed: 0, failed: 0, dropped: 0 });
  });

  it('continues after an unhandled branch error, and reports it on completion', async () => {
    const consoleErrors = captureConsoleErrors();
    const flow = start(fork((n: number) => (n === 1 ? throwValue('bad') : n)));
    const recorded = recordNotifications(flow.output$);
    await flow.send(1);
    await flushTasks();
    await flow.send(2);
    expect(await flow.drain()).toEqual({ completed: 1, failed: 1, dropped: 0 });
    expect([recorded.values, consoleErrors]).toEqual([[2], ['bad']]);
    expect(recorded.error).toBeInstanceOf(UnhandledErrors);
  });
});

describe("a send's signal", () => {
  it('rejects the send without queueing the input if it is already aborted', async () => {
    const branch = vi.fn();
    const flow = start(fork(branch));
    await expect(flow.send(1, { signal: AbortSignal.abort('early') })).rejects.toBe('early');
    expect(await flow.drain()).toEqual({ completed: 0, failed: 0, dropped: 1 });
    expect(branch).not.toHaveBeenCalled();
  });

  it('aborts only its own running branch, which keeps its slot and calls no handler', async () => {
    const [manualStep, onError] = [new ManualStep(), vi.fn()];
    const flow = start(fork(manualStep.step, { maxParallelTasks: 2, onError }));
    const controller = new AbortController();
    const { result } = await flow.send(1, { signal: controller.signal });
    void flow.send(2);
    void flow.send(3);
    await flushTasks();
    controller.abort('enough');
    await expect(result).rejects.toBe('enough');
    await flushTasks();
    expect([manualStep.ctx(1).signal.reason, manualStep.ctx(2).signal.aborted, manualStep.running]).toEqual([
      'enough',
      false,
      [1, 2],
    ]);
    await manualStep.fail(1, 'aborted');
    await manualStep.finishAll();
    expect(await flow.drain()).toEqual({ completed: 2, failed: 0, dropped: 1 });
    expect(onError).not.toHaveBeenCalled();
  });

  it("removes its arrival and that arrival's outputs from an interleaved invocation", async () => {
    const manualStep = new ManualStep<number[]>();
    const flow = start(parallel(manualStep.step, { interleave: true, maxConcurrency: 1 }));
    const recorded = recordNotifications(flow.output$);
    const controller = new AbortController();
    const sends = [
      trackPromise(flow.send([1, 2, 3], { signal: controller.signal })),
      trackPromise(flow.send([4])),
    ];
    await manualStep.finish([1]);
    controller.abort('enough');
    await manualStep.finishAll();
    expect(sends).toMatchObject([{ error: 'enough' }, { value: [[4]] }]);
    expect([manualStep.started.flat(), recorded.values]).toEqual([[1, 2, 4], [[[4]]]]);
  });

  it('does not fail the other arrivals when it cancels the first arrival of the invocation', async () => {
    const initializeGate = createDeferred();
    const onInitialize = ({ signal }: { signal: AbortSignal }) =>
      Promise.race([initializeGate.promise, waitUntilAborted(signal)]);
    const flow = start(iterative(([n]: number[]) => n, { interleave: true, onInitialize }));
    const controller = new AbortController();
    void flow.send([1], { signal: controller.signal });
    const second = flow.send([2]);
    controller.abort();
    initializeGate.resolve();
    expect(await second).toEqual([2]);
  });

  it('prevents all queued records that share it from starting', async () => {
    const started: number[] = [];
    const flow = start(
      iterative(([n]: number[], { signal }) => (started.push(n!), waitUntilAborted(signal))),
    );
    const controller = new AbortController();
    for (const n of createRange(1, 5)) void flow.send([n], { signal: controller.signal });
    controller.abort();
    expect([await flow.drain(), started]).toEqual([{ completed: 0, failed: 0, dropped: 5 }, [1]]);
  });
});

describe('drain', () => {
  function startSaturatedFlow() {
    const manualStep = new ManualStep();
    const flow = start(fork(manualStep.step, { maxParallelTasks: 2 }));
    return { manualStep, flow, sends: createRange(1, 5).map((n) => trackPromise(flow.send(n))) };
  }

  it('completes running and queued records, and rejects new sends', async () => {
    const { manualStep, flow } = startSaturatedFlow();
    const drained = flow.drain();
    await expect(flow.send(6)).rejects.toBeInstanceOf(FlowClosedError);
    await manualStep.finishAll();
    expect(await drained).toEqual({ completed: 5, failed: 0, dropped: 0 });
    expect(await flow.drain()).toEqual(await drained);
  });

  it('aborts the remaining records at the deadline, and counts them as dropped', async () => {
    const clock = useVirtualClock();
    const { manualStep, flow, sends } = startSaturatedFlow();
    const drained = trackPromise(flow.drain({ timeoutMs: 100 }));
    await manualStep.finish(1);
    await clock.advance(99);
    expect(drained.state).toBe('pending');
    await clock.advance(1);
    expect(drained.value).toEqual({ completed: 1, failed: 0, dropped: 4 });
    expect([manualStep.ctx(2).signal.aborted, sends[4]!.state]).toEqual([true, 'rejected']);
  });

  it('clears its timer when it completes before the deadline', async () => {
    const clock = useVirtualClock();
    const { manualStep, flow } = startSaturatedFlow();
    const drained = flow.drain({ timeoutMs: 100 });
    await manualStep.finishAll();
    await drained;
    expect(clock.timers()).toBe(0);
  });

  it('waits for commits', async () => {
    const committed = createDeferred();
    const flow = start(batch(fork(vi.fn()), { commit: () => committed.promise }));
    void flow.send([1]);
    const drained = trackPromise(flow.drain());
    await flushTasks();
    expect(drained.state).toBe('pending');
    committed.resolve();
    await flushTasks();
    expect(drained.value).toEqual({ completed: 1, failed: 0, dropped: 0 });
  });

  it('resolves on a stop without waiting for active runs', async () => {
    const { flow } = startSaturatedFlow();
    const recorded = recordNotifications(flow.output$);
    const drained = flow.drain();
    await flushTasks();
    flow.stop();
    flow.stop();
    expect([await drained, recorded.state]).toEqual([{ completed: 0, failed: 0, dropped: 5 }, 'completed']);
  });
});
