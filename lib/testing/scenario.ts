import * as fc from 'fast-check';
import { validateValue } from '../options/validate-options.ts';
import { createDurationValidator } from '../options/validators.ts';
import { MAX_DELAY_MS } from '../util/timer.ts';
import { arbitraries, type Numbered } from './arbitraries.ts';
import { createChoice, createRangeChoice } from './shrinkable-choice.ts';
import type { Feed } from './trace.ts';

export type BodyKind = 'sync' | 'promise' | 'observable';

/** After a crash, the source emits all inputs again (`replayed`) or only the remaining ones (`live`). */
export type CrashSource = 'replayed' | 'live';

/** The options of scenario generation. */
export interface ScenarioOptions<Drawn, Given, Body extends BodyKind> {
  /** One input, or a {@link Numbered} one. Default: `arbitraries.ids()`. */
  readonly input?: fc.Arbitrary<Drawn> | undefined;
  /** Default 10. */
  readonly maxInputs?: number | undefined;
  /** An additional value to generate and shrink, such as the flow's options. Passed as `kit.given`. */
  readonly given?: fc.Arbitrary<Given> | undefined;
  /** The time before each input, and before the source completes. */
  readonly gapMs?: fc.Arbitrary<number> | undefined;
  /** How long a call of `work` or of a hook takes. */
  readonly durationMs?: fc.Arbitrary<number> | undefined;
  /** The result kinds of `work`, chosen per call. Default: `['promise']`. */
  readonly bodies?: readonly Body[] | undefined;
  /** The feeds, chosen per simulation. Default: `['push']`. */
  readonly feeds?: readonly Feed[] | undefined;
  /** Some calls of `work` fail. */
  readonly failures?: boolean | undefined;
  /** Some flows are stopped, at a generated time or synchronously from a step or the subscriber. */
  readonly unsubscribes?: boolean | undefined;
  /** Some sends are cancelled by their signal. Needs `'send'` among the `feeds`. */
  readonly cancellations?: boolean | undefined;
  /** Some inputs are emitted reentrantly, from a step, a hook or the subscriber. */
  readonly feedback?: boolean | undefined;
  /** The process crashes and restarts: at generated times, and before and after each write to `kit.store`. */
  readonly crashes?: CrashSource | undefined;
}

export interface StepBehaviour {
  readonly body: BodyKind;
  readonly durationMs: number;
  readonly fails: boolean;
  readonly ignoresAbort: boolean;
}

/** A callback of the flow in which the simulation can act reentrantly. */
export type Trigger = 'output' | 'start' | 'hook';

export interface PlannedInput {
  readonly input: unknown;
  readonly gapMs: number;
  /** If `gapMs` is 0: whether it is emitted synchronously after the previous input. */
  readonly isBurst: boolean;
  readonly emitTrigger: Trigger | undefined;
  /** Stops the flow in the first such callback after this input. */
  readonly stopTrigger: Trigger | undefined;
  readonly cancelAfterMs: number | undefined;
  /** Indexed cyclically by token offset and attempt. */
  readonly behaviours: readonly StepBehaviour[];
}

/** A crash after a delay, or at the write with the given index. */
export type Crash = { readonly afterMs: number } | { readonly write: number; readonly isApplied: boolean };

export interface Scenario {
  readonly given: unknown;
  readonly feed: Feed;
  readonly inputs: readonly PlannedInput[];
  readonly closeAfterMs: number;
  readonly hooks: readonly StepBehaviour[];
  readonly stopAtMs: number | undefined;
  /** One per process, except the last. */
  readonly crashes: readonly Crash[];
  readonly storeDelays: readonly number[];
  /** The microtask counts between simultaneous events, used cyclically. `Infinity` drains the queue. */
  readonly microtaskGaps: readonly number[];
  /** Orders simultaneous events. */
  readonly scheduler: fc.Scheduler;
}

const booleanChoice = createChoice([false, true]);
const SHORT_ARRAY = { minLength: 1, maxLength: 3 };

export function createScenarioArbitrary(
  options: ScenarioOptions<unknown, unknown, BodyKind>,
): fc.Arbitrary<Scenario> {
  const { maxInputs = 10 } = options;
  const gapMs = options.gapMs?.map((ms) => validateDelay('gapMs', ms)) ?? arbitraries.gaps();
  const durationMs =
    options.durationMs?.map((ms) => validateDelay('durationMs', ms)) ?? arbitraries.durations();
  const trigger = createChoice<Trigger>(['output', 'start', 'hook']);
  const createBehaviour = (mayFail: boolean | undefined): fc.Arbitrary<StepBehaviour> =>
    fc.record({
      body: createChoice(options.bodies ?? ['promise']),
      durationMs,
      fails: createChoice(mayFail ? [false, false, false, false, true] : [false]),
      ignoresAbort: booleanChoice,
    });
  const planned = fc.record({
    // The shrinker of `fc.array` tends to keep the last element, so each has a flag that shrinks to false.
    isKept: createChoice([false, true], 1),
    input: options.input ?? arbitraries.ids(),
    gapMs,
    isBurst: booleanChoice,
    emitTrigger: createOptional(options.feedback, trigger),
    stopTrigger: createOptional(options.unsubscribes, trigger, 2 * maxInputs + 2),
    cancelAfterMs: createOptional(options.cancellations, gapMs),
    behaviours: fc.array(createBehaviour(options.failures), SHORT_ARRAY),
  });
  const shortDelayMs = createRangeChoice(150, 10);
  const crash = fc.oneof(
    fc.record({ afterMs: shortDelayMs }),
    fc.record({ write: createRangeChoice(3), isApplied: booleanChoice }),
  );
  return fc.record({
    inputs: fc
      .array(planned, { maxLength: maxInputs, size: 'max' })
      .map((inputs) => assignIds(inputs.filter(({ isKept }) => isKept))),
    given: options.given ?? fc.constant(undefined),
    feed: createChoice(options.feeds ?? ['push']),
    closeAfterMs: gapMs,
    hooks: fc.array(createBehaviour(false), SHORT_ARRAY),
    stopAtMs: createOptional(options.unsubscribes, shortDelayMs, 6),
    crashes: options.crashes ? fc.array(crash, { maxLength: 3 }) : fc.constant([]),
    storeDelays: options.crashes ? fc.array(createChoice([0, 0, 10, 30]), SHORT_ARRAY) : fc.constant([0]),
    microtaskGaps: fc.array(createChoice([Infinity, 0, 1, 2, 3]), SHORT_ARRAY),
    scheduler: fc.scheduler(),
  });
}

function validateDelay(option: string, ms: number): number {
  return validateValue('checkFlow', `each ${option}`, ms, createDurationValidator(0, MAX_DELAY_MS)) as number;
}

function createOptional<T>(
  enabled: boolean | undefined,
  value: fc.Arbitrary<T>,
  period = 3,
): fc.Arbitrary<T | undefined> {
  if (!enabled) return fc.constant(undefined);
  const present = createChoice(Array.from({ length: period }, (_, index) => index === period - 1));
  return fc.tuple(present, value).map(([isPresent, drawn]) => (isPresent ? drawn : undefined));
}

function assignIds(inputs: PlannedInput[]): PlannedInput[] {
  let id = 0;
  return inputs.map((planned) =>
    typeof planned.input === 'function'
      ? { ...planned, input: (planned.input as Numbered<unknown>)(() => id++) }
      : planned,
  );
}

export function getCyclic<T>(values: readonly T[], index: number): T {
  return values[index % values.length]!;
}
