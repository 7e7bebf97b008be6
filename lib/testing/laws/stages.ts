import { validateValue } from '../../options/validate-options.ts';
import { createValidator } from '../../options/validators.ts';
import { getLabel } from '../format.ts';
import { lawOf, type Law } from '../law.ts';
import {
  END_OF_TRACE,
  getStepRuns,
  happenedBy,
  isWrittenOff,
  succeeded,
  type Item,
  type Moment,
  type Trace,
} from '../trace.ts';

/**
 * Each input passes through `steps` in order and succeeds once in each, unless it is reported, cancelled or rejected. It
 * is emitted only after the last step. The unnamed `work` is called `'work'`.
 */
export function stages(steps: readonly string[]): Law {
  validateValue(
    'laws.stages',
    'the steps',
    steps,
    createValidator(
      "an array of distinct step names, such as ['parse', 'work']",
      (value) =>
        Array.isArray(value) &&
        value.length > 0 &&
        value.every((step, index) => typeof step === 'string' && value.indexOf(step) === index),
    ),
  );
  function* findItemViolations(item: Item, { end, crashes }: Trace): Iterable<string> {
    for (const [index, step] of steps.entries()) {
      const runs = getStepRuns(item, step);
      const previousStep = steps[index - 1];
      if (
        previousStep !== undefined &&
        runs[0] !== undefined &&
        !hasSucceeded(item, previousStep, runs[0].started)
      )
        yield `started ${step} before it had completed ${previousStep}`;
      if (item.outputs[0] !== undefined && !hasSucceeded(item, step, item.outputs[0]))
        yield `was emitted before it had completed ${step}`;
      // With crashes, processing is at least once.
      if (crashes.length === 0) {
        if (
          runs
            .slice(1)
            .some(
              (run, runIndex) =>
                succeeded(runs[runIndex]!) || !happenedBy(runs[runIndex]!.ended, run.started),
            )
        )
          yield `ran ${step} twice`;
        if (runs.some(({ started }) => happenedBy(item.reports[0], started)))
          yield `started ${step} after it had been reported`;
      }
      const isExempt = isWrittenOff(item, END_OF_TRACE) || item.arrival.send?.resultError !== undefined;
      if (end?.how === 'completed' && !isExempt && !hasSucceeded(item, step, end))
        yield `was lost: it never completed ${step}, and was not reported`;
    }
  }
  function* findViolations(trace: Trace): Iterable<string> {
    for (const item of trace.items)
      for (const violation of findItemViolations(item, trace)) yield `${getLabel(item)} ${violation}`;
  }
  return lawOf('stages', findViolations, steps);
}

function hasSucceeded(item: Item, step: string, moment: Moment): boolean {
  return getStepRuns(item, step).some((run) => run.outcome === 'completed' && happenedBy(run.ended, moment));
}
