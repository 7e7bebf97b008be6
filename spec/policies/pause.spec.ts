import { createMonitor, fork, iterative, parallel, start, type Monitor, type Node } from 'rx-activity';
import { activity } from 'rx-activity/graph';
import { from, of } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import { createTokens, Int } from '../graph/scenarios/graph-recorder.ts';
import {
  recordNotifications,
  flushTasks,
  throwValue,
  useVirtualClock,
  trackPromise,
} from '../support/index.ts';

interface Options {
  monitor: Monitor;
  retry?: { count: number; delayMs?: number };
}

type CreateNode = (step: () => unknown, options: Options) => Node<never, unknown, unknown>;

const createGraph: CreateNode = (step, { monitor, ...options }) =>
  activity('graph', (a) => a.inputPin(Int, (n) => n.flow('work')).action('work', step, undefined, options), {
    monitor,
  });

const NODES: [string, CreateNode, never][] = [
  ['fork', fork, 1 as never],
  ['parallel', parallel, [1] as never],
  ['iterative', iterative, [1] as never],
  ['a graph action', createGraph, createTokens(1) as never],
];

/** A step that pauses `monitor` and throws on its first call only. */
const createPausingStep = (monitor: Monitor) =>
  vi.fn<() => unknown>().mockImplementationOnce(() => throwValue(monitor.pause()));

describe.each(NODES)('a pause of %s', (_, createNode, input) => {
  it.each([0, 50])('blocks a retry with delayMs %i until resume', async (delayMs) => {
    const clock = useVirtualClock();
    const monitor = createMonitor();
    const step = createPausingStep(monitor);
    const output = recordNotifications(
      from([input]).pipe(createNode(step, { monitor, retry: { count: 3, delayMs } })),
    );
    await clock.advance(1000);
    expect([step.mock.calls.length, output.state]).toEqual([1, 'open']);
    monitor.resume();
    await flushTasks();
    expect([step.mock.calls.length, output.state]).toEqual([2, 'completed']);
  });

  it('does not start the blocked retry of a stopped flow', async () => {
    const monitor = createMonitor();
    const step = createPausingStep(monitor);
    const output = recordNotifications(
      from([input]).pipe(createNode(step, { monitor, retry: { count: 3 } })),
    );
    await flushTasks();
    output.unsubscribe();
    monitor.resume();
    await flushTasks();
    expect(step).toHaveBeenCalledTimes(1);
  });

  it('is overridden by drain, in the draining flow only', async () => {
    const monitor = createMonitor();
    const step = vi.fn();
    const node = createNode(step, { monitor });
    const [drainingFlow, otherFlow] = [start(node), start(node)];
    monitor.pause();
    void drainingFlow.send(input);
    void otherFlow.send(input);
    const pipeOutput = recordNotifications(from([input]).pipe(node));
    await flushTasks();
    expect(step).not.toHaveBeenCalled();
    const counts = trackPromise(drainingFlow.drain());
    await flushTasks();
    expect(counts.value).toEqual({ completed: 1, failed: 0, dropped: 0 });
    expect([step.mock.calls.length, pipeOutput.state]).toEqual([1, 'open']);
    monitor.resume();
    await flushTasks();
    expect([step.mock.calls.length, pipeOutput.state]).toEqual([3, 'completed']);
  });

  it.each(['before', 'after'])('does not block a retry if it begins %s drain is called', async (order) => {
    const clock = useVirtualClock();
    const monitor = createMonitor();
    const flow = start(createNode(createPausingStep(monitor), { monitor, retry: { count: 1, delayMs: 5 } }));
    void flow.send(input);
    if (order === 'before') await clock.advance(10);
    const counts = trackPromise(flow.drain());
    await clock.advance(10);
    expect(counts.value).toEqual({ completed: 1, failed: 0, dropped: 0 });
  });
});

it('a pause and resume do not shorten a retry delay', async () => {
  const clock = useVirtualClock();
  const monitor = createMonitor();
  const step = createPausingStep(monitor);
  recordNotifications(of(1).pipe(fork(step, { monitor, retry: { count: 1, delayMs: 50 } })));
  await clock.advance(10);
  monitor.resume();
  await clock.advance(39);
  expect(step).toHaveBeenCalledTimes(1);
  await clock.advance(1);
  expect(step).toHaveBeenCalledTimes(2);
});
