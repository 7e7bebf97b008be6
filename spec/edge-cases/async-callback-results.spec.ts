import { DefinitionError, fork, iterative, ofType, start } from 'rx-activity';
import { of } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import { collectValues, flushTasks, throwValue } from '../support/index.ts';

const testError = new Error('boom');
const returnPromise = (() => Promise.resolve(false)) as () => never;

describe('an invalid return value of a synchronous callback', () => {
  it.each([
    [returnPromise, 'save: key must return synchronously'],
    [() => ['tenant', 'user'], 'save: key returned an array'],
  ])('fails the record if key returns it (%#)', async (key, message) => {
    const branch = vi.fn();
    await expect(start(fork(branch, { name: 'save', key })).send(1)).rejects.toThrow(message);
    expect(branch).not.toHaveBeenCalled();
  });

  it("ends the retries if retry.when returns it, with the step's error as the cause", async () => {
    const body = vi.fn(() => throwValue(testError));
    const failure = collectValues(
      of([1]).pipe(iterative(body, { retry: { count: 3, when: returnPromise } })),
    );
    await expect(failure).rejects.toThrow(DefinitionError);
    await expect(failure).rejects.toMatchObject({
      message: expect.stringContaining('retry.when') as string,
      cause: testError,
    });
    expect(body).toHaveBeenCalledOnce();
  });

  it('fails the arrival if the guard of ofType returns it', async () => {
    const node = iterative(ofType<number>(returnPromise), () => {});
    await expect(collectValues(of([1]).pipe(node))).rejects.toThrow(
      'ofType: the guard must return synchronously',
    );
  });
});

describe('a notify that rejects', () => {
  it('is passed to errorLog, and causes no unhandled rejection', async () => {
    const errorLog = vi.fn();
    const node = fork((n: number, { publish }) => (publish(n), n), {
      notify: () => Promise.reject(testError),
      errorLog,
    });
    expect(await collectValues(of(1).pipe(node))).toEqual([1]);
    await flushTasks();
    expect(errorLog).toHaveBeenCalledExactlyOnceWith(testError, 1, expect.anything());
  });
});
