import type { Builder } from './kit.ts';
import type { BodyKind } from './scenario.ts';
import type { Trace } from './trace.ts';

/** `'work'`, a name given to `work.named`, or several of those. */
export type StepNames = string | readonly string[];

/** An invariant over traces. */
export interface Law<In = unknown> {
  readonly name: string;
  /** Returns or throws a description of the violation, so any assertion library works. */
  readonly check: (trace: Trace<In>, rerun: Rerun) => string | void | Promise<string | void>;
  /** The steps that the law checks. `checkFlow` rejects if the flow never calls one of them. */
  readonly step?: StepNames | undefined;
  /** Adds a marker to the async context and metadata of each run, to populate `run.leaks`. */
  readonly marksRuns?: boolean;
  /** If true, `checkFlow` rejects without the `crashes` option, because the law would hold vacuously. */
  readonly needsCrashes?: boolean;
}

/** Repeats the scenario without crashes and forfeited inputs, against `build` or else the same flow. */
export type Rerun = <In = unknown, Given = undefined, Body extends BodyKind = 'promise'>(
  build?: Builder<In, Given, Body>,
) => Promise<Trace<In>>;

export interface Violation {
  readonly law: string;
  readonly message: string;
  readonly cause?: unknown;
}

/** Creates a law from a generator of violation messages. Only the first message is read. */
export function lawOf<In = unknown>(
  name: string,
  findViolations: (trace: Trace<In>) => Iterable<string>,
  step?: StepNames,
): Law<In> {
  return {
    name,
    step,
    check(trace): string | undefined {
      const [first] = findViolations(trace);
      return first;
    },
  };
}
