import { RunTimeoutError } from '../core/errors.ts';
import type { Provenance } from '../core/provenance.ts';
import { isObject } from '../options/validators.ts';
import { serialize } from './format.ts';
import { getStepRuns, succeeded, type Item, type Trace } from './trace.ts';

/** Scores in descending significance. Of several equal items, the one with the highest scores is selected. */
export type MatchPriority = readonly ((item: Item) => boolean | number)[];

const isUnreported = (item: Item): boolean => item.reports.length === 0;
const isIdle = (item: Item): boolean => item.allRuns.every((run) => run.ended !== undefined);
const isUncancelled = ({ arrival }: Item): boolean =>
  (arrival.cancelled ?? arrival.send?.rejected) === undefined;
const countSucceededRuns = (item: Item): number => item.allRuns.filter(succeeded).length;
const hasFailed = ({ allRuns }: Item): boolean => {
  const run = allRuns.at(-1);
  return run !== undefined && (run.aborted !== undefined || run.outcome === 'failed');
};
/** Results pass to the next stage in the order in which their runs ended. */
const getEndRank = ({ allRuns }: Item): number => -(allRuns.at(-1)?.ended?.tick ?? Infinity);

export const getStartPriority = (step: string, provenance: Provenance | undefined): MatchPriority => [
  (item) => provenance !== undefined && getStepRuns(item, step).at(-1)?.ctx?.provenance.id === provenance.id,
  (item) => isUnreported(item) && !getStepRuns(item, step).some(succeeded),
  (item) => getStepRuns(item, step).length === 0 && isUncancelled(item),
  isIdle,
  countSucceededRuns,
  getEndRank,
];

export const OUTPUT_PRIORITY: MatchPriority = [
  (item) => item.outputs.length === 0,
  countSucceededRuns,
  isUnreported,
  isUncancelled,
];

export const getReportPriority = (error: unknown): MatchPriority => [
  (item) => isUnreported(item) && item.outputs.length === 0,
  (item) => item.allRuns.some((run) => run.outcome === 'failed' && run.error === error),
  (item) => !item.runs.some(succeeded),
  isUncancelled,
  (item) => hasFailed(item) === error instanceof RunTimeoutError,
  isIdle,
];

function selectGroup(groups: Item[][], priority: MatchPriority): Item[] | undefined {
  for (const getScore of priority) {
    if (groups.length <= 1) break;
    const scores = groups.map((items) => Math.min(...items.map((item) => Number(getScore(item)))));
    const highestScore = Math.max(...scores);
    groups = groups.filter((_, index) => scores[index] === highestScore);
  }
  return groups[0];
}

/** Whether the trace may confuse `item` with an equal one: a rejection or a retry without a `ctx` names only a value. */
export function isAmbiguous(item: Item, { items }: Trace): boolean {
  const text = serialize(item.value);
  const equalItems = items.filter(({ value }) => serialize(value) === text);
  const isUnidentified = ({ allRuns, reports }: Item): boolean =>
    allRuns.length === 0
      ? reports.length > 0
      : allRuns.some((run) => !succeeded(run) && run.ctx === undefined);
  return equalItems.length > 1 && equalItems.some(isUnidentified);
}

/** Maps a value (an item, a result, an arrival, or an array of those) to its items. */
export class ItemIndex {
  private readonly groups = new Map<unknown, Item[][]>();

  constructor(private readonly getId: ((value: never) => unknown) | undefined) {}

  add(value: unknown, items: Item[]): void {
    this.groups.getOrInsertComputed(this.getKey(value), () => []).push(items);
  }

  /** Returns undefined if any part of `value` is unknown. `found` still receives the known parts. */
  find(value: unknown, priority: MatchPriority, found: Item[] = []): Item[] | undefined {
    const groups = this.groups.get(this.getKey(value)) ?? this.findEqualGroups(value);
    if (groups !== undefined) {
      const unused = groups.filter((items) => !found.includes(items[0]!));
      found.push(...(selectGroup(unused, priority) ?? groups[0]!));
      return found;
    }
    if (!Array.isArray(value)) return undefined;
    return value.map((part) => this.find(part, priority, found)).includes(undefined) ? undefined : found;
  }

  /** Matches structurally, because a checkpoint, a thread or a spread copies a record. */
  private findEqualGroups(value: unknown): Item[][] | undefined {
    if (!isObject(value)) return undefined;
    const text = serialize(value);
    const groups = [...this.groups].flatMap(([key, keyGroups]) => (serialize(key) === text ? keyGroups : []));
    return groups.length > 0 ? groups : undefined;
  }

  private getKey(value: unknown): unknown {
    return (isObject(value) ? this.getId?.(value as never) : undefined) ?? value;
  }
}
