import { iterative, parallel, start } from 'rx-activity';
import { of, Subject } from 'rxjs';
import { describe, expect, it } from 'vitest';
import {
  recordNotifications,
  flushTasks,
  createDeferred,
  ManualStep,
  createRange,
} from '../../support/index.ts';

describe('parallel', () => {
  it.each([undefined, -1, Infinity])('has no limit with maxConcurrency %o', (maxConcurrency) => {
    const manualStep = new ManualStep<number[]>();
    recordNotifications(of(createRange(1, 2000)).pipe(parallel(manualStep.step, { maxConcurrency })));
    expect(manualStep.peak).toBe(2000);
  });

  it('queues chunks until a slot is free, and aggregates in input order', async () => {
    const manualStep = new ManualStep<number[]>();
    const recorded = recordNotifications(
      of([0, 1, 2]).pipe(parallel(manualStep.step, { maxConcurrency: 2 })),
    );
    expect(manualStep.running).toEqual([[0], [1]]);
    await manualStep.finish([1], [2]);
    expect(recorded.values).toEqual([]);
    await manualStep.finish([0]);
    expect(recorded).toMatchObject({ values: [[[0], [1], [2]]], state: 'completed' });
    expect(manualStep.peak).toBe(2);
  });

  it('processes arrivals serially by default', async () => {
    const manualStep = new ManualStep<number[]>();
    const recorded = recordNotifications(of([1, 2], [3]).pipe(parallel(manualStep.step)));
    await manualStep.finish([1]);
    expect(manualStep.running).toEqual([[2]]);
    await manualStep.finishAll();
    expect(recorded.values).toEqual([[[1], [2]], [[3]]]);
  });

  it('shares one limit among interleaved arrivals', async () => {
    const manualStep = new ManualStep<number[]>();
    const source = new Subject<number[]>();
    recordNotifications(source.pipe(parallel(manualStep.step, { maxConcurrency: 2, interleave: true })));
    source.next([0]);
    source.next([1, 2]);
    source.next([3, 4]);
    expect(manualStep.running).toEqual([[0], [1]]);
    await manualStep.finishAll();
    expect(manualStep.started.flat()).toEqual(createRange(0, 4));
    expect(manualStep.peak).toBe(2);
  });

  it('reads interleaved arrivals in order, even when the earlier source is slow', async () => {
    const manualStep = new ManualStep<number[]>();
    const secondItemGate = createDeferred();
    async function* generateSlowly() {
      yield 1;
      await secondItemGate.promise;
      yield 2;
    }
    const recorded = recordNotifications(
      of(generateSlowly(), [3]).pipe(parallel(manualStep.step, { maxConcurrency: 2, interleave: true })),
    );
    await flushTasks();
    expect(manualStep.running).toEqual([[1]]);
    secondItemGate.resolve();
    await manualStep.finishAll();
    expect(recorded.values).toEqual([[[1], [2], [3]]]);
  });

  it('does not share its limit with the invocations of another flow', () => {
    const manualStep = new ManualStep<number[]>();
    const node = parallel(manualStep.step, { maxConcurrency: 1, interleave: true });
    recordNotifications(of([1, 2]).pipe(node));
    recordNotifications(of([3, 4]).pipe(node));
    expect(manualStep.running).toEqual([[1], [3]]);
  });

  it('starts a concurrent invocation with its own limit for each reentrant arrival', async () => {
    const manualStep = new ManualStep<number[]>();
    const recorded = recordNotifications(
      of([1, 2], [3, 4]).pipe(parallel(manualStep.step, { maxConcurrency: 1, reentrant: true })),
    );
    expect(manualStep.running).toEqual([[1], [3]]);
    await manualStep.finish([3], [4], [1], [2]);
    expect(recorded.values.map((aggregate) => aggregate.flat())).toEqual([
      [3, 4],
      [1, 2],
    ]);
  });

  it('creates a separate invocation of an inner node for each partition', async () => {
    const manualStep = new ManualStep<number[]>();
    const recorded = recordNotifications(
      of(createRange(1, 4)).pipe(
        parallel(iterative(manualStep.step, { interleave: true }), { chunkSize: 2 }),
      ),
    );
    expect(manualStep.running).toEqual([[1], [3]]);
    await manualStep.finishAll();
    expect(JSON.stringify(recorded.values)).toBe('[[[[1],[2]],[[3],[4]]]]');
  });

  it('shares the invocation of an inner node among the sends of one partition', async () => {
    let invocations = 0;
    const inner = iterative(async ([n]: number[]) => n, {
      interleave: true,
      onInitialize: () => invocations++,
    });
    const outer = parallel(([n]: number[], { send }) => Promise.all([send(inner, [n!]), send(inner, [-n!])]));
    expect(JSON.stringify(await start(outer).send([1, 2]))).toBe('[[[1],[-1]],[[2],[-2]]]');
    expect(invocations).toBe(2);
  });
});

describe('iterative', () => {
  it('runs one partition at a time, across interleaved arrivals too', async () => {
    const manualStep = new ManualStep<number[]>();
    recordNotifications(of([1, 2], [3]).pipe(iterative(manualStep.step, { interleave: true })));
    await manualStep.finishAll();
    expect(manualStep).toMatchObject({ started: [[1], [2], [3]], peak: 1 });
  });
});
