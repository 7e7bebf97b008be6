import * as fc from 'fast-check';
import { DefinitionError } from '../core/errors.ts';
import { copyOptions, validateOptions, validateValue } from '../options/validate-options.ts';
import {
  booleanValidator,
  createEnumValidator,
  createIntegerValidator,
  createMethodValidator,
  createValidator,
  functionValidator,
  isObject,
  createRequiredValidator,
  type Validator,
  type Validators,
} from '../options/validators.ts';
import type { InputOf } from './arbitraries.ts';
import { withFakeClock } from './fake-clock.ts';
import { formatCount, serialize } from './format.ts';
import type { AnyBuilder, Builder } from './kit.ts';
import type { Law } from './law.ts';
import { runScenario, type Counterexample } from './run-scenario.ts';
import { createScenarioArbitrary, type BodyKind, type Scenario, type ScenarioOptions } from './scenario.ts';
import { StepCoverage } from './step-coverage.ts';
import { timeline } from './timeline.ts';
import type { ItemOptions } from './trace-recorder.ts';
import type { Trace } from './trace.ts';

export interface CheckOptions<Drawn = number, Given = undefined, Body extends BodyKind = 'promise'>
  extends ScenarioOptions<Drawn, Given, Body>, ItemOptions<InputOf<NoInfer<Drawn>>> {
  /** The invariants to check. A hang, an uncaught error or an unexpected error always fails the check. */
  readonly laws:
    | readonly Law<InputOf<NoInfer<Drawn>>>[]
    | ((given: NoInfer<Given>) => readonly Law<InputOf<NoInfer<Drawn>>>[]);
  /** The number of scenarios. Default: fast-check's, which is 100. */
  readonly runs?: number | undefined;
  /** Determines the scenarios and their traces. Default: random. */
  readonly seed?: number | undefined;
  /** The path from a failure. With `seed`, replays only that scenario. */
  readonly path?: string | undefined;
  /** The errors that the stream may end with, besides those of `work`. */
  readonly mayFailWith?: ((error: unknown) => boolean) | undefined;
}

type AnyCheckOptions = CheckOptions<unknown, unknown, BodyKind>;

/** The error of `checkFlow`. Its message contains the law, the timeline and the replay options. */
export class LawViolation extends Error {
  override readonly name = 'LawViolation';
  readonly law: string;
  readonly replay: { readonly seed: number; readonly path: string };
  /** The shrunk counterexample. Non-enumerable, so that test runners do not print it. */
  declare readonly trace: Trace;

  constructor({ law, message, cause, trace, given }: Counterexample, details: fc.RunDetails<[Scenario]>) {
    const { seed, counterexamplePath: path, numRuns, numShrinks } = details;
    super(
      [
        `Law "${law}" is broken: ${message}`,
        ...(given === undefined ? [] : [`Given ${serialize(given)}`]),
        timeline(trace),
        `Found in run ${numRuns} with the ${trace.feed} feed, and shrunk ${formatCount(numShrinks, 'time')}. ` +
          `To replay it, add to the options:\n  seed: ${seed}, path: '${path}'`,
      ].join('\n\n'),
      cause === undefined ? undefined : { cause },
    );
    this.law = law;
    this.replay = { seed, path: path! };
    Object.defineProperty(this, 'trace', { value: trace });
  }
}

/**
 * Runs an operator in virtual time with generated inputs, timings and completion orders. Rejects with a {@link
 * LawViolation} for the smallest scenario that violates a law.
 *
 * @example
 * await checkFlow((work) => fork(work, { maxParallelTasks: 3 }), {
 *   laws: [laws.conservation(), laws.bound(3), laws.noIdleSlot(3)],
 * });
 */
export async function checkFlow<Drawn = number, Given = undefined, Body extends BodyKind = 'promise'>(
  build: Builder<InputOf<NoInfer<Drawn>>, Given, Body>,
  options: CheckOptions<Drawn, Given, Body>,
): Promise<void> {
  const settings = copyOptions(options) as AnyCheckOptions;
  validateArguments(build, settings);
  const { runs, seed, path } = settings;
  const coverage = new StepCoverage();
  let counterexample: Counterexample | undefined;
  // Runs before fast-check's default reporter, which handles any other failure.
  const reportFailure: fc.Plugin<[Scenario]> = () => ({
    onAllRunsComplete(details) {
      if (!details.failed) return;
      if (counterexample !== undefined) throw new LawViolation(counterexample, details);
      if (details.errorInstance !== null) throw details.errorInstance as Error;
    },
  });
  await withFakeClock((fakeClock) =>
    fc.assert(
      fc.property(createScenarioArbitrary(settings), async (scenario) => {
        const found = await runScenario(build as AnyBuilder, scenario, settings, fakeClock, coverage);
        counterexample = found ?? counterexample;
        return found === undefined;
      }),
      {
        plugins: [reportFailure],
        ...(runs !== undefined && { numRuns: runs }),
        ...(seed !== undefined && { seed }),
        ...(path !== undefined && { path, numRuns: 1, endOnFailure: true }),
      },
    ),
  );
  if (path === undefined) coverage.assertCovered();
}

function validateArguments(build: unknown, options: AnyCheckOptions): void {
  const arbitraryValidator = createMethodValidator('a fast-check arbitrary', 'generate');
  const createListValidator = ({ expected, accepts }: Validator): Validator =>
    createValidator(
      `an array of ${expected}`,
      (value) => Array.isArray(value) && value.length > 0 && value.every(accepts),
    );
  const isLaw = (value: unknown): boolean => isObject(value) && functionValidator.accepts(value.check);
  const validators: Validators = {
    laws: createRequiredValidator(
      createValidator(
        'an array of laws, such as [laws.conservation()], or a function that returns one',
        (value) => functionValidator.accepts(value) || (Array.isArray(value) && value.every(isLaw)),
      ),
    ),
    runs: createIntegerValidator(1),
    seed: createValidator('an integer', Number.isInteger),
    path: createValidator("the path from a failure, such as '4:1:0'", (value) => typeof value === 'string'),
    input: arbitraryValidator,
    maxInputs: createIntegerValidator(1),
    given: arbitraryValidator,
    gapMs: arbitraryValidator,
    durationMs: arbitraryValidator,
    bodies: createListValidator(createEnumValidator('sync', 'promise', 'observable')),
    feeds: createListValidator(createEnumValidator('push', 'pull', 'send')),
    failures: booleanValidator,
    unsubscribes: booleanValidator,
    cancellations: booleanValidator,
    feedback: booleanValidator,
    crashes: createEnumValidator('replayed', 'live'),
    itemsOf: functionValidator,
    idOf: functionValidator,
    mayFailWith: functionValidator,
  };
  validateValue('checkFlow', 'the builder', build, functionValidator);
  validateOptions('checkFlow', options, validators);
  if (options.cancellations && !options.feeds?.includes('send')) {
    throw new DefinitionError("checkFlow: cancellations requires the send feed; add feeds: ['send']");
  }
  if (options.path !== undefined && options.seed === undefined) {
    throw new DefinitionError('checkFlow: path requires the seed of the same failure; add seed');
  }
}
