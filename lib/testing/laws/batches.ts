import { DefinitionError } from '../../core/errors.ts';
import { validateValue } from '../../options/validate-options.ts';
import { allowInfinity, createIntegerValidator } from '../../options/validators.ts';
import { formatCount, getLabel } from '../format.ts';
import { isAmbiguous } from '../item-index.ts';
import { lawOf, type Law } from '../law.ts';
import { getStepRuns, happenedBy, MAIN_STEP, succeeded, type Item, type Run, type Trace } from '../trace.ts';
import { hasSameKey } from './grouping.ts';

export interface BatchesOptions<In> {
  /** The most records in a batch. */
  readonly maxSize: number;
  /** The most total `weight` in a batch of several records. */
  readonly maxWeight?: number | undefined;
  readonly weight?: ((input: In) => number) | undefined;
  /** A batch holds one key, and the records of a key are batched in order. */
  readonly key?: ((input: In) => unknown) | undefined;
  /** The name of the step that takes the batches. Default: `work` itself. */
  readonly step?: string | undefined;
}

/**
 * No batch is empty or exceeds a cap, and no record is in two batches, apart from retries. With `key`, a batch holds one
 * key, whose records are batched in the order in which they reached the step. `conservation` checks that none is lost.
 */
export function batches<In = unknown>(options: BatchesOptions<In>): Law<In> {
  const { maxSize, maxWeight, weight, key, step = MAIN_STEP } = options;
  validateValue('laws.batches', 'maxSize', maxSize, allowInfinity(createIntegerValidator(1)));
  if ((maxWeight === undefined) !== (weight === undefined))
    throw new DefinitionError('laws.batches: maxWeight and weight need each other; pass both or neither');

  function* findContentViolations({ items }: Run<In>): Iterable<string> {
    if (items.length === 0) yield 'has no record';
    if (items.length > maxSize) yield `has ${formatCount(items.length, 'record')}, and maxSize is ${maxSize}`;
    if (weight !== undefined && items.length > 1) {
      const totalWeight = items.reduce((total, { value }) => total + weight(value as In), 0);
      if (totalWeight > maxWeight!) yield `has a weight of ${totalWeight}, and maxWeight is ${maxWeight}`;
    }
    if (key !== undefined && items.some((item) => !hasSameKey(key, item, items[0])))
      yield 'has more than one key';
  }

  function* findRepeatedRecords(run: Run<In>): Iterable<string> {
    for (const [index, item] of run.items.entries()) {
      if (run.items.indexOf(item) < index) yield `has ${getLabel(item)} twice`;
      const runs = getStepRuns(item, step);
      const previous = runs[runs.indexOf(run) - 1];
      if (previous !== undefined && !isRetryOf(previous, run))
        yield `has ${getLabel(item)}, which was in ${getLabel(previous)} already`;
    }
  }

  function* findViolations(trace: Trace<In>): Iterable<string> {
    const batchedItems: Item<In>[] = [];
    for (const run of trace.runs.filter((candidate) => candidate.step === step)) {
      for (const violation of findContentViolations(run)) yield `${getLabel(run)} ${violation}`;
      // After a crash, records are batched again.
      if (happenedBy(trace.crashes[0], run.started)) continue;
      for (const violation of findRepeatedRecords(run)) yield `${getLabel(run)} ${violation}`;
      for (const item of run.items.filter((candidate) => !batchedItems.includes(candidate))) {
        const later = batchedItems.find(
          (other) => hasSameKey(key, other, item) && reachedStepBefore(item, other, step, trace),
        );
        if (later !== undefined && !isAmbiguous(item, trace) && !isAmbiguous(later, trace))
          yield `${getLabel(later)} was batched ahead of ${getLabel(item)}, which has its key and arrived earlier`;
        batchedItems.push(item);
      }
    }
  }
  return lawOf('batches', findViolations, step);
}

function isRetryOf(previous: Run, run: Run): boolean {
  return (
    !succeeded(previous) &&
    happenedBy(previous.ended, run.started) &&
    previous.ctx?.provenance.id === run.ctx?.provenance.id
  );
}

/** Whether `item` reached `step` before `other`. An earlier stage may reorder the results that it has in one turn. */
function reachedStepBefore(item: Item, other: Item, step: string, { rests }: Trace): boolean {
  const [itemEnd, otherEnd] = [item, other].map(
    ({ allRuns }) => allRuns[allRuns.findIndex((run) => run.step === step) - 1]?.ended,
  );
  if (item.index > other.index) return false;
  if (itemEnd === undefined) return true;
  return rests.some(
    (rest) => happenedBy(itemEnd, rest) && !happenedBy(otherEnd ?? other.arrival.arrived, rest),
  );
}
