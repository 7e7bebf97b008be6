import { validateValue } from '../../options/validate-options.ts';
import { functionValidator } from '../../options/validators.ts';
import { getLabel } from '../format.ts';
import { isAmbiguous } from '../item-index.ts';
import { lawOf, type Law } from '../law.ts';
import {
  happenedBy,
  holdsSlot,
  isWaiting,
  lifeAt,
  MAIN_STEP,
  succeeded,
  type Item,
  type Moment,
  type Trace,
} from '../trace.ts';
import { getKeyLimit, hasSameKey, isSameGroup, type GroupingOptions } from './grouping.ts';

export interface OrderOptions<In> extends GroupingOptions<In> {
  /** The priority of a waiting input at `moment`. A higher one starts first, but never out of order within a key. */
  readonly priority?: ((input: In, moment: Moment, trace: Trace<In>) => number) | undefined;
}

/** Inputs start by priority, and then in FIFO order. An input may be overtaken only while its key is unavailable. */
export function order<In = unknown>(options: OrderOptions<In> = {}): Law<In> {
  const { key, perKey, per, priority } = options;
  const keyLimit = getKeyLimit('order', options);
  function* findViolations(trace: Trace<In>): Iterable<string> {
    for (const item of trace.items) {
      const started = item.runs[0]?.started;
      if (started === undefined) continue;
      for (const other of trace.items) {
        // An item that never starts may already be rejected. `conservation` checks whether it was lost.
        if (other.runs.length === 0 || !isWaiting(other, started) || !isSameGroup(per, other, item)) continue;
        const reason = findPrecedence(trace, other, item, started);
        if (reason !== undefined && !isAmbiguous(item, trace) && !isAmbiguous(other, trace))
          yield `${getLabel(item)} started at ${started.at} ms, ahead of ${getLabel(other)}, which ${reason}`;
      }
    }
  }
  /** Why `other` had to start before `item`, if it had to. */
  function findPrecedence(
    trace: Trace<In>,
    other: Item<In>,
    item: Item<In>,
    started: Moment,
  ): string | undefined {
    const arrivalReason = other.index < item.index ? 'arrived earlier' : undefined;
    if (hasSameKey(key, other, item)) return arrivalReason;
    // A slot may be assigned before its run starts, so test the conditions at the previous idle moment.
    const idleMoment = findIdleMoment(trace, started);
    if (!wasKeyFree(trace, other, idleMoment, started)) return undefined;
    if (priority === undefined) return arrivalReason;
    const lead = priority(other.arrival.input, started, trace) - priority(item.arrival.input, started, trace);
    if (lead < 0) return undefined;
    if (!(lead > 0)) return arrivalReason;
    const wasKnown = idleMoment !== undefined && isWaiting(other, idleMoment);
    return wasKnown || arrivalReason !== undefined ? 'has a higher priority' : undefined;
  }
  function wasKeyFree(
    trace: Trace<In>,
    item: Item<In>,
    idleMoment: Moment | undefined,
    started: Moment,
  ): boolean {
    const earlierItems = trace.items.slice(0, item.index).filter((other) => hasSameKey(key, other, item));
    if (earlierItems.length === 0) return true;
    if (idleMoment === undefined) return false;
    if (
      earlierItems.some(
        (other) => !happenedBy(other.arrival.arrived, idleMoment) || isWaiting(other, idleMoment),
      )
    )
      return false;
    // A retry keeps its own priority, and precedes the later inputs of its key.
    if (priority !== undefined && earlierItems.some((other) => mayRetry(other, idleMoment, started)))
      return false;
    const holderCount = earlierItems.filter((other) => holdsSlot(other, idleMoment)).length;
    if (perKey?.rate === undefined) return holderCount < keyLimit;
    const { limit, perMs } = perKey.rate;
    const startCount = earlierItems
      .flatMap(({ runs }) => runs)
      .filter((run) => run.started.at > idleMoment.at - perMs && happenedBy(run.started, started)).length;
    // Each holder may have reserved a start for a retry.
    return holderCount < keyLimit && startCount + holderCount < limit;
  }
  return lawOf('order', findViolations, MAIN_STEP);
}

export interface LimiterOrderOptions<In> {
  /** Identifies the node of an item. */
  readonly per: (item: Item<In>) => unknown;
}

/**
 * Nodes that share a limiter are served in FIFO order. Each node queues its oldest waiting input, so no input starts
 * ahead of one that was first in its node earlier. Every node must have a free slot for each of its inputs, and no `key`.
 */
export function limiterOrder<In = unknown>({ per }: LimiterOrderOptions<In>): Law<In> {
  validateValue('laws.limiterOrder', 'per', per, functionValidator);
  function* findViolations(trace: Trace<In>): Iterable<string> {
    for (const idleMoment of trace.rests) {
      if (happenedBy(trace.crashes[0], idleMoment)) return;
      const waiting = trace.items.filter((item) => isWaiting(item, idleMoment));
      const firstItems = [...Map.groupBy(waiting, (item) => per(item)).values()].map((items) => items[0]!);
      // A retry, or an input that is withdrawn, may hold the position of its node instead.
      const hasKnownPosition = (first: Item<In>): boolean =>
        first.runs.length > 0 &&
        !trace.items.some(
          (other) => isSameGroup(per, other, first) && mayRetry(other, idleMoment, first.runs[0]!.started),
        );
      const isQueued = (item: Item<In>): boolean =>
        firstItems.some(
          (first) => isSameGroup(per, first, item) && (first === item || !hasKnownPosition(first)),
        );
      for (const item of trace.items) {
        const started = item.runs[0]?.started;
        if (started === undefined || happenedBy(started, idleMoment) || isQueued(item)) continue;
        const overtaken = firstItems.find((first) => isWaiting(first, started) && hasKnownPosition(first));
        if (overtaken !== undefined && !isAmbiguous(item, trace) && !isAmbiguous(overtaken, trace))
          yield `${getLabel(item)} started at ${started.at} ms, ahead of ${getLabel(overtaken)}, which has waited for the limiter since ${idleMoment.at} ms`;
      }
    }
  }
  return lawOf('limiter order', findViolations, MAIN_STEP);
}

/** Whether `item` may wait for another attempt at some time from `from` to `to`. */
function mayRetry(item: Item, from: Moment, to: Moment): boolean {
  return item.runs.some(
    (run, index) =>
      !succeeded(run) &&
      happenedBy(run.ended, to) &&
      !happenedBy(item.runs[index + 1]?.started ?? item.reports[0], from),
  );
}

const findIdleMoment = ({ rests }: Trace, moment: Moment): Moment | undefined =>
  rests.findLast(({ tick }) => tick < moment.tick);

/** Results are emitted in the order of their inputs, inside an aggregate too. */
export function outputOrder<In = unknown>({ per }: Pick<GroupingOptions<In>, 'per'> = {}): Law<In> {
  return lawOf('output order', function* (trace) {
    // Results may repeat after a crash, so check each process separately.
    for (const outputs of Map.groupBy(trace.outputs, (output) => lifeAt(trace, output)).values()) {
      const emitted: Item<In>[] = [];
      for (const item of outputs.flatMap(({ items }) => items)) {
        const later = emitted.find((other) => other.index > item.index && isSameGroup(per, other, item));
        if (later) yield `the result of ${getLabel(later)} was emitted before that of ${getLabel(item)}`;
        emitted.push(item);
      }
    }
  });
}
