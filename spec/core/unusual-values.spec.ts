import { fork, InputError, parallel, pull, start } from 'rx-activity';
import { of } from 'rxjs';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { collectValues, recordNotifications, flushTasks, ManualStep, throwValue } from '../support/index.ts';

const testError = new Error('boom');

describe('a result whose getters throw', () => {
  it('fails its own run', async () => {
    const strict = new Proxy({}, { get: () => throwValue(testError) });
    const node = fork((n: number) => (n === 1 ? strict : n), { onError: (error) => error });
    expect(await collectValues(of(1, 2).pipe(node))).toEqual([testError, 2]);
  });
});

describe('an iterator whose next() returns no result object', () => {
  it.each([Symbol.iterator, Symbol.asyncIterator])('causes an InputError, with %s', async (key) => {
    const source = { [key]: () => ({ next: () => undefined }) } as unknown as Iterable<number>;
    await expect(collectValues(pull(source))).rejects.toBeInstanceOf(InputError);
  });
});

describe('an empty arrival that is pulled', () => {
  it('does not prevent the next arrival from joining the invocation', async () => {
    const manualStep = new ManualStep<number[]>();
    const recorded = recordNotifications(
      pull([[1], [], [2]]).pipe(parallel(manualStep.step, { interleave: true })),
    );
    await flushTasks();
    expect(manualStep.running).toEqual([[1], [2]]);
    await manualStep.finishAll();
    expect(recorded.values).toEqual([[[1], [2]]]);
  });
});

describe('a jump of a fake clock', () => {
  it('neither stalls a flow nor leaks a timer', async () => {
    vi.useFakeTimers();
    onTestFinished(() => void vi.useRealTimers());
    const flow = start(fork(async (n: number) => n));
    for (let n = 0; n < 50; n++) {
      vi.setSystemTime(n * 1000);
      expect(await (await flow.send(n)).result).toEqual([n]);
    }
    expect(vi.getTimerCount()).toBe(0);
  });
});
