import { DefinitionError } from '../core/errors.ts';
import { checkEnding, checkLaws } from './check-trace.ts';
import type { FakeClock } from './fake-clock.ts';
import type { AnyBuilder } from './kit.ts';
import type { Law, Rerun, Violation } from './law.ts';
import type { Scenario } from './scenario.ts';
import { Simulation, type SimulationSettings } from './simulation.ts';
import type { StepCoverage } from './step-coverage.ts';
import { STORE_STEPS, type Trace } from './trace.ts';

export interface RunScenarioOptions extends Omit<SimulationSettings, 'fakeClock' | 'marksRuns'> {
  readonly laws: readonly Law[] | ((given: unknown) => readonly Law[]);
  readonly mayFailWith?: ((error: unknown) => boolean) | undefined;
}

export interface Counterexample extends Violation {
  readonly trace: Trace;
  readonly given: unknown;
}

/** Simulates `scenario` and checks the laws. With `crashes`, repeats it with a crash before and after each write. */
export async function runScenario(
  build: AnyBuilder,
  scenario: Scenario,
  options: RunScenarioOptions,
  fakeClock: FakeClock,
  coverage: StepCoverage,
): Promise<Counterexample | undefined> {
  const laws = typeof options.laws === 'function' ? options.laws(scenario.given) : options.laws;
  const crashLaw = options.crashes === undefined && laws.find((law) => law.needsCrashes);
  if (crashLaw)
    throw new DefinitionError(`checkFlow: the law "${crashLaw.name}" needs crashes: 'replayed' or 'live'`);
  const settings = { ...options, fakeClock, marksRuns: laws.some((law) => law.marksRuns) };
  const simulate = (changes: Partial<Scenario>, builder = build): Promise<Simulation> =>
    new Simulation(builder, { ...scenario, ...changes }, settings).run();

  const baseline = await simulate({ crashes: [] });

  async function checkSimulation(simulation: Simulation): Promise<Counterexample | undefined> {
    const { violation, arrivalsByInput } = simulation;
    const { trace } = simulation.recorder;
    const rerun = async (builder?: AnyBuilder): Promise<Trace> => {
      const inputs = scenario.inputs.filter((input) => !arrivalsByInput.get(input)?.forfeited);
      const equalsBaseline =
        builder === undefined && trace.crashes.length > 0 && inputs.length === scenario.inputs.length;
      return (equalsBaseline ? baseline : await simulate({ inputs, crashes: [] }, builder)).recorder.trace;
    };
    const found =
      violation ?? checkEnding(trace, options.mayFailWith) ?? (await checkLaws(laws, trace, rerun as Rerun));
    return found && { ...found, trace, given: scenario.given };
  }

  coverage.addTrace(laws, baseline.recorder.trace);
  let counterexample = await checkSimulation(baseline);
  if (options.crashes === undefined) return counterexample;
  // The generated crashes, then the same preceded by a crash at each write of `baseline`.
  const writes = baseline.recorder.trace.runs.filter(({ step }) => step === STORE_STEPS.write);
  const crashPlans = writes.flatMap((_, write) =>
    [false, true].map((isApplied) => [{ write, isApplied }, ...scenario.crashes]),
  );
  for (const crashes of [scenario.crashes, ...crashPlans].filter((plan) => plan.length > 0))
    counterexample ??= await checkSimulation(await simulate({ crashes }));
  return counterexample;
}
