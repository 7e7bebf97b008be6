import { CallEnvironment, type OpenTransaction } from '../../core/call-environment.ts';
import { Call, type CallObserver } from '../../core/call.ts';
import { createFailedOutcome, type Outcome } from '../../core/outcome.ts';
import type { Sink } from '../../core/sink.ts';
import { TaskGroup } from '../../core/task-group.ts';
import type { AsyncContext } from '../../util/async-context.ts';
import type { Deferred } from '../../util/deferred.ts';
import { appendItem } from '../../util/intrusive-list.ts';
import { checkCommittable, getSqlState } from './postgres-status.ts';
import type { TransactionCall } from './transaction-call.ts';

/** Open → Settled: the promise from `work` has settled. Settled → Committed: the database has committed. */
export const enum AttemptState {
  Open,
  Settled,
  Committed,
}

/**
 * One call of `work`. Its children are the body's call and the sends from inside it, each until it returns. When the last
 * has ended it settles `completion`, on which the database commits or rolls back.
 */
export class TransactionAttempt extends TaskGroup implements CallObserver, OpenTransaction {
  readonly environment: CallEnvironment;
  readonly sink: Sink = this;
  readonly outerAsyncContext: AsyncContext;
  readonly bodyCall: Call;
  state = AttemptState.Open;
  outcome: Outcome | undefined = undefined;
  failure: Outcome | undefined = undefined;
  reply: readonly unknown[] | undefined = undefined;
  private bufferedOutputs: unknown[] | undefined = undefined;
  private statementError: unknown = undefined;

  constructor(
    private readonly owner: TransactionCall,
    readonly handle: unknown,
    private readonly completion: Deferred<void>,
  ) {
    super();
    this.environment = CallEnvironment.createChild(owner.identity.definition, owner.call.observer);
    this.outerAsyncContext = this.environment.transaction?.outerAsyncContext ?? owner.run.asyncContext;
    this.environment.transaction = this;
    this.bodyCall = new Call(owner.call.input, this);
    this.retain();
  }

  get taskGroup(): Sink['taskGroup'] {
    return this.owner.call.observer.sink?.taskGroup;
  }

  start(): void {
    const { run, body } = this.owner;
    if (run.cancellation === undefined) this.environment.flow.submit(body, this.bodyCall);
    else this.bodyCall.end(run.cancellation);
  }

  /** Call after the commit. Later outputs are forwarded directly. */
  takeBufferedOutputs(): unknown[] {
    const { bufferedOutputs = [] } = this;
    this.bufferedOutputs = undefined;
    this.state = AttemptState.Committed;
    return bufferedOutputs;
  }

  onAccepted(): void {
    if (this.owner.body.hasInputQueue && this.failure === undefined)
      this.owner.closingLimiter.accept(this.owner.call);
  }

  onReturned(reply: readonly unknown[] | undefined): void {
    this.reply = reply;
    this.owner.onBodyReturned();
    this.release();
  }

  onOutput(value: unknown): void {
    if (this.state === AttemptState.Committed) this.owner.call.onOutput(value);
    else if (!this.owner.run.hasEnded) this.bufferedOutputs = appendItem(this.bufferedOutputs, value);
  }

  onEnded(outcome: Outcome, isCallerError: boolean): void {
    this.outcome = outcome;
    if (isCallerError) {
      outcome.isErrorDelivered = true;
      this.failure ??= outcome;
      this.release();
    }
    this.owner.endIfComplete();
  }

  onRunError(error: unknown): void {
    if (this.statementError === undefined && getSqlState(error) !== undefined) this.statementError = error;
  }

  fail(error: unknown): void {
    this.failure ??= createFailedOutcome(error);
  }

  protected override onSettled(): void {
    this.failure ??= this.owner.run.cancellation;
    const check = this.failure ? undefined : checkCommittable(this.handle, this.statementError);
    if (check === undefined) this.settleCompletion();
    else void check.catch((error: unknown) => this.fail(error)).then(() => this.settleCompletion());
  }

  private settleCompletion(): void {
    if (this.state === AttemptState.Open) this.state = AttemptState.Settled;
    // The run may have been cancelled during `checkCommittable`.
    this.failure ??= this.owner.run.cancellation;
    if (this.failure === undefined) this.completion.resolve();
    else this.completion.reject(this.failure.error, true);
  }
}
