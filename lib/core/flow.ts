import type { MonoTypeOperatorFunction } from 'rxjs';
import { captureAsyncContext } from '../util/async-context.ts';
import { IntrusiveList } from '../util/intrusive-list.ts';
import { TimeSlicer } from '../util/time-slicer.ts';
import { CallEnvironment } from './call-environment.ts';
import type { Call } from './call.ts';
import { NodeIdentity, type AnyHandler, type Definition, type NodeInstance } from './definition.ts';
import { DemandGraphNode, type BufferedOutput } from './emission.ts';
import { FlowClosedError, printError, UnhandledErrors } from './errors.ts';
import { COMPLETED, createDroppedOutcome, createFailedOutcome, TRUNCATED, type Outcome } from './outcome.ts';
import type { Run } from './run.ts';
import type { PipeLink, PullState } from './source-link.ts';
import { TaskGroup } from './task-group.ts';

const MAX_KEPT_ERRORS = 5;

// The values of a WeakMap are promoted to the old generation, which triples the cost of a short flow.
const MAX_STRONG_REFERENCES = 32;

/** The adapter between a flow and its user: a subscription, or `start`. */
export interface FlowOwner {
  readonly errorLog?: AnyHandler | undefined;
  /** The flow takes no more input. */
  onClosed(): void;
  /** Everything has settled. Not called after a stop. */
  onDrained(outcome: Outcome): void;
}

/** Collects the runs that one abort leaves executing. */
export interface AbortCollector {
  /** Returns the function to call when `run` has ended. */
  addRun(run: Run): () => void;
}

/** The root of the lifetime tree: one subscription to a node, or one `start`. It owns the state of every node in it. */
export class Flow extends TaskGroup implements PipeLink {
  readonly environment: CallEnvironment = new CallEnvironment(this);
  readonly asyncContext = captureAsyncContext();
  readonly producer = new DemandGraphNode();
  readonly timeSlicer = new TimeSlicer();
  readonly unpooledRuns = new IntrusiveList<Run>();
  /** The error that the flow will end with. Piped inputs that have not started by now never will. */
  failure: Outcome | undefined = undefined;
  /** Set once nothing more may start or be emitted. */
  abortState: { readonly reason: unknown } | undefined = undefined;
  /** Set during an abort whose runs have a deadline. */
  abortCollector: AbortCollector | undefined = undefined;
  /** Set once a run waits for a queued call. It must be told when any call ends. */
  deadlockDetector: { unwatch(call: Call): void } | undefined = undefined;
  /** Whether it has ended or been stopped, so that nobody waits for its work. */
  isStopped = false;
  /** Whether `owner.onDrained` has been called. Background children can keep it running after that. */
  isDrained = false;
  /** How many promises its work has waited for. Work that retains more memory meanwhile counts as several. */
  suspensionCount = 0;
  /** The node that was piped or started. */
  rootInstance: NodeInstance | undefined = undefined;
  downstream: PipeLink | undefined = undefined;
  pullState: PullState | undefined = undefined;
  /** Applied to the source of a pipe. A node can set it while it handles `START_SENTINEL`. */
  sourceOperator: MonoTypeOperatorFunction<unknown> | undefined = undefined;
  /** Set if its outputs get ids from a checkpoint. A node calls it for each output that it buffers. */
  captureOutput: ((value: unknown) => BufferedOutput) | undefined = undefined;
  /** Set when it closes. It is `TRUNCATED` if a stop or a failure closed it before its source ended. */
  private sourceOutcome: Outcome | undefined = undefined;
  private closeListeners: ((sourceOutcome: Outcome) => void)[] | undefined = undefined;
  private finalizers: (() => void)[] | undefined = undefined;
  private unhandledCount = 0;
  private readonly unhandledErrors: unknown[] = [];
  private readonly instances = new Map<Definition, NodeInstance>();
  /** A step that builds a node creates a new definition each time, so the number of instances is unbounded. */
  private weakInstances: WeakMap<Definition, NodeInstance> | undefined = undefined;

  /** `sendFromRun` implements `ctx.send`. It is injected because it is built on runs. */
  constructor(
    readonly owner: FlowOwner,
    readonly sendFromRun: (run: Run, node: unknown, input: unknown) => Promise<unknown>,
  ) {
    super();
  }

  get isClosed(): boolean {
    return this.sourceOutcome !== undefined;
  }

  /** Whether it was closed by the completion of its source or by a drain. */
  get hasSourceCompleted(): boolean {
    return this.sourceOutcome === COMPLETED;
  }

  getInstance(definition: Definition): NodeInstance {
    let instance = this.instances.get(definition) ?? this.weakInstances?.get(definition);
    if (instance === undefined) {
      instance = definition.instantiate(new NodeIdentity(definition, this));
      const isStrong = this.instances.size < MAX_STRONG_REFERENCES;
      (isStrong ? this.instances : (this.weakInstances ??= new WeakMap())).set(definition, instance);
      this.rootInstance ??= instance;
      if (definition.scheduler !== undefined) this.timeSlicer.hasScheduler = true;
    }
    return instance;
  }

  submit(definition: Definition, call: Call): void {
    if (this.abortState === undefined) this.getInstance(definition).submit(call);
    else call.end(createDroppedOutcome(this.abortState.reason));
  }

  override release(): void {
    super.release();
    if (this.childCount === 0 && this.backgroundCount > 0 && this.isClosed && !this.isStopped)
      this.notifyDrained();
  }

  /** Calls `listener` when the flow stops taking input. */
  addCloseListener(listener: (sourceOutcome: Outcome) => void): void {
    (this.closeListeners ??= []).push(listener);
  }

  /** Calls `finalizer` when everything has drained, unless the flow is stopped. It may retain the flow. */
  addFinalizer(finalizer: () => void): void {
    (this.finalizers ??= []).push(finalizer);
  }

  /** Like {@link addFinalizer}, but `teardown` is also called, and not waited for, if the flow is aborted first. */
  addTeardown(teardown: () => void): void {
    let isPending = true;
    const runOnce = (): void => {
      if (!isPending) return;
      isPending = false;
      teardown();
    };
    this.track({ stop: runOnce });
    this.addFinalizer(runOnce);
  }

  reportUnhandled(error: unknown): void {
    printError(error);
    this.unhandledCount++;
    if (this.unhandledErrors.length < MAX_KEPT_ERRORS) this.unhandledErrors.push(error);
  }

  /** A sender has taken a reported error from its `result` after all. */
  retractUnhandled(error: unknown): void {
    const index = this.unhandledErrors.indexOf(error);
    if (index >= 0) this.unhandledErrors.splice(index, 1);
    this.unhandledCount--;
  }

  /** Takes no more input, and ends with `sourceOutcome` when the accepted work has drained. */
  close(sourceOutcome = COMPLETED): void {
    if (this.isClosed) return;
    this.sourceOutcome = sourceOutcome;
    this.retain();
    this.owner.onClosed();
    this.closeListeners?.forEach((listener) => listener(sourceOutcome));
    this.release();
  }

  /** Lets the work that has started drain, and then ends with `error`. */
  fail(error: unknown): void {
    if (this.failure === undefined ? this.isDrained : error !== this.failure.error) printError(error);
    this.failure ??= createFailedOutcome(error);
    if (this.sourceOutcome?.status === 'failed') {
      printError(this.sourceOutcome.error);
      this.sourceOutcome = TRUNCATED;
    }
    this.close(TRUNCATED);
  }

  /** Aborts the running work and drops the waiting work. */
  abort(reason: unknown): void {
    this.abortState ??= { reason };
    this.retain();
    this.cancel(this.abortState.reason);
    for (const run of this.unpooledRuns.toArray()) run.abort(this.abortState.reason);
    this.release();
  }

  stop(message = 'the flow was stopped'): void {
    if (this.isStopped) return;
    this.isStopped = true;
    this.close(TRUNCATED);
    this.abort(new FlowClosedError(message));
    this.producer.disconnect();
  }

  /** How the stream should end. A job that lost records never reports success. */
  getFinalOutcome(): Outcome {
    const { failure, sourceOutcome = COMPLETED, unhandledCount, unhandledErrors } = this;
    if (failure !== undefined || sourceOutcome.status === 'failed' || unhandledCount === 0)
      return failure ?? sourceOutcome;
    return createFailedOutcome(new UnhandledErrors(unhandledCount, unhandledErrors));
  }

  protected override onSettled(): void {
    if (!this.isClosed || this.isStopped) return;
    const finalizer = this.finalizers?.pop();
    if (finalizer !== undefined) {
      this.retain();
      finalizer();
      return this.release();
    }
    this.isStopped = true;
    this.producer.disconnect();
    this.notifyDrained();
  }

  private notifyDrained(): void {
    if (this.isDrained) return;
    this.isDrained = true;
    // The last call to end may be one that a step has sent with stores of its own.
    this.asyncContext.run((outcome) => this.owner.onDrained(outcome), this.getFinalOutcome());
  }
}
