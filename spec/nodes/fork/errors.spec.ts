import { fork, parallel, start, tryCatch, UnhandledErrors } from 'rx-activity';
import { concat, from, of, Subject, throwError } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import {
  collectValues,
  recordNotifications,
  flushTasks,
  createDeferred,
  captureConsoleErrors,
  throwValue,
  createRange,
} from '../../support/index.ts';

const testError = new Error('boom');
const failOnTwo = (n: number) => (n === 2 ? throwValue(testError) : n);

describe('a branch error', () => {
  it('is passed to onError first, unwrapped, with the record and its ctx', async () => {
    const outer = vi.fn();
    const node = fork(failOnTwo, {
      meta: (n) => ({ n }),
      errorLog: outer,
      onError: (error, n, { meta }) => ({ same: error === testError, n, meta }),
    });
    expect(await collectValues(of(1, 2, 3).pipe(tryCatch(node, outer)))).toEqual([
      1,
      { same: true, n: 2, meta: { n: 2 } },
      3,
    ]);
    expect(outer).not.toHaveBeenCalled();
  });

  it('is passed to tryCatch in preference to errorLog', async () => {
    const errorLog = vi.fn();
    expect(await collectValues(of(2).pipe(tryCatch(fork(failOnTwo, { errorLog }), () => 'caught')))).toEqual([
      'caught',
    ]);
    expect(errorLog).not.toHaveBeenCalled();
  });

  it('is replaced by the error that onError throws, which propagates to the enclosing scope', async () => {
    const second = new Error('second');
    const node = fork(failOnTwo, { onError: () => Promise.reject(second) });
    expect(await collectValues(of(2).pipe(tryCatch(node, (error) => error)))).toEqual([second]);
  });

  it('is passed to errorLog, and the stream still completes', async () => {
    const errorLog = vi.fn(() => 'not an output');
    expect(await collectValues(of(1, 2, 3).pipe(fork(failOnTwo, { errorLog })))).toEqual([1, 3]);
    expect(errorLog.mock.calls).toEqual([[testError, 2, expect.anything()]]);
  });

  it('is passed to an errorLog that is an observer', async () => {
    const errorLog = new Subject<unknown>();
    const logged = recordNotifications(errorLog);
    await collectValues(of(2).pipe(fork(failOnTwo, { errorLog })));
    expect(logged.values).toEqual([testError]);
  });

  it('is passed to the errorLog of an enclosing node or of start', async () => {
    const [nodeErrorLog, startErrorLog] = [vi.fn(), vi.fn()];
    const inner = fork(failOnTwo);
    await collectValues(
      of([2]).pipe(parallel(([n], ctx) => ctx.send(inner, n!), { errorLog: nodeErrorLog })),
    );
    const flow = start(inner, { errorLog: startErrorLog });
    await flow.send(2);
    await flow.drain();
    expect([nodeErrorLog.mock.calls.length, startErrorLog.mock.calls.length]).toEqual([1, 1]);
  });

  it('bypasses onError of a node that has the fork as its body', async () => {
    const [onError, errorLog] = [vi.fn(), vi.fn()];
    const inner = fork(([n]: number[]) => failOnTwo(n!));
    expect(await collectValues(of([1, 2, 3]).pipe(parallel(inner, { onError, errorLog })))).toEqual([[1, 3]]);
    expect([onError.mock.calls.length, errorLog.mock.calls.length]).toEqual([0, 1]);
  });

  it('delays completion until an async errorLog has settled', async () => {
    const written = createDeferred();
    const recorded = recordNotifications(of(2).pipe(fork(failOnTwo, { errorLog: () => written.promise })));
    await flushTasks();
    expect(recorded.state).toBe('open');
    written.resolve();
    await flushTasks();
    expect(recorded.state).toBe('completed');
  });

  it('is logged to the console when errorLog throws', async () => {
    const consoleErrors = captureConsoleErrors();
    const diskFullError = new Error('disk full');
    const result = collectValues(of(2).pipe(fork(failOnTwo, { errorLog: () => throwValue(diskFullError) })));
    await expect(result).rejects.toBeInstanceOf(UnhandledErrors);
    expect(consoleErrors).toEqual([testError, diskFullError]);
  });

  it('is logged if unhandled, and fails the stream after the other records complete', async () => {
    const consoleErrors = captureConsoleErrors();
    const recorded = recordNotifications(of(1, 2, 3).pipe(fork(failOnTwo, { maxParallelTasks: 1 })));
    await flushTasks();
    expect(recorded.values).toEqual([1, 3]);
    expect(consoleErrors).toEqual([testError]);
    expect(recorded.error).toBeInstanceOf(UnhandledErrors);
    expect(recorded.error).toMatchObject({ count: 1, errors: [testError] });
  });

  it('is counted in UnhandledErrors, which retains the first five errors', async () => {
    captureConsoleErrors();
    const recorded = recordNotifications(from(createRange(1, 500)).pipe(fork(throwValue)));
    await vi.waitUntil(() => recorded.state === 'errored');
    const { count, errors } = recorded.error as UnhandledErrors;
    expect(count).toBe(500);
    expect(errors).toEqual(createRange(1, 5));
  });

  it.each([
    ['undefined', undefined],
    ['null', null],
    ['zero', 0],
    ['a symbol', Symbol('reason')],
    ['an object with no prototype', Object.create(null)],
    ['an object with no constructor', Object.create(Object.create(null) as object)],
  ])('may be %s', async (_, error: unknown) => {
    const consoleErrors = captureConsoleErrors();
    const recorded = recordNotifications(of(1).pipe(fork(() => throwValue(error))));
    await flushTasks();
    expect(consoleErrors[0]).toBe(error);
    expect(recorded.error).toBeInstanceOf(UnhandledErrors);
  });

  it('is logged even when the source also fails', async () => {
    const consoleErrors = captureConsoleErrors();
    const upstream = new Error('upstream');
    const source = concat(
      of(2),
      throwError(() => upstream),
    );
    await expect(collectValues(source.pipe(fork(failOnTwo)))).rejects.toBe(upstream);
    expect(consoleErrors).toEqual([testError]);
  });

  it('rejects the result of the send, and is also passed to errorLog', async () => {
    const errorLog = vi.fn();
    const { result } = await start(fork(failOnTwo, { errorLog })).send(2);
    await expect(result).rejects.toBe(testError);
    expect(errorLog).toHaveBeenCalledOnce();
  });

  it.each(['key', 'meta'])('results from an exception in the %s function', async (option) => {
    const node = fork((n: number) => n, {
      [option]: (n: number) => ({ n: failOnTwo(n) }),
      onError: () => 'bad',
    });
    expect((await collectValues(of(1, 2, 3).pipe(node))).sort()).toEqual([1, 3, 'bad']);
  });
});
