import { fork, iterative, parallel } from 'rx-activity';
import { durable, memoryStore, type CheckpointStore } from 'rx-activity/checkpoint';
import { concat, from, mergeMap, NEVER, of, Subject, throwError } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { collectValues, flushTasks } from '../support/index.ts';

/** The id of each output, without the checkpoint's id, if the partitions emit in `order`. */
async function getOutputIds(order: number[], options: object) {
  const outputs = [new Subject<number>(), new Subject<number>()];
  const checkpoint = durable({ store: memoryStore(), key: 'job', source: 'replayed' });
  const entries = collectValues(
    of([0]).pipe(
      iterative(() => [0, 1], { output: 'each', checkpoint }),
      parallel(([index]: number[]) => outputs[index!]!, { output: 'each', ...options }),
      fork((index: number, { provenance }) => [index, provenance.id.replace(/^[^.]*/, '')] as const),
    ),
  );
  while (!outputs.every(({ observed }) => observed)) await flushTasks();
  for (const index of order) {
    outputs[index]!.next(index);
    outputs[index]!.complete();
  }
  return Object.fromEntries(await entries);
}

describe('the id of a streamed output downstream of a checkpoint', () => {
  it.each([{}, { timeoutMs: 60_000 }, { retry: { count: 1 } }, { timeoutMs: 60_000, retry: { count: 1 } }])(
    'does not depend on the order in which partitions emit, with %j',
    async (options) => {
      const expected = { 0: '.0:0.0:0', 1: '.0:0.1:0' };
      expect(await getOutputIds([0, 1], options)).toEqual(expected);
      expect(await getOutputIds([1, 0], options)).toEqual(expected);
    },
  );
});

describe('the id of an output of a checkpointed node with ordered output', () => {
  /** Starts partitions 0 to 2, ends those in `order`, stops the flow, and returns the id of each output. */
  async function runAndStop(store: CheckpointStore, order: number[]) {
    const gates = [0, 1, 2].map(() => Promise.withResolvers<void>());
    const ids: Record<string, string> = {};
    const step = ([index]: number[]) =>
      from(gates[index!]!.promise).pipe(mergeMap(() => [`${index}a`, `${index}b`]));
    const checkpoint = durable({ store, key: 'job', source: 'replayed' });
    const subscription = concat(of([0, 1, 2]), NEVER)
      .pipe(
        parallel(step, { output: 'ordered', checkpoint }),
        fork((value: string, { provenance }) => void (ids[value] = provenance.id.replace(/^[^.]*/, ''))),
      )
      .subscribe();
    await flushTasks();
    for (const index of order) {
      gates[index]!.resolve();
      await flushTasks();
    }
    subscription.unsubscribe();
    return ids;
  }

  it.each([
    { before: [2, 1], after: [1, 2, 0] },
    { before: [2, 0], after: [1, 2] },
    { before: [0], after: [2, 1] },
    { before: [1, 0], after: [2] },
  ])(
    'is the same after a resume, if $before end before it and $after after it',
    async ({ before, after }) => {
      const expected = await runAndStop(memoryStore(), [0, 1, 2]);
      expect(new Set(Object.values(expected)).size).toBe(6);
      const store = memoryStore();
      expect({ ...(await runAndStop(store, before)), ...(await runAndStop(store, after)) }).toEqual(expected);
    },
  );

  it('does not depend on how many outputs a failed attempt emitted', async () => {
    async function getIds(failureCount: number) {
      const checkpoint = durable({ store: memoryStore(), key: 'job', source: 'replayed' });
      const step = () =>
        failureCount-- > 0
          ? concat(
              of('a'),
              throwError(() => new Error('failed')),
            )
          : of('a', 'b');
      const entries = of([0]).pipe(
        parallel(step, { output: 'ordered', retry: { count: 1 }, checkpoint }),
        fork((value: string, { provenance }) => [value, provenance.id.replace(/^[^.]*/, '')] as const),
      );
      return Object.fromEntries(await collectValues(entries));
    }
    expect(await getIds(0)).toEqual({ a: '.0:0', b: '.0:1' });
    expect(await getIds(1)).toEqual({ a: '.0:0', b: '.0:1' });
  });
});

describe('the id of an output of an inner node', () => {
  it.each([
    { outer: { output: 'ordered' }, isDownstream: false },
    { outer: { output: 'ordered' }, isDownstream: true },
    { outer: { output: 'ordered' }, inner: { output: 'ordered' }, isDownstream: false },
    { outer: { output: 'each', timeoutMs: 60_000 }, inner: { output: 'ordered' }, isDownstream: false },
  ] as const)('does not depend on the order in which its runs emit, with %j', async (options) => {
    async function getIds(order: number[]) {
      const outputs = [new Subject<number>(), new Subject<number>()];
      const checkpoint = durable({ store: memoryStore(), key: 'job', source: 'replayed' });
      const inner = parallel(([index]: number[]) => outputs[index!]!, { output: 'each', ...options.inner });
      const outerOptions = { chunkSize: 2, ...options.outer };
      const outputs$ = options.isDownstream
        ? of([0]).pipe(
            iterative(() => [0, 1], { output: 'each', checkpoint }),
            parallel(inner, outerOptions),
          )
        : of([0, 1]).pipe(parallel(inner, { ...outerOptions, checkpoint }));
      const entries = collectValues(
        outputs$.pipe(
          fork((index: number, { provenance }) => [index, provenance.id.replace(/^[^.]*/, '')] as const),
        ),
      );
      while (!outputs.every(({ observed }) => observed)) await flushTasks();
      for (const index of order) {
        outputs[index]!.next(index);
        outputs[index]!.complete();
      }
      return Object.fromEntries(await entries);
    }
    const prefix = options.isDownstream ? '.0:0.0/0' : '.0/0';
    const expected = { 0: `${prefix}.0:0`, 1: `${prefix}.1:0` };
    expect(await getIds([0, 1])).toEqual(expected);
    expect(await getIds([1, 0])).toEqual(expected);
  });
});
