import type { Definition, NodeIdentity } from '../core/definition.ts';
import type { Emission } from '../core/emission.ts';
import type { Flow } from '../core/flow.ts';
import type { EndWait } from '../core/limited-run.ts';
import type { Outcome } from '../core/outcome.ts';
import type { Position } from '../core/provenance.ts';
import { Run, type RunFunction, type RunOwner } from '../core/run.ts';

/** One attempt at the work of `parentRun`, in a run with its own signal and clean-up. */
export abstract class Attempt implements RunOwner {
  readonly identity: NodeIdentity;
  readonly position: Position;
  /** Cleared for a failure that another attempt would repeat. */
  isRetryable = true;
  protected readonly run: Run;

  constructor(readonly parentRun: Run) {
    const { owner, call, input, asyncContext, meta } = parentRun;
    this.identity = owner.identity;
    this.position = owner.position;
    this.run = new Run(this, call, input, parentRun, asyncContext, meta);
    this.run.attempt = parentRun.attempt;
    this.run.transaction = parentRun.transaction;
  }

  start(runFunction: RunFunction): void {
    this.parentRun.setActiveSource(this);
    this.run.start(runFunction);
  }

  /** `parentRun` has been aborted. */
  close(): void {
    this.run.abort(this.parentRun.cancellation!.error);
  }

  beginWait(target: Definition | Flow | undefined): EndWait | undefined {
    const { owner } = this.parentRun;
    return owner instanceof Attempt ? owner.beginWait(target) : undefined;
  }

  onWorkEnded(run: Run): void {
    const { owner } = this.parentRun;
    if (owner instanceof Attempt) owner.onWorkEnded(run);
  }

  abstract onRunEnded(): void;

  /** Ends the work of `parentRun` with `outcome`. */
  propagateOutcome(outcome: Outcome = this.run.outcome): void {
    const { parentRun, run } = this;
    parentRun.meta = run.meta;
    parentRun.sendCount = run.sendCount;
    parentRun.isAsyncCompletion = run.isAsyncCompletion;
    if (outcome.status === 'dropped') parentRun.abort(outcome.error);
    if (outcome.ok) parentRun.resolve(undefined);
    else parentRun.fail(outcome.error);
  }
}

/** `emission` with another `pause` and `resume`, which must call its own. */
export function interceptEmission(emission: Emission, pause: () => void, resume: () => void): Emission {
  const { producer, emittingRun, outputIdPrefix, outputOrigin, bufferedOutput } = emission;
  return { producer, emittingRun, outputIdPrefix, outputOrigin, bufferedOutput, pause, resume };
}
