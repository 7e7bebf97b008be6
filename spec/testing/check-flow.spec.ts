import * as fc from 'fast-check';
import { DefinitionError, fork, parallel } from 'rx-activity';
import {
  arbitraries,
  checkFlow,
  eventsOf,
  lawOf,
  laws,
  timeline,
  type Law,
  type Trace,
} from 'rx-activity/testing';
import { concatMap, concatWith, map, mergeMap, NEVER, pipe, tap } from 'rxjs';
import { describe, expect, expectTypeOf, it, onTestFinished } from 'vitest';
import { expectViolation } from './expect-violation.ts';

const collectTraces = (traces: Trace[]): Law => ({
  name: 'keeps',
  check: (trace) => void traces.push(trace),
});

describe('checkFlow', () => {
  it('runs the number of scenarios in the runs option', async () => {
    const traces: Trace[] = [];
    await checkFlow((work) => fork(work, { maxParallelTasks: 3 }), {
      laws: [laws.conservation(), laws.bound(3), laws.noIdleSlot(3), collectTraces(traces)],
      seed: 11,
      runs: 200,
    });
    expect(traces).toHaveLength(200);
    expect(new Set(traces.map(({ items }) => items.length)).size).toBe(11);
  });

  it('generates exactly the features that the options enable', async () => {
    const listFeatures = async (options: object) => {
      const traces: Trace[] = [];
      await checkFlow((work, { report }) => fork(work, { onError: report }), {
        laws: [collectTraces(traces)],
        seed: 1,
        ...options,
      });
      const features = traces.flatMap(({ runs, arrivals, end, feed, crashes }) => [
        feed,
        end?.how === 'stopped' && 'stop',
        crashes.length > 0 && 'crash',
        runs.some(({ outcome }) => outcome === 'failed') && 'failure',
        arrivals.some(({ cancelled }) => cancelled) && 'cancellation',
      ]);
      return [...new Set(features.filter(Boolean))].sort();
    };
    expect(await listFeatures({})).toEqual(['push']);
    expect(await listFeatures({ failures: true, feeds: ['pull'] })).toEqual(['failure', 'pull']);
    expect(await listFeatures({ unsubscribes: true })).toEqual(['push', 'stop']);
    expect(await listFeatures({ cancellations: true, feeds: ['send'] })).toEqual(['cancellation', 'send']);
    expect(await listFeatures({ crashes: 'live' })).toEqual(['crash', 'push']);
  });

  it('emits inputs reentrantly only with feedback', async () => {
    const check = (feedback: boolean) => {
      let isEmitting = false;
      const assertNotEmitting = tap<number>(() => expect(isEmitting).toBe(false));
      return checkFlow(
        (work) => (ids) =>
          ids.pipe(
            assertNotEmitting,
            mergeMap((id) => work(id)),
            mergeMap(function* (id) {
              isEmitting = true;
              try {
                yield id;
              } finally {
                isEmitting = false;
              }
            }),
          ),
        { laws: [], seed: 1, feedback },
      );
    };
    await check(false);
    await expect(check(true)).rejects.toThrow('expected true to be false');
  });

  it('produces the same traces for the same seed, and different ones for another', async () => {
    const collectEvents = async (seed: number) => {
      const traces: Trace[] = [];
      await checkFlow(
        (work, { report }) =>
          fork(work, {
            maxParallelTasks: 2,
            timeoutMs: 20,
            retry: { count: 1, delayMs: 10 },
            onError: report,
          }),
        {
          laws: [collectTraces(traces)],
          bodies: ['sync', 'promise', 'observable'],
          feeds: ['push', 'pull', 'send'],
          ...{ failures: true, unsubscribes: true, cancellations: true, feedback: true, seed },
        },
      );
      return traces.map(eventsOf);
    };
    const [first, repeated, other] = await Promise.all([5, 5, 6].map(collectEvents));
    expect(repeated).toEqual(first);
    expect(other).not.toEqual(first);
  });

  it('completes simultaneous runs in every order', async () => {
    const traces: Trace[] = [];
    await checkFlow((work) => mergeMap((id) => work(id)), {
      laws: [collectTraces(traces)],
      ...{ gapMs: fc.constant(0), durationMs: fc.constant(10), maxInputs: 3, seed: 1, runs: 200 },
    });
    const orders = traces
      .map(({ outputs }) => outputs.map(({ value }) => value).join(''))
      .filter((order) => order.length === 3);
    expect([...new Set(orders)].sort()).toEqual(['012', '021', '102', '120', '201', '210']);
  });
});

describe('a failure', () => {
  const exceedBound = (replay: { seed: number; path?: string }, extra: Law[] = []) =>
    expectViolation(
      checkFlow((work) => mergeMap((id) => work(id), 2), { laws: [...extra, laws.bound(1)], ...replay }),
    );

  it('reports the law, the timeline of the smallest counterexample and the replay options', async () => {
    expect((await exceedBound({ seed: 1 })).message).toMatchInlineSnapshot(`
      "Law "bound" is broken: 2 runs active at 0 ms, and the limit is 1: work(0), work(1)

      ms       0   10
      input 0  ====o    emitted
      input 1  o        emitted
               . waiting   = running   o completed   x failed   / cancelled

       0 ms  input 0 arrives
       0 ms  work(0) starts
       0 ms  input 1 arrives
       0 ms  work(1) starts
       0 ms  work(1) ends: completed
       0 ms  output 1
       0 ms  the source completes
      10 ms  work(0) ends: completed
      10 ms  output 0
      10 ms  the stream is completed

      Found in run 1 with the push feed, and shrunk 22 times. To replay it, add to the options:
        seed: 1, path: '0:1:1:2:2:2:6:0:2:4:4:6:3:5:5:5:5:5:5:5:5:5:5'"
    `);
  });

  it('is replayed in one run by its seed and path', async () => {
    const found = await exceedBound({ seed: 2 });
    const [, seed, path] = /seed: (-?\d+), path: '(.*)'$/.exec(found.message)!;
    const traces: Trace[] = [];
    const replayed = await exceedBound({ seed: Number(seed), path: path! }, [collectTraces(traces)]);
    expect(traces).toHaveLength(1);
    expect(timeline(replayed.trace)).toBe(timeline(found.trace));
    expect(replayed.replay).toEqual(found.replay);
  });

  it('shrinks and reports the given value', async () => {
    const { message } = await expectViolation(
      checkFlow((work, { given }) => fork(work, { maxParallelTasks: given.limit }), {
        given: fc.record({ limit: fc.integer({ min: 1, max: 50 }) }),
        laws: [laws.bound(2)],
        seed: 1,
      }),
    );
    expect(message).toContain('Given {"limit":3}');
  });
});

describe('the built-in checks', () => {
  const options = { laws: [], seed: 1 };

  it('reject a hang, and list the waiting inputs', async () => {
    const hanging = checkFlow((work) => concatMap((id) => (id === 1 ? NEVER : work(id))), options);
    await expect(hanging).rejects.toThrow(
      'Law "no hang" is broken: the stream never ends. Still waiting to start: input 1.',
    );
    const open = checkFlow(() => concatWith(NEVER), options);
    await expect(open).rejects.toThrow('The source has completed, and no input waits or runs.');
  });

  it('list the active runs and pending sends of a hang', async () => {
    const check = checkFlow((work) => fork(work.wrap(() => new Promise(() => {}))), {
      ...options,
      feeds: ['send'],
    });
    await expect(check).rejects.toThrow('Still running: work(0). Sends not settled: input 0.');
  });

  it('reject a stream error, unless work threw it or mayFailWith accepts it', async () => {
    const error = new RangeError('no ones');
    const rejectOnes = () =>
      tap<number>((id) => {
        if (id === 1) throw error;
      });
    expect(await expectViolation(checkFlow(rejectOnes, options))).toMatchObject({
      law: 'no unexpected error',
      cause: error,
    });
    await checkFlow(rejectOnes, { ...options, mayFailWith: (thrown) => thrown === error });
    await checkFlow((work) => fork(work), { ...options, failures: true });
  });

  it('reject an exception thrown in a timer', async () => {
    const check = checkFlow(() => tap(() => setTimeout(() => void JSON.parse('{'), 5)), options);
    await expect(check).rejects.toThrow('Law "no uncaught error" is broken: uncaught exception: SyntaxError');
  });

  it('reject an unhandled rejection', async () => {
    const runnerListeners = process.listeners('unhandledRejection');
    process.removeAllListeners('unhandledRejection');
    onTestFinished(() => runnerListeners.forEach((listener) => process.on('unhandledRejection', listener)));
    const check = checkFlow((work) => tap((id) => void work(id)), { ...options, failures: true });
    await expect(check).rejects.toThrow('unhandled rejection: WorkError: work(0)');
  });

  it('reject with a usage hint when work receives a value that is not a generated input', async () => {
    const check = checkFlow((work) => mergeMap((id) => work(`#${id}`)), options);
    await expect(check).rejects.toThrow('work was called with "#0", which is none of the inputs. Pass it');
  });
});

describe('customization', () => {
  it('distinguishes equal inputs', () =>
    checkFlow((work, { report }) => fork(work, { maxParallelTasks: 2, onError: report }), {
      input: fc.constantFrom('a', 'b', undefined, null, 0, ''),
      laws: [laws.conservation(), laws.bound(2), laws.noIdleSlot(2), laws.order()],
      failures: true,
      seed: 1,
    }));

  it('matches a copied input structurally, and a modified one by idOf', async () => {
    const options = { input: arbitraries.keyed(), laws: [laws.conservation()], seed: 1 };
    await checkFlow(
      (work) =>
        pipe(
          map((row) => structuredClone(row)),
          fork(work),
        ),
      options,
    );
    await checkFlow(
      (work) =>
        pipe(
          map((row) => ({ ...row, seen: true })),
          fork(work),
        ),
      { ...options, idOf: ({ id }) => id },
    );
  });

  it('reads the items of an input with itemsOf', () =>
    checkFlow((work) => parallel((order) => order.lines, work, { chunkSize: 2 }), {
      input: fc.record({ lines: fc.array(fc.uuid(), { maxLength: 4 }) }),
      itemsOf: ({ lines }) => lines,
      laws: [laws.conservation(), laws.provenance({ chunkSize: 2 }), laws.outputOrder()],
      seed: 1,
    }));

  it('tracks the results of a wrapped step', () =>
    checkFlow(
      (work) =>
        fork(
          work.wrap((id: number) => `#${id}`),
          { output: 'ordered' },
        ),
      {
        laws: [
          laws.conservation(),
          {
            name: 'results',
            check: ({ outputs, items }) =>
              expect(outputs.map(({ value }) => value)).toEqual(items.map(({ index }) => `#${index}`)),
          },
        ],
        seed: 1,
      },
    ));

  it('applies laws.bound to a named step', async () => {
    const check = (limit: number) =>
      checkFlow((work) => pipe(fork(work), fork(work.named('save'), { maxParallelTasks: 2 })), {
        laws: [laws.conservation(), laws.bound(limit, { step: 'save' })],
        seed: 1,
      });
    await check(2);
    await expect(check(1)).rejects.toThrow(/the limit is 1: save\(\d\), save\(\d\)/);
  });

  it.each<[string, Law['check']]>([
    ['returns a message', ({ items }) => (items.length > 1 ? 'two inputs' : undefined)],
    [
      'yields one',
      lawOf('', function* ({ items }) {
        if (items.length > 1) yield 'two inputs';
      }).check,
    ],
    ['throws', ({ items }) => expect(items.length, 'two inputs').toBeLessThan(2)],
    ['rejects', async ({ items }) => expect(items.length, 'two inputs').toBeLessThan(2)],
  ])('reports a violation when a custom check %s', async (_how, check) => {
    const { message, trace } = await expectViolation(
      checkFlow((work) => fork(work), { laws: [{ name: 'mine', check }], seed: 1 }),
    );
    expect(message).toContain('Law "mine" is broken: two inputs');
    expect(trace.items).toHaveLength(2);
  });

  it('generates numeric inputs by default', () =>
    checkFlow(
      (work) =>
        mergeMap((id) => {
          expectTypeOf(id).toEqualTypeOf<number>();
          return work(id);
        }),
      {
        laws: [
          {
            name: 'ids',
            check: ({ items }) => items.forEach(({ value, index }) => expect(value).toBe(index)),
          },
        ],
        runs: 5,
      },
    ));

  it('infers types from the options', () =>
    checkFlow(
      (work, { given }) => {
        expectTypeOf(given).toEqualTypeOf<boolean>();
        return mergeMap((row) => {
          expectTypeOf(row).toEqualTypeOf<{ id: number; key: string }>();
          return work(row);
        });
      },
      {
        input: arbitraries.keyed(),
        given: fc.boolean(),
        laws: [laws.bound(1, { per: ({ index }) => index })],
        runs: 1,
      },
    ));
});

describe('invalid usage', () => {
  it.each([
    [{}, 'laws must be an array of laws'],
    [{ laws: [laws.conservation] }, 'laws must be an array of laws, such as [laws.conservation()]'],
    [{ laws: [], numRuns: 5 }, 'unknown option numRuns'],
    [{ laws: [], input: [1, 2] }, 'input must be a fast-check arbitrary'],
    [{ laws: [], feeds: [] }, 'feeds must be an array of'],
    [{ laws: [], crashes: true }, 'crashes must be "replayed" or "live"'],
    [{ laws: [], cancellations: true }, "add feeds: ['send']"],
    [{ laws: [], path: '0', seed: undefined }, 'add seed'],
    [{ laws: [laws.resume()] }, 'the law "resume" needs crashes'],
    [{ laws: [], durationMs: fc.constant(NaN) }, 'durationMs must'],
    [{ laws: [], gapMs: fc.constant(-1) }, 'gapMs must'],
  ])('rejects invalid options with a DefinitionError (%#)', async (options, cause) => {
    const check = checkFlow((work) => fork(work), { seed: 1, ...options } as never);
    await expect(check).rejects.toThrow(DefinitionError);
    await expect(check).rejects.toThrow(cause);
  });

  it('propagates an error of the builder, and rejects a result that is not an operator', async () => {
    await expect(checkFlow((work) => fork(work, { maxParallelTasks: 0 }), { laws: [] })).rejects.toThrow(
      /^fork: maxParallelTasks/,
    );
    await expect(checkFlow(() => NEVER as never, { laws: [] })).rejects.toThrow(
      'the builder must return an operator',
    );
  });

  it('throws for an invalid limit of a law', () =>
    expect(() => laws.bound(0)).toThrow('laws.bound: the limit must be'));

  it('rejects a flow that never calls work, for which the laws hold vacuously', async () => {
    const check = checkFlow(() => mergeMap(async (id) => id), { laws: [laws.bound(1)], seed: 1 });
    await expect(check).rejects.toThrow('never called work');
  });
});
