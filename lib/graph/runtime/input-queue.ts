import { COMPLETED, createFailedOutcome, TRUNCATED, type Outcome } from '../../core/outcome.ts';
import { propagateDetachedError } from '../../core/unpooled-run.ts';
import { Queue } from '../../util/queue.ts';
import { DiscardedInputError, UnmatchedEventError } from '../errors.ts';
import type { GraphEvent } from '../tokens.ts';
import type { GraphExecution } from './graph-execution.ts';
import { Input } from './input.ts';
import { createStrandedError, raiseBranchError, writeToErrorLog } from './report-error.ts';
import type { Tokens } from './token-list.ts';
import { traceEvent } from './trace.ts';

/** The inputs of one instance. It dispatches them in order, accepts them under backpressure, and ends their calls. */
export class InputQueue {
  /** The inputs whose calls have not ended. */
  readonly openInputs = new Queue<Input>();
  private readonly pendingInputs = new Queue<Input>();
  private readonly unacceptedInputs = new Queue<Input>();
  /** The inputs whose calls have ended while their tokens are still in the graph. Each retains its task group. */
  private readonly heldInputs = new Set<Input>();
  /** The write that includes every live input so far. */
  private writeSequence = 0;

  constructor(private readonly execution: GraphExecution) {}

  get hasPendingInputs(): boolean {
    return this.pendingInputs.size > 0;
  }

  /** Enqueues `input`, and takes over its call, possibly from an instance that has failed. */
  add(input: Input): void {
    input.openNode?.remove();
    input.listener = this;
    if (input.call.environment.sender !== undefined) input.cancellableWork = new Set();
    input.openNode = this.openInputs.push(input);
    input.unacceptedNode = this.unacceptedInputs.push(input);
    input.call.cancellable = {
      abort: (reason) => this.execution.stepQueue.runToCompletion(() => cancelInput(input, reason)),
    };
    this.enqueue(input);
  }

  enqueue(input: Input): void {
    input.lineage.retain();
    this.execution.retainRootFrame();
    this.execution.stepQueue.runToCompletion(() => this.pendingInputs.push(input));
  }

  /** Returns whether it has dispatched or accepted an input. */
  advance(): boolean {
    const { isInitialized, rootFrame, checkpoint } = this.execution;
    if (!isInitialized || !rootFrame.acceptsInput || checkpoint?.values.isBacklogged) return false;
    return this.hasPendingInputs ? this.dispatchNext() : this.acceptNext();
  }

  onSettled(input: Input): void {
    const { checkpoint, stepQueue, rootFrame } = this.execution;
    // Otherwise `endInputs` ends it with the outcome of the instance.
    if (!rootFrame.acceptsInput) return;
    if (input.hasWork) {
      // Only the branches of forks are left, and a sender does not wait for those.
      if (input.call.environment.sender?.isWaiting && input.ownOutcome === undefined) input.call.return();
    } else if (input.hasFailed && input.failure !== undefined) {
      // A sender that is rejected sends again, so the input must have left the store by then.
      input.listener = undefined;
      checkpoint!.writer.onPersisted(() => stepQueue.runToCompletion(() => input.end(input.failure!)));
    } else {
      if (input.holdCount > 0) this.retainHeldInput(input);
      input.end(input.ownOutcome ?? COMPLETED);
    }
  }

  /** Reports one error for each input that has tokens stranded at the root, or in an abandoned container. */
  reportStrandedTokens(): void {
    const { strandedTokens, rootInput, plan } = this.execution;
    if (strandedTokens.length === 0) return;
    for (const [owner, stranded] of Map.groupBy(strandedTokens.splice(0), ({ lineage }) => lineage.owner)) {
      const error = createStrandedError(plan.root, stranded);
      const inputs = [...owner.flatten()]
        .filter((member) => member instanceof Input)
        .filter(({ isDropped }) => !isDropped);
      for (const input of inputs.length > 0 ? inputs : [rootInput])
        this.dropInput(input, error, error.tokens);
    }
  }

  /** Ends the inputs that the instance has processed, with its `outcome`. The others stay in `openInputs`. */
  endInputs(outcome: Outcome): void {
    const { identity, isInitialized, rootFrame, rootInput } = this.execution;
    const isFailure = outcome.status === 'failed';
    const stoppingInput = rootFrame.stopLineage?.input;
    // A failed onInitialize is an error of the inputs that waited for it, or they would retry it without end.
    const inputs = this.openInputs.toArray().filter(({ value }) => !value || (isFailure && !isInitialized));
    const hasWaitingCaller = inputs.some(
      ({ call, ownOutcome }) => ownOutcome === undefined && !call.hasReturned,
    );
    const discardedInputs: Input[] = [];
    for (const input of inputs) {
      const isBystander = input !== stoppingInput;
      // Such an input only has branches left, and no caller that the error could reach.
      if (isFailure && isBystander && input.call.hasReturned && input.cancellation === undefined)
        discardedInputs.push(input);
      else input.end(input.ownOutcome ?? (outcome.ok && stoppingInput && isBystander ? TRUNCATED : outcome));
    }
    if (isFailure && !hasWaitingCaller)
      propagateDetachedError(identity, rootInput.call, rootInput.lineage.asyncContext, outcome.error);
    for (const input of discardedInputs) {
      this.reportDiscarded(input, outcome.error);
      input.end(COMPLETED);
    }
    for (const input of this.heldInputs) {
      if (isFailure) this.reportDiscarded(input, outcome.error);
      else if (!outcome.ok) input.call.environment.taskGroup.markFailed?.();
      this.releaseHeldInput(input);
    }
  }

  private dispatchNext(): boolean {
    const { rootFrame, limiter, checkpoint, stepQueue } = this.execution;
    const input = this.pendingInputs.first!;
    const { lineage } = input;
    const value = input.cancellation === undefined ? input.value : undefined;
    // The latency of the store must not make an event overtake the action that arms its listener.
    if (value !== undefined && 'event' in value && limiter.isBlockingBriefly) return false;
    this.pendingInputs.shift();
    input.value = undefined;
    checkpoint?.recordInput(input);
    if (value !== undefined) {
      if ('event' in value) this.dispatchEvent(input, value);
      else rootFrame.dispatchInput(value, lineage);
    }
    if (checkpoint === undefined || input.fingerprint !== undefined) lineage.release();
    else {
      this.writeSequence = checkpoint.writer.writeSequence;
      checkpoint.writer.onPersisted(() => {
        input.call.environment.taskGroup.acknowledgeEarly?.();
        stepQueue.runToCompletion(() => lineage.release());
      });
    }
    return true;
  }

  private dispatchEvent(input: Input, event: GraphEvent): void {
    const { events, plan, identity, rootInput } = this.execution;
    const listener = events.findListener(event.event);
    if (listener !== undefined) return listener.onEvent(event, input);
    traceEvent(this.execution, { type: 'unheard', node: plan.root.name, event: event.event });
    if ((input.sourceValue as GraphEvent).whenUnmatched === 'ignore') return;
    const error = new UnmatchedEventError(plan.root.name, event);
    if (input === rootInput || input.call.environment.sender !== undefined)
      input.failure = createFailedOutcome(error);
    else raiseBranchError(identity, input, input.sourceValue, error);
  }

  /** Accepts an input if no firing waits, or if only further input can unblock those that do. */
  private acceptNext(): boolean {
    const { limiter, events, waitingCount, activeCount, checkpoint, wake } = this.execution;
    if (this.unacceptedInputs.size === 0 || limiter.isBlocking) return false;
    if (waitingCount > 0 && (activeCount > 0 || (events.oneShotTimerCount > 0 && events.listenerCount === 0)))
      return false;
    if (checkpoint?.writer.canStart(this.writeSequence, wake) === false) return false;
    this.unacceptedInputs.shift()!.call.accept();
    return true;
  }

  private retainHeldInput(input: Input): void {
    const { taskGroup } = input.call.environment;
    // These tokens may wait for the end of the source, so a checkpoint upstream must be able to complete.
    if (input.ackInput === undefined) taskGroup.retain();
    else taskGroup.retainInBackground();
    this.heldInputs.add(input);
    // If the instance is ending, `endInputs` decides the outcome of the input.
    input.onReleased = () => this.execution.rootFrame.acceptsInput && this.releaseHeldInput(input);
  }

  private releaseHeldInput(input: Input): void {
    input.onReleased = undefined;
    this.heldInputs.delete(input);
    const { taskGroup } = input.call.environment;
    if (input.ackInput === undefined) taskGroup.release();
    else taskGroup.releaseInBackground();
  }

  /** `input` had returned to its caller, and still had work in the instance that `cause` has ended. */
  private reportDiscarded(input: Input, cause: unknown): void {
    if (!input.isDropped)
      this.dropInput(input, new DiscardedInputError(this.execution.plan.root.name, cause), []);
  }

  private dropInput(input: Input, error: Error, tokens: Tokens): void {
    const { identity, hasSourceFailed } = this.execution;
    const { taskGroup, errorBoundary, flow } = input.call.environment;
    const value = input.sourceValue ?? tokens;
    input.markDropped();
    // The checkpoint upstream emits the input again in the next run.
    if ((hasSourceFailed || flow.pullState === 'interrupted') && input.ackInput !== undefined)
      taskGroup.markFailed?.();
    else if (errorBoundary === undefined && (hasSourceFailed || flow.failure !== undefined)) {
      // The stream ends with its own error, so the loss is not silent.
      taskGroup.markFailed?.();
      writeToErrorLog(identity, input.lineage, value, error);
    } else raiseBranchError(identity, input, value, error);
  }
}

function cancelInput(input: Input, reason: unknown): void {
  input.cancel(reason);
  input.lineage.retain();
  for (const work of [...(input.cancellableWork ?? [])]) work.cancelForInput(input, reason);
  input.lineage.release();
}
