import { DefinitionError, fork, parallel, start, type Context, type RetryOptions } from 'rx-activity';
import { concat, of, throwError } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import {
  collectValues,
  recordNotifications,
  flushTasks,
  ManualStep,
  throwValue,
  useVirtualClock,
} from '../support/index.ts';

const throwAttemptNumber = (_: unknown, { provenance }: Context) =>
  throwValue(`attempt ${provenance.attempt}`);
const collectLastError = (retry: RetryOptions) =>
  collectValues(of(1).pipe(fork(throwAttemptNumber, { retry, onError: (error) => error })));

describe('retry', () => {
  it.each([0, 2])('makes %i more attempts, and propagates only the last error', async (count) => {
    expect(await collectLastError({ count })).toEqual([`attempt ${count + 1}`]);
  });

  it('calls retry.when for each error', async () => {
    expect(await collectLastError({ count: 9, when: (error) => error !== 'attempt 2' })).toEqual([
      'attempt 2',
    ]);
  });

  it('fails the run if retry.when throws or retry.delayMs returns NaN', async () => {
    expect(await collectLastError({ count: 1, when: () => throwValue('when') })).toEqual(['when']);
    expect(await collectLastError({ count: 1, delayMs: () => NaN })).toEqual([expect.any(DefinitionError)]);
  });

  it.each<[RetryOptions['delayMs'], number[]]>([
    [10, [0, 10, 20]],
    [(attempt, error) => (error === 'bad' ? 10 * attempt : 0), [0, 10, 30]],
  ])('keeps its slot while it waits for delayMs %o', async (delayMs, times) => {
    const clock = useVirtualClock();
    const startTimes: number[][] = [];
    const step = (n: number) => (startTimes.push([n, clock.now()]), n === 1 && throwValue('bad'));
    recordNotifications(
      of(1, 2).pipe(fork(step, { maxParallelTasks: 1, retry: { count: 2, delayMs }, errorLog: () => {} })),
    );
    await clock.advance(100);
    expect(startTimes).toEqual([...times.map((time) => [1, time]), [2, times[2]]]);
  });

  it('starts an attempt after the previous one is disposed, with the original metadata', async () => {
    const log: unknown[] = [];
    const step = (_: number, ctx: Context) => {
      log.push(ctx.meta);
      ctx.updateMeta((meta) => void (meta.dirty = true));
      ctx.onDispose(() => flushTasks().then(() => log.push('disposed')));
      throw new Error('bad');
    };
    await collectValues(of(1).pipe(fork(step, { retry: { count: 1 }, onError: () => {} })));
    expect(log).toEqual([{}, 'disposed', {}, 'disposed']);
  });

  it('excludes the outputs of a failed attempt from the aggregate', async () => {
    const step = (_: number[], { provenance: { attempt } }: Context) =>
      concat(of(attempt), attempt === 1 ? throwError(() => 'bad') : of('done'));
    expect(await collectValues(of([1]).pipe(parallel(step, { retry: { count: 1 } })))).toEqual([[2, 'done']]);
  });

  it('does not retry a cancelled run', async () => {
    const manualStep = new ManualStep();
    const recorded = recordNotifications(of(1).pipe(fork(manualStep.step, { retry: { count: 3 } })));
    await flushTasks();
    recorded.unsubscribe();
    await manualStep.fail(1, 'aborted');
    expect(manualStep.started).toEqual([1]);
  });

  it('clears its delay timer and releases its slot on cancellation', async () => {
    const clock = useVirtualClock();
    const step = vi.fn((n: number) => (n === 1 ? throwValue('bad') : n));
    const flow = start(fork(step, { maxParallelTasks: 1, retry: { count: 3, delayMs: 1000 } }));
    const controller = new AbortController();
    void flow.send(1, { signal: controller.signal });
    void flow.send(2);
    await flushTasks();
    controller.abort();
    expect(await flow.drain()).toEqual({ completed: 1, failed: 0, dropped: 1 });
    expect([step.mock.calls.length, clock.timers()]).toEqual([2, 0]);
  });
});
