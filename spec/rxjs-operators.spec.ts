import { fork, iterative, parallel } from 'rx-activity';
import { concatMap, mergeMap, of, range, Subject, type OperatorFunction } from 'rxjs';
import { beforeEach, describe, expect, it, vi } from 'vitest';
import { createPendingPromise, flushTasks } from './support/index.ts';

vi.mock('rxjs', async (importOriginal) => {
  const rxjs = await importOriginal<typeof import('rxjs')>();
  return { ...rxjs, mergeMap: vi.fn(rxjs.mergeMap), concatMap: vi.fn(rxjs.concatMap) };
});

const rxjs = await vi.importActual<typeof import('rxjs')>('rxjs');
const ITEMS = Array.from({ length: 20 }, (_, index) => index);

type Step = () => Promise<never>;

const runFork = (step: Step) => range(20).pipe(fork(step, { maxParallelTasks: 3 }));
const runParallel = (step: Step) => of(ITEMS).pipe(parallel(step, { maxConcurrency: 3 }));
const runIterative = (step: Step) => of(ITEMS).pipe(iterative(step));

/** How many steps start if none ever ends. */
async function countStartedSteps(run: typeof runFork | typeof runParallel) {
  const step = vi.fn(createPendingPromise);
  const subscription = run(step).pipe(rxjs.ignoreElements()).subscribe();
  await flushTasks();
  subscription.unsubscribe();
  return step.mock.calls.length;
}

const mergeWithConcurrency = (concurrency: number) => (project: never) =>
  rxjs.mergeMap(project, concurrency) as OperatorFunction<unknown, never>;

beforeEach(() => void vi.resetAllMocks());

describe.each([
  ['fork', runFork],
  ['parallel', runParallel],
])('%s', (_, run) => {
  it('passes its limit to mergeMap', async () => {
    expect(await countStartedSteps(run)).toBe(3);
    expect(mergeMap).toHaveBeenCalledExactlyOnceWith(expect.any(Function), 3);
    expect(concatMap).not.toHaveBeenCalled();
  });

  it.each([1, 2, 7])(
    'runs %i steps at once if mergeMap has that concurrency instead',
    async (concurrency) => {
      vi.mocked(mergeMap).mockImplementation(mergeWithConcurrency(concurrency) as never);
      expect(await countStartedSteps(run)).toBe(concurrency);
    },
  );
});

describe('iterative', () => {
  it('runs on concatMap', async () => {
    expect(await countStartedSteps(runIterative)).toBe(1);
    expect(concatMap).toHaveBeenCalledOnce();
    expect(mergeMap).not.toHaveBeenCalled();
  });

  it('runs steps concurrently if concatMap is replaced by a merge', async () => {
    vi.mocked(concatMap).mockImplementation(mergeWithConcurrency(4) as never);
    expect(await countStartedSteps(runIterative)).toBe(4);
  });
});

describe('interleaved arrivals', () => {
  it('share the Subject and the merge of one invocation', async () => {
    const step = vi.fn(createPendingPromise);
    const sources: unknown[] = [];
    vi.mocked(mergeMap).mockImplementation(((project: never, concurrency: number) =>
      (source: Subject<never>) => {
        sources.push(source);
        return rxjs.mergeMap(project, concurrency)(source);
      }) as never);
    const subscription = of([1], [2], [3])
      .pipe(parallel(step, { interleave: true }))
      .subscribe();
    await flushTasks();
    subscription.unsubscribe();
    expect([step.mock.calls.length, sources]).toEqual([3, [expect.any(Subject)]]);
  });
});
