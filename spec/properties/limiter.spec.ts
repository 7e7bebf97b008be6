import * as fc from 'fast-check';
import { createLimiter, fork, parallel, type LimiterStats } from 'rx-activity';
import {
  arbitraries,
  checkFlow,
  happenedBy,
  lawOf,
  laws,
  type Item,
  type Kit,
  type Law,
  type Moment,
  type Trace,
} from 'rx-activity/testing';
import { connect, filter, map, merge, mergeMap, pipe, type Observable } from 'rxjs';
import { describe, it } from 'vitest';
import {
  createMultipleOfTenArbitrary,
  createOptionalArbitrary,
  createPositiveIntegerArbitrary,
  isTimeoutFailure,
  policyArbitraries,
  rateArbitrary,
} from './policies.ts';
import { getSize, KEYS, MAX_ROW_SIZE, rowArbitrary, type Row } from './rows.ts';
import { faultSettings } from './settings.ts';

const options = fc.record({
  maxConcurrency: createPositiveIntegerArbitrary(4),
  rates: fc.array(fc.record({ rate: rateArbitrary, isWeighted: fc.boolean() }), { maxLength: 2 }),
  changes: fc.array(
    fc.record({
      atMs: createMultipleOfTenArbitrary(0, 10),
      pauseMs: createMultipleOfTenArbitrary(0, 5),
      maxConcurrency: createOptionalArbitrary(createPositiveIntegerArbitrary(4)),
    }),
    { maxLength: 3 },
  ),
  retry: policyArbitraries.retry,
  releaseSlot: fc.boolean(),
  timeoutMs: policyArbitraries.timeoutMs,
  slotCounts: fc.tuple(createPositiveIntegerArbitrary(3), createPositiveIntegerArbitrary(3)),
});

type Options = typeof options extends fc.Arbitrary<infer T> ? T : never;

interface LimiterChange {
  resumeAtMs: number;
  maxConcurrency: number;
}

const getCost = (input: Row | Row[]) => getSize([input].flat()[0]!);

const getRates = ({ rates }: Options) =>
  rates.map(({ rate, isWeighted }) =>
    isWeighted ? { ...rate, limit: rate.limit + MAX_ROW_SIZE - 1, cost: getCost } : rate,
  );

/** Creates the limiter, schedules its changes, and returns the options of a node that uses it. */
function createSharedOptions({
  given,
  after,
  note,
  report,
}: Pick<Kit<Row, Options>, 'given' | 'after' | 'note' | 'report'>) {
  const limiter = createLimiter({ maxConcurrency: given.maxConcurrency, rates: getRates(given) });
  const state: LimiterChange = { resumeAtMs: 0, maxConcurrency: given.maxConcurrency };
  for (const { atMs, pauseMs, maxConcurrency } of given.changes) {
    after(atMs, () => {
      state.resumeAtMs = Math.max(state.resumeAtMs, atMs + pauseMs);
      state.maxConcurrency = maxConcurrency ?? state.maxConcurrency;
      note('limiter', { ...state });
      limiter.pauseFor(pauseMs);
      if (maxConcurrency !== undefined) limiter.setConcurrency(maxConcurrency);
    });
  }
  const stats = {};
  limiter.stats$.subscribe((latest) => Object.assign(stats, latest));
  note('final stats', stats);
  const retry = given.retry && { ...given.retry, releaseSlot: given.releaseSlot };
  return {
    limiter,
    retry,
    timeoutMs: given.timeoutMs,
    onError: (error: unknown, input: Row | Row[]) => report(error, input),
  };
}

const createLimitGetter =
  (given: Options) =>
  (moment: Moment, { notes }: Trace) => {
    const change = notes.findLast((note) => note.label === 'limiter' && happenedBy(note, moment))?.data as
      LimiterChange | undefined;
    return moment.at < (change?.resumeAtMs ?? 0) ? 0 : (change?.maxConcurrency ?? given.maxConcurrency);
  };

const permitsLaw = lawOf('permits', function* ({ notes }) {
  const stats = notes.find(({ label }) => label === 'final stats')!.data as LimiterStats;
  if (stats.running + stats.waiting > 0) yield `the limiter ends with ${JSON.stringify(stats)}`;
});

const createSharedLaws = (given: Options, step: string[]): Law<Row>[] => [
  laws.conservation(),
  laws.bound(createLimitGetter(given), { step }),
  ...getRates(given).map((rate) => laws.rate(rate, { step })),
  laws.quietEnd(),
  permitsLaw,
];

const settings = {
  ...faultSettings,
  // A step that is abandoned, 10 s after its abort, loses its permit.
  durationMs: arbitraries.durations().filter((durationMs) => durationMs < 10_000),
  feeds: ['push', 'pull'],
  cancellations: false,
  input: rowArbitrary,
  given: options,
  mayFailWith: isTimeoutFailure,
} as const;
const per = ({ arrival }: Item<Row>) => arrival.input.key;

describe('a shared limiter satisfies the laws', () => {
  it('across flows that run side by side', () =>
    checkFlow(
      (work, kit) => {
        const node = fork(work<Row>, { ...createSharedOptions(kit), maxParallelTasks: 16 });
        return connect((rows: Observable<Row>) =>
          merge(
            ...KEYS.map((key) =>
              rows.pipe(
                filter((row) => row.key === key),
                node,
              ),
            ),
          ),
        );
      },
      {
        ...settings,
        laws: (given) => [
          ...createSharedLaws(given, ['work']),
          // An attempt that waits for its retry holds no permit.
          laws.noIdleSlot(createLimitGetter(given), { rates: getRates(given), releaseSlot: true }),
          laws.order({ per }),
          laws.limiterOrder({ per }),
          laws.isolation(),
        ],
      },
    ));

  it('across the stages of a pipe', () =>
    checkFlow(
      (work, kit) => {
        const sharedOptions = createSharedOptions(kit);
        const [firstCount, lastCount] = kit.given.slotCounts;
        return pipe(
          fork(work.named('parse')<Row>, {
            ...sharedOptions,
            maxParallelTasks: firstCount,
          }),
          map((row) => [row]),
          parallel((rows: Row[], ctx) => work.named('enrich')(rows, ctx), {
            ...sharedOptions,
            retry: kit.given.retry,
          }),
          mergeMap((results) => results.flat()),
          fork(work<Row>, { ...sharedOptions, maxParallelTasks: lastCount }),
        );
      },
      {
        ...settings,
        laws: (given) => [
          ...createSharedLaws(given, ['parse', 'enrich', 'work']),
          laws.stages(['parse', 'enrich', 'work']),
        ],
      },
    ));
});
