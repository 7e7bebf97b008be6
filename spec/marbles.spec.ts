import { batch, fork, iterative, parallel, tryCatch } from 'rx-activity';
import { map, NEVER, timer } from 'rxjs';
import { TestScheduler, type RunHelpers } from 'rxjs/testing';
import { describe, expect, it } from 'vitest';
import { throwValue, createRange } from './support/index.ts';

function createMarbleTest(spec: (helpers: RunHelpers & { scheduler: TestScheduler }) => void) {
  return () => {
    const scheduler = new TestScheduler((actual, expected) => expect(actual).toEqual(expected));
    scheduler.run((helpers) => spec({ ...helpers, scheduler }));
  };
}

const emitAfter = <T>(frames: number, value: T) => timer(frames).pipe(map(() => value));
const toUpperCaseDelayed = (letter: string) => emitAfter(3, letter.toUpperCase());
const createDelayedSum = (frames: number) => (chunk: number[]) =>
  emitAfter(
    frames,
    chunk.reduce((a, b) => a + b),
  );

describe('fork', () => {
  it(
    'queues records while all slots are occupied',
    createMarbleTest(({ cold, expectObservable, scheduler }) => {
      const output$ = cold('abc|').pipe(fork(toUpperCaseDelayed, { maxParallelTasks: 2, scheduler }));
      expectObservable(output$).toBe('---AB-(C|)');
    }),
  );

  it(
    'reuses a slot under ordered output, and emits the values of each record contiguously',
    createMarbleTest(({ cold, expectObservable, expectSubscriptions, scheduler }) => {
      const branches = { a: cold('a 29ms (A|)'), b: cold('b 9ms (B|)'), c: cold('c 9ms (C|)') };
      const output$ = cold<keyof typeof branches>('(abc|)').pipe(
        fork((name) => branches[name], { maxParallelTasks: 2, output: 'ordered', scheduler }),
      );
      expectObservable(output$).toBe('a 29ms (AbBcC|)');
      expectSubscriptions(branches.c.subscriptions).toBe('10ms ^ 9ms !');
    }),
  );

  it(
    'rejects a record after maxWaitMs',
    createMarbleTest(({ cold, expectObservable, scheduler }) => {
      const output$ = cold('ab|').pipe(
        fork(toUpperCaseDelayed, { maxParallelTasks: 1, maxWaitMs: 1, onError: () => 'x', scheduler }),
      );
      expectObservable(output$).toBe('--x(A|)');
    }),
  );

  it(
    'times out, waits and retries',
    createMarbleTest(({ cold, expectObservable, scheduler }) => {
      const output$ = cold('a|').pipe(
        fork((letter, { provenance }) => (provenance.attempt === 1 ? NEVER : toUpperCaseDelayed(letter)), {
          timeoutMs: 4,
          retry: { count: 1, delayMs: 2 },
          scheduler,
        }),
      );
      expectObservable(output$).toBe('---------(A|)');
    }),
  );

  it(
    'stays in virtual time through 20,000 retries',
    createMarbleTest(({ cold, expectObservable, scheduler }) => {
      const output$ = cold('a|').pipe(
        fork((letter, { provenance }) => (provenance.attempt <= 20_000 ? throwValue('again') : letter), {
          retry: { count: Infinity, delayMs: 1 },
          scheduler,
        }),
      );
      expectObservable(output$).toBe('20s (a|)');
    }),
  );

  it(
    'enforces its rate limit',
    createMarbleTest(({ cold, expectObservable, scheduler }) => {
      const output$ = cold('abcd|').pipe(
        fork((letter) => letter, { rate: { limit: 2, perMs: 5 }, scheduler }),
      );
      expectObservable(output$).toBe('ab---c(d|)');
    }),
  );

  it(
    'drains before an error from upstream',
    createMarbleTest(({ cold, expectObservable, scheduler }) => {
      expectObservable(cold('ab#').pipe(fork(toUpperCaseDelayed, { scheduler }))).toBe('---A(B#)');
    }),
  );

  it(
    'unsubscribes from its source and its branches on unsubscribe',
    createMarbleTest(({ hot, cold, expectObservable, expectSubscriptions, scheduler }) => {
      const [source, branch] = [hot('-ab----'), cold('-x---y|')];
      const output$ = source.pipe(fork(() => branch, { maxParallelTasks: 1, scheduler }));
      expectObservable(output$, '----!').toBe('--x');
      expectSubscriptions(source.subscriptions).toBe('^---!');
      expectSubscriptions(branch.subscriptions).toBe('-^--!');
    }),
  );
});

describe('parallel and iterative, which need no scheduler', () => {
  const arrivals = { a: createRange(1, 3), b: [4] };
  const results = { x: [3, 3], y: [4], z: [3, 3, 4] };

  it.each([
    ['parallel', parallel(createDelayedSum(3), { chunkSize: 2 }), '---x--(y|)'],
    ['reentrant parallel', parallel(createDelayedSum(3), { chunkSize: 2, reentrant: true }), '---x(y|)'],
    ['interleaved parallel', parallel(createDelayedSum(3), { chunkSize: 2, interleave: true }), '----(z|)'],
    ['iterative', iterative(createDelayedSum(3), { chunkSize: 2 }), '------x--(y|)'],
    ['reentrant iterative', iterative(createDelayedSum(3), { chunkSize: 2, reentrant: true }), '----y-(x|)'],
    [
      'interleaved iterative',
      iterative(createDelayedSum(3), { chunkSize: 2, interleave: true }),
      '---------(z|)',
    ],
  ])('process two arrivals as %s', (_, node, expected) =>
    createMarbleTest(({ cold, expectObservable }) =>
      expectObservable(cold('ab|', arrivals).pipe(node)).toBe(expected, results),
    )(),
  );

  it(
    'wait for hooks that are Observables',
    createMarbleTest(({ cold, expectObservable }) => {
      const hooks = { onInitialize: () => timer(2), onFinalize: () => timer(2) };
      expectObservable(cold('b|', arrivals).pipe(iterative(createDelayedSum(1), hooks))).toBe(
        '-----(y|)',
        results,
      );
    }),
  );
});

describe('scopes', () => {
  it(
    "tryCatch emits the handler's result for a failed record",
    createMarbleTest(({ cold, expectObservable }) => {
      const step = (letter: string) => (letter === 'b' ? cold('-#') : toUpperCaseDelayed(letter));
      expectObservable(cold('abc|').pipe(tryCatch(step, () => 'x'))).toBe('---Ax--(C|)');
    }),
  );

  it(
    'batch emits each output immediately, and completes after its commit',
    createMarbleTest(({ cold, expectObservable }) => {
      const output$ = cold('p|', { p: ['a', 'b'] }).pipe(
        batch(toUpperCaseDelayed, { commit: () => timer(2) }),
      );
      expectObservable(output$).toBe('---A--B-|');
    }),
  );
});
