import { batch, fork, iterative, parallel, pull, transaction, tryCatch, type Node } from 'rx-activity';
import { count, from, lastValueFrom, of, pipe, type Observable, type OperatorFunction } from 'rxjs';
import { describe, expect, it } from 'vitest';
import {
  recordNotifications,
  createCounter,
  flushTasks,
  createPendingPromise,
  throwValue,
  createRange,
} from '../support/index.ts';

// Exceeds the call stack limit, even at one frame per item.
const ITEM_COUNT = 20_000;
const ARRIVALS = createRange(0, ITEM_COUNT).map((n) => [n]);
const commit = () => {};

type Step = (input: number | number[]) => unknown;

const NODES: [string, (step: Step) => OperatorFunction<number[], unknown>][] = [
  ['fork', (step) => fork(step, { maxParallelTasks: 1 })],
  ['an ordered fork', (step) => fork(step, { output: 'ordered', window: Infinity })],
  ['a keyed fork', (step) => fork(step, { key: () => 'one' })],
  ['iterative', (step) => iterative(step)],
  ['interleaved iterative', (step) => iterative(step, { interleave: true, output: 'each' })],
  ['ordered parallel', (step) => parallel(step, { interleave: true, output: 'ordered' })],
  ['reentrant parallel', (step) => parallel(step, { reentrant: true })],
  ['tryCatch', (step) => tryCatch(step, throwValue)],
  ['a failing tryCatch', (step) => tryCatch(iterative(throwValue), (_, arrival) => step(arrival))],
  ['batch', (step) => batch(step, { commit })],
  ['transaction', (step) => transaction({ transaction: async (work: () => unknown) => work() }, step)],
  ['nested nodes', (step) => fork(tryCatch(iterative(step), throwValue), { maxParallelTasks: 1 })],
  [
    'a chain',
    (step) =>
      pipe(
        tryCatch((arrival: number[]) => [arrival], throwValue),
        iterative(([n]) => n, { output: 'each' }),
        tryCatch(step as (input: unknown) => unknown, throwValue),
      ),
  ],
];

/** Creates a step whose first run is asynchronous, so that the synchronous runs queue behind it. */
function createStepWithAsyncFirstRun(runRemaining: () => unknown = () => 1): Step {
  let runCount = 0;
  return () => (runCount++ === 0 ? flushTasks().then(() => 1) : runRemaining());
}

const countOutputs = (source: Observable<unknown>) => lastValueFrom(source.pipe(count()));

describe('20,000 synchronous items queued behind an asynchronous item', () => {
  it.each(NODES)('do not overflow the stack in %s', async (_, build) => {
    expect(await countOutputs(from(ARRIVALS).pipe(build(createStepWithAsyncFirstRun())))).toBe(
      ITEM_COUNT + 1,
    );
  });

  it.each<[string, (step: Step) => Node<number[], unknown, unknown>]>([
    ['iterative', (step) => iterative(step, { output: 'each' })],
    ['parallel', (step) => parallel(step, { output: 'ordered', window: Infinity })],
    ['batch', (step) => batch(step, { commit })],
    ['a batch of forks', (step) => batch(fork(step), { commit })],
  ])('do not overflow the stack as one arrival of %s', async (_, build) => {
    expect(
      await countOutputs(of(createRange(0, ITEM_COUNT)).pipe(build(createStepWithAsyncFirstRun()))),
    ).toBe(ITEM_COUNT + 1);
  });

  it('do not overflow the stack when pulled through a chain', async () => {
    const chain = pull(createCounter(ITEM_COUNT + 1)).pipe(
      tryCatch((n) => [n], throwValue),
      iterative(createStepWithAsyncFirstRun()),
      fork(() => of(1)),
    );
    expect(await countOutputs(chain)).toBe(ITEM_COUNT + 1);
  });

  it.each(NODES)('are all dropped by a stop of %s', async (_, build) => {
    let runCount = 0;
    const recorded = recordNotifications(
      from(ARRIVALS).pipe(build(() => (runCount++, createPendingPromise()))),
    );
    await flushTasks();
    const before = runCount;
    recorded.unsubscribe();
    await flushTasks();
    expect([runCount, recorded.state]).toEqual([before, 'open']);
  });
});

describe('one run', () => {
  it('can be retried 20,000 times without delay', async () => {
    const node = fork(
      (_: number, ctx) => (ctx.provenance.attempt <= ITEM_COUNT ? throwValue('again') : 'done'),
      {
        retry: { count: ITEM_COUNT },
      },
    );
    expect(await lastValueFrom(of(1).pipe(node))).toBe('done');
  });

  it('can have 20,000 outputs and dispose callbacks', async () => {
    let disposeCount = 0;
    const node = parallel((_: number[], ctx) =>
      from(ARRIVALS.map(() => (ctx.onDispose(() => disposeCount++), 1))),
    );
    expect(await lastValueFrom(of([1]).pipe(node))).toHaveLength(ITEM_COUNT + 1);
    expect(disposeCount).toBe(ITEM_COUNT + 1);
  });
});
