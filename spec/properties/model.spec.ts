// Compares each node with a naive reference model built on mergeMap and concatMap.
import * as fc from 'fast-check';
import { fork, iterative, parallel } from 'rx-activity';
import {
  arbitraries,
  checkFlow,
  type Builder,
  type Kit,
  type Law,
  type Trace,
  type Work,
} from 'rx-activity/testing';
import {
  catchError,
  concat,
  concatMap,
  defer,
  EMPTY,
  from,
  groupBy,
  identity,
  ignoreElements,
  isObservable,
  map,
  mergeMap,
  Observable,
  of,
  retry,
  Subject,
  tap,
  timer,
  toArray,
  type OperatorFunction,
} from 'rxjs';
import { describe, expect, it } from 'vitest';
import { createMultipleOfTenArbitrary, createPositiveIntegerArbitrary } from './policies.ts';
import { EVERY_BODY, sampling, type AnyBody } from './settings.ts';

// The times of each arrival and of its events have a unique last digit. Events of different arrivals are
// therefore never simultaneous, where the node and the model could validly differ in order.
const tieFreeSettings = {
  ...sampling,
  bodies: EVERY_BODY,
  failures: true,
  maxInputs: 8,
  gapMs: createMultipleOfTenArbitrary(0, 3).map((ms) => ms + 1),
};

const deferStep = (step: () => unknown): Observable<unknown> =>
  defer(() => {
    const result = step();
    return isObservable(result) || result instanceof Promise ? result : of(result);
  });

function runWithRetry(work: Work<AnyBody>, kit: Pick<Kit<unknown>, 'report'>, input: unknown, retries = 0) {
  return deferStep(() => work(input)).pipe(
    retry({ count: retries, delay: () => timer(10) }),
    catchError((error) => (kit.report(error, input), EMPTY)),
  );
}

function summarizeTrace({ items, outputs, runs, end }: Trace) {
  return {
    items: items.map((item) => ({
      runs: item.runs.map(({ input, started, ended, outcome }) => [input, started.at, ended?.at, outcome]),
      reported: item.reports.map(({ at }) => at),
    })),
    outputs: outputs.map(({ at, value }) => `${at} ms: ${JSON.stringify(value)}`).sort(),
    hooks: runs
      .filter(({ step }) => step !== 'work')
      .map(({ step, started }) => `${started.at} ms: ${step}`)
      .sort(),
    end: [end?.how, end?.at],
  };
}

const createEquivalenceLaw = <In, Given>(model: Builder<In, Given, AnyBody>): Law => ({
  name: 'same as the model',
  check: async (trace, rerun) => expect(summarizeTrace(trace)).toEqual(summarizeTrace(await rerun(model))),
});

describe('fork', () => {
  it('is equivalent to mergeMap with a limit and an inner retry', () =>
    checkFlow(
      (work, { given, report }) =>
        fork(work, {
          maxParallelTasks: given.limit,
          retry: { count: given.retries, delayMs: 10 },
          onError: report,
        }),
      {
        ...tieFreeSettings,
        given: fc.record({ limit: createPositiveIntegerArbitrary(4), retries: fc.nat(2) }),
        laws: ({ limit, retries }) => [
          createEquivalenceLaw((work, kit) => mergeMap((id) => runWithRetry(work, kit, id, retries), limit)),
        ],
      },
    ));

  it('with keys and enough slots is equivalent to concatMap per key', () => {
    const key = (row: { key: string }) => row.key;
    return checkFlow((work, { report }) => fork(work, { key, onError: report }), {
      ...tieFreeSettings,
      input: arbitraries.keyed(),
      laws: [
        createEquivalenceLaw<{ key: string }, undefined>(
          (work, kit) => (rows) =>
            rows.pipe(
              groupBy(key),
              mergeMap((group) => group.pipe(concatMap((row) => runWithRetry(work, kit, row)))),
            ),
        ),
      ],
    });
  });
});

interface Shape {
  limit: number;
  chunkSize: number;
  aggregate: boolean;
  arrivals: 'serial' | 'interleave' | 'reentrant';
}

const naiveExpansion: Builder<number[], Shape, AnyBody> = (work, kit) => {
  const { limit, chunkSize, aggregate, arrivals } = kit.given;
  const splitIntoChunks = (page: number[]) =>
    page.flatMap((_, index) => (index % chunkSize === 0 ? [page.slice(index, index + chunkSize)] : []));
  const runHook = (step: () => unknown) => deferStep(step).pipe(ignoreElements());
  const invoke = (results: Observable<unknown>) =>
    concat(runHook(kit.hooks.onInitialize), results, runHook(kit.hooks.onFinalize)).pipe(
      aggregate
        ? (all) =>
            all.pipe(
              toArray(),
              map((chunks) => (chunks as number[][]).sort((a, b) => a[0]! - b[0]!)),
            )
        : identity,
    );
  const invokeSeparately = (page: number[]) =>
    invoke(from(splitIntoChunks(page)).pipe(mergeMap((chunk) => runWithRetry(work, kit, chunk), limit)));
  if (arrivals === 'serial') return concatMap(invokeSeparately);
  if (arrivals === 'reentrant') return mergeMap(invokeSeparately);

  // The group that later arrivals join. It is open until its last chunk has ended.
  let open: { bufferedChunks: number[][]; chunks$?: Subject<number[]>; pendingCount: number } | undefined;
  const join: OperatorFunction<number[], NonNullable<typeof open>> = mergeMap((page) => {
    const isNew = open === undefined;
    const group = (open ??= { bufferedChunks: [], pendingCount: 0 });
    group.pendingCount += splitIntoChunks(page).length;
    for (const chunk of splitIntoChunks(page)) {
      if (group.chunks$) group.chunks$.next(chunk);
      else group.bufferedChunks.push(chunk);
    }
    return isNew ? of(group) : EMPTY;
  });
  const drain = (group: NonNullable<typeof open>) =>
    new Observable((subscriber) => {
      const chunks = (group.chunks$ = new Subject<number[]>());
      const closeIfDrained = () => {
        if (group.pendingCount > 0) return;
        open = undefined;
        chunks.complete();
      };
      const complete = () => (group.pendingCount--, closeIfDrained());
      chunks
        .pipe(mergeMap((chunk) => runWithRetry(work, kit, chunk).pipe(tap({ complete })), limit))
        .subscribe(subscriber);
      if (group.pendingCount === 0) closeIfDrained();
      for (const chunk of group.bufferedChunks) chunks.next(chunk);
    });
  return (pages) =>
    pages.pipe(
      join,
      concatMap((group) => invoke(drain(group))),
    );
};

describe.each(['serial', 'interleave', 'reentrant'] as const)('with %s arrivals', (arrivals) => {
  it.each([
    ['parallel', fc.oneof(createPositiveIntegerArbitrary(3), fc.constant(Infinity))],
    ['iterative', fc.constant(1)],
  ])('%s is equivalent to a mergeMap over its chunks between two hooks', (kind, limit) =>
    checkFlow(
      (work, { given, report, hooks }) => {
        const options = {
          ...hooks,
          chunkSize: given.chunkSize,
          output: given.aggregate ? 'aggregate' : 'each',
          interleave: arrivals === 'interleave',
          reentrant: arrivals === 'reentrant',
          onError: report,
        } as const;
        return kind === 'iterative'
          ? iterative(work, options)
          : parallel(work, { ...options, maxConcurrency: given.limit });
      },
      {
        ...tieFreeSettings,
        input: arbitraries.pages(),
        given: fc.record({
          limit,
          chunkSize: createPositiveIntegerArbitrary(3),
          aggregate: fc.boolean(),
          arrivals: fc.constant(arrivals),
        }),
        laws: [createEquivalenceLaw(naiveExpansion)],
      },
    ),
  );
});
