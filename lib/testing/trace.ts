import type { Provenance } from '../core/provenance.ts';
import type { DrainCounts } from '../flow/started-flow-controller.ts';

/** A point in a simulation. */
export interface Moment {
  /** Virtual milliseconds since the start. */
  readonly at: number;
  /** A sequence number that orders simultaneous events. */
  readonly tick: number;
}

/** One emission of the source. */
export interface Arrival<In = unknown> {
  readonly index: number;
  readonly input: In;
  readonly items: Item<In>[];
  readonly arrived: Moment;
  /** When the signal of its `send` was first aborted. After a crash, a replayed one may be aborted again. */
  cancelled?: Moment;
  /** When the flow first started it, requested the next input from `pull`, or resolved its `send`. */
  accepted?: Moment;
  /** The crash that preceded its acceptance from a live source. The flow may lose such an input. */
  forfeited?: Moment | undefined;
  /** Present when it was given to `start(node).send`. */
  send?: Send;
}

export interface Send {
  answered?: Moment;
  rejected?: Moment;
  reply?: unknown;
  error?: unknown;
  /** For a fork, the error that the branch's `result` rejected with. */
  resultError?: unknown;
  /** When the `send` settled, or for a fork, the branch's `result`. */
  settled?: Moment;
}

/** A unit of work: an input, or one token of an array input. */
export interface Item<In = unknown> {
  readonly index: number;
  readonly value: unknown;
  readonly arrival: Arrival<In>;
  /** Its index in `arrival.items`. */
  readonly offset: number;
  /** The calls of the unnamed `work` that received it, oldest first. */
  readonly runs: Run<In>[];
  /** Like `runs`, but including the calls of named steps. */
  readonly allRuns: Run<In>[];
  readonly reports: Report<In>[];
  readonly outputs: Output<In>[];
}

/** One call of `work`, of a named step or of a hook. */
export interface Run<In = unknown> {
  /** `'work'`, or the name of the step or hook. */
  readonly step: string;
  readonly input: unknown;
  readonly items: Item<In>[];
  readonly started: Moment;
  /** True if it received a signal or is an Observable. */
  readonly abortable: boolean;
  /** A snapshot of its `ctx`, if it received one. */
  readonly ctx: ContextSnapshot | undefined;
  /** The state of other runs that was visible to it. Populated only under `laws.isolation`. */
  readonly leaks: string[];
  /** When it was aborted. A promise may ignore the abort. */
  aborted?: Moment;
  /** An Observable that was unsubscribed between its value and its completion. */
  isCutOff?: boolean;
  ended?: Moment;
  outcome?: 'completed' | 'failed' | 'cancelled' | 'crashed';
  result?: unknown;
  error?: unknown;
}

export interface ContextSnapshot {
  readonly provenance: Provenance;
  readonly input: unknown;
  readonly common: readonly unknown[] | undefined;
  readonly transaction: unknown;
}

/** A call of `kit.report`. */
export interface Report<In = unknown> extends Moment {
  readonly error: unknown;
  readonly input: unknown;
  readonly items: Item<In>[];
}

export interface Output<In = unknown> extends Moment {
  readonly value: unknown;
  /** The items whose results it holds. */
  readonly items: Item<In>[];
}

/** A call of `kit.note`, or something that the flow printed with `console.error`. */
export interface Note extends Moment {
  readonly label: string;
  readonly data: unknown;
}

export interface End extends Moment {
  readonly how: 'completed' | 'errored' | 'stopped';
  readonly error?: unknown;
}

/** The record of one simulation. Each list is in chronological order. */
export interface Trace<In = unknown> {
  readonly feed: Feed;
  readonly arrivals: Arrival<In>[];
  readonly items: Item<In>[];
  readonly runs: Run<In>[];
  readonly reports: Report<In>[];
  readonly outputs: Output<In>[];
  readonly notes: Note[];
  /** The moments at which the flow was idle until the next timer or event. */
  readonly rests: Moment[];
  readonly crashes: Moment[];
  /** The resources not released at the first idle moment after `end`, such as `'1 timer'`. */
  readonly leftovers: string[];
  sourceCompleted?: Moment | undefined;
  /** Missing when the flow hung. */
  end?: End;
  /** What `drain` resolved with, when the inputs were sent. */
  counts?: DrainCounts;
}

/** How inputs reach the flow: from a Subject, from `pull`, or through `start(node).send`. */
export type Feed = 'push' | 'pull' | 'send';

export const MAIN_STEP = 'work';

/** The calls of `kit.store` are runs too. */
export const STORE_STEPS = { open: 'store.open', write: 'store.write' };

/** Whether `event` has happened by `moment`. */
export function happenedBy(event: Moment | undefined, moment: Moment): boolean {
  return event !== undefined && event.tick <= moment.tick;
}

export function isRunning(run: Run, moment: Moment): boolean {
  return happenedBy(run.started, moment) && !happenedBy(run.ended, moment);
}

/** Whether `run` completed without being aborted. */
export function succeeded(run: Run): boolean {
  return run.outcome === 'completed' && run.aborted === undefined;
}

/** Whether the item was reported, cancelled, forfeited or rejected by `moment`. */
export function isWrittenOff({ reports, arrival }: Item, moment: Moment): boolean {
  return [reports[0], arrival.cancelled, arrival.forfeited, arrival.send?.rejected].some((event) =>
    happenedBy(event, moment),
  );
}

export function isWaiting(item: Item, moment: Moment): boolean {
  return (
    happenedBy(item.arrival.arrived, moment) &&
    !happenedBy(item.runs[0]?.started, moment) &&
    !isWrittenOff(item, moment)
  );
}

/** Whether `item` occupies a slot at `moment`. It keeps the slot between attempts. */
export function holdsSlot(item: Item, moment: Moment): boolean {
  const latest = item.runs.findLast((run) => happenedBy(run.started, moment));
  if (latest === undefined) return false;
  return isRunning(latest, moment) || !(succeeded(latest) || isWrittenOff(item, moment));
}

/** The calls of `step` that received `item`, oldest first. */
export function getStepRuns<In>({ allRuns }: Item<In>, step: string): Run<In>[] {
  return allRuns.filter((run) => run.step === step);
}

/** The number of crashes by `moment`. */
export function lifeAt({ crashes }: Pick<Trace, 'crashes'>, moment: Moment): number {
  return crashes.filter((crash) => happenedBy(crash, moment)).length;
}

export const END_OF_TRACE: Moment = { at: Infinity, tick: Infinity };
