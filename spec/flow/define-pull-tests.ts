import { fork, pull, type Source } from 'rx-activity';
import { take } from 'rxjs';
import { expect, it } from 'vitest';
import {
  collectValues,
  recordNotifications,
  createCounter,
  flushTasks,
  ManualStep,
  createRange,
  type Counter,
} from '../support/index.ts';

const testError = new Error('boom');

/**
 * Defines the tests of `pull` for one kind of source. `readAheadCount` is how many items that source buffers.
 */
export function definePullTests(
  wrap: (source: Iterable<number>) => Source<number>,
  readAheadCount = 0,
): void {
  const pullWrapped = (source: Iterable<number>) => pull(wrap(source));
  const expectReads = (source: Counter, readCount: number) => {
    expect(source.reads).toBeGreaterThanOrEqual(readCount);
    expect(source.reads).toBeLessThanOrEqual(readCount + readAheadCount);
  };

  it('emits every item, with or without a node', async () => {
    expect(await collectValues(pullWrapped(createCounter(50)))).toEqual(createRange(1, 50));
    expect(
      await collectValues(pullWrapped(createCounter(50)).pipe(fork(async (n) => n, { output: 'ordered' }))),
    ).toEqual(createRange(1, 50));
  });

  it('reads one item beyond the slots and one per completed branch, and closes the source once', async () => {
    const manualStep = new ManualStep();
    const source = createCounter();
    const recorded = recordNotifications(
      pullWrapped(source).pipe(fork(manualStep.step, { maxParallelTasks: 2 })),
    );
    await flushTasks();
    expectReads(source, 3);
    await manualStep.finish(1);
    expectReads(source, 4);
    recorded.unsubscribe();
    await manualStep.finishAll();
    expectReads(source, 4);
    expect(source.closes).toBe(1);
  });

  it('is closed by take', async () => {
    const source = createCounter();
    expect(await collectValues(pullWrapped(source).pipe(take(2)))).toEqual([1, 2]);
    await flushTasks();
    expect(source.closes).toBe(1);
  });

  it('propagates an error of the source after the accepted records complete', async () => {
    const manualStep = new ManualStep();
    function* generateThenThrow() {
      yield 1;
      throw testError;
    }
    const recorded = recordNotifications(pullWrapped(generateThenThrow()).pipe(fork(manualStep.step)));
    await manualStep.finishAll();
    expect(recorded.error).toBe(testError);
    expect(recorded.values).toEqual(manualStep.started);
  });
}
