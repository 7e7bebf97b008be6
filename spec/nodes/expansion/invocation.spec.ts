import { fork, ofType, start, type PartitionContext } from 'rx-activity';
import { EMPTY, of, Subject } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import {
  recordNotifications,
  flushTasks,
  createDeferred,
  ManualStep,
  throwValue,
  createRange,
  trackPromise,
} from '../../support/index.ts';
import { EXPANSION_NODES } from './expansion-nodes.ts';

const getFirstItem = ([n]: number[]) => n!;

function createLoggingHooks() {
  const log: unknown[] = [];
  const hooks = { onInitialize: () => log.push('initialize'), onFinalize: () => log.push('finalize') };
  return { log, hooks };
}

describe.each(EXPANSION_NODES)('an invocation of %s', (_, createExpansion) => {
  it('initializes, runs, finalizes and then emits, all synchronously', () => {
    const { log, hooks } = createLoggingHooks();
    of([1, 2], [3])
      .pipe(createExpansion(([n]) => (log.push(n), n), hooks))
      .subscribe({ next: (aggregate) => log.push(aggregate), complete: () => log.push('complete') });
    expect(log).toEqual([
      'initialize',
      1,
      2,
      'finalize',
      [1, 2],
      'initialize',
      3,
      'finalize',
      [3],
      'complete',
    ]);
  });

  it('runs both hooks and emits [] for an empty arrival', () => {
    const { log, hooks } = createLoggingHooks();
    expect(
      recordNotifications(of([]).pipe(createExpansion(getFirstItem, { ...hooks, interleave: true }))).values,
    ).toEqual([[]]);
    expect(log).toEqual(['initialize', 'finalize']);
  });

  it('does not start without an arrival', () => {
    const { log, hooks } = createLoggingHooks();
    expect(recordNotifications(EMPTY.pipe(createExpansion(getFirstItem, hooks)))).toMatchObject({
      values: [],
      state: 'completed',
    });
    expect(log).toEqual([]);
  });

  it('aggregates one element per output, without flattening, and omits undefined', () => {
    const results = [[1, 2], undefined, of(3, 4), null, EMPTY, []];
    expect(recordNotifications(of(results).pipe(createExpansion(([result]) => result))).values).toEqual([
      [[1, 2], 3, 4, null, []],
    ]);
  });

  it('initializes and finalizes once for all interleaved arrivals, and emits nothing early', async () => {
    const { log, hooks } = createLoggingHooks();
    const manualStep = new ManualStep<number[]>();
    const source = new Subject<number[]>();
    const recorded = recordNotifications(
      source.pipe(createExpansion(manualStep.step, { ...hooks, interleave: true })),
    );
    source.next([0]);
    for (const n of createRange(1, 64)) {
      source.next([n]);
      await manualStep.finish([n - 1]);
    }
    expect([log, recorded.values]).toEqual([['initialize'], []]);
    await manualStep.finish([64]);
    expect(log).toEqual(['initialize', 'finalize']);
    expect(recorded.values).toEqual([createRange(0, 64).map((n) => [n])]);
  });

  it('emits [] for a body without outputs', () => {
    const body = vi.fn();
    expect([
      recordNotifications(of([1, 2]).pipe(createExpansion(body))).values,
      body.mock.calls.length,
    ]).toEqual([[[]], 2]);
  });

  it('disposes each partition while the invocation is still open', async () => {
    const [manualStep, disposeCallback] = [new ManualStep<number[]>(), vi.fn()];
    const recorded = recordNotifications(
      of([1], [2]).pipe(createExpansion(manualStep.step, { interleave: true })),
    );
    manualStep.ctx([1]).onDispose(disposeCallback);
    await manualStep.finish([1]);
    expect([disposeCallback.mock.calls.length, recorded.values]).toEqual([1, []]);
  });

  it('preserves ctx.input of a running partition when another arrival joins', () => {
    const manualStep = new ManualStep<number[], PartitionContext>();
    const source = new Subject<unknown[]>();
    recordNotifications(source.pipe(createExpansion(ofType(Number), manualStep.step, { interleave: true })));
    source.next([1, 'first']);
    source.next([2, 'second']);
    expect([manualStep.ctx([1]).input, manualStep.ctx([1]).common]).toEqual([[1, 'first'], ['first']]);
  });

  it.each<[string, (ctx: PartitionContext) => void]>([
    ['ends early', (ctx) => ctx.final()],
    ['fails', () => throwValue('bad')],
  ])('that %s does not cancel a record that an external fork has accepted', async (__, end) => {
    const manualStep = new ManualStep();
    const externalFork = fork(manualStep.step);
    const recorded = recordNotifications(
      of([1]).pipe(createExpansion(([n], ctx) => ctx.send(externalFork, n!).then(() => end(ctx)))),
    );
    await flushTasks();
    expect([manualStep.ctx(1).signal.aborted, recorded.state]).toEqual([false, 'open']);
    await manualStep.finish(1);
    expect(recorded.state).not.toBe('open');
  });

  it('completes as soon as it is idle', () => {
    const source = new Subject<number[]>();
    const recorded = recordNotifications(source.pipe(createExpansion(getFirstItem, { interleave: true })));
    source.next([1]);
    source.next([2]);
    expect(recorded).toMatchObject({ values: [[1], [2]], state: 'open' });
  });

  it('waits for onInitialize, during which arrivals can join', async () => {
    const initializeGate = createDeferred();
    const body = vi.fn(getFirstItem);
    const recorded = recordNotifications(
      of([], [7], [2]).pipe(
        createExpansion(body, { interleave: true, onInitialize: () => initializeGate.promise }),
      ),
    );
    await flushTasks();
    expect(body).not.toHaveBeenCalled();
    initializeGate.resolve();
    await flushTasks();
    expect(recorded.values).toEqual([[7, 2]]);
  });

  it('includes an arrival that onInitialize or a body emits', () => {
    const source = new Subject<number[]>();
    const body = ([n]: number[]) => (n === 2 && source.next([3]), n);
    const recorded = recordNotifications(
      source.pipe(createExpansion(body, { interleave: true, onInitialize: () => source.next([2]) })),
    );
    source.next([1]);
    expect(recorded.values).toEqual([[1, 2, 3]]);
  });

  it('defers arrivals during onFinalize to a single new invocation', async () => {
    const finalized = createDeferred();
    const onInitialize = vi.fn();
    const node = createExpansion(getFirstItem, {
      interleave: true,
      onInitialize,
      onFinalize: () => finalized.promise,
    });
    const recorded = recordNotifications(of([1], [2], [3]).pipe(node));
    await flushTasks();
    expect(recorded.values).toEqual([]);
    expect(onInitialize).toHaveBeenCalledOnce();
    finalized.resolve();
    await flushTasks();
    expect(recorded.values).toEqual([[1], [2, 3]]);
  });

  it.each(['onFinalize', 'the subscriber'])(
    'emits its aggregate before an arrival emitted from %s starts',
    (emissionSite) => {
      const log: unknown[] = [];
      const source = new Subject<number[]>();
      const pendingArrivals = [[2]];
      const emitFrom = (site: string) =>
        site === emissionSite && pendingArrivals.length > 0 && source.next(pendingArrivals.pop()!);
      const node = createExpansion(getFirstItem, {
        interleave: true,
        onInitialize: () => log.push('initialize'),
        onFinalize: () => emitFrom('onFinalize'),
      });
      source.pipe(node).subscribe((aggregate) => {
        emitFrom('the subscriber');
        log.push(aggregate);
      });
      source.next([1]);
      expect(log).toEqual(['initialize', [1], 'initialize', [2]]);
    },
  );

  it('resolves each interleaved send with the outputs of its input, after onFinalize', async () => {
    const finalized = createDeferred();
    const flow = start(
      createExpansion(async ([n]: number[]) => n, { interleave: true, onFinalize: () => finalized.promise }),
    );
    const recorded = recordNotifications(flow.output$);
    const sends = [
      trackPromise(flow.send([1, 2])),
      trackPromise(flow.send([])),
      trackPromise(flow.send([3])),
    ];
    await flushTasks();
    expect(sends.map(({ state }) => state)).toEqual(['pending', 'pending', 'pending']);
    finalized.resolve();
    await flushTasks();
    expect(sends.map(({ value }) => value)).toEqual([[1, 2], [], [3]]);
    expect(recorded.values).toEqual([[1, 2, 3]]);
  });

  it.each(['each', 'ordered'] as const)(
    "with output '%s' emits individual results and no aggregate",
    (output) => {
      const { log, hooks } = createLoggingHooks();
      of([1, 2], [])
        .pipe(createExpansion(getFirstItem, { ...hooks, output }))
        .subscribe((n) => log.push(n));
      expect(log).toEqual(['initialize', 1, 2, 'finalize', 'initialize', 'finalize']);
    },
  );
});
