import {
  batch,
  fork,
  iterative,
  parallel,
  start,
  transaction,
  tryCatch,
  type Context,
  type NodeRef,
} from 'rx-activity';
import { concat, EMPTY, finalize, NEVER, Observable, of, range, Subject, throwError } from 'rxjs';
import { describe, expect, it } from 'vitest';
import {
  collectValues,
  recordNotifications,
  flushTasks,
  createDeferred,
  throwValue,
  RecordingDatabase,
} from '../support/index.ts';

type Step = (input: unknown, ctx: Context) => unknown;

const NODE_FACTORIES: [string, (step: Step) => NodeRef<number[], unknown>][] = [
  ['fork', (step) => fork(step, { errorLog: () => {} })],
  [
    'fork with retry and timeoutMs',
    (step) => fork(step, { errorLog: () => {}, retry: { count: 0 }, timeoutMs: 1e6 }),
  ],
  ['parallel', (step) => parallel(step)],
  ['iterative', (step) => iterative(step, { output: 'each' })],
  ['tryCatch', (step) => tryCatch(step, throwValue)],
  ['batch', (step) => batch(step, { commit: () => {} })],
  ['transaction', (step) => transaction(new RecordingDatabase(), step)],
];

async function* generateLetters() {
  yield 'a';
  yield 'b';
}

describe.each(NODE_FACTORIES)('a step of %s', (_, createNode) => {
  async function collectOutputs(step: Step) {
    const reply = await start(createNode(step)).send([1]);
    return Array.isArray(reply) ? (reply as unknown[]) : (reply as { result: Promise<unknown[]> }).result;
  }

  it('emits one output for a value or a promise, and none for undefined', async () => {
    for (const value of [0, '', false, null, NaN, 'text', [1, 2], [], new Set([1]), generateLetters]) {
      expect(await collectOutputs(() => value)).toEqual([value]);
      expect(await collectOutputs(async () => value)).toEqual([value]);
    }
    expect(await collectOutputs(() => ({ then: (resolve: (n: number) => void) => resolve(1) }))).toEqual([1]);
    for (const emptyResult of [undefined, Promise.resolve(), EMPTY, of(undefined)]) {
      expect(await collectOutputs(() => emptyResult)).toEqual([]);
    }
  });

  it('emits multiple outputs for a promise of an Observable', async () => {
    const inner = of('a', 'b');
    expect(await collectOutputs(async () => inner)).toEqual(['a', 'b']);
  });

  it('emits multiple outputs for an Observable or an async iterable', async () => {
    for (const stream of [of('a', 'b'), generateLetters()]) {
      expect(await collectOutputs(() => stream)).toEqual(['a', 'b']);
    }
  });

  it('fails with the original error on a throw, a rejection or an error notification', async () => {
    const error = new Error('boom');
    async function* generateThenThrow() {
      yield* generateLetters();
      throw error;
    }
    for (const step of [
      () => throwValue(error),
      () => Promise.reject(error),
      () => throwError(() => error),
      generateThenThrow,
    ]) {
      await expect(collectOutputs(step)).rejects.toBe(error);
    }
  });

  it('is unsubscribed, aborted and disposed by a stop', async () => {
    const log: string[] = [];
    const flow = start(
      createNode((__, { signal, onDispose }) => {
        signal.addEventListener('abort', () => log.push('aborted'));
        onDispose(() => log.push('disposed'));
        return NEVER.pipe(finalize(() => log.push('unsubscribed')));
      }),
    );
    void flow.send([1]);
    await flushTasks();
    flow.stop();
    expect(log).toEqual(['aborted', 'unsubscribed', 'disposed']);
  });
});

describe('a step with multiple outputs', () => {
  it('is torn down before its slot is reused', async () => {
    const log: string[] = [];
    const completion$ = new Subject<never>();
    const step = ([n]: number[]) =>
      new Observable((subscriber) => {
        log.push(`open ${n}`);
        completion$.subscribe(subscriber);
        return () => log.push(`close ${n}`);
      });
    recordNotifications(of([1, 2]).pipe(iterative(step)));
    completion$.complete();
    expect(log).toEqual(['open 1', 'close 1', 'open 2', 'close 2']);
  });

  it('is interrupted when the subscriber unsubscribes', async () => {
    let emitCount = 0;
    const subscription = of(1)
      .pipe(fork(() => range(1, Infinity)))
      .subscribe(() => ++emitCount === 3 && subscription.unsubscribe());
    await flushTasks();
    expect(emitCount).toBe(3);
  });

  it('keeps its slot after a cancellation until the finally block of its generator completes', async () => {
    const log: string[] = [];
    const resumed = createDeferred();
    const node = fork(
      async function* (n: number) {
        try {
          log.push(`open ${n}`);
          yield await resumed.promise;
        } finally {
          await flushTasks();
          log.push(`close ${n}`);
        }
      },
      { maxParallelTasks: 1 },
    );
    const flow = start(node);
    const controller = new AbortController();
    void flow.send(1, { signal: controller.signal });
    void flow.send(2);
    await flushTasks();
    controller.abort();
    resumed.resolve();
    await flow.drain();
    expect(log).toEqual(['open 1', 'close 1', 'open 2', 'close 2']);
  });

  it('keeps the outputs that it emitted before an error', async () => {
    const step = () =>
      concat(
        of(1),
        throwError(() => 'bad'),
      );
    expect(await collectValues(of(0).pipe(fork(step, { onError: (error) => error })))).toEqual([1, 'bad']);
  });
});

describe('a node as a body', () => {
  it('delivers its outputs to the outer run', async () => {
    const inner = fork(async ([n]: number[]) => n! * 2);
    expect(await collectValues(of([1, 2, 3]).pipe(parallel(inner)))).toEqual([[2, 4, 6]]);
  });

  it('propagates its errors to the outer run', async () => {
    const node = fork(iterative<number, never>(throwValue), { onError: (error) => ({ error }) });
    expect(await collectValues(of([1]).pipe(node))).toEqual([{ error: [1] }]);
  });
});
