import type { Law } from '../law.ts';
import {
  END_OF_TRACE,
  happenedBy,
  isWrittenOff,
  MAIN_STEP,
  succeeded,
  type Run,
  type Trace,
} from '../trace.ts';
import { formatCount, getLabel } from '../format.ts';
import { conservation } from './conservation.ts';

export interface DrainLawOptions {
  /** Whether each invocation emits one array, after it has finalized. Default true. */
  readonly aggregate?: boolean | undefined;
}

/**
 * Each invocation initializes once before its runs and, if it succeeds, finalizes once between its runs and its
 * aggregate. Includes `conservation`. The flow must call `kit.hooks`.
 */
export function drain({ aggregate = true }: DrainLawOptions = {}): Law {
  const findOrderViolation = (trace: Trace): string | undefined => {
    // A crash may interrupt and repeat a hook or an aggregate. `resume` checks those traces.
    if (trace.crashes.length > 0) return undefined;
    for (const [invocation, runs] of groupByInvocation(trace)) {
      const [violation] = findViolations(runs, trace, aggregate);
      if (violation !== undefined) return `invocation ${invocation} ${violation}`;
    }
    return undefined;
  };
  const { check } = conservation({ outputs: aggregate });
  return { name: 'drain', check: (trace, rerun) => findOrderViolation(trace) ?? check(trace, rerun) };
}

/** A run without a `ctx` belongs to the most recently initialized invocation. */
function groupByInvocation({ runs }: Trace): Map<number, Run[]> {
  const invocations = new Map<number, Run[]>();
  let lastInitialized = -1;
  for (const run of runs) {
    if (run.step === 'initialize') lastInitialized++;
    else if (run.step !== 'finalize' && run.step !== MAIN_STEP) continue;
    const invocation = run.ctx?.provenance.invocation ?? Math.max(lastInitialized, 0);
    invocations.getOrInsert(invocation, []).push(run);
  }
  return invocations;
}

function* findViolations(runs: Run[], trace: Trace, aggregate: boolean): Iterable<string> {
  const [initializes, work, finalizes] = ['initialize', MAIN_STEP, 'finalize'].map((step) =>
    runs.filter((run) => run.step === step),
  ) as [Run[], Run[], Run[]];
  if (initializes.length !== 1) yield `initialized ${formatCount(initializes.length, 'time')}`;
  if (finalizes.length > 1) yield `finalized ${finalizes.length} times`;
  const [finalize] = finalizes;
  for (const run of [...work, ...finalizes]) {
    if (!happenedBy(initializes[0]?.ended, run.started))
      yield `started ${getLabel(run)} before it had initialized`;
  }
  for (const run of work) {
    // The wait for an aborted run is bounded by `abortTimeoutMs`, which the trace does not record.
    const mayBeAbandoned = finalize !== undefined && (run.aborted?.at ?? Infinity) < finalize.started.at;
    if (finalize && !mayBeAbandoned && !happenedBy(run.ended, finalize.started))
      yield `finalized before ${getLabel(run)} had ended`;
  }
  const items = work.flatMap((run) => run.items);
  const isClean = runs.every(succeeded) && !trace.items.some((item) => isWrittenOff(item, END_OF_TRACE));
  const isCancelled = trace.arrivals.some(({ cancelled, send }) => cancelled ?? send?.rejected);
  if (!finalize && isClean && !isCancelled && trace.end?.how === 'completed') yield 'never finalized';
  if (!aggregate) return;
  const outputs = new Set(items.flatMap((item) => item.outputs));
  if (outputs.size > 1) yield `emitted ${outputs.size} aggregates`;
  for (const output of outputs) {
    if (!happenedBy(finalize?.ended, output)) yield 'emitted its aggregate before it had finalized';
    const foreignItem = output.items.find((item) => !items.includes(item));
    if (foreignItem !== undefined)
      yield `emitted the result of ${getLabel(foreignItem)}, which ran in another invocation`;
  }
}
