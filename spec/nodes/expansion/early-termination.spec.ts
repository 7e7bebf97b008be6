import { iterative, parallel, start, type PartitionContext } from 'rx-activity';
import { of, Subject } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import { collectValues, recordNotifications, createCounter, ManualStep } from '../../support/index.ts';

const getFirstItem = ([n]: number[]) => n!;

describe('a cancelled invocation', () => {
  it.each([true, false])('drops queued chunks and late outputs (interleave: %o)', async (interleave) => {
    const manualStep = new ManualStep<number[]>();
    const onFinalize = vi.fn();
    const recorded = recordNotifications(
      of([1, 2], [3]).pipe(parallel(manualStep.step, { maxConcurrency: 1, interleave, onFinalize })),
    );
    recorded.unsubscribe();
    expect(manualStep.ctx([1]).signal.aborted).toBe(true);
    await manualStep.finishAll();
    expect([manualStep.started, recorded.values, onFinalize.mock.calls]).toEqual([[[1]], [], []]);
  });

  it.each(['onInitialize', 'onFinalize'])('aborts the signal of %s', (hook) => {
    const manualStep = new ManualStep<string>();
    const recorded = recordNotifications(
      of([1]).pipe(iterative(getFirstItem, { [hook]: manualStep.step.bind(null, hook) })),
    );
    recorded.unsubscribe();
    expect(manualStep.ctx(hook).signal.aborted).toBe(true);
  });
});

describe('ctx.final', () => {
  const finalizeOnTwo = async ([n]: number[], ctx: PartitionContext) => (n === 2 && ctx.final(), n);

  it('in iterative keeps earlier outputs, drops queued chunks and calls onFinalize', async () => {
    const hooks = { onInitialize: vi.fn(), onFinalize: vi.fn() };
    const flow = start(iterative(finalizeOnTwo, { ...hooks, interleave: true }));
    const recorded = recordNotifications(flow.output$);
    expect(await Promise.all([flow.send([1, 2, 3]), flow.send([4])])).toEqual([[1, 2], []]);
    expect(await flow.send([5])).toEqual([5]);
    expect(recorded.values).toEqual([[1, 2], [5]]);
    expect(Object.values(hooks).map(({ mock }) => mock.calls.length)).toEqual([2, 2]);
    expect(await flow.drain()).toEqual({ completed: 2, failed: 0, dropped: 1 });
  });

  it('does not drop arrivals that are queued for a separate invocation', async () => {
    expect(await collectValues(of([2, 3], [4]).pipe(iterative(finalizeOnTwo)))).toEqual([[2], [4]]);
  });

  it('makes a later arrival start a new invocation', async () => {
    const manualStep = new ManualStep<number[], PartitionContext>();
    const source = new Subject<number[]>();
    const recorded = recordNotifications(source.pipe(iterative(manualStep.step, { interleave: true })));
    source.next([1, 2]);
    manualStep.ctx([1]).final();
    source.next([3]);
    await manualStep.finishAll();
    expect(recorded.values).toEqual([[[1]], [[3]]]);
  });

  it('closes an infinite source', async () => {
    const source = createCounter();
    expect(await collectValues(of(source).pipe(iterative(finalizeOnTwo)))).toEqual([[1, 2]]);
    expect(source.closes).toBe(1);
  });

  it('has no effect after its partition has completed', async () => {
    const manualStep = new ManualStep<number[], PartitionContext>();
    recordNotifications(of([1, 2, 3]).pipe(iterative(manualStep.step)));
    await manualStep.finish([1]);
    manualStep.ctx([1]).final();
    await manualStep.finishAll();
    expect(manualStep.started).toHaveLength(3);
  });

  it('in parallel affects no other partition', async () => {
    expect(await collectValues(of([1, 2, 3]).pipe(parallel(finalizeOnTwo, { maxConcurrency: 1 })))).toEqual([
      [1, 2, 3],
    ]);
  });
});
