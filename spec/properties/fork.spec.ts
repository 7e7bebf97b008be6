import * as fc from 'fast-check';
import { fork, QueueFullError, SlotTimeoutError, tryCatch, type ForkNode, type Stats } from 'rx-activity';
import {
  arbitraries,
  checkFlow,
  happenedBy,
  holdsSlot,
  isWaiting,
  lawOf,
  laws,
  succeeded,
  type Builder,
  type Item,
  type Law,
  type Moment,
  type Trace,
} from 'rx-activity/testing';
import { describe, it } from 'vitest';
import {
  isAbandonedBy,
  isAbandonedSlotError,
  isTimeoutFailure,
  createLimitGetter,
  createOptionalArbitrary,
  policyArbitraries,
  createPolicyLaws,
  createPolicyOptions,
  isAllowedByRate,
  withReentrantSends,
  createMultipleOfTenArbitrary,
  createPositiveIntegerArbitrary,
} from './policies.ts';
import { faultSettings, type AnyBody } from './settings.ts';

interface Row {
  id: number;
  key: string;
}

const options = fc.record({
  limit: createPositiveIntegerArbitrary(4),
  keyed: fc.boolean(),
  ordered: fc.boolean(),
  window: createOptionalArbitrary(createPositiveIntegerArbitrary(3)),
  maxQueued: createOptionalArbitrary(fc.nat(3)),
  overflow: fc.constantFrom('reject', 'dropOldest'),
  maxWaitMs: createOptionalArbitrary(createMultipleOfTenArbitrary(1, 5)),
  asyncContext: fc.constantFrom('flow', 'sender'),
  handler: fc.constantFrom('onError', 'errorLog', 'tryCatch', 'none'),
  ...policyArbitraries,
});

type Options = typeof options extends fc.Arbitrary<infer T> ? T : never;

const getKeySelector = ({ keyed }: Options) => (keyed ? (row: Row) => row.key : undefined);

const build: Builder<Row, Options, AnyBody> = (work, kit) => {
  const { given, report } = kit;
  const { limit, window, maxQueued, overflow, maxWaitMs, asyncContext, handler } = given;
  const branch = withReentrantSends<Row, Row>(
    work,
    kit,
    given,
    () => node,
    ({ id }) => id,
    ({ id, key }) => ({ id: id + 100, key }),
  );
  const node: ForkNode<Row, unknown> = fork(branch, {
    maxParallelTasks: limit,
    key: getKeySelector(given),
    output: given.ordered ? 'ordered' : 'each',
    onError: handler === 'onError' ? report : undefined,
    // Without errorLog, the kit cannot distinguish a rejected record from a queued one.
    errorLog: handler === 'errorLog' || (maxQueued ?? maxWaitMs) !== undefined ? report : undefined,
    ...{ window, maxQueued, overflow, maxWaitMs, asyncContext },
    ...createPolicyOptions(given, limit, kit),
  });
  return handler === 'tryCatch' ? tryCatch(node, report) : node;
};

function isEligible(given: Options, item: Item, moment: Moment, trace: Trace) {
  const oldest = trace.items.find((other) => isWaiting(other, moment) || holdsSlot(other, moment))!;
  const isInWindow = !given.ordered || item.index - oldest.index < (given.window ?? Infinity);
  return isInWindow && isAllowedByRate(given, moment, trace);
}

const getError = ({ reports, arrival }: Item) => reports[0]?.error ?? arrival.send?.error;
const getRejection = ({ reports, arrival }: Item) => (reports[0] ?? arrival.send?.rejected)!;

function createQueueLaws({ maxWaitMs = Infinity, maxQueued = Infinity, overflow, ...given }: Options): Law[] {
  // With a rate or a pause, a record can leave the queue and occupy a slot before its run starts.
  const isVisible = given.rate === undefined && given.changes === undefined;
  return [
    lawOf('maxWaitMs', function* ({ items }) {
      for (const item of items) {
        const { arrived } = item.arrival;
        const waitMs = (item.runs[0]?.started.at ?? 0) - arrived.at;
        if (isVisible && waitMs > maxWaitMs) yield `item ${item.index} waited ${waitMs} ms`;
        if (!(getError(item) instanceof SlotTimeoutError)) continue;
        if (item.runs.length > 0) yield `item ${item.index} both ran and timed out`;
        if (!isAbandonedSlotError(getError(item)) && getRejection(item).at !== arrived.at + maxWaitMs)
          yield `item ${item.index} timed out at the wrong time`;
      }
    }),
    lawOf('maxQueued', function* ({ items, rests, end }) {
      if (!isVisible) return;
      for (const rest of rests.filter((moment) => !happenedBy(end, moment))) {
        const waiting = items.filter((item) => isWaiting(item, rest));
        if (waiting.length > maxQueued) yield `${waiting.length} wait at ${rest.at} ms`;
      }
      for (const item of items.filter((one) => getError(one) instanceof QueueFullError)) {
        const rejection = getRejection(item);
        const competitors = items.filter((other) => other !== item && isWaiting(other, rejection));
        if (
          item.reports.length > 0 &&
          given.spawns === undefined &&
          item.arrival.send === undefined &&
          competitors.length < maxQueued
        ) {
          yield `item ${item.index} was rejected while only ${competitors.length} waited`;
        }
        if (overflow === 'reject' && rejection.at !== item.arrival.arrived.at)
          yield `item ${item.index} was not the newest record`;
        const older = competitors.find(
          (other) => other.index < item.index && (other.runs[0]?.started.at ?? 0) > rejection.at,
        );
        if (overflow === 'dropOldest' && older)
          yield `item ${item.index} was dropped before the older ${older.index}`;
      }
    }),
  ];
}

const createCountsLaw = ({ retry }: Options) =>
  lawOf('counts', function* ({ items, notes, counts, end }) {
    const stats = notes.find(({ label }) => label === 'stats at the end')?.data as Stats | undefined;
    if (stats && end?.how !== 'stopped' && stats.completed + stats.failed + stats.dropped !== items.length) {
      yield `the monitor ends with ${JSON.stringify(stats)} for ${items.length} records`;
    }
    if (end?.how !== 'completed') return;
    const sent = items.filter(({ arrival }) => arrival.send);
    const getFailedChild = ({ value }: Item) =>
      items.find((child) => (child.value as Row).id === (value as Row).id + 100 && child.reports.length > 0);
    // A child that never started fails its parent's send only if `ctx.send` had already resolved.
    const mayComplete = sent.filter(
      (item) => item.runs.some(succeeded) && !getFailedChild(item)?.runs.length,
    );
    const mustComplete = mayComplete.filter((item) => getFailedChild(item) === undefined);
    const cancelled = sent.filter(({ arrival }) => arrival.cancelled);
    if (
      counts &&
      cancelled.length === 0 &&
      (counts.completed < mustComplete.length ||
        counts.completed > mayComplete.length ||
        counts.dropped !== 0)
    ) {
      yield `drain returned ${JSON.stringify(counts)}`;
    }
    for (const { runs, reports, index } of items) {
      const attempts = 1 + (retry?.count ?? 0);
      if (
        reports.length > 0 &&
        runs.length > 0 &&
        runs.length !== attempts &&
        !isAbandonedBy(runs.at(-1)!, reports[0]!)
      )
        yield `item ${index} failed before its last attempt`;
    }
  });

function createLaws(given: Options): Law<Row>[] {
  const key = getKeySelector(given);
  return [
    laws.conservation(),
    laws.bound(createLimitGetter(given.limit), { key }),
    laws.noIdleSlot(createLimitGetter(given.limit), {
      key,
      eligible: (...args) => isEligible(given, ...args),
    }),
    // With a rate or a pause, a slot is assigned before its run starts, and another key can be released in
    // between.
    laws.order(key && (given.rate ?? given.changes) ? { per: ({ arrival }) => key(arrival.input) } : { key }),
    ...(given.ordered ? [laws.outputOrder()] : []),
    laws.provenance(),
    laws.isolation(),
    laws.quietEnd(),
    ...createPolicyLaws(given),
    ...createQueueLaws(given),
    createCountsLaw(given),
  ];
}

const checkLaws = (given: fc.Arbitrary<Options>) =>
  checkFlow(build, {
    ...faultSettings,
    input: arbitraries.keyed(),
    given,
    laws: createLaws,
    mayFailWith: isTimeoutFailure,
  });

const DISABLED_OPTIONS = {
  keyed: false,
  ordered: false,
  ...{ window: undefined, maxQueued: undefined, maxWaitMs: undefined },
  ...{ retry: undefined, timeoutMs: undefined, rate: undefined, changes: undefined },
};

describe('fork satisfies the laws', () => {
  it('with only a limit', () =>
    checkLaws(options.map((generated) => ({ ...generated, ...DISABLED_OPTIONS }))));

  it('with keys and ordered output', () =>
    checkLaws(
      options.map(({ keyed, ordered, window, ...rest }) => ({
        ...rest,
        ...DISABLED_OPTIONS,
        keyed,
        ordered,
        window,
      })),
    ));

  it('with any combination of options', () => checkLaws(options));
});
