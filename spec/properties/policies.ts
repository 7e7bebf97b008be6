// Arbitraries and laws for the options that fork, parallel and iterative share.
import * as fc from 'fast-check';
import {
  createMonitor,
  RunTimeoutError,
  SlotTimeoutError,
  type Context,
  type NodeRef,
  type Stats,
} from 'rx-activity';
import {
  happenedBy,
  lawOf,
  laws,
  succeeded,
  type Kit,
  type Law,
  type Moment,
  type Trace,
  type Work,
} from 'rx-activity/testing';
import type { AnyBody } from './settings.ts';

export const createOptionalArbitrary = <T>(value: fc.Arbitrary<T>) =>
  fc.tuple(fc.nat(3), value).map(([draw, generated]) => (draw === 3 ? generated : undefined));

export const createPositiveIntegerArbitrary = (max: number) => fc.integer({ min: 1, max });
export const createMultipleOfTenArbitrary = (min: number, max: number) =>
  fc.integer({ min, max }).map((count) => count * 10);

const change = fc.record({
  atMs: createMultipleOfTenArbitrary(0, 10),
  to: fc.oneof(createPositiveIntegerArbitrary(4), fc.constantFrom('pause', 'resume')),
});

export const rateArbitrary = fc.record({
  limit: createPositiveIntegerArbitrary(3),
  perMs: createMultipleOfTenArbitrary(1, 5),
});

export const policyArbitraries = {
  retry: createOptionalArbitrary(
    fc.record({ count: createPositiveIntegerArbitrary(2), delayMs: createMultipleOfTenArbitrary(0, 2) }),
  ),
  timeoutMs: createOptionalArbitrary(createMultipleOfTenArbitrary(1, 4)),
  rate: createOptionalArbitrary(rateArbitrary),
  changes: createOptionalArbitrary(fc.array(change, { maxLength: 4 })),
  /** The ids whose runs make a reentrant send, either detached at their start or awaited at their end. */
  spawns: createOptionalArbitrary(
    fc.record({ ids: fc.uniqueArray(fc.nat(6), { maxLength: 3 }), awaited: fc.boolean() }),
  ),
};

export type Policies = {
  [Name in keyof typeof policyArbitraries]: (typeof policyArbitraries)[Name] extends fc.Arbitrary<infer T>
    ? T
    : never;
};

type AnyKit = Pick<Kit<unknown>, 'after' | 'note' | 'report'>;

const RESUME_AT_MS = 150;

export function createPolicyOptions(
  { retry, timeoutMs, rate, changes }: Policies,
  limit: number,
  kit: AnyKit,
) {
  if (changes === undefined) return { retry, timeoutMs, rate };
  const monitor = createMonitor();
  const state = { paused: false, concurrency: limit };
  for (const { atMs, to } of [...changes, { atMs: RESUME_AT_MS, to: 'resume' }]) {
    kit.after(atMs, () => {
      if (typeof to === 'number') state.concurrency = Math.min(to, limit);
      else state.paused = to === 'pause';
      kit.note('monitor', { ...state });
      if (typeof to === 'number') monitor.setConcurrency(state.concurrency);
      else monitor[state.paused ? 'pause' : 'resume']();
    });
  }
  const stats = {};
  monitor.stats$.subscribe((latest) => Object.assign(stats, latest));
  kit.note('stats at the end', stats);
  return { retry, timeoutMs, rate, monitor };
}

/** Wraps `work` so that each run whose id is in `spawns` sends `createChild(input)` to its own node. */
export function withReentrantSends<In, Chunk>(
  work: Work<AnyBody>,
  kit: Pick<Kit<In>, 'track' | 'report'>,
  { spawns }: Policies,
  getNode: () => NodeRef<In, unknown>,
  getId: (input: Chunk) => number,
  createChild: (input: Chunk) => In,
) {
  const spawn = async (input: Chunk, ctx: Context) => {
    if (ctx.signal.aborted) return input;
    const child = kit.track(createChild(input), ctx);
    await ctx.send(getNode(), child).catch((error: unknown) => kit.report(error, child));
    return input;
  };
  return (input: Chunk, ctx: Context): unknown => {
    if (!spawns?.ids.includes(getId(input)) || ctx.provenance.attempt > 1) return work(input, ctx);
    if (spawns.awaited) return work.wrap(spawn)(input, ctx);
    const result = work(input, ctx);
    void spawn(input, ctx);
    return result;
  };
}

const getMonitorState = (moment: Moment, trace: Trace) =>
  trace.notes.findLast((note) => note.label === 'monitor' && happenedBy(note, moment))?.data as
    { paused: boolean; concurrency: number } | undefined;

function isPausedAt(moment: Moment, trace: Trace) {
  if (trace.feed === 'send' && happenedBy(trace.sourceCompleted, moment)) return false;
  return getMonitorState(moment, trace)?.paused === true;
}

export const createLimitGetter = (limit: number) => (moment: Moment, trace: Trace) => {
  if (isPausedAt(moment, trace)) return 0;
  // A retry keeps its slot, regardless of `setConcurrency`.
  if (trace.runs.some((run) => run.started === moment && run.ctx!.provenance.attempt > 1)) return limit;
  return getMonitorState(moment, trace)?.concurrency ?? limit;
};

const ABORT_TIMEOUT_MS = 10_000;

/** Whether `run` was still executing `abortTimeoutMs` after its abort, at or before `moment`. */
export const isAbandonedBy = ({ aborted, ended }: Trace['runs'][number], moment: Moment) =>
  aborted !== undefined && aborted.at + ABORT_TIMEOUT_MS <= Math.min(moment.at, ended?.at ?? Infinity);

export const isAbandonedSlotError = (error: unknown) =>
  error instanceof SlotTimeoutError && error.message.includes('abortTimeoutMs');

export const isTimeoutFailure = (error: unknown) =>
  error instanceof RunTimeoutError || isAbandonedSlotError(error);

const getWorkRuns = (trace: Trace) => trace.runs.filter(({ step }) => step === 'work');

const countStartsInWindow = (perMs: number, moment: Moment, trace: Trace) =>
  getWorkRuns(trace).filter(({ started }) => happenedBy(started, moment) && started.at > moment.at - perMs)
    .length;

export const isAllowedByRate = ({ rate }: Policies, moment: Moment, trace: Trace) =>
  rate === undefined || countStartsInWindow(rate.perMs, moment, trace) < rate.limit;

export function createPolicyLaws({ retry, timeoutMs = Infinity, rate }: Policies): Law[] {
  return [
    ...(rate ? [laws.rate(rate)] : []),
    lawOf('timeout', function* (trace) {
      for (const { started, aborted, ended } of getWorkRuns(trace)) {
        const durationMs = (aborted ?? ended)!.at - started.at;
        if (durationMs > timeoutMs) yield `a run continued for ${durationMs} ms without an abort`;
      }
      const hasTimedOut = getWorkRuns(trace).some(
        ({ started, aborted }) => aborted?.at === started.at + timeoutMs,
      );
      const isTimeoutReported = trace.reports.some(({ error }) => error instanceof RunTimeoutError);
      const endedAtDeadline = getWorkRuns(trace).some(
        ({ started, ended }) => ended!.at === started.at + timeoutMs,
      );
      if (isTimeoutReported && !hasTimedOut && !endedAtDeadline)
        yield 'a timeout was reported before its deadline';
    }),
    lawOf('abortTimeoutMs', function* ({ reports, runs }) {
      for (const report of reports.filter(({ error }) => isAbandonedSlotError(error))) {
        if (!runs.some((run) => isAbandonedBy(run, report)))
          yield `a slot was abandoned early, at ${report.at} ms`;
      }
    }),
    lawOf('retry', function* (trace) {
      for (const { runs, index } of trace.items) {
        if (runs.length > 1 + (retry?.count ?? 0)) yield `item ${index} had ${runs.length} attempts`;
        for (const [runIndex, run] of runs.entries()) {
          if (run.ctx!.provenance.attempt !== runIndex + 1) yield `item ${index} has a wrong attempt number`;
          const retryDelayMs = runIndex === 0 ? undefined : run.started.at - runs[runIndex - 1]!.ended!.at;
          if (retryDelayMs === undefined || retryDelayMs === retry!.delayMs) continue;
          const lastRest = trace.rests.findLast((rest) => happenedBy(rest, run.started));
          const wasPaused = lastRest !== undefined && isPausedAt(lastRest, trace);
          if ((rate || wasPaused) && retryDelayMs > retry!.delayMs) continue;
          yield `item ${index} was retried after ${retryDelayMs} ms`;
        }
      }
    }),
    lawOf('stats', function* ({ notes, runs }) {
      const stats = notes.find(({ label }) => label === 'stats at the end')?.data as Stats | undefined;
      if (stats === undefined) return;
      if (stats.waiting !== 0 || stats.running !== 0) yield `the monitor ends with ${JSON.stringify(stats)}`;
      const completed = runs.filter((run) => run.step === 'work' && succeeded(run)).length;
      if (stats.completed > completed)
        yield `the monitor counts ${stats.completed} completed, not ${completed}`;
    }),
  ];
}
