import {
  createMonitor,
  fork,
  iterative,
  start,
  transaction,
  tryCatch,
  UnhandledErrors,
  type ForkNode,
  type Provenance,
} from 'rx-activity';
import { NEVER, of } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import {
  collectValues,
  recordNotifications,
  flushTasks,
  createDeferred,
  ManualStep,
  captureConsoleErrors,
  throwValue,
  waitUntilAborted,
  useVirtualClock,
  trackPromise,
} from '../support/index.ts';

const failure = new Error('failure');

describe('a cancelled send', () => {
  it('aborts the body of a tryCatch without calling the handler', async () => {
    const manualStep = new ManualStep();
    const handler = vi.fn();
    const controller = new AbortController();
    trackPromise(start(tryCatch(manualStep.step, handler)).send(1, { signal: controller.signal }));
    controller.abort();
    expect(manualStep.ctx(1).signal.aborted).toBe(true);
    await manualStep.fail(1, failure);
    expect(handler).not.toHaveBeenCalled();
  });

  it('releases its slot when the downstream node has not accepted its output', async () => {
    const downstreamStep = new ManualStep();
    const disposing = createDeferred();
    const flow = start(
      fork((id: number, ctx) => (id === 2 && ctx.onDispose(() => disposing.promise), id), {
        maxParallelTasks: 1,
      }),
    );
    recordNotifications(flow.output$.pipe(fork(downstreamStep.step, { maxParallelTasks: 1 })));
    const controller = new AbortController();
    trackPromise(flow.send(1));
    trackPromise(flow.send(2, { signal: controller.signal }));
    const third = trackPromise(flow.send(3));
    await flushTasks();
    controller.abort();
    expect(third.state).toBe('pending');
    disposing.resolve();
    await flushTasks();
    expect(third.state).toBe('resolved');
  });
});

describe('a failure of another reentrant invocation', () => {
  it('lets an arrival that has started run all its chunks', async () => {
    const manualStep = new ManualStep<number[]>();
    const result = recordNotifications(of([1, 2], [3]).pipe(iterative(manualStep.step, { reentrant: true })));
    await manualStep.fail([3], failure);
    await manualStep.finishAll();
    expect(manualStep.started).toEqual([[1], [3], [2]]);
    expect(result).toMatchObject({ values: [[[1], [2]]], error: failure });
  });
});

describe('a database that rejects while the body runs', () => {
  it('aborts the body with its error', async () => {
    const connectionGate = createDeferred();
    const db = {
      transaction: (work: (handle: null) => Promise<unknown>) =>
        Promise.race([work(null), connectionGate.promise]),
    };
    const onAborted = vi.fn();
    const sent = start(
      transaction(db, (_: number, { signal }) => waitUntilAborted(signal).catch(onAborted)),
    ).send(1);
    connectionGate.reject(failure);
    await expect(sent).rejects.toBe(failure);
    expect(onAborted).toHaveBeenCalledExactlyOnceWith(failure);
  });
});

describe('a fork', () => {
  it('counts an error once when errorLog rethrows it', async () => {
    const consoleErrors = captureConsoleErrors();
    const done = collectValues(of(1).pipe(fork(() => throwValue(failure), { errorLog: throwValue })));
    await expect(done).rejects.toMatchObject({ constructor: UnhandledErrors, count: 1 });
    expect(consoleErrors).toEqual([failure]);
  });

  it('truncates the provenance of a reentrant send to its direct parent', async () => {
    const observed: Provenance[] = [];
    const node: ForkNode<number, unknown> = fork(async (depth: number, ctx) => {
      observed.push(ctx.provenance);
      if (depth < 2) await ctx.send(node, depth + 1);
    });
    await collectValues(of(0).pipe(node));
    expect(observed[2]!.parent).toEqual({ ...observed[1], parent: undefined });
  });

  it('ignores later mutations of its rate option', async () => {
    const clock = useVirtualClock();
    const rate = { limit: 1, perMs: 100 };
    const node = fork(() => clock.now(), { rate });
    rate.limit = 2;
    const { values } = recordNotifications(of(1, 2).pipe(node));
    await clock.advance(100);
    expect(values).toEqual([0, 100]);
  });

  it('reports zero-based slot indexes to a monitor', async () => {
    const monitor = createMonitor();
    const { values } = recordNotifications(monitor.events$);
    recordNotifications(of(1, 2, 3).pipe(fork(() => NEVER, { monitor })));
    await flushTasks();
    expect(values.flatMap((event) => ('slot' in event ? [event.slot] : []))).toEqual([0, 1, 2]);
  });
});
