import type { CallEnvironment } from '../../core/call-environment.ts';
import { Call, type Cancellable } from '../../core/call.ts';
import { createDroppedOutcome, type Outcome } from '../../core/outcome.ts';
import { appendItem } from '../../util/intrusive-list.ts';

/** The table of the ids that are waiting or running. */
export interface PendingIds {
  /** Called before any sender learns `outcome`, and again if a cancelled call ends later. */
  releaseId(original: OriginalCall, outcome: Outcome): void;
}

/**
 * The first call with an id, as the decorated node receives it. It repeats the node's signals to `outerCall` and to
 * the duplicates. It has the observer of `outerCall`, so the enclosing scopes see no additional level.
 */
export class OriginalCall extends Call implements Cancellable {
  private readonly identifiedEnvironment: CallEnvironment;
  /** Kept for the duplicates that have yet to arrive. */
  private outputs: unknown[] | undefined = undefined;
  private reply: readonly unknown[] | undefined = undefined;
  private duplicates: Set<Call> | undefined = undefined;

  constructor(
    readonly id: string,
    private readonly outerCall: Call,
    readonly pendingIds: PendingIds,
  ) {
    super(outerCall.input, outerCall.observer);
    this.identifiedEnvironment = outerCall.environment.copy();
    this.identifiedEnvironment.inputId = id;
    outerCall.cancellable = outerCall.nodeState = this;
  }

  override get environment(): CallEnvironment {
    return this.identifiedEnvironment;
  }

  override get isAccepted(): boolean {
    return this.outerCall.isAccepted;
  }

  override get hasReturned(): boolean {
    return this.outerCall.hasReturned;
  }

  /** `duplicate` needs no capacity, so it is accepted at once. It returns and ends with this call. */
  addDuplicate(duplicate: Call): void {
    (this.duplicates ??= new Set()).add(duplicate);
    duplicate.cancellable = duplicate.nodeState = this;
    for (const value of this.outputs ?? []) duplicate.environment.sender!.recordOutput!(value);
    if (this.hasReturned) duplicate.return(this.reply?.slice());
    else duplicate.accept();
  }

  override onOutput(value: unknown): void {
    this.outputs = appendItem(this.outputs, value);
    this.duplicates?.forEach((duplicate) => duplicate.environment.sender!.recordOutput!(value));
    this.outerCall.onOutput(value);
  }

  override accept(): void {
    this.outerCall.accept();
  }

  override return(reply?: readonly unknown[]): void {
    if (this.hasReturned) return;
    this.reply = reply?.slice();
    this.outerCall.return(reply);
    this.duplicates?.forEach((duplicate) => duplicate.return(reply?.slice()));
  }

  override end(outcome: Outcome, reply?: readonly unknown[]): void {
    this.cancellable = this.nodeState = undefined;
    this.pendingIds.releaseId(this, outcome);
    this.outerCall.arrivalIndex = this.arrivalIndex;
    this.outerCall.end(outcome, reply);
    this.duplicates?.forEach((duplicate) => this.endDuplicate(duplicate, outcome, reply?.slice()));
    this.observer.environment.taskGroup.release();
  }

  /** A cancelled step may go on for a long time, so the id is released at once. */
  abort(reason: unknown, call: Call): void {
    const outcome = createDroppedOutcome(reason);
    if (call !== this.outerCall) return this.endDuplicate(call, outcome);
    this.pendingIds.releaseId(this, outcome);
    this.duplicates?.forEach((duplicate) => this.endDuplicate(duplicate, outcome));
    this.cancel(reason);
  }

  private endDuplicate(duplicate: Call, outcome: Outcome, reply?: readonly unknown[]): void {
    this.duplicates!.delete(duplicate);
    this.environment.flow.deadlockDetector?.unwatch(duplicate);
    duplicate.end(outcome, reply);
  }
}
