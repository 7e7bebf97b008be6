import { batch, fork, iterative, parallel, start, transaction, tryCatch } from 'rx-activity';
import { activity, only, outputPin, token } from 'rx-activity/graph';
import { defer, NEVER, of, Subject, throwError, type Observable } from 'rxjs';
import { describe, expect, expectTypeOf, it, vi } from 'vitest';
import {
  collectValues,
  recordNotifications,
  flushTasks,
  createDeferred,
  throwValue,
  RecordingDatabase,
} from '../support/index.ts';

async function* generateOutputs() {
  yield 'a';
  yield 'b';
}

describe.each([
  ['an Observable', async () => of('a', 'b')],
  ['an async iterable', async () => generateOutputs()],
] as [string, () => Promise<Observable<string> | AsyncIterable<string>>][])('a promise of %s', (_, step) => {
  it.each([
    ['fork', fork(step)],
    ['fork with retry and timeoutMs', fork(step, { retry: { count: 1 }, timeoutMs: 60_000 })],
    ['parallel', parallel(step, { output: 'each' })],
    ['iterative', iterative(step, { output: 'each' })],
    ['batch', batch(step, { commit: () => {} })],
    ['transaction', transaction(new RecordingDatabase(), step)],
    ['onError', fork(throwValue, { onError: step })],
    ['a tryCatch handler', tryCatch(throwValue, step)],
  ])('emits its items as outputs in %s', async (_, node) => {
    expect(await collectValues(of([1]).pipe(node))).toEqual(['a', 'b']);
  });
});

describe('a promise of an Observable', () => {
  it('has the item type as its output type', () => {
    const step = async (input: number) => (input > 0 ? of('a') : input < 0 ? generateOutputs() : true);
    expectTypeOf(of(1).pipe(fork(step))).toEqualTypeOf<Observable<string | true>>();
  });

  it('fails the run with the error of the Observable', async () => {
    const error = new Error('failure');
    const node = fork(async () => throwError(() => error), { onError: (cause) => [cause] });
    expect(await collectValues(of(1).pipe(node))).toEqual([[error]]);
  });

  it('keeps the slot until the Observable completes', async () => {
    const values = new Subject<number>();
    const step = vi.fn(async () => values);
    recordNotifications(of(1, 2).pipe(fork(step, { maxParallelTasks: 1 })));
    await flushTasks();
    expect(step).toHaveBeenCalledTimes(1);
    values.complete();
    await flushTasks();
    expect(step).toHaveBeenCalledTimes(2);
  });

  it('is unsubscribed by a stop', async () => {
    const values = new Subject<number>();
    const output = recordNotifications(of(1).pipe(fork(async () => values)));
    await flushTasks();
    expect(values.observed).toBe(true);
    output.unsubscribe();
    expect(values.observed).toBe(false);
  });

  it('is not subscribed if the run was cancelled first', async () => {
    const result = createDeferred<Observable<never>>();
    const onSubscribe = vi.fn(() => NEVER);
    const output = recordNotifications(of(1).pipe(fork(() => result.promise)));
    await flushTasks();
    output.unsubscribe();
    result.resolve(defer(onSubscribe));
    await flushTasks();
    expect(onSubscribe).not.toHaveBeenCalled();
  });

  it('is subscribed when a hook returns it', async () => {
    const calls: string[] = [];
    const createHook = (name: string) => async () => defer(async () => calls.push(name));
    const body = iterative((_: number[], ctx) => ctx.onDispose(createHook('onDispose')), {
      onInitialize: createHook('onInitialize'),
      onFinalize: createHook('onFinalize'),
    });
    await start(batch(body, { commit: createHook('commit') })).send([[1]]);
    expect(calls).toEqual(['onInitialize', 'onDispose', 'onFinalize', 'commit']);
  });

  it('is the value of the token when an async transform of a graph returns it', async () => {
    const Source = token<Observable<never>>('Source');
    const graph = activity('graph', (builder) =>
      builder
        .inputPin(Source, (node) =>
          node.flow(outputPin(Source), { transform: { to: Source, map: async (source) => source } }),
        )
        .outputPin(Source),
    );
    expect(await collectValues(of(Source.of(NEVER)).pipe(graph, only(Source)))).toEqual([NEVER]);
  });

  it('emits an Observable that is wrapped in of() without subscribing to it', async () => {
    expect(await collectValues(of(1).pipe(fork(async () => of(NEVER))))).toEqual([NEVER]);
  });
});
