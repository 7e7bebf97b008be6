import type { AsyncContext } from '../util/async-context.ts';
import { appendItem, type ListItem } from '../util/intrusive-list.ts';
import { noop } from '../util/noop.ts';
import { Queue, type QueueNode } from '../util/queue.ts';
import type { ErrorBoundary, OpenTransaction } from './call-environment.ts';
import type { Call, CallObserver, Cancellable } from './call.ts';
import type { Context } from './context.ts';
import type { AnyHandler, AnyStep, Definition, NodeIdentity } from './definition.ts';
import { runDisposers } from './disposal.ts';
import { getCurrentEmission, swapEmission, type DemandGraphNode, type Emission } from './emission.ts';
import { reportSecondaryError } from './error-propagation.ts';
import type { Flow } from './flow.ts';
import type { EndWait } from './limited-run.ts';
import type { Meta } from './meta.ts';
import {
  invokeAndAwait,
  observePromise,
  observeResult,
  type Closable,
  type Continuation,
  type ResultObserver,
} from './observe-result.ts';
import { markAsOrphan, type OrphanCounter } from './orphans.ts';
import {
  COMPLETED,
  createDroppedOutcome,
  createFailedOutcome,
  createRecoveredOutcome,
  type Outcome,
} from './outcome.ts';
import type { Position, Provenance } from './provenance.ts';
import { ResultSubscriber } from './result-subscriber.ts';
import { RunContext } from './run-context.ts';
import type { Sink } from './sink.ts';

export type AbortListener = (reason: unknown) => void;

/** Executes a run's work, and eventually calls its `resolve` or `fail`. */
export type RunFunction = (run: Run) => void;

/** A step's result that takes over its run: `runFunction` will resolve or fail it. For nodes built on other nodes. */
export class RunDelegate {
  constructor(readonly runFunction: RunFunction) {}
}

/** The node's side of a run. */
export interface RunOwner {
  readonly identity: NodeIdentity;
  readonly position: Position;
  /** The run whose work this owner's runs do, where `environment.sender` does not lead to it. */
  readonly parentRun?: Run | undefined;
  onRunSends?(run: Run): void;
  /** Routes the error. Returns whether it has started a handler on `run`. */
  onRunFailed?(run: Run, error: unknown): boolean;
  onRunEnded(run: Run): void;
  /**
   * The run is blocked on a node of its flow, on a separate flow, or without a `target` on the receiver of an output.
   */
  beginWait?(target: Definition | Flow | undefined): EndWait | undefined;
  /** The work and clean-up of `run` have ended, and the next node has not accepted its output yet. */
  onWorkEnded?(run: Run): void;
  /** The delay before a retry begins, and `run` may release its slot. */
  suspendRun?(run: Run): void;
  /** A retry is due. Returns true if the owner has queued it, and will start `run` again through its pool. */
  requeueRun?(run: Run): boolean;
}

/** The executor of an active run: a pool worker, or the unpooled executor. */
export interface Executor {
  readonly continuation?: Continuation | undefined;
  /** Must lead to a synchronous `run.deliverPendingOutput()`. */
  deliver(run: Run): void;
  releaseSlot(run: Run): void;
}

/** The observer of an input that a run has sent to a node, or has passed to the node that is its body. */
export interface RunObserver extends CallObserver {
  /** That run, while it is waiting for the input. */
  readonly waitingRun: Run | undefined;
  /** Rejects what the run awaits and cancels the input. Only a `send` has it. */
  cancelSend?(reason: unknown): void;
}

/**
 * Working → Disposing: the step or a handler has ended. Disposing → Working: a handler starts.
 * Disposing → Delivering: clean-up is done. Delivering → Ended: the next node has accepted every output, or the run is aborted.
 */
const enum RunState {
  Working,
  Disposing,
  Delivering,
  Ended,
}

/** The state that most runs never need. */
interface RunResources {
  abortListeners?: Queue<AbortListener>;
  disposers?: (() => unknown)[] | undefined;
  /** The emissions of a step's own source, which are paused for as long as the run is. */
  pausedSources?: Pick<Emission, 'resume'>[] | undefined;
  reference?: { run: Run | undefined };
  /** Set while an abort deadline waits for the run. */
  onAbortedRunEnded?: (() => void) | undefined;
  /** Set once the run has been abandoned. */
  removeOrphan?: () => void;
}

/**
 * One execution of user code. It keeps its executor's slot until it has ended: see {@link RunState}.
 * A step can change its stores with `enterWith`, so each method that reports a result re-enters `asyncContext`.
 */
export class Run implements ListItem<Run>, ResultObserver, Emission, Cancellable {
  previous: Run | undefined = undefined;
  next: Run | undefined = undefined;
  readonly flow: Flow;
  errorBoundary: ErrorBoundary | undefined;
  transaction: OpenTransaction | undefined;
  attempt = 1;
  failureCount = 0;
  sendCount = 0;
  outcome = COMPLETED;
  cancellation: Outcome | undefined = undefined;
  provenance: Provenance | undefined = undefined;
  executor: Executor | undefined = undefined;
  orphans: OrphanCounter | undefined = undefined;
  /** True if the run completes in a promise callback, so that no caller is on the stack. */
  isAsyncCompletion = false;
  private state = RunState.Working;
  private cachedContext: Context | undefined = undefined;
  private pauseCount = 0;
  private activeSource: Closable | undefined = undefined;
  /** The output that is being delivered. A closure or an envelope would cost an allocation per output. */
  private pendingOutput: unknown = undefined;
  private resources: RunResources | undefined = undefined;

  constructor(
    readonly owner: RunOwner,
    readonly call: Call,
    readonly input: unknown,
    public sink: Sink,
    public asyncContext: AsyncContext,
    public meta: Readonly<Meta>,
    environment = call.environment,
  ) {
    this.flow = environment.flow;
    this.errorBoundary = environment.errorBoundary;
    this.transaction = environment.transaction;
  }

  // In the constructor, this allocation would keep V8 from initializing the run in one piece.
  get ctx(): Context {
    return (this.cachedContext ??= new RunContext(this));
  }

  get producer(): DemandGraphNode {
    return this.flow.producer;
  }

  get emittingRun(): Run {
    return this;
  }

  get parentRun(): Run | undefined {
    return this.owner.parentRun ?? this.call.environment.sender?.run;
  }

  get isWorking(): boolean {
    return this.state === RunState.Working;
  }

  get hasEnded(): boolean {
    return this.state === RunState.Ended || this.resources?.removeOrphan !== undefined;
  }

  /** Whether the step's result is an Observable that has been subscribed. */
  get isObserving(): boolean {
    return this.activeSource instanceof ResultSubscriber;
  }

  getProvenance(): Provenance {
    const { identity, position } = this.owner;
    return (this.provenance ??= {
      id: (position.inputId ?? identity.getCallId(this.call)) + position.idSuffix,
      inputId: this.call.environment.inputId,
      node: identity.definition.name,
      invocation: position.invocation,
      arrival: this.call.arrivalIndex,
      partition: position.partition,
      offset: position.offset,
      attempt: this.attempt,
      parent: this.call.environment.parent,
    });
  }

  /** A reference that is cleared when the run ends, for objects that outlive it and must not retain its input. */
  getReference(): { readonly run: Run | undefined } {
    return ((this.resources ??= {}).reference ??= { run: this });
  }

  /** Tells the nodes whose slot this run occupies that it is passing an input to a node, and so may wait for it. */
  reportSend(): void {
    this.owner.onRunSends?.(this);
    this.owner.parentRun?.reportSend();
  }

  start(runFunction: RunFunction): void {
    if (this.cancellation === undefined) this.asyncContext.run(runFunction, this);
    else this.resolve(undefined);
  }

  invokeStep(step: AnyStep): void {
    let result: unknown;
    try {
      result = step(this.input, this.ctx);
    } catch (error) {
      return this.fail(error);
    }
    if (result instanceof Promise) observePromise(result, this);
    else if (result instanceof RunDelegate) result.runFunction(this);
    else observeResult(result, this);
  }

  invokeHandler(handler: AnyHandler, error: unknown): true {
    this.state = RunState.Working;
    this.activeSource = undefined;
    this.isAsyncCompletion = false;
    this.start(() => this.invokeStep((input, ctx) => handler(error, input, ctx)));
    return true;
  }

  /** Like {@link invokeHandler}, but the handler's result replaces the run's own outputs. */
  invokeFallback(handler: AnyHandler, error: unknown): true {
    this.outcome = createRecoveredOutcome(error);
    this.discardOutputs();
    return this.invokeHandler(handler, error);
  }

  onSuspend(): Continuation | undefined {
    this.flow.suspensionCount++;
    return this.executor?.continuation;
  }

  onResume(isPromise: boolean): Promise<void> | undefined {
    this.isAsyncCompletion = isPromise;
    const pendingYield = this.flow.timeSlicer.getPendingYield(isPromise);
    if (pendingYield === undefined || isPromise) return pendingYield;
    // An Observable's outputs have been emitted, so its work must not time out during the yield.
    this.pause();
    return void pendingYield.then(this.resume.bind(this));
  }

  emit(value: unknown): void {
    if (value === undefined) return;
    const source = getCurrentEmission();
    this.pendingOutput = value;
    this.asyncContext.run(Run.emitPendingOutput, this);
    if (this.pauseCount === 0 || source === undefined || !this.producer.tryAddEdge(source)) return;
    source.pause();
    const resources = (this.resources ??= {});
    const endWait = this.owner.beginWait?.(undefined);
    const pausedSource = endWait ? { resume: () => endWait(() => source.resume()) } : source;
    resources.pausedSources = appendItem(resources.pausedSources, pausedSource);
  }

  /** Forwards an output whose producer has set the current emission. */
  onOutput(value: unknown): void {
    this.pendingOutput = value;
    this.forwardPendingOutput();
  }

  deliverPendingOutput(): void {
    const value = this.pendingOutput;
    this.pendingOutput = undefined;
    this.sink.onOutput(value);
  }

  discardOutputs(): void {
    this.sink.discardOutputs?.();
  }

  resolve(value: unknown): void {
    this.state = RunState.Disposing;
    this.pendingOutput = value;
    this.asyncContext.run(Run.finishWork, this);
  }

  fail(error: unknown): void {
    if (this.cancellation !== undefined) return this.resolve(undefined);
    this.state = RunState.Disposing;
    this.outcome = createFailedOutcome(error);
    this.outcome.run = this;
    this.failureCount++;
    this.transaction?.onRunError(error);
    this.asyncContext.run(() => this.owner.onRunFailed?.(this, error) || this.dispose(), undefined);
  }

  abort(reason: unknown): void {
    if (this.state === RunState.Ended) return;
    if (this.cancellation === undefined) {
      this.cancellation = createDroppedOutcome(reason);
      this.asyncContext.run(() => this.signalAbort(reason), undefined);
    }
    const collector = this.flow.abortCollector;
    if (collector !== undefined && !this.hasEnded)
      (this.resources ??= {}).onAbortedRunEnded ??= collector.addRun(this);
  }

  /** Reports an aborted run to its owner as ended, although it is still executing. */
  abandon(): void {
    (this.resources ??= {}).removeOrphan = markAsOrphan(this, true);
    if (this.isWorking) this.outcome = this.cancellation!;
    this.releaseResources();
    this.reportEnd();
  }

  addAbortListener(listener: AbortListener): QueueNode<AbortListener> | undefined {
    if (this.cancellation === undefined)
      return ((this.resources ??= {}).abortListeners ??= new Queue()).push(listener);
    listener(this.cancellation.error);
    return undefined;
  }

  setActiveSource(source: Closable): void {
    if (this.cancellation === undefined) this.activeSource = source;
    else source.close();
  }

  addDisposer(disposer: () => unknown): void {
    if (this.state >= RunState.Delivering)
      return invokeAndAwait(disposer, noop, (error) => reportSecondaryError(this, error));
    const resources = (this.resources ??= {});
    resources.disposers = appendItem(resources.disposers, disposer);
  }

  pause(): void {
    this.pauseCount++;
  }

  resume(): void {
    if (--this.pauseCount > 0) return;
    this.resumeSources();
    if (this.pauseCount === 0 && this.state === RunState.Delivering) this.end();
  }

  private static finishWork(this: void, run: Run): void {
    if (run.cancellation !== undefined) run.outcome = run.cancellation;
    if (run.pendingOutput !== undefined) Run.emitPendingOutput(run);
    if (run.resources !== undefined || run.pauseCount > 0) return run.dispose();
    run.state = RunState.Ended;
    run.reportEnd();
  }

  private static emitPendingOutput(this: void, run: Run): void {
    const outerEmission = swapEmission(run);
    try {
      run.forwardPendingOutput();
    } finally {
      swapEmission(outerEmission);
    }
  }

  private forwardPendingOutput(): void {
    if (this.cancellation !== undefined) this.pendingOutput = undefined;
    else if (this.executor === undefined) this.deliverPendingOutput();
    else this.executor.deliver(this);
  }

  // After the step has ended its signal is not aborted, because its result may still be in use.
  private signalAbort(reason: unknown): void {
    if (this.state === RunState.Delivering) this.end();
    else if (this.state === RunState.Working) {
      for (let listener; (listener = this.resources?.abortListeners?.shift());) listener(reason);
      this.activeSource?.close();
    }
  }

  private resumeSources(): void {
    this.resources?.pausedSources?.splice(0).forEach((source) => source.resume());
  }

  private dispose(): void {
    const disposers = this.resources?.disposers;
    if (disposers !== undefined) return runDisposers(this, disposers, this.onDisposed.bind(this));
    this.state = RunState.Delivering;
    if (this.pauseCount === 0 || this.cancellation !== undefined) return this.end();
    this.isAsyncCompletion = false;
    this.owner.onWorkEnded?.(this);
  }

  private onDisposed(errors: unknown[]): void {
    this.resources!.disposers = undefined;
    // A run fails once. Each further error is reported separately, so that none hides another.
    const mustFail = errors.length > 0 && this.failureCount === 0 && this.cancellation === undefined;
    for (const error of errors.slice(mustFail ? 1 : 0)) reportSecondaryError(this, error);
    if (mustFail) this.fail(errors[0]);
    else this.asyncContext.run(() => this.dispose(), undefined);
  }

  private end(): void {
    this.state = RunState.Ended;
    const { resources } = this;
    if (resources?.removeOrphan !== undefined) return resources.removeOrphan();
    this.releaseResources();
    this.reportEnd();
    resources?.onAbortedRunEnded?.();
  }

  private releaseResources(): void {
    if (this.resources?.reference !== undefined) this.resources.reference.run = undefined;
    this.resumeSources();
  }

  private reportEnd(): void {
    const { executor } = this;
    this.executor = undefined;
    this.owner.onRunEnded(this);
    if (executor !== undefined) executor.releaseSlot(this);
  }
}
