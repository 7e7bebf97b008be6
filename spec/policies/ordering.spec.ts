import { fork, parallel, pull, start } from 'rx-activity';
import { from, of, range } from 'rxjs';
import { describe, expect, it } from 'vitest';
import {
  collectValues,
  recordNotifications,
  createCounter,
  flushTasks,
  ManualStep,
  createPendingPromise,
  throwValue,
  createRange,
} from '../support/index.ts';

describe.each([
  [
    'fork',
    (step: ManualStep<number[]>['step'], window?: number) => fork(step, { output: 'ordered', window }),
  ],
  [
    'parallel',
    (step: ManualStep<number[]>['step'], window?: number) =>
      parallel(step, { output: 'ordered', interleave: true, window }),
  ],
])('ordered output of %s', (_, createOrderedNode) => {
  it('buffers a result until all earlier results are emitted', async () => {
    const manualStep = new ManualStep<number[]>();
    const recorded = recordNotifications(of([1], [2], [3]).pipe(createOrderedNode(manualStep.step)));
    await manualStep.finish([3], [1]);
    expect(recorded.values).toEqual([[1]]);
    await manualStep.finish([2]);
    expect(recorded).toMatchObject({ values: [[1], [2], [3]], state: 'completed' });
  });

  it('starts no input beyond the window', async () => {
    const manualStep = new ManualStep<number[]>();
    recordNotifications(from(createRange(1, 9).map((n) => [n])).pipe(createOrderedNode(manualStep.step, 3)));
    await manualStep.finish([2], [3]);
    expect(manualStep.started.flat()).toEqual([1, 2, 3]);
    await manualStep.finish([1]);
    expect(manualStep.running.flat()).toEqual([4, 5, 6]);
  });

  it('discards buffered results on a stop', async () => {
    const manualStep = new ManualStep<number[]>();
    const flow = start<number[], unknown, unknown>(createOrderedNode(manualStep.step));
    const recorded = recordNotifications(flow.output$);
    void flow.send([1]);
    void flow.send([2]);
    await manualStep.finish([2]);
    flow.stop();
    await manualStep.finish([1]);
    expect(recorded.values).toEqual([]);
  });

  it('skips a cancelled input', async () => {
    const manualStep = new ManualStep<number[]>();
    const flow = start<number[], unknown, unknown>(createOrderedNode(manualStep.step));
    const recorded = recordNotifications(flow.output$);
    const controller = new AbortController();
    void flow.send([1], { signal: controller.signal });
    void flow.send([2]);
    await manualStep.finish([2]);
    controller.abort();
    await manualStep.finish([1]);
    expect(recorded.values).toEqual([[2]]);
  });
});

describe('an ordered fork', () => {
  it('skips records that fail or have no output', async () => {
    const step = async (n: number) => (n === 1 ? flushTasks().then(throwValue) : n === 2 ? undefined : n);
    expect(
      await collectValues(of(1, 2, 3).pipe(fork(step, { output: 'ordered', errorLog: () => {} }))),
    ).toEqual([3]);
  });

  it('runs at most 1,024 records ahead by default', async () => {
    const source = createCounter();
    recordNotifications(
      pull(source).pipe(fork((n) => (n === 1 ? createPendingPromise() : n), { output: 'ordered' })),
    );
    await expect.poll(() => source.reads).toBe(1025);
    await flushTasks();
    expect(source.reads).toBe(1025);
  });

  it('does not buffer the infinite outputs of a later record', async () => {
    const source = createCounter();
    recordNotifications(
      of(1, 2).pipe(
        fork((n) => (n === 1 ? createPendingPromise() : pull(source)), { output: 'ordered', window: 10 }),
      ),
    );
    await flushTasks();
    expect(source.reads).toBe(10);
  });

  it('does not deadlock when a retry queues behind a later record in an inner node', async () => {
    let failureCount = 0;
    const inner = parallel(
      async ([n]: number[]) => (n === 0 && failureCount++ === 0 ? throwValue('once') : n),
      {
        maxConcurrency: 1,
        output: 'each',
      },
    );
    const node = fork(inner, { output: 'ordered', window: 4, retry: { count: 1 } });
    const recorded = recordNotifications(of([0], createRange(1, 10)).pipe(node));
    await flushTasks();
    expect(recorded).toMatchObject({ values: createRange(0, 10), state: 'completed' });
  });

  it('emits the synchronous outputs of each record contiguously', async () => {
    const node = fork((n: number) => range(n, 3000), { output: 'ordered' });
    expect(await collectValues(of(0, 3000).pipe(node))).toEqual(createRange(0, 5999));
  });
});
