import { DefinitionError, formatValue } from '../../core/errors.ts';
import { formatCount, getLabel, joinLabels, formatShort } from '../format.ts';
import { lawOf, type Law, type StepNames } from '../law.ts';
import {
  happenedBy,
  holdsSlot,
  isRunning,
  isWaiting,
  MAIN_STEP,
  type Item,
  type Moment,
  type Run,
  type Trace,
} from '../trace.ts';
import type { WeightedRateOptions } from '../../policies/node-limiter.ts';
import { getKeyLimit, hasSameKey, isSameGroup, type GroupingOptions } from './grouping.ts';
import { getCost, getUsedCost } from './rate.ts';

export type Limit<In> = number | ((moment: Moment, trace: Trace<In>) => number);

export interface BoundOptions<In> extends GroupingOptions<In> {
  /** The step whose runs are counted, or several that share the limit. Default: `work` itself. */
  readonly step?: StepNames | undefined;
}

export interface NoIdleSlotOptions<In> extends GroupingOptions<In> {
  /** The rates of the flow. Slots may be idle while a waiting input does not fit in one of them. */
  readonly rates?: readonly WeightedRateOptions<In>[] | undefined;
  /** Whether an input holds only its key between two attempts, as with `retry.releaseSlot`. Default false. */
  readonly releaseSlot?: boolean | undefined;
  /** Whether a waiting item may start, for flows with additional start conditions. */
  readonly eligible?: ((item: Item<In>, moment: Moment, trace: Trace<In>) => boolean) | undefined;
}

/** At most `limit` runs are active at once. A run that ignores its signal counts until it ends. */
export function bound<In = unknown>(limit: Limit<In>, options: BoundOptions<In> = {}): Law<In> {
  const { key, per, step = MAIN_STEP } = options;
  const getLimit = toLimitGetter('bound', limit);
  const keyLimit = getKeyLimit('bound', options);
  function* findViolations(trace: Trace<In>): Iterable<string> {
    const runs = trace.runs.filter((run) => [step].flat().includes(run.step));
    for (const { started, items } of runs) {
      const [item] = items;
      const running = runs.filter((run) => isRunning(run, started) && isSameGroup(per, run.items[0], item));
      const allowed = getLimit(started, trace);
      if (running.length > allowed) {
        yield `${formatCount(running.length, 'run')} active at ${started.at} ms, and the limit is ${allowed}: ${joinLabels(running)}`;
      }
      const sameKeyRuns = running.filter((run) => hasSameKey(key, run.items[0], item));
      if (sameKeyRuns.length > keyLimit)
        yield `${joinLabels(sameKeyRuns)} run concurrently, with the key ${formatShort(key?.(item!.arrival.input))}`;
    }
  }
  return lawOf('bound', findViolations, step);
}

/** Virtual time never advances while one of `limit` slots is free and an eligible input is waiting. */
export function noIdleSlot<In = unknown>(limit: Limit<In>, options: NoIdleSlotOptions<In> = {}): Law<In> {
  const { key, perKey, per, eligible, rates = [], releaseSlot = false } = options;
  const keyLimit = getKeyLimit('noIdleSlot', options);
  const getLimit = toLimitGetter('noIdleSlot', limit);
  return lawOf('no idle slot', function* (trace) {
    for (const idleMoment of trace.rests) {
      // After a crash, the trace does not determine which items are pending.
      if (happenedBy(trace.end, idleMoment) || happenedBy(trace.crashes[0], idleMoment)) return;
      const waiting = trace.items.filter((item) => isWaiting(item, idleMoment));
      if (waiting.length === 0 || mayBeIdle(trace, idleMoment)) continue;
      const holders = trace.items.filter((item) => holdsSlot(item, idleMoment));
      const isActive = (item: Item<In>): boolean => item.runs.some((run) => isRunning(run, idleMoment));
      const runs = trace.runs.filter(({ step }) => step === MAIN_STEP);
      // Waiters are served in order, so one that does not fit in a rate may delay all the others.
      const contenders = [...waiting, ...holders.filter((item) => !isActive(item))];
      const isExhausted = (rate: WeightedRateOptions<In>): boolean =>
        contenders.some(
          ({ value }) => getUsedCost(rate, runs, idleMoment) + getCost(rate, value) > rate.limit,
        );
      if (rates.some(isExhausted)) continue;
      const slotHolders = releaseSlot ? holders.filter(isActive) : holders;
      const allowed = getLimit(idleMoment, trace);
      for (const item of waiting) {
        const sharesKey = (other: Item<In> | undefined): boolean => hasSameKey(key, other, item);
        const usedSlots = countSlots(slotHolders.filter((other) => isSameGroup(per, other, item)));
        const keyHolders = holders.filter(sharesKey);
        if (usedSlots >= allowed || countSlots(keyHolders) >= keyLimit) continue;
        if (waiting.slice(0, waiting.indexOf(item)).some(sharesKey)) continue;
        if (perKey?.rate !== undefined) {
          const startCount = getUsedCost(
            perKey.rate,
            runs.filter(({ items }) => sharesKey(items[0])),
            idleMoment,
          );
          // A pending retry of the key may have reserved a start.
          if (startCount + countSlots(keyHolders.filter((other) => !isActive(other))) >= perKey.rate.limit)
            continue;
        }
        if (eligible?.(item, idleMoment, trace) === false) continue;
        yield `${getLabel(item)} waits at ${idleMoment.at} ms, with ${usedSlots} of ${formatCount(allowed, 'slot')} in use`;
      }
    }
  });
}

const countSlots = (holders: readonly Item[]): number => new Set(holders.map(({ runs }) => runs[0])).size;

/** Slots may be idle during a hook, and between a failure and its report. */
function mayBeIdle({ runs, items }: Trace, moment: Moment): boolean {
  const isFailing = (item: Item): boolean =>
    holdsSlot(item, moment) && happenedBy(item.runs.at(-1)?.ended, moment);
  const isRunningHook = (run: Run): boolean =>
    run.step !== MAIN_STEP && run.items.length === 0 && isRunning(run, moment);
  return runs.some(isRunningHook) || items.some(isFailing);
}

function toLimitGetter<In>(law: string, limit: Limit<In>): Exclude<Limit<In>, number> {
  if (typeof limit === 'function') return limit;
  if (typeof limit === 'number' && limit >= 1) return () => limit;
  throw new DefinitionError(
    `laws.${law}: the limit must be a number of 1 or more, but it is ${formatValue(limit)}`,
  );
}
