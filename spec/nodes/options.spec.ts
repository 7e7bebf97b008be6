import * as library from 'rx-activity';
import { describe, expect, it } from 'vitest';

type Untyped = (...values: unknown[]) => unknown;

// Untyped, as for a JavaScript caller.
const { batch, fork, iterative, ofType, parallel, start, transaction, tryCatch } =
  library as unknown as Record<keyof typeof library, Untyped>;
const step = () => {};

function getErrorMessage(build: () => unknown): string {
  try {
    build();
  } catch (error) {
    expect(error).toBeInstanceOf(library.DefinitionError);
    return (error as Error).message;
  }
  return 'nothing was thrown';
}

const INVALID_COMMON_OPTIONS: [string, unknown[]][] = [
  ['name', ['', 1]],
  ['onError', ['log']],
  ['errorLog', [{}, 'console']],
  ['notify', [1]],
  ['meta', [{ tenant: 1 }]],
  ['retry', [3, {}, { count: -1 }, { count: 1.5 }, { count: 1, delayMs: -1 }, { count: 1, when: true }]],
  ['timeoutMs', [0, -1, NaN, '5']],
  ['rate', [5, { limit: 1 }, { limit: 0, perMs: 1 }, { limit: 1, perMs: 0 }]],
  ['monitor', [{}]],
  ['scheduler', [{}, null]],
];
const INVALID_EXPANSION_OPTIONS: [string, unknown[]][] = [
  ['chunkSize', [0, -1, 1.5, NaN, '2']],
  ['interleave', [1]],
  ['reentrant', ['yes']],
  ['onInitialize', [1]],
  ['onFinalize', [1]],
  ['output', ['all']],
  ['maxFailures', [-1, 0.5]],
];
const INVALID_FORK_OPTIONS: [string, unknown[]][] = [
  ['maxParallelTasks', [0, -1, 1025, 1.5, NaN, Infinity, '8', null]],
  ['maxWaitMs', [-1, NaN, '30']],
  ['maxQueued', [-1, 1.5]],
  ['overflow', ['drop']],
  ['output', ['aggregate']],
  ['window', [0]],
  ['key', ['id']],
  ['asyncContext', ['caller']],
];

describe.each([
  ['fork', fork, [...INVALID_FORK_OPTIONS, ...INVALID_COMMON_OPTIONS]],
  ['iterative', iterative, [...INVALID_EXPANSION_OPTIONS, ...INVALID_COMMON_OPTIONS]],
  [
    'parallel',
    parallel,
    [
      ['maxConcurrency', [0, -2, 1.5, NaN]],
      ...INVALID_EXPANSION_OPTIONS,
      ...INVALID_COMMON_OPTIONS,
    ] as typeof INVALID_COMMON_OPTIONS,
  ],
])('the options of %s', (kind, build, cases) => {
  it.each(cases)('are validated at construction: %s', (option, values) => {
    for (const value of values) {
      expect(getErrorMessage(() => build(step, { [option]: value }))).toMatch(
        new RegExp(`^${kind}: ${option}.* must be`),
      );
    }
  });

  it('may all be undefined', () => {
    expect(build(step, Object.fromEntries(cases.map(([option]) => [option, undefined])))).toBeTypeOf(
      'function',
    );
  });

  it('must be an object that follows the body', () => {
    expect(getErrorMessage(() => build(step, 4))).toMatch(/options must be an object.*4/);
    expect(getErrorMessage(() => build(step, null))).toMatch(/options must be an object.*null/);
    expect(getErrorMessage(() => build())).toMatch(/must be a function or a node.*undefined/);
  });
});

describe('a definition error', () => {
  it('names the node, the option, the value and the fix', () => {
    expect(getErrorMessage(() => fork(step, { name: 'mail', maxWaitTime: 30 }))).toMatch(
      /fork "mail".*maxWaitTime.*30.*use maxWaitMs/,
    );
  });

  it.each<[RegExp, () => unknown]>([
    [/use maxParallelTasks/, () => fork(step, { concurrency: 2 })],
    [/use maxConcurrency/, () => parallel(step, { maxParallelTasks: 2 })],
    [/use chunkSize/, () => iterative(step, { chunksize: 2 })],
    [/retry\.delay.*use delayMs/, () => fork(step, { retry: { count: 1, delay: 5 } })],
    [/interleave.*use one of/, () => fork(step, { interleave: true })],
    [/maxConcurrency.*use parallel/, () => iterative(step, { maxConcurrency: 2 })],
    [/^parallel: interleave and reentrant/, () => parallel(step, { interleave: true, reentrant: true })],
    [/^iterative: interleave and reentrant/, () => iterative(step, { interleave: true, reentrant: true })],
    [/maxFailures.*add onError/, () => parallel(step, { maxFailures: 2 })],
    [/select.*is a node/, () => parallel(fork(step), step)],
    [/select must be a function/, () => parallel('rows', step)],
    [/batch: commit must be a function/, () => batch(step)],
    [/batch: maxOpen.*0/, () => batch(step, { commit: step, maxOpen: 0 })],
    [/tryCatch: the handler/, () => tryCatch(step)],
    [/transaction: db.*transaction\(work\)/, () => transaction({}, step)],
    [/transaction: db.*null/, () => transaction(null, step)],
    [/start.*a node/, () => start(step)],
    [/start: unknown option/, () => start(fork(step), { onError: step })],
    [/ofType.*class or a type guard/, () => ofType('Photo')],
  ])('has a message that matches %s', (message, build) => {
    expect(getErrorMessage(build)).toMatch(message);
  });

  it.each<[string, () => unknown]>([
    ['the handler of tryCatch', () => tryCatch(step, fork(step))],
    ['onError', () => fork(step, { onError: fork(step) })],
    ['onFinalize', () => iterative(step, { onFinalize: fork(step) })],
    ['commit', () => batch(step, { commit: fork(step) })],
  ])('is thrown for a node passed as %s, which would never run', (_, build) => {
    expect(getErrorMessage(build)).toMatch(/node/);
  });

  it('is not thrown for boundary values', () => {
    for (const maxParallelTasks of [1, 1024]) expect(fork(step, { maxParallelTasks })).toBeTypeOf('function');
  });
});
