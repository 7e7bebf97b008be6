import { CallEnvironment } from '../../core/call-environment.ts';
import {
  Call,
  createCallObserver,
  getAck,
  type CallObserver,
  type Cancellable,
  type FailedInput,
} from '../../core/call.ts';
import type { NodeIdentity, NodeInstance } from '../../core/definition.ts';
import { getCurrentEmission, swapEmission, type Emission } from '../../core/emission.ts';
import { CancelledError, printError } from '../../core/errors.ts';
import {
  COMPLETED,
  createDroppedOutcome,
  createFailedOutcome,
  isCancelled,
  type Outcome,
} from '../../core/outcome.ts';
import { getOutputOrigin } from '../../core/output-origin.ts';
import { Run, type RunObserver } from '../../core/run.ts';
import type { Sink } from '../../core/sink.ts';
import { propagateAsBranchError } from '../../core/unpooled-run.ts';
import type { UpstreamStages } from '../../core/upstream-stages.ts';
import { Queue, type QueueNode } from '../../util/queue.ts';
import type { Stage } from './stage.ts';

/** Of the outcomes of its stages, an input ends with the first that has the highest rank. */
function getRank(outcome: Outcome): number {
  if (outcome.ok) return outcome.status === 'completed' ? 0 : 1;
  if (outcome.status === 'failed') return outcome.isCaught ? 4 : 5;
  return isCancelled(outcome) ? 3 : 2;
}

/**
 * One input of a chain, and the calls of its stages that stem from it. It is accepted with its first stage. It returns
 * when the foreground calls have: those that no fork lies before. It ends with the last call.
 */
export class ChainCall implements Cancellable {
  readonly environment: CallEnvironment;
  private readonly stageCalls = new Queue<StageObserver>();
  /** The stage calls, and the inputs that their runs have sent to their own nodes. */
  private openCount = 0;
  private foregroundCount = 0;
  private outcome = COMPLETED;
  /** Set once it takes no more outputs: it has been cancelled, or has an error for its caller. */
  private isAborted = false;
  /** A checkpoint or a graph can still emit after that. */
  private hasEnded = false;
  private priority: number | undefined;
  private isResultAwaited = false;

  constructor(
    private readonly chain: NodeInstance & { readonly identity: NodeIdentity },
    readonly call: Call,
  ) {
    this.environment = CallEnvironment.createChild(chain.identity.definition, call.observer);
    const { sender } = this.environment;
    // A stage must not add to the result of the send, as it would for a duplicate.
    this.environment.sender = sender && {
      isWaiting: sender.isWaiting,
      run: sender.run,
      chainSender: sender.chainSender ?? sender,
    };
    this.priority = this.environment.priority;
    call.cancellable = this;
  }

  start(stage: Stage): void {
    // A send to a background node does not keep its transaction open, but a foreground stage may use the handle.
    this.environment.transaction?.retain();
    const observer = new StageObserver(this, stage, this.environment, true);
    stage.submit(this.openStageCall(observer, this.call.input, observer));
    this.claimPriorityChanges();
  }

  abort(reason: unknown): void {
    this.recordOutcome(createDroppedOutcome(reason));
    this.cancelStageCalls(this.stageCalls.toArray(), reason);
  }

  setPriority(priority: number): void {
    this.priority = priority;
    for (const { stage, call } of this.stageCalls.toArray())
      if (call.cancellable !== undefined) stage.instance.setPriority?.(call, priority);
  }

  onResultAwaited(): void {
    this.isResultAwaited = true;
    for (const { stage, call } of this.stageCalls.toArray()) stage.instance.onResultAwaited?.(call);
  }

  retain(): void {
    this.openCount++;
  }

  release(): void {
    if (--this.openCount > 0 || this.hasEnded) return;
    this.hasEnded = true;
    const { hasReturned } = this.call;
    this.call.end(this.outcome);
    if (!hasReturned) this.environment.transaction?.release();
  }

  /** Passes an output of `source` to the next stage, and pauses its emitter until that has accepted it. */
  forwardOutput(source: StageObserver, value: unknown): void {
    const stage = source.stage.next;
    if (this.isAborted && source.isCancelled) return;
    if (stage === undefined) return this.call.onOutput(value);
    const emission = getCurrentEmission();
    const isForeground = source.isForeground && !this.hasEnded;
    const environment = this.createStageEnvironment(source, emission, isForeground);
    const observer = new PausingStageObserver(this, stage, environment, isForeground);
    const call = this.openStageCall(
      observer,
      value,
      getAck(emission)?.acknowledgeOnSettle(observer) ?? observer,
    );
    if (emission?.emittingRun instanceof Run) (observer.waitingRun = emission.emittingRun).reportSend();
    // The emission is for this stage, and not for pipes inside the steps that may run now.
    swapEmission(undefined);
    try {
      stage.submit(call);
    } finally {
      swapEmission(emission);
    }
    this.claimPriorityChanges();
    if (this.isResultAwaited && call.cancellable !== undefined) stage.instance.onResultAwaited?.(call);
    if (call.isAccepted || emission === undefined) return;
    call.pausedEmission = emission;
    emission.pause();
  }

  onFirstStageAccepted(): void {
    if (!this.isAborted) this.call.accept();
  }

  onForegroundReturned(): void {
    if (--this.foregroundCount > 0 || this.isAborted || this.call.hasReturned) return;
    this.call.return();
    this.environment.transaction?.release();
  }

  onStageCallEnded(observer: StageObserver, outcome: Outcome, isCallerError: boolean): void {
    if (isCallerError && outcome.status === 'failed') {
      if (observer.isForeground) this.failCaller(observer, outcome);
      else this.propagateStageError(observer, outcome);
    } else {
      this.recordOutcome(outcome);
      // A foreground call that was dropped has not returned. Its caller learns that from the outcome.
      this.isAborted ||= observer.isForeground;
    }
    observer.stage.onCallEnded();
    this.release();
  }

  /** The `result` of a send has room for one error. Any other is reported as it would be without a sender. */
  reportUnhandledError(source: StageObserver, error: unknown): void {
    const { observer } = this.call;
    const failure = createFailedOutcome(error);
    if (
      observer.onUnhandledError !== undefined &&
      !this.hasEnded &&
      getRank(this.outcome) < getRank(failure)
    ) {
      this.outcome = failure;
      return observer.onUnhandledError(error);
    }
    source.call.environment.taskGroup.markFailed?.();
    this.chain.identity.flow.reportUnhandled(error);
  }

  /** `setPriority` goes to the last node that has reported the input, and must reach every stage. */
  private claimPriorityChanges(): void {
    if (!this.hasEnded) this.environment.request?.onQueued(this.call, this.chain);
  }

  private openStageCall(observer: StageObserver, input: unknown, callObserver: CallObserver): Call {
    this.openCount++;
    if (observer.isForeground) this.foregroundCount++;
    observer.node = this.stageCalls.push(observer);
    return (observer.call = new Call(input, callObserver));
  }

  private createStageEnvironment(
    source: StageObserver,
    emission: Emission | undefined,
    isForeground: boolean,
  ): CallEnvironment {
    const environment = source.call.environment.copy();
    const origin = getOutputOrigin(emission);
    if (origin === undefined) {
      const prefix = emission?.outputIdPrefix ?? environment.id;
      environment.id = prefix && `${prefix}/${source.outputCount++}`;
    } else {
      environment.meta = origin.meta;
      environment.parent = origin.getProvenance();
      environment.id = `${environment.parent.id}/${origin.sendCount++}`;
    }
    environment.taskGroup = this.environment.taskGroup;
    environment.priority = this.priority;
    if (isForeground) return environment;
    const { sender } = environment;
    environment.transaction = undefined;
    environment.sender = sender && { isWaiting: false, run: sender.run };
    return environment;
  }

  private recordOutcome(outcome: Outcome): void {
    if (getRank(outcome) > getRank(this.outcome)) this.outcome = outcome;
  }

  /** The caller receives the error. The other foreground calls are cancelled, and branches that have started finish. */
  private failCaller(observer: StageObserver, failure: Outcome): void {
    if (this.isAborted && this.outcome.status === 'failed') {
      if (failure.error !== this.outcome.error && !failure.isErrorDelivered) printError(failure.error);
      return;
    }
    this.outcome = failure;
    if (observer.failedInput !== undefined) this.call.observer.failedInput = observer.failedInput;
    this.cancelStageCalls(
      this.stageCalls.toArray().filter(({ isForeground }) => isForeground),
      new CancelledError('chainNodes: a stage has failed', { cause: failure.error }),
    );
  }

  private cancelStageCalls(observers: readonly StageObserver[], reason: unknown): void {
    this.isAborted = true;
    // First, because cancelling one call can resume another.
    for (const observer of observers) observer.isCancelled = true;
    for (const { stage, call } of observers) stage.cancel(call, reason);
  }

  /** A stage after a fork has no caller. As in a pipe, its error ends the flow, unless there is a handler or a sender. */
  private propagateStageError(source: StageObserver, failure: Outcome): void {
    const { call, failedInput } = source;
    const { errorBoundary, flow, request, sender } = call.environment;
    // A failure that it shares with other inputs is logged once, but each of them goes to its handler.
    const isReported = failure.isErrorDelivered && errorBoundary === undefined;
    failure.isErrorDelivered = true;
    request?.onBranchFailed();
    if (isReported || (errorBoundary ?? sender) === undefined) {
      if (!isReported) flow.fail(failure.error);
      return this.recordOutcome(failure);
    }
    const environment = call.environment.copy();
    environment.meta = call.getHandlerMeta(failure);
    const observer = createCallObserver(environment, undefined, (outcome) => {
      this.recordOutcome(outcome);
      this.release();
    });
    observer.failedInput = failedInput;
    observer.onUnhandledError = source.onUnhandledError.bind(source);
    this.retain();
    propagateAsBranchError(
      this.chain.identity,
      { input: call.input, arrivalIndex: this.call.arrivalIndex, observer },
      flow.asyncContext,
      failure.error,
    );
  }
}

/** Observes the call of one stage. */
class StageObserver implements CallObserver {
  readonly sink: Sink = this;
  readonly upstream: UpstreamStages;
  call!: Call;
  node: QueueNode<StageObserver> | undefined = undefined;
  failedInput: FailedInput | undefined = undefined;
  outputCount = 0;
  isCancelled = false;

  /** `isForeground`: the input of the chain does not return before this call. It is cleared when this call returns. */
  constructor(
    protected readonly chainCall: ChainCall,
    readonly stage: Stage,
    readonly environment: CallEnvironment,
    public isForeground: boolean,
  ) {
    this.upstream = stage.upstream;
  }

  get taskGroup(): Sink['taskGroup'] {
    return this.chainCall;
  }

  get aggregationKey(): object {
    const { observer } = this.chainCall.call;
    return observer.aggregationKey ?? observer;
  }

  onOutput(value: unknown): void {
    this.chainCall.forwardOutput(this, value);
  }

  onAccepted(): void {
    this.chainCall.onFirstStageAccepted();
  }

  onReturned(): void {
    if (!this.isForeground) return;
    this.isForeground = false;
    this.chainCall.onForegroundReturned();
  }

  onEnded(outcome: Outcome, isCallerError: boolean): void {
    this.node!.remove();
    this.chainCall.onStageCallEnded(this, outcome, isCallerError);
  }

  onUnhandledError(error: unknown): void {
    this.chainCall.reportUnhandledError(this, error);
  }
}

/** Observes a call of a later stage. The run whose output is its input waits for it, which deadlock detection must see. */
class PausingStageObserver extends StageObserver implements RunObserver {
  waitingRun: Run | undefined = undefined;

  override onAccepted(): void {
    this.waitingRun = undefined;
    this.stage.onCallAccepted();
  }

  cancelSend(reason: unknown): void {
    this.stage.cancel(this.call, reason);
  }
}
