import * as fc from 'fast-check';
import {
  fork,
  iterative,
  ofType,
  parallel,
  tryCatch,
  type NodeRef,
  type Node,
  type Select,
} from 'rx-activity';
import {
  checkFlow,
  happenedBy,
  holdsSlot,
  isRunning,
  isWaiting,
  lawOf,
  laws,
  type Builder,
  type Item,
  type Law,
  type Moment,
  type Numbered,
  type Trace,
} from 'rx-activity/testing';
import { map, pipe, timer } from 'rxjs';
import { describe, expect, it } from 'vitest';
import {
  isAbandonedBy,
  isTimeoutFailure,
  createLimitGetter,
  createOptionalArbitrary,
  policyArbitraries,
  createPolicyLaws,
  createPolicyOptions,
  isAllowedByRate,
  withReentrantSends,
  createPositiveIntegerArbitrary,
} from './policies.ts';
import { faultSettings, type AnyBody } from './settings.ts';

/** A label, which is the common input of the arrival, followed by tokens. */
type Page = (string | number)[];

const pages = fc
  .nat(5)
  .map((length): Numbered<Page> => (nextId) => [`page ${nextId()}`, ...Array.from({ length }, nextId)]);

const getTokens = (page: Page) => page.filter((token) => typeof token === 'number');

const SELECTS: Record<string, Select<Page, number>> = {
  ofType: ofType(Number),
  *generator(page) {
    yield* getTokens(page);
  },
  async *asyncGenerator(page) {
    yield* getTokens(page);
  },
};

const options = fc.record({
  limit: fc.oneof(createPositiveIntegerArbitrary(3), fc.constant(Infinity)),
  chunkSize: createPositiveIntegerArbitrary(3),
  arrivals: fc.constantFrom('serial', 'interleave', 'reentrant'),
  output: fc.constantFrom('aggregate', 'each', 'ordered'),
  window: createOptionalArbitrary(createPositiveIntegerArbitrary(3)),
  select: fc.constantFrom(...Object.keys(SELECTS)),
  hooks: fc.boolean(),
  handler: fc.constantFrom('onError', 'tryCatch', 'maxFailures', 'none'),
  ...policyArbitraries,
});

type Options = (typeof options extends fc.Arbitrary<infer T> ? T : never) & { sequential?: boolean };

const build: Builder<Page, Options, AnyBody> = (work, kit) => {
  const { given, report } = kit;
  const { limit, chunkSize, arrivals, output, window, handler } = given;
  const select = SELECTS[given.select]!;
  const body = withReentrantSends<Page, number[]>(
    work,
    kit,
    given,
    (): NodeRef<Page, unknown> => node,
    ([id]) => id!,
    ([id]) => [`child of ${id}`, id! + 100, id! + 200],
  );
  const shared = {
    ...{ chunkSize, output, interleave: arrivals === 'interleave', reentrant: arrivals === 'reentrant' },
    onError: handler === 'onError' || handler === 'maxFailures' ? report : undefined,
    maxFailures: handler === 'maxFailures' ? 1 : undefined,
    ...(given.hooks && kit.hooks),
    ...createPolicyOptions(given, limit, kit),
  };
  const node: Node<Page, unknown, unknown> = given.sequential
    ? iterative(select, body, shared)
    : parallel(select, body, { ...shared, maxConcurrency: limit, window });
  return handler === 'tryCatch' ? tryCatch(node, report) : node;
};

/**
 * An error that fails a whole invocation is reported once. If it rejects a send, a reentrant arrival, which
 * has no sender, gets no separate report. Returns the rejections that can account for `item`.
 */
function getSharedFailures({ arrivals, handler }: Options, { arrival }: Item, trace: Trace): Moment[] {
  if (arrivals !== 'interleave' || handler === 'tryCatch' || arrival.send !== undefined) return [];
  const rejections = trace.arrivals.flatMap(({ send }) =>
    send?.rejected && (send.error as Error).name !== 'AbortError' ? [send.rejected] : [],
  );
  return rejections.filter((rejection) => happenedBy(arrival.arrived, rejection));
}

function isEligible(given: Options, item: Item, moment: Moment, trace: Trace) {
  if (getSharedFailures(given, item, trace).some((failure) => happenedBy(failure, moment))) return false;
  const unfinished = trace.items.filter((other) => isWaiting(other, moment) || holdsSlot(other, moment));
  const competitors = unfinished.filter(
    ({ arrival }) => given.arrivals !== 'reentrant' || arrival === item.arrival,
  );
  if (given.arrivals === 'serial' && competitors[0]!.arrival !== item.arrival) return false;
  // An invocation that has failed, or whose arrivals are all cancelled, starts no run until its aborted runs
  // end.
  if (trace.runs.some((run) => isRunning(run, moment) && run.aborted)) return false;
  const ahead = trace.items
    .slice(competitors[0]!.index, item.index)
    .filter(({ offset }) => offset % given.chunkSize === 0);
  const isInWindow = given.output !== 'ordered' || ahead.length < (given.window ?? Infinity);
  return item.offset % given.chunkSize === 0 && isInWindow && isAllowedByRate(given, moment, trace);
}

const createReplyLaw = ({ output }: Options) =>
  lawOf('reply', function* ({ arrivals }) {
    for (const { send, items, index } of arrivals) {
      if (send?.answered === undefined || items.some(({ reports }) => reports.length > 0)) continue;
      const reply = (send.reply as number[][]).flat();
      const values = items.map(({ value }) => value);
      if (String(output === 'each' ? reply.sort((a, b) => a - b) : reply) !== String(values)) {
        yield `arrival ${index} resolved with ${JSON.stringify(send.reply)}`;
      }
    }
  });

const commonInputLaw: Law = {
  name: 'common input',
  check({ runs }) {
    for (const { items, ctx } of runs.filter(({ step }) => step === 'work')) {
      expect(ctx!.common).toEqual([(items[0]!.arrival.input as Page)[0]]);
    }
  },
};

const serialInvocationsLaw = lawOf('one invocation at a time', function* ({ runs }) {
  for (const { started, ctx } of runs) {
    const other = runs.find(
      (run) =>
        isRunning(run, started) &&
        !isAbandonedBy(run, started) &&
        run.ctx!.provenance.invocation !== ctx!.provenance.invocation,
    );
    if (other) yield `invocation ${ctx!.provenance.invocation} overlaps another at ${started.at} ms`;
  }
});

const excludeSharedFailures = (given: Options, law: Law): Law => ({
  ...law,
  check: (trace, rerun) =>
    law.check(
      { ...trace, items: trace.items.filter((item) => !getSharedFailures(given, item, trace).length) },
      rerun,
    ),
});

function createLaws(given: Options): Law[] {
  const { limit, chunkSize, output } = given;
  const per = given.arrivals === 'reentrant' ? (item: Item) => item.arrival : undefined;
  return [
    excludeSharedFailures(given, laws.conservation()),
    laws.bound(createLimitGetter(limit), { per }),
    laws.noIdleSlot(createLimitGetter(limit), { per, eligible: (...args) => isEligible(given, ...args) }),
    laws.order({ per }),
    ...(output === 'each' ? [] : [laws.outputOrder({ per })]),
    laws.provenance({ chunkSize }),
    ...(given.select === 'ofType' ? [commonInputLaw] : []),
    ...(given.hooks ? [excludeSharedFailures(given, laws.drain({ aggregate: output === 'aggregate' }))] : []),
    ...(per ? [] : [serialInvocationsLaw]),
    laws.isolation(),
    laws.quietEnd(),
    createReplyLaw(given),
    ...createPolicyLaws(given),
  ];
}

const checkLaws = (given: fc.Arbitrary<Options>) =>
  checkFlow(build, {
    ...faultSettings,
    input: pages,
    maxInputs: 5,
    itemsOf: getTokens,
    given,
    laws: createLaws,
    mayFailWith: isTimeoutFailure,
  });

const DISABLED_OPTIONS = { retry: undefined, timeoutMs: undefined, rate: undefined, changes: undefined };

describe.each([
  ['parallel', {}],
  ['iterative', { sequential: true, limit: 1, window: undefined }],
])('%s satisfies the laws', (_name, kind) => {
  it('in every mode', () =>
    checkLaws(options.map((generated) => ({ ...generated, ...kind, ...DISABLED_OPTIONS }))));

  it('with retries, timeouts, a rate and a monitor', () =>
    checkLaws(options.map((generated) => ({ ...generated, ...kind }))));

  it('under downstream backpressure', () =>
    checkFlow(
      (work, kit) =>
        pipe(
          build(work, kit),
          fork((result) => timer(60_000).pipe(map(() => result)), { maxParallelTasks: 1 }),
        ),
      {
        ...faultSettings,
        feeds: ['push', 'pull'],
        cancellations: false,
        input: pages,
        maxInputs: 5,
        itemsOf: getTokens,
        given: options.map((generated) => ({
          ...generated,
          ...kind,
          ...DISABLED_OPTIONS,
          handler: 'tryCatch' as const,
          arrivals: 'interleave' as const,
          chunkSize: 1,
          // A partially read lazy arrival can have more tokens, so it correctly fails as a whole.
          select: 'ofType',
        })),
        laws: [laws.conservation(), laws.quietEnd()],
      },
    ));
});
