import { validateValue } from '../../options/validate-options.ts';
import { createValidator } from '../../options/validators.ts';
import type { WeightedRateOptions } from '../../policies/node-limiter.ts';
import { formatCount, formatShort, getLabel } from '../format.ts';
import { lawOf, type Law, type StepNames } from '../law.ts';
import { happenedBy, lifeAt, MAIN_STEP, type Moment, type Run, type Trace } from '../trace.ts';
import { hasSameKey } from './grouping.ts';

export interface RateLawOptions<In> {
  /** Applies the rate to each key separately, as `perKey.rate` does. */
  readonly key?: ((input: In) => unknown) | undefined;
  /** The step whose starts are counted, or several that share the rate. Default: `work` itself. */
  readonly step?: StepNames | undefined;
}

/** Allows for the rounding of fractional costs, whose sum depends on the order of addition. */
const RELATIVE_TOLERANCE = 1e-9;

/**
 * In any `perMs` milliseconds, the runs that start have a total cost of at most `limit`. Retries count. `cost` takes the
 * argument of the step, which is an array for a batch.
 */
export function rate<In = unknown, StepInput = In>(
  limits: WeightedRateOptions<StepInput>,
  { key, step = MAIN_STEP }: RateLawOptions<In> = {},
): Law<In> {
  const { limit, perMs, cost } = limits;
  const positiveValidator = createValidator(
    'a number above 0',
    (value) => typeof value === 'number' && value > 0,
  );
  validateValue('laws.rate', 'limit', limit, positiveValidator);
  validateValue('laws.rate', 'perMs', perMs, positiveValidator);
  function* findViolations(trace: Trace<In>): Iterable<string> {
    const stepRuns = trace.runs.filter((run) => [step].flat().includes(run.step));
    // A restarted process has a new window.
    for (const runs of Map.groupBy(stepRuns, ({ started }) => lifeAt(trace, started)).values()) {
      for (const run of runs) {
        const [item] = run.items;
        const keyRuns =
          key === undefined ? runs : runs.filter(({ items }) => hasSameKey(key, items[0], item));
        const usedCost = getUsedCost(limits, keyRuns, run.started);
        if (usedCost <= limit * (1 + RELATIVE_TOLERANCE)) continue;
        const usage = cost === undefined ? formatCount(usedCost, 'start') : `a cost of ${usedCost}`;
        const scope = key === undefined ? '' : ` for the key ${formatShort(key(item!.arrival.input))}`;
        yield `${getLabel(run)} started at ${run.started.at} ms, which makes ${usage} in ${perMs} ms${scope}, and the limit is ${limit}`;
      }
    }
  }
  return lawOf('rate', findViolations, step);
}

export function getCost({ cost }: WeightedRateOptions<never>, input: unknown): number {
  return cost === undefined ? 1 : cost(input as never);
}

/** The total cost of the `runs` that started in the window that ends at `moment`. */
export function getUsedCost(
  limits: WeightedRateOptions<never>,
  runs: readonly Run[],
  moment: Moment,
): number {
  return runs
    .filter(({ started }) => happenedBy(started, moment) && started.at + limits.perMs > moment.at)
    .reduce((total, { input }) => total + getCost(limits, input), 0);
}
