// Common RxJS patterns that violate a law, each with an alternative that satisfies it.
import { fork, SlotTimeoutError } from 'rx-activity';
import { arbitraries, checkFlow, laws } from 'rx-activity/testing';
import {
  catchError,
  concatMap,
  defer,
  EMPTY,
  exhaustMap,
  groupBy,
  mergeMap,
  pipe,
  switchMap,
  timeout,
} from 'rxjs';
import { describe, expect, it } from 'vitest';
import { expectViolation } from './expect-violation.ts';

describe('serial execution per key, under a total limit', () => {
  const key = (row: { key: string }) => row.key;
  const options = {
    input: arbitraries.keyed(),
    laws: [laws.conservation(), laws.bound(2, { key })],
    seed: 1,
  };

  it('loses a key with groupBy under a limited mergeMap', async () => {
    const { message, trace } = await expectViolation(
      checkFlow((work) => pipe(groupBy(key), mergeMap(concatMap(work), 2)), options),
    );
    expect(message).toMatch(/^Law "conservation" is broken: input .* was lost/);
    expect(trace.arrivals.map(({ input }) => key(input as { key: string })).sort()).toEqual(['a', 'b', 'c']);
  });

  it('holds with fork', () => checkFlow((work) => fork(work, { key, maxParallelTasks: 2 }), options));
});

describe('a timeout under a limit', () => {
  const options = { laws: [laws.conservation(), laws.bound(1)], seed: 1 };

  it('lets promises exceed the limit with the timeout operator', async () => {
    const { law, trace } = await expectViolation(
      checkFlow(
        (work, { report }) =>
          concatMap((id) =>
            defer(() => work(id)).pipe(
              timeout(30_000),
              catchError((error) => (report(error, id), EMPTY)),
            ),
          ),
        options,
      ),
    );
    expect(law).toBe('bound');
    expect(trace.runs.map(({ started }) => started.at)).toEqual([0, 30_000]);
  });

  it('holds with fork', () =>
    checkFlow((work, { report }) => fork(work, { maxParallelTasks: 1, timeoutMs: 30_000, onError: report }), {
      ...options,
      mayFailWith: (error) => error instanceof SlotTimeoutError,
    }));
});

describe('saving every input', () => {
  const options = { bodies: ['observable'], laws: [laws.conservation()], seed: 1 } as const;

  it.each([
    ['switchMap', switchMap, 'input 0 was aborted, and was not reported'],
    ['exhaustMap', exhaustMap, 'input 1 was lost: it never started'],
  ])('drops work with %s', async (_name, operator, expectedMessage) => {
    const { message, trace } = await expectViolation(
      checkFlow((work) => (operator as typeof exhaustMap)((id) => work(id)), options),
    );
    expect(message).toContain(expectedMessage);
    expect(trace.items).toHaveLength(2);
  });

  it('holds with concatMap', () => checkFlow((work) => concatMap((id) => work(id)), options));
});
