import { DefinitionError } from '../core/errors.ts';
import type { Law } from './law.ts';
import type { Trace } from './trace.ts';

/** Detects a law that holds vacuously because its `step` never ran. */
export class StepCoverage {
  private readonly calledSteps = new Set<string>();
  private readonly lawsByStep = new Map<string, Law>();

  addTrace(laws: readonly Law[], { runs, items, end }: Trace): void {
    for (const { step } of runs) this.calledSteps.add(step);
    if (items.length === 0 || end?.how !== 'completed') return;
    for (const law of laws) for (const step of [law.step ?? []].flat()) this.lawsByStep.set(step, law);
  }

  assertCovered(): void {
    for (const [step, { name }] of this.lawsByStep) {
      if (this.calledSteps.has(step)) continue;
      throw new DefinitionError(
        `checkFlow: the flow never called ${step}, so the law "${name}" holds vacuously. ` +
          'Build the flow on the work that the builder is given.',
      );
    }
  }
}
