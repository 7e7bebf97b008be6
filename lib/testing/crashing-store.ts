import type { CheckpointStore } from '../checkpoint/store.ts';
import type { SimulatedProcess } from './simulated-process.ts';
import { getCyclic } from './scenario.ts';
import { STORE_STEPS } from './trace.ts';

/** Wraps `simulation.store` for one process. Adds a generated latency, and crashes at the planned write. */
export function createCrashingStore(host: SimulatedProcess): CheckpointStore {
  const { simulation, plannedCrash } = host;
  const { recorder, scenario } = simulation;
  let callCount = 0;
  let writeCount = 0;

  // After a crash, the promises of the process stay pending.
  function runDelayed<T>(step: string, input: unknown, operation: () => Promise<T>): Promise<T> {
    return new Promise((resolve) => {
      if (host.hasCrashed) return;
      const run = recorder.startRun({ step, input, items: [], abortable: false, ctx: undefined });
      host.schedule(getCyclic(scenario.storeDelays, callCount++), () => {
        const canCrash = step === STORE_STEPS.write && plannedCrash !== undefined && 'write' in plannedCrash;
        const crash = canCrash && plannedCrash.write === writeCount++ ? plannedCrash : undefined;
        if (crash?.isApplied === false && simulation.crash()) return;
        const result = operation();
        recorder.endRun(run, 'completed');
        if (crash === undefined || !simulation.crash()) resolve(result);
      });
    });
  }

  return {
    async open(key, options) {
      const session = await runDelayed(STORE_STEPS.open, key, () => simulation.store.open(key, options));
      const names = new Set(session.records.keys());
      const applyChanges = (changes: ReadonlyMap<string, string | undefined>): Promise<void> => {
        for (const [name, text] of changes) names[text === undefined ? 'delete' : 'add'](name);
        host.isCheckpointEmpty = names.size === 0;
        return session.write(changes);
      };
      return {
        records: session.records,
        write: (changes) => runDelayed(STORE_STEPS.write, [...changes.keys()], () => applyChanges(changes)),
        close: () => session.close(),
      };
    },
  };
}
