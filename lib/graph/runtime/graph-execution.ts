import { CancelledError } from '../../core/errors.ts';
import { COMPLETED, createDroppedOutcome, createFailedOutcome, type Outcome } from '../../core/outcome.ts';
import type { Stoppable } from '../../core/task-group.ts';
import type { QueueNode } from '../../util/queue.ts';
import { ActionLimiter } from './action-limiter.ts';
import type { GraphCheckpoint } from './checkpoint/graph-checkpoint.ts';
import { restoreScope } from './checkpoint/restore-scope.ts';
import { abandonScope } from './containers/body-frame.ts';
import { EventRegistry } from './event-registry.ts';
import { Execution } from './execution.ts';
import { fireNode, startRouting } from './fire-node.ts';
import { InputQueue } from './input-queue.ts';
import { LineageFlag } from './lineage.ts';
import { RootFrame } from './root-frame.ts';
import { EventSubscription } from './tasks/event-subscription.ts';
import type { Tokens } from './token-list.ts';

const enum ExecutionState {
  Initializing,
  Running,
  Suspending,
}

/**
 * One instance of a graph. In any state it ends when its root scope has, after `onFinalize` if the job is complete.
 *
 * - `Initializing` to `Running`: `onInitialize` has succeeded, now or before a restart.
 * - `Running` to `Suspending`: the source has ended, and the checkpoint keeps armed event nodes for a restart. The
 *   flow aborts after the next write.
 */
export class GraphExecution extends Execution implements Stoppable {
  readonly fireNode = fireNode;
  readonly startRouting = startRouting;
  readonly restoreScope = restoreScope;
  readonly inputQueue: InputQueue = new InputQueue(this);
  readonly events = new EventRegistry<EventSubscription>();
  readonly rootFrame: RootFrame = new RootFrame(this, () => this.finalize());
  readonly limiter: ActionLimiter = new ActionLimiter(this, this.rootFrame.downstream);
  private state = ExecutionState.Initializing;
  private isRootRetained = true;
  private registration: QueueNode<Stoppable> | undefined = undefined;
  private readonly invocationIndex = this.host.executionCount++;

  get isInitialized(): boolean {
    return this.state !== ExecutionState.Initializing;
  }

  /** Whether the job is finished once its outputs have been emitted, given that the source has completed. */
  get hasOnlyOutputsLeft(): boolean {
    const { rootFrame, events, inputQueue } = this;
    if (rootFrame.errorInfo !== undefined || this.checkpoint!.hasFailedWork || rootFrame.keepsDeposits)
      return false;
    if (!rootFrame.isOpen) return true;
    const isIdle = rootFrame.tasks
      .toArray()
      .every((task) => task instanceof EventSubscription && task.node.isPersistent);
    return isIdle && events.timerCount === 0 && !inputQueue.hasPendingInputs;
  }

  /** Call it inside `runToCompletion`. */
  start(): void {
    const { instrumentation, identity, rootFrame, rootInput, checkpoint } = this;
    this.registration = identity.flow.track(this);
    instrumentation?.onInvocation(identity, 'opened', this.invocationIndex, rootInput.call);
    if (checkpoint === undefined) return this.initialize();
    if (checkpoint.head.stage === 'new') {
      // The ids of all runs begin with the checkpoint's, so that is persisted first.
      checkpoint.saveHead();
      return checkpoint.writer.onPersisted(() => this.stepQueue.runToCompletion(() => this.initialize()));
    }
    this.state = ExecutionState.Running;
    for (const [name, tokens] of checkpoint.outputs.records.consumeAll<Tokens>())
      rootFrame.addStoredOutput(name, tokens, rootInput.lineage.withFlag(LineageFlag.Resumed));
    restoreScope(rootFrame);
  }

  /** Keeps the root scope open for an input. An action can send one after the source has ended. */
  retainRootFrame(): void {
    if (this.isRootRetained || !this.rootFrame.isOpen) return;
    this.isRootRetained = true;
    this.rootFrame.retain();
  }

  /** The source has ended with `sourceOutcome`. */
  close(sourceOutcome: Outcome = COMPLETED): void {
    this.stepQueue.runToCompletion(() => (this.sourceOutcome ??= sourceOutcome));
  }

  stop(reason: unknown): void {
    this.cancellation ??= createDroppedOutcome(reason);
    this.stepQueue.runToCompletion(() => {
      this.rootFrame.stop(reason, this.rootInput.lineage);
      // A scope that was no longer open may still be running `onFinalize`.
      for (const task of this.rootFrame.tasks.toArray()) task.cancel(reason);
      this.checkpoint?.outputs.dropPending();
    });
  }

  onIdle(): boolean {
    return (
      this.limiter.admitNext() ||
      this.inputQueue.advance() ||
      this.releaseRootFrame() ||
      this.cancelIdleSubscriptions()
    );
  }

  /** Ends the flow at once. Work cannot be awaited, because the counts that would signal its end are undefined. */
  onCrash(error: unknown): void {
    const { flow } = this.identity;
    flow.retain();
    flow.fail(error);
    flow.abort(error);
    if (flow.isStopped) return;
    flow.stop();
    flow.owner.onDrained(flow.getFinalOutcome());
  }

  private initialize(): void {
    const { rootFrame } = this;
    const { lineage } = this.rootInput;
    if (!rootFrame.isOpen) return;
    rootFrame.runHook('onInitialize', (isOk) => {
      if (!isOk)
        return rootFrame.stop(new CancelledError(`${rootFrame.node.name}: onInitialize has failed`), lineage);
      this.state = ExecutionState.Running;
      this.checkpoint?.setStage('initialized');
      rootFrame.startNodes(lineage);
    });
  }

  /** Releases the root scope once no more input can reach it, and returns whether it did. */
  private releaseRootFrame(): boolean {
    if (!this.isRootRetained) return false;
    const isInputExhausted =
      this.sourceOutcome !== undefined && this.isInitialized && !this.inputQueue.hasPendingInputs;
    if (this.rootFrame.isOpen && !isInputExhausted) return false;
    this.isRootRetained = false;
    this.rootFrame.release(this.rootInput.lineage);
    return true;
  }

  /** Once no event can come and nothing else is active, cancels the deepest subscriptions. Returns whether it did. */
  private cancelIdleSubscriptions(): boolean {
    const { rootFrame, events, checkpoint } = this;
    const hasSourceEnded = this.sourceOutcome !== undefined;
    // Failed work that stays stored may be the only path to the final that would end a repeating timer.
    const isStalled = hasSourceEnded && checkpoint?.hasFailedWork === true && events.oneShotTimerCount === 0;
    const hasFlowFailed = checkpoint !== undefined && this.identity.flow.failure !== undefined;
    const isFailing = rootFrame.errorInfo !== undefined || this.hasSourceFailed || isStalled || hasFlowFailed;
    if (!isFailing && (!hasSourceEnded || events.timerCount > 0)) return false;
    if (this.activeCount > 0 || this.limiter.isBlocking || events.listenerCount + events.timerCount === 0)
      return false;
    const reason = new CancelledError(`${rootFrame.node.name}: no more events can come`);
    const subscriptions = events.listDeepest();
    const isUnfinished = subscriptions.some(({ node, frame }) => !node.isPersistent || frame !== rootFrame);
    if (
      checkpoint !== undefined &&
      (isFailing || (isUnfinished && checkpoint.session.source === 'live') || rootFrame.mustKeepState())
    ) {
      this.suspend(checkpoint, reason);
      return false;
    }
    // A container that still waits for its one event is incomplete, so it must produce no output.
    for (const subscription of subscriptions)
      if (!subscription.isCancelled && (isFailing || !subscription.node.isPersistent))
        abandonScope(subscription.frame, reason);
    for (const subscription of subscriptions) subscription.cancel(reason);
    return true;
  }

  private suspend({ session, outputs }: GraphCheckpoint, reason: unknown): void {
    if (this.state === ExecutionState.Suspending || !outputs.isIdle) return;
    this.state = ExecutionState.Suspending;
    session.writer.onPersisted(() => session.flow.abort(reason));
  }

  private finalize(): void {
    const { rootFrame, checkpoint } = this;
    const scheduleEnd = (): void => this.stepQueue.enqueueCallback(() => this.end());
    const isIncomplete =
      (rootFrame.errorInfo ?? this.cancellation) !== undefined ||
      this.hasSourceFailed ||
      rootFrame.keepsDeposits;
    this.inputQueue.reportStrandedTokens();
    if (isIncomplete || checkpoint?.hasFailedWork || checkpoint?.head.stage === 'finalized')
      return scheduleEnd();
    const onFinalized = (): void => {
      checkpoint?.setStage('finalized');
      scheduleEnd();
    };
    if (this.isInitialized) rootFrame.runHook('onFinalize', onFinalized);
    else onFinalized();
  }

  private end(): void {
    const { errorInfo } = this.rootFrame;
    const failure =
      this.cancellation ?? (errorInfo && createFailedOutcome(errorInfo.error)) ?? this.rootInput.failure;
    this.registration?.remove();
    this.limiter.close();
    this.instrumentation?.onInvocation(this.identity, 'closed', this.invocationIndex, undefined, failure);
    this.onEnded(failure ?? COMPLETED);
  }
}
