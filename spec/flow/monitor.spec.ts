import { createMonitor, DefinitionError, fork, iterative, parallel, pull, start } from 'rx-activity';
import { from, of } from 'rxjs';
import { describe, expect, it } from 'vitest';
import {
  collectValues,
  recordNotifications,
  createCounter,
  getCurrentValue,
  flushTasks,
  ManualStep,
  createPendingPromise,
  throwValue,
  createRange,
} from '../support/index.ts';

const EMPTY_STATS = { waiting: 0, running: 0, completed: 0, failed: 0, dropped: 0 };

describe.each(['fork', 'parallel'])('a monitor of %s', (kind) => {
  function createMonitoredFlow() {
    const [manualStep, monitor] = [new ManualStep<number[]>(), createMonitor()];
    const options = { monitor, onError: () => {} };
    const jobs = createRange(1, 10);
    const flow$ =
      kind === 'fork'
        ? from(jobs.map((n) => [n])).pipe(fork(manualStep.step, { ...options, maxParallelTasks: 3 }))
        : of(jobs).pipe(parallel(manualStep.step, { ...options, maxConcurrency: 3, output: 'each' }));
    return { manualStep, monitor, flow$ };
  }

  it('starts no work when stats$ is subscribed', async () => {
    const { manualStep, monitor } = createMonitoredFlow();
    const stats = recordNotifications(monitor.stats$);
    await flushTasks();
    expect([stats.values, manualStep.started]).toEqual([[EMPTY_STATS], []]);
  });

  it('counts every input', async () => {
    const { manualStep, monitor, flow$ } = createMonitoredFlow();
    const recorded = recordNotifications(flow$);
    await manualStep.finish([1]);
    await manualStep.fail([2], 'bad');
    expect(getCurrentValue(monitor.stats$)).toEqual({
      waiting: 5,
      running: 3,
      completed: 1,
      failed: 1,
      dropped: 0,
    });
    recorded.unsubscribe();
    await manualStep.finishAll();
    expect(getCurrentValue(monitor.stats$)).toEqual({ ...EMPTY_STATS, completed: 1, failed: 1, dropped: 8 });
  });

  it('pauses new starts without affecting active runs, and resumes', async () => {
    const { manualStep, monitor, flow$ } = createMonitoredFlow();
    const recorded = recordNotifications(flow$);
    await flushTasks();
    monitor.pause();
    await manualStep.finishAll();
    expect([recorded.values.length, recorded.state]).toEqual([3, 'open']);
    monitor.resume();
    await manualStep.finishAll();
    expect([recorded.values.length, recorded.state]).toEqual([10, 'completed']);
  });

  it('raises the limit immediately, and lowers it without cancelling runs', async () => {
    const { manualStep, monitor, flow$ } = createMonitoredFlow();
    monitor.setConcurrency(1);
    recordNotifications(flow$);
    await flushTasks();
    expect(manualStep.running).toEqual([[1]]);
    monitor.setConcurrency(3);
    await flushTasks();
    monitor.setConcurrency(1);
    expect(manualStep.running.map((chunk) => manualStep.ctx(chunk).signal.aborted)).toEqual([
      false,
      false,
      false,
    ]);
    await manualStep.finish([1], [2]);
    expect(manualStep.running).toEqual([[3]]);
    await manualStep.finish([3]);
    expect(manualStep.running).toEqual([[4]]);
  });

  it("rejects a limit outside the range from 1 to the node's limit", () => {
    const { monitor } = createMonitoredFlow();
    for (const limit of [0, 4, 1.5, NaN])
      expect(() => monitor.setConcurrency(limit)).toThrow(DefinitionError);
  });

  it('can be paused by its own listener', async () => {
    const { manualStep, monitor, flow$ } = createMonitoredFlow();
    monitor.events$.subscribe(({ type }) => type === 'started' && monitor.pause());
    recordNotifications(flow$);
    await manualStep.finishAll();
    expect(manualStep.started).toEqual([[1]]);
    monitor.resume();
    await manualStep.finishAll();
    expect(manualStep.started).toEqual([[1], [2]]);
  });
});

describe('a monitor', () => {
  it('emits the lifecycle events of an invocation in order', async () => {
    const monitor = createMonitor();
    const events = recordNotifications(monitor.events$);
    const options = { name: 'rows', monitor, retry: { count: 1 }, onError: () => {} };
    await collectValues(of([1, 2]).pipe(iterative(([n]) => n === 2 && throwValue('bad'), options)));
    expect(events.values).toMatchObject([
      { type: 'queued', node: 'rows', count: 2 },
      { type: 'opened', invocation: 0 },
      { type: 'started', slot: 0, provenance: { partition: 0 } },
      { type: 'completed' },
      { type: 'started' },
      { type: 'retried', error: 'bad', provenance: { attempt: 1 } },
      { type: 'failed', error: 'bad', provenance: { attempt: 2 } },
      { type: 'closed' },
    ]);
  });

  it('counts a rejected record as failed', async () => {
    const monitor = createMonitor();
    const { send } = start(fork(createPendingPromise, { monitor, maxParallelTasks: 1, maxQueued: 0 }));
    await Promise.allSettled([send(1), send(2)]);
    await flushTasks();
    expect(getCurrentValue(monitor.stats$)).toEqual({ ...EMPTY_STATS, running: 1, failed: 1 });
  });

  it('sums the stats of the flows that share it, and limits each flow separately', async () => {
    const monitor = createMonitor();
    const flow$ = of(1, 2, 3).pipe(fork(createPendingPromise, { monitor }));
    monitor.setConcurrency(1);
    recordNotifications(flow$);
    recordNotifications(flow$);
    await flushTasks();
    expect(getCurrentValue(monitor.stats$)).toEqual({ ...EMPTY_STATS, running: 2, waiting: 4 });
  });

  it('applies backpressure to pull while it is paused', async () => {
    const monitor = createMonitor();
    const source = createCounter();
    monitor.pause();
    recordNotifications(pull(source).pipe(fork(createPendingPromise, { monitor })));
    await flushTasks();
    expect(source.reads).toBe(1);
  });

  it('detects the end of a lazy arrival on resume', async () => {
    const monitor = createMonitor();
    const manualStep = new ManualStep<number[]>();
    const recorded = recordNotifications(of(createCounter(1)).pipe(iterative(manualStep.step, { monitor })));
    monitor.pause();
    await manualStep.finishAll();
    monitor.resume();
    expect(recorded.state).toBe('completed');
  });
});
