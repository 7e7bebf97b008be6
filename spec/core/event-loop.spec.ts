import { batch, fork, iterative, parallel, pull, transaction, tryCatch, type Node } from 'rx-activity';
import {
  defer,
  from,
  map,
  Subject,
  timer,
  VirtualTimeScheduler,
  Observable,
  type OperatorFunction,
} from 'rxjs';
import { describe, expect, it } from 'vitest';
import {
  toAsyncGenerator,
  recordNotifications,
  yieldToEventLoop,
  throwValue,
  createRange,
} from '../support/index.ts';

const MAX_READ_COUNT = 1_000_000;
const db = { transaction: async (work: () => unknown) => work() };
const resolveInput = async (n: unknown) => n;
const resolveAsObservable = (n: unknown) => from(resolveInput(n));
const rejectAsObservable = () => defer(async () => throwValue('no'));
const createSingleArrivalPipe =
  (node: OperatorFunction<Iterable<number>, unknown>) => (source: Iterable<number>) =>
    from([source]).pipe(node);

describe('a backlog that performs no I/O and sets no timers', () => {
  it.each<[string, (source: Iterable<number>) => Observable<unknown>]>([
    ['a fork of promises', (source) => pull(source).pipe(fork(resolveInput))],
    ['a fork of synchronous branches', (source) => pull(source).pipe(fork((n) => n))],
    ['a fork of failures', (source) => pull(source).pipe(fork(throwValue, { errorLog: async () => {} }))],
    ['a fork of an async iterable', (source) => pull(toAsyncGenerator(source)).pipe(fork(resolveInput))],
    ['a branch that is an async iterable', (source) => from([1]).pipe(fork(() => toAsyncGenerator(source)))],
    [
      'parallel',
      (source) => from([source]).pipe(parallel(resolveInput, { maxConcurrency: 4, output: 'each' })),
    ],
    ['parallel with no limit', createSingleArrivalPipe(parallel(resolveInput))],
    [
      'parallel with no limit and retries',
      createSingleArrivalPipe(parallel(resolveInput, { retry: { count: 1 } })),
    ],
    [
      'parallel with no limit and a timeout',
      createSingleArrivalPipe(parallel(resolveInput, { timeoutMs: 600_000 })),
    ],
    [
      'parallel with no limit around a node',
      createSingleArrivalPipe(parallel(tryCatch(resolveInput, throwValue))),
    ],
    [
      'parallel with no limit of async iterables',
      createSingleArrivalPipe(parallel((chunk) => toAsyncGenerator(chunk))),
    ],
    [
      'parallel with no limit around a transaction',
      createSingleArrivalPipe(parallel(transaction(db, (n) => n))),
    ],
    ['parallel with no limit around a fork', createSingleArrivalPipe(parallel(fork(resolveInput)))],
    ['a fork of Observables', (source) => pull(source).pipe(fork(resolveAsObservable))],
    [
      'a fork of Observables that fail',
      (source) => pull(source).pipe(fork(rejectAsObservable, { onError: () => 0 })),
    ],
    [
      'iterative of Observables',
      (source) => from([source]).pipe(iterative(resolveAsObservable, { output: 'each' })),
    ],
    ['tryCatch of Observables', (source) => pull(source).pipe(tryCatch(resolveAsObservable, throwValue))],
    [
      'a dispose callback that returns an Observable',
      (source) => pull(source).pipe(fork((n, ctx) => ctx.onDispose(() => resolveAsObservable(n)))),
    ],
    [
      'commits that are Observables',
      (source) =>
        pull(source).pipe(
          map((n) => [n]),
          batch((n) => n, { commit: resolveAsObservable }),
        ),
    ],
    ['iterative', (source) => from([source]).pipe(iterative(resolveInput, { output: 'each' }))],
    ['tryCatch', (source) => pull(source).pipe(tryCatch(resolveInput, throwValue))],
    ['transaction', (source) => pull(source).pipe(transaction(db, (n) => n))],
    [
      'batch',
      (source) =>
        pull(source).pipe(
          map((n) => [n]),
          batch((n) => n, { commit: resolveInput }),
        ),
    ],
  ])('yields to the event loop in %s', async (_, build) => {
    let hasYielded = false;
    let readCount = 0;
    function* generateUntilYield() {
      while (!hasYielded && readCount < MAX_READ_COUNT) yield readCount++;
    }
    void yieldToEventLoop().then(() => (hasYielded = true));
    await new Promise<void>((complete, error) => build(generateUntilYield()).subscribe({ complete, error }));
    expect(readCount).toBeLessThan(MAX_READ_COUNT);
  });
});

describe('Observable bodies in virtual time', () => {
  const createTicks = (scheduler: VirtualTimeScheduler) =>
    new Observable<number[]>((subscriber) => {
      const emitTick = (n: number): void => {
        if (n === 20_000) return subscriber.complete();
        subscriber.next([n]);
        scheduler.schedule(() => emitTick(n + 1), 2);
      };
      emitTick(0);
    });

  it.each([
    ['iterative', iterative],
    ['parallel with no limit', parallel],
  ])('never yield to the event loop in %s, regardless of duration', (_, node) => {
    const scheduler = new VirtualTimeScheduler();
    const recorded = recordNotifications(
      createTicks(scheduler).pipe(node(() => timer(3, scheduler), { interleave: true, output: 'each' })),
    );
    scheduler.flush();
    expect([recorded.values.length, recorded.state]).toEqual([20_000, 'completed']);
  });
});

describe('Observable bodies', () => {
  it.each<[string, (node: Node<number, number, unknown>) => OperatorFunction<number, unknown>]>([
    ['at the top level', (node) => node],
    ['inside a scope', (node) => tryCatch(node, throwValue)],
  ])(
    'never yield to the event loop in a fork with a scheduler, %s, when the test awaits between flushes',
    async (_, wrap) => {
      const scheduler = new VirtualTimeScheduler();
      const source = new Subject<number>();
      const recorded = recordNotifications(source.pipe(wrap(fork(() => timer(3, scheduler), { scheduler }))));
      for (let round = 1; round <= 2000; round++) {
        for (const n of createRange(1, 10)) source.next(n);
        scheduler.flush();
        expect(recorded.values).toHaveLength(round * 10);
        await Promise.resolve();
      }
    },
  );

  it('are all subscribed synchronously by an unlimited parallel, so that none misses a hot value', () => {
    const hot$ = new Subject<string>();
    const recorded = recordNotifications(
      from([createRange(1, 5000)]).pipe(parallel(() => hot$, { output: 'each' })),
    );
    hot$.next('now');
    expect(recorded.values).toHaveLength(5000);
  });
});

describe('synchronous bodies', () => {
  it('stay synchronous regardless of duration, including retries', () => {
    const node = iterative(([n]: number[], ctx) => (ctx.provenance.attempt === 1 ? throwValue('again') : n), {
      retry: { count: 1 },
    });
    expect(recordNotifications(from([createRange(1, 50_000)]).pipe(node)).state).toBe('completed');
  });
});
