import { batch, fork, iterative, parallel, start, tryCatch } from 'rx-activity';
import { map, of, pipe } from 'rxjs';
import { describe, expect, it } from 'vitest';

const step = (input: unknown) => input;
const BUILDERS = {
  fork: (options: object) => fork(step, options),
  parallel: (options: object) => parallel(step, options),
  batch: (options: object) => batch(step, { commit() {}, ...options }),
};
const MILLISECONDS_TEXT = 'a number of milliseconds';

describe('the error for an invalid option', () => {
  it.each<[keyof typeof BUILDERS, object, string]>([
    ['fork', { name: '' }, 'name must be a string that is not empty'],
    ['fork', { name: 1 }, 'name must be a string'],
    ['fork', { onError: 1 }, 'onError must be a function'],
    ['fork', { onError: fork(step) }, 'but it is a node. Make it the body, or use ctx.send'],
    ['fork', { errorLog: {} }, 'errorLog must be a function or an observer'],
    ['fork', { scheduler: { now() {} } }, 'scheduler must be an RxJS scheduler'],
    ['fork', { scheduler: { schedule() {} } }, 'scheduler must be an RxJS scheduler'],
    ['fork', { monitor: {} }, 'monitor must be the result of createMonitor()'],
    ['fork', { retry: [] }, 'retry must be an object such as { count: 3 }'],
    ['fork', { retry: { count: -1 } }, 'retry.count must be an integer of 0 or more, or Infinity'],
    [
      'fork',
      { retry: { count: 1, delayMs: '1' } },
      `retry.delayMs must be a function or ${MILLISECONDS_TEXT}, 0 or more`,
    ],
    ['fork', { timeoutMs: 0 }, `timeoutMs must be ${MILLISECONDS_TEXT}, 1 or more, or Infinity`],
    ['fork', { rate: null }, 'rate must be an object such as { limit: 10, perMs: 1000 }'],
    ['fork', { maxParallelTasks: 1025 }, 'maxParallelTasks must be an integer from 1 to 1024'],
    ['fork', { overflow: 'drop' }, 'overflow must be "reject" or "dropOldest"'],
    ['parallel', { maxConcurrency: 0 }, 'maxConcurrency must be an integer of 1 or more, or -1 for no limit'],
    ['parallel', { checkpoint: {} }, 'checkpoint must be the result of durable()'],
    ['parallel', { output: 'all' }, 'output must be "aggregate" or "each" or "ordered"'],
    ['batch', { size: 1 }, 'use one of commit, rollback, maxOpen, abortTimeoutMs, name'],
  ])('of %s states the expected value: %o', (node, options, expected) => {
    expect(() => BUILDERS[node](options)).toThrow(expected);
  });

  it.each<[keyof typeof BUILDERS, string, string[]]>([
    ['fork', 'maxParallelTasks', ['maxConcurrency', 'concurrency', 'concurrent', 'limit']],
    ['parallel', 'maxConcurrency', ['maxParallelTasks']],
    ['fork', 'maxWaitMs', ['maxWaitTime', 'maxWait']],
    ['fork', 'maxQueued', ['maxQueue', 'queueSize', 'highWaterMark']],
    ['fork', 'timeoutMs', ['timeout']],
    ['fork', 'retry', ['retries']],
    ['fork', 'output', ['ordered']],
    ['fork', 'meta', ['metadata']],
    ['fork', 'onError', ['onerror']],
    ['parallel', 'chunkSize', ['batchSize', 'size']],
  ])('of %s suggests %s for the option names of other libraries', (node, expectedName, names) => {
    for (const name of names)
      expect(() => BUILDERS[node]({ [name]: 1 })).toThrow(`(set to 1); use ${expectedName}`);
  });

  it.each([
    [{ retry: { count: 1, delay: 1 } }, 'retry.delay (set to 1); use delayMs'],
    [{ rate: { interval: 1 } }, 'rate.interval (set to 1); use perMs'],
    [{ rate: { per: 1 } }, 'rate.per (set to 1); use perMs'],
  ])('suggests the name of a nested option: %o', (options, expected) => {
    expect(() => BUILDERS.fork(options)).toThrow(expected);
  });

  it.each([
    [2n, '2n'],
    ['x'.repeat(60), `"${'x'.repeat(60)}"`],
    ['x'.repeat(61), `"${'x'.repeat(60)}…"`],
    [step, 'a function'],
    [[], 'an array'],
    [{}, 'an object'],
    [Object.create(null), 'an object'],
    [new Map(), 'an instance of Map'],
    [null, 'null'],
  ])('formats the value: %o', (chunkSize: unknown, expected) => {
    expect(() => BUILDERS.parallel({ chunkSize })).toThrow(new RegExp(`but it is ${expected}$`));
  });
});

describe('the error for an invalid argument', () => {
  it.each([
    [() => fork(1 as never), 'fork: the branch must be a function or a node'],
    [() => iterative(1 as never), 'iterative: the body must be a function or a node'],
    [() => parallel(1 as never, step, {}), 'parallel: select must be a function'],
    [() => tryCatch(1 as never, step), 'tryCatch: the body must be'],
    [() => tryCatch(step, 1 as never), 'tryCatch: the handler must be'],
  ])('names the argument (%#)', (build, expected) => expect(build).toThrow(expected));

  it.each([
    [Promise.resolve([1]), 'Await it first'],
    [of(1), 'collect it with toArray()'],
  ])('suggests a remedy for an arrival that is a Promise or an Observable (%#)', (arrival, expectedHint) =>
    expect(start(parallel(step)).send(arrival as never)).rejects.toThrow(expectedHint),
  );

  it('explains that a piped node cannot be used as a body', async () => {
    const piped = pipe(fork(step, { name: 'save' }), map(step));
    await expect(start(iterative(piped as never)).send([1])).rejects.toThrow(
      /^save: a node was called with an array instead of an Observable\. .* pass the node itself/,
    );
  });

  it('states whether the arrival or the result of select is not iterable', async () => {
    await expect(start(parallel(step)).send(1 as never)).rejects.toThrow(
      /^parallel: an arrival must .* wrap it in an array\.$/,
    );
    await expect(start(parallel(() => 1 as never, step)).send(1)).rejects.toThrow(
      'parallel: the result of select must',
    );
  });
});
