import { AckCounter } from '../../../checkpoint/ack/ack-counter.ts';
import { WorkOutputs } from '../../../checkpoint/ack/output-tracker.ts';
import { createCallObserver, type FailedInput } from '../../../core/call.ts';
import { createDroppedOutcome, createFailedOutcome } from '../../../core/outcome.ts';
import { createUniqueId } from '../../../core/provenance.ts';
import { propagateDetachedError } from '../../../core/unpooled-run.ts';
import { noop } from '../../../util/noop.ts';
import type { ErrorInfo } from '../context.ts';
import type { Execution } from '../execution.ts';
import type { InputFailure } from '../input-failure.ts';
import { Input } from '../input.ts';
import { LineageFlag, type Lineage } from '../lineage.ts';
import type { ScopeFrame } from '../scope-frame.ts';
import { TokenOwner } from '../token-owner.ts';

/**
 * Fails only the inputs of `lineage`, as an {@link InputFailure}. Returns false if `frame` is not stored, or if the
 * failed work belongs to the instance and to no input.
 */
export function isolateFailure(
  { execution, checkpoint }: ScopeFrame,
  errorInfo: ErrorInfo,
  lineage: Lineage,
): boolean {
  if (checkpoint === undefined || lineage.owner === execution.rootInput) return false;
  const failure = checkpoint.graph.createFailure(lineage, errorInfo.error);
  execution.rootFrame.retainUntilDrained(lineage);
  failure.addOwners(lineage);
  execution.rootFrame.withAbortDeadline(() => failure.suspendOwners());
  const unreported = [...failure.owners].filter(
    ({ hasFailed, members }) => !hasFailed && members.length === 0,
  );
  // If all have failed before, the error is reported for the instance.
  const owners = unreported.length > 0 ? unreported : [new TokenOwner()];
  let undeliveredCount = owners.length;
  let hasUnacknowledgedOutput = false;
  const onDelivered = (isUnacknowledged: boolean): void => {
    hasUnacknowledgedOutput ||= isUnacknowledged;
    if (--undeliveredCount > 0) return;
    checkpoint.graph.unhandledFailureCount--;
    // Otherwise the records stay until the job ends, so that a restart repeats the handler.
    if (!hasUnacknowledgedOutput) failure.markHandled();
  };
  for (const owner of owners) {
    owner.hasFailed = true;
    const delivery = new ErrorDelivery(execution, failure, errorInfo.error, onDelivered);
    if (owner instanceof Input) delivery.deliverToInput(owner);
    else delivery.raiseError(execution.rootInput, lineage, errorInfo.input ?? errorInfo.tokens);
  }
  return true;
}

/** Delivers the error of one stored input to a sender or a handler, and keeps the instance open until then. */
class ErrorDelivery extends AckCounter {
  /** An input whose sender waits for the result of the handler. */
  private waitingInput: Input | undefined = undefined;

  /** `onDelivered` is not called if the input has to stay in the checkpoint. */
  constructor(
    private readonly execution: Execution,
    private readonly failure: InputFailure,
    private readonly error: unknown,
    private readonly onDelivered: (isUnacknowledged: boolean) => void,
  ) {
    super(execution.identity.flow);
    execution.activeCount++;
    execution.rootFrame.retain();
  }

  deliverToInput(input: Input): void {
    const { sender, errorBoundary, request } = input.call.environment;
    const hasCaller = input.listener !== undefined && !input.call.hasReturned;
    const isReplayed = input.fingerprint !== undefined;
    if (input.cancellation !== undefined) return this.release();
    if (!hasCaller) input.markDropped();
    else if (sender?.isWaiting && isReplayed && errorBoundary !== undefined) {
      // The end of the handler of a thrown error is not observable, so this one is raised as a branch error.
      this.waitingInput = input;
      input.lineage.retain();
      request?.onBranchFailed();
    } else if (sender?.isWaiting) {
      input.failure = createFailedOutcome(this.error);
      // A live sender sends again. A replayed job is not complete without the input.
      if (isReplayed) this.markFailed();
      return this.release();
    }
    this.raiseError(input, input.lineage, input.sourceValue);
  }

  /** Propagates the error as one that has no caller. In a pipe without `tryCatch`, that fails the flow. */
  raiseError({ call }: Input, lineage: Lineage, value: unknown): void {
    const { identity, checkpoint } = this.execution;
    const environment = call.environment.copy();
    environment.taskGroup = this;
    environment.meta = lineage.meta;
    if (environment.errorBoundary === undefined && environment.sender === undefined) this.markFailed();
    const isResumed = lineage.hasFlag(LineageFlag.Resumed);
    const { tracker } = checkpoint!.outputs;
    const outputs = new WorkOutputs(tracker, this, createUniqueId(), isResumed, 'streamed');
    this.failure.addCleanup(() => outputs.commit());
    const failedInput: FailedInput = {
      trackOutputs: (sink) => ({ onOutput: (output) => outputs.emit(sink, output) }),
      markHandled: noop,
    };
    const observer = { ...createCallObserver(environment, undefined, noop), failedInput };
    const failedCall = { input: value, arrivalIndex: call.arrivalIndex, observer };
    propagateDetachedError(identity, failedCall, lineage.asyncContext, this.error);
    this.release();
  }

  protected onWorkSettled(isNacked: boolean): void {
    const { execution, waitingInput } = this;
    execution.stepQueue.runToCompletion(() => {
      if (!isNacked || this.isUnacknowledged) this.onDelivered(isNacked);
      else if (waitingInput !== undefined) waitingInput.failure = createDroppedOutcome(this.error);
      waitingInput?.lineage.release();
      execution.activeCount--;
      execution.rootFrame.release(execution.rootInput.lineage);
    });
  }
}
