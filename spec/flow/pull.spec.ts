import { InputError, pull } from 'rx-activity';
import { of, take } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import {
  collectValues,
  toAsyncGenerator,
  recordNotifications,
  createCounter,
  flushTasks,
  createPendingPromise,
  captureConsoleErrors,
  toWebStream,
} from '../support/index.ts';
import { definePullTests } from './define-pull-tests.ts';

const testError = new Error('boom');

describe('pull of an iterable', () => definePullTests((source) => source));
describe('pull of an async iterable', () => definePullTests(toAsyncGenerator));
describe('pull of a web stream', () => definePullTests(toWebStream));

describe('pull', () => {
  it('reads nothing before subscription, and rereads an array for each subscription', () => {
    const source = createCounter();
    pull(source);
    const array$ = pull([1, 2]);
    expect([source.reads, recordNotifications(array$).values, recordNotifications(array$).values]).toEqual([
      0,
      [1, 2],
      [1, 2],
    ]);
  });

  it.each([['text'], [undefined], [of(1)], [Promise.resolve([])]])('rejects %o', (source) => {
    expect(() => pull(source as never)).toThrow(InputError);
  });

  it('cancels a web stream that has a pending read', async () => {
    const cancel = vi.fn();
    const recorded = recordNotifications(pull(new ReadableStream({ pull: createPendingPromise, cancel })));
    await flushTasks();
    recorded.unsubscribe();
    await flushTasks();
    expect(cancel).toHaveBeenCalledOnce();
  });

  it.each<[string, UnderlyingDefaultSource<number>]>([
    ['has ended', { pull: (controller) => controller.close() }],
    ['has failed', { pull: (controller) => controller.error(testError) }],
    ['is cancelled between two reads', { pull: (controller) => controller.enqueue(1) }],
    ['is cancelled in the middle of a read', { pull: createPendingPromise }],
  ])('unlocks a web stream that %s', async (_, source) => {
    const consoleErrors = captureConsoleErrors();
    const stream = new ReadableStream(source);
    const recorded = recordNotifications(pull(stream).pipe(take(1)));
    await flushTasks();
    recorded.unsubscribe();
    await flushTasks();
    expect([stream.locked, consoleErrors]).toEqual([false, []]);
  });

  it('logs an error that closing the source throws', async () => {
    const consoleErrors = captureConsoleErrors();
    const source = {
      [Symbol.iterator]: () => ({ next: () => ({ value: 1 }), return: () => Promise.reject(testError) }),
    };
    await collectValues(pull(source as unknown as Iterable<number>).pipe(take(1)));
    await flushTasks();
    expect(consoleErrors).toEqual([testError]);
  });
});
