// Law 9. The kit crashes each scenario before and after every write to the store, and then up to three times more.
import * as fc from 'fast-check';
import { fork, iterative, parallel, tryCatch } from 'rx-activity';
import { durable } from 'rx-activity/checkpoint';
import {
  arbitraries,
  checkFlow,
  happenedBy,
  isRunning,
  lawOf,
  laws,
  lifeAt,
  succeeded,
  type Builder,
  type CrashSource,
  type Item,
  type Law,
  type Run,
  type Trace,
} from 'rx-activity/testing';
import { pipe } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { createPositiveIntegerArbitrary } from './policies.ts';
import { EVERY_BODY, sampling, type AnyBody } from './settings.ts';

const optionArbitraries = {
  limit: fc.oneof(createPositiveIntegerArbitrary(3), fc.constant(Infinity)),
  chunkSize: createPositiveIntegerArbitrary(2),
  isLazy: fc.boolean(),
  hooks: fc.boolean(),
  retries: fc.nat(1),
  inTryCatch: fc.boolean(),
};

interface Mode {
  kind: 'parallel' | 'iterative';
  source: CrashSource;
  output: 'aggregate' | 'each' | 'ordered';
  arrivals: 'takeTurns' | 'interleave' | 'reentrant';
}

type Options = Mode & {
  [Name in keyof typeof optionArbitraries]: (typeof optionArbitraries)[Name] extends fc.Arbitrary<infer T>
    ? T
    : never;
};

const createBuilder =
  (hasNextNode: boolean): Builder<number[], Options, AnyBody> =>
  (work, { given, report, hooks, store }) => {
    const { source, output, arrivals, chunkSize, limit, retries } = given;
    const select = (page: number[]) => (given.isLazy ? page.values() : page);
    const options = {
      ...{ chunkSize, output, interleave: arrivals === 'interleave', reentrant: arrivals === 'reentrant' },
      ...(given.hooks && hooks),
      retry: { count: retries },
      onError: report,
      checkpoint: durable({
        store,
        key: 'job',
        source,
        acknowledge: source === 'live' && !hasNextNode ? 'onEmit' : 'onSettle',
      }),
    };
    const node =
      given.kind === 'iterative'
        ? iterative(select, work, options)
        : parallel(select, work, { ...options, maxConcurrency: limit });
    return given.inTryCatch ? tryCatch(node, report) : node;
  };

const build = createBuilder(false);

const isStoreCall = ({ step }: Run) => step.startsWith('store.');

// Without this, a replayed job that stored nothing and began again each time would satisfy law 9.
const createProgressLaw = ({ output }: Options) =>
  lawOf('work that finished before the store was idle is not repeated', function* (trace) {
    const { runs, rests, items } = trace;
    const idleRests = rests.filter((rest) => !runs.some((run) => isStoreCall(run) && isRunning(run, rest)));
    for (const item of items) {
      for (const [index, repeatedRun] of item.runs.slice(1).entries()) {
        const before = item.runs[index]!;
        const done =
          output === 'aggregate' ? before.ended : item.outputs.find((one) => happenedBy(before.ended, one));
        if (!succeeded(before) || done === undefined) continue;
        const saved = idleRests.find(
          (rest) => happenedBy(done, rest) && lifeAt(trace, rest) === lifeAt(trace, before.started),
        );
        if (saved) yield `item ${item.index} ran again at ${repeatedRun.started.at} ms`;
      }
    }
  });

const createResumeLaw = ({ output, arrivals }: Options) =>
  laws.resume({ flatten: output === 'aggregate' && arrivals === 'interleave' });

// What `count()` or `toArray()` after the node sees in the process that completes the job.
const lastProcessEmitsEveryOutput: Law = {
  name: 'the process that completes a replayed job emits each output exactly once',
  async check(trace, rerun) {
    if (trace.end?.how !== 'completed') return undefined;
    const listOutputs = (one: Trace) =>
      one.outputs
        .filter((output) => lifeAt(one, output) === one.crashes.length)
        .flatMap(({ value }) => value)
        .toSorted();
    expect(listOutputs(trace)).toEqual(listOutputs(await rerun()));
    return undefined;
  },
};

function createLaws(given: Options): Law[] {
  const { output, arrivals, chunkSize } = given;
  const per = arrivals === 'reentrant' ? (item: Item) => item.arrival : undefined;
  return [
    createResumeLaw(given),
    laws.conservation(),
    laws.bound(given.kind === 'iterative' ? 1 : given.limit, { per }),
    laws.order({ per }),
    ...(output === 'each' ? [] : [laws.outputOrder({ per })]),
    laws.provenance({ chunkSize }),
    ...(given.hooks ? [laws.drain({ aggregate: output === 'aggregate' })] : []),
    laws.quietEnd(),
    createProgressLaw(given),
  ];
}

const KINDS = ['parallel', 'iterative'] as const;
const OUTPUTS = ['aggregate', 'each', 'ordered'] as const;
const ARRIVALS = ['takeTurns', 'interleave', 'reentrant'] as const;

const commonOptions = {
  seed: sampling.seed,
  input: arbitraries.pages(4),
  maxInputs: 4,
  bodies: EVERY_BODY,
  feeds: ['push', 'pull', 'send'],
  failures: true,
  feedback: true,
} as const;

// Each scenario runs about twenty times.
const getRunCount = (fraction: number) => Math.ceil(sampling.runs * fraction);

describe.each(['replayed', 'live'] as const)('with a %s source', (source) => {
  describe.each(KINDS)('%s', (kind) => {
    describe.each(OUTPUTS)('with %s output', (output) => {
      it.each(ARRIVALS)('resumes when arrivals %s', (arrivals) =>
        checkFlow(build, {
          ...commonOptions,
          runs: getRunCount(1 / 60),
          crashes: source,
          given: fc
            .record(optionArbitraries)
            .map((rest): Options => ({ kind, source, output, arrivals, ...rest })),
          laws: createLaws,
        }),
      );
    });
  });

  const anyMode = fc.record({
    ...optionArbitraries,
    source: fc.constant(source),
    kind: fc.constantFrom(...KINDS),
    output: fc.constantFrom(...OUTPUTS),
    arrivals: fc.constantFrom(...ARRIVALS),
  });
  const mixed = { ...commonOptions, runs: getRunCount(1 / 15), crashes: source, given: anyMode };

  it('stops and cancellations between the crashes violate no law', () =>
    checkFlow(build, { ...mixed, unsubscribes: true, cancellations: true, laws: createLaws }));

  // Under this seed, a send is cancelled, replayed after a crash, and cancelled again.
  it('a cancellation that a crash has undone violates no law', () =>
    checkFlow(build, {
      ...mixed,
      unsubscribes: true,
      cancellations: true,
      laws: createLaws,
      seed: 1953253231,
      runs: 15,
    }));

  it.runIf(source === 'replayed')('an operator after the node sees every output once', () =>
    checkFlow(build, {
      ...mixed,
      feeds: ['push', 'pull'],
      failures: false,
      laws: [lastProcessEmitsEveryOutput],
    }),
  );

  it('no output is lost inside the next node', () =>
    checkFlow(
      (work, kit) =>
        pipe(
          createBuilder(true)(work, kit),
          fork((result) => work.named('save')(result), { maxParallelTasks: 1 }),
        ),
      {
        ...mixed,
        feeds: ['push', 'pull'],
        failures: false,
        laws: (given) => [createResumeLaw(given), laws.conservation(), laws.quietEnd()],
      },
    ));
});
