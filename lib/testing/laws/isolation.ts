import { lawOf, type Law } from '../law.ts';
import { MAIN_STEP } from '../trace.ts';
import { getLabel } from '../format.ts';

/** No run sees the metadata, the async context or the transaction of another input. */
export function isolation(): Law {
  const law = lawOf('isolation', function* ({ runs }) {
    for (const run of runs) {
      for (const leak of run.leaks) yield `${getLabel(run)} sees ${leak}`;
      const handle = run.ctx?.transaction;
      if (handle === undefined || run.items.length === 0) continue;
      const owner = runs.find((other) => other.ctx?.transaction === handle && other.items.length > 0)!;
      if (owner.items[0]!.arrival !== run.items[0]!.arrival)
        yield `${getLabel(run)} has the transaction of ${getLabel(owner)}`;
    }
  });
  return { ...law, step: MAIN_STEP, marksRuns: true };
}
