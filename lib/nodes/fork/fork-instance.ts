import { Call, CallState, type CallObserver } from '../../core/call.ts';
import type { NodeIdentity, NodeInstance } from '../../core/definition.ts';
import type { Emission } from '../../core/emission.ts';
import { propagateError } from '../../core/error-propagation.ts';
import { QueueFullError, SlotTimeoutError } from '../../core/errors.ts';
import type { Meta } from '../../core/meta.ts';
import { createDroppedOutcome, createFailedOutcome, type Outcome } from '../../core/outcome.ts';
import { DEFAULT_POSITION } from '../../core/provenance.ts';
import { Run, type RunOwner } from '../../core/run.ts';
import type { Stoppable } from '../../core/task-group.ts';
import { startUnpooledRun } from '../../core/unpooled-run.ts';
import { watchForDeadlock } from '../../policies/deadlock-detector.ts';
import { createAbandonedSlotError } from '../../policies/retained-slots.ts';
import { DeadlineQueue } from '../../scheduling/deadline-queue.ts';
import { DEFAULT_WINDOW, ReorderBuffer, type ReorderOwner } from '../../scheduling/reorder-buffer.ts';
import { WorkerPool, type PoolSettings, type TaskSource } from '../../scheduling/worker-pool.ts';
import { captureAsyncContext } from '../../util/async-context.ts';
import type { QueueNode } from '../../util/queue.ts';
import { RingBuffer } from '../../util/ring-buffer.ts';
import { Trampoline } from '../../util/trampoline.ts';
import { getInputMeta } from '../common-options.ts';
import { createOrderedPriorityError, type ForkOptions } from './fork-options.ts';
import { ForkQueue } from './fork-queue.ts';
import { ForkWaitModel } from './fork-wait-model.ts';
import { KeyPolicy, needsKeyPolicy, type KeyPolicyHost } from './key-policy.ts';
import {
  createRecordState,
  getRecordState,
  RetryStage,
  validateKey,
  validatePriority,
} from './record-state.ts';

/**
 * A fork in one flow. An input passes through up to four stages, each in arrival order:
 *
 * 1. `values`: a piped input that needs no acknowledgement is only its value. It starts from here if its key is free.
 * 2. `queue.queuedCalls`: a call that waits for a slot or its key. These are older than all `values`.
 * 3. `queue.readyCalls`: a call that has a slot and has returned. It starts later, off the stack of its caller.
 * 4. A run on a worker of the pool.
 *
 * A retry that has released its slot passes through stages 2 to 4 again.
 */
export class ForkInstance implements NodeInstance, TaskSource, RunOwner, ReorderOwner<Call>, KeyPolicyHost {
  readonly position = DEFAULT_POSITION;
  private readonly onCapacity = this.assignAndDispatch.bind(this);
  private readonly assignment = new Trampoline(this.assignNext.bind(this));
  private readonly values = new RingBuffer<unknown>();
  /** For each of `values`, its key and its metadata, if the fork has those options. */
  private readonly valueStates = new RingBuffer<unknown>();
  private readonly queue: ForkQueue;
  private readonly keyPolicy: KeyPolicy | undefined;
  private readonly pool: WorkerPool;
  private readonly reorderBuffer: ReorderBuffer<Call> | undefined;
  private readonly deadlines: DeadlineQueue<Call> | undefined;
  private readonly maxQueued: number;
  /** Whether an option needs a call for each input when it arrives. */
  private needsCalls: boolean;
  private readonly needsRecordState: boolean;
  private readonly window: number;
  private valueObserver: CallObserver | undefined = undefined;
  /** The emission of the last of `values`, until there is a slot for that value. */
  private pausedEmission: Emission | undefined = undefined;
  /** A fork whose runs never send is in no cycle, so its calls are not checked for deadlocks. */
  waitModel: ForkWaitModel | undefined = undefined;
  private openCallCount = 0;
  private tracking: QueueNode<Stoppable> | undefined = undefined;

  constructor(
    readonly identity: NodeIdentity,
    private readonly options: ForkOptions<unknown, unknown>,
    private readonly settings: PoolSettings,
  ) {
    const { perKey = {}, output, maxWaitMs = 0, maxQueued = Infinity, window = DEFAULT_WINDOW } = options;
    const { instrumentation, scheduler } = settings;
    this.queue = new ForkQueue(this, options, scheduler, this.onCapacity);
    this.keyPolicy = needsKeyPolicy(perKey)
      ? new KeyPolicy(this, this.queue, options, instrumentation)
      : undefined;
    this.pool = new WorkerPool(identity.flow, this, settings);
    this.reorderBuffer = output === 'ordered' ? new ReorderBuffer(this, window) : undefined;
    this.deadlines =
      maxWaitMs > 0 && maxWaitMs < Infinity
        ? new DeadlineQueue(maxWaitMs, this.expire.bind(this), scheduler)
        : undefined;
    this.maxQueued = maxQueued;
    const needsCallState = this.deadlines !== undefined || options.asyncContext === 'sender';
    this.window = window;
    this.needsCalls =
      needsCallState || options.retry?.releaseSlot === true || (this.keyPolicy ?? perKey.rate) !== undefined;
    this.needsRecordState = needsCallState || (options.meta ?? options.key) !== undefined;
    // With ordered output, calls that have left the queue wait too, and `onRunSends` cannot list those.
    if (output === 'ordered') this.onRunSends();
    if (output === 'ordered' && options.perKey?.rate !== undefined)
      this.queue.keyLimiter!.isEligible = ({ call }) => this.reorderBuffer!.isInWindow(call.arrivalIndex);
    if (options.priority !== undefined) this.enablePriorities();
  }

  // An older record that waits for its key's rate, or for a retry, needs a slot that paused runs would never release.
  get canPauseRuns(): boolean {
    return (
      this.queue.suspendedCount === 0 &&
      (this.options.perKey?.rate === undefined || this.queue.queuedCalls.size === 0)
    );
  }

  get hasWaitingTasks(): boolean {
    return this.queue.readyCalls.size > 0 || this.values.size > 0;
  }

  trySubmitValue(input: unknown, observer: CallObserver, emission: Emission | undefined): boolean {
    const { queue, needsRecordState } = this;
    const { instrumentation } = this.settings;
    if (this.needsCalls || (queue.retainedSlots ?? this.pausedEmission) !== undefined) return false;
    if (emission !== undefined && (needsRecordState || queue.queuedCalls.size > 0)) return false;
    if (this.values.size + queue.queuedCalls.size >= this.maxQueued || instrumentation?.needsCalls)
      return false;
    this.valueObserver = observer;
    if (!needsRecordState) this.pushValue(input);
    else if (!this.pushValueWithState(input)) return true;
    if (
      emission !== undefined &&
      !this.hasSlotForLastValue() &&
      this.identity.flow.producer.tryAddEdge(emission)
    ) {
      this.pausedEmission = emission;
      emission.pause();
    }
    instrumentation?.onValueQueued();
    this.pool.scheduleDispatch();
    return true;
  }

  submit(call: Call): void {
    const environment = call.observer.hasEnvironment === false ? undefined : call.environment;
    const priority = environment?.priority;
    environment?.request?.onQueued(call, this);
    this.openCall(call);
    const needsState = this.needsRecordState || this.queue.queuedCalls.isRanked || priority !== undefined;
    if (needsState && !this.evaluateOptions(call, priority)) return this.assignAndDispatch();
    call.cancellable = this;
    this.queue.push(call);
    this.settings.instrumentation?.onQueued(this.identity, call, 1);
    if (this.keyPolicy !== undefined && this.queue.isQueued(call))
      this.keyPolicy.onQueued(getRecordState(call)!);
    this.assignAndDispatch();
    if (this.waitModel !== undefined && this.queue.isQueued(call)) watchForDeadlock(call, this.waitModel);
  }

  rejectInput(call: Call, error: unknown): void {
    this.openCall(call);
    createRecordState(call);
    this.failUnstartedCall(call, error, true);
    // `openCall` may have moved values to the queue.
    this.assignAndDispatch();
  }

  prepareNext(): boolean {
    const { readyCalls, retainedSlots, occupiedCount } = this.queue;
    if (readyCalls.size === 0 && !this.prepareValue()) return false;
    return (
      retainedSlots === undefined ||
      this.pool.ensureCapacity(occupiedCount - readyCalls.size, this.onCapacity)
    );
  }

  peekInput(): unknown {
    return this.queue.readyCalls.size > 0 ? this.queue.findNextCall().input : this.values.get(0);
  }

  takeNext(): Run {
    if (this.queue.readyCalls.size > 0) return this.takeCall(this.queue.findNextCall());
    this.queue.occupiedCount++;
    return this.createRun(this, this.shiftValue(CallState.Returned));
  }

  onRunFailed(run: Run, error: unknown): boolean {
    const { onError } = this.options;
    const state = this.keyPolicy && getRecordState(run.call);
    run.call.environment.request?.onBranchFailed();
    if (state !== undefined) this.keyPolicy!.recordFailure(state, error);
    const hasHandler =
      onError !== undefined && run.failureCount === 1
        ? run.invokeFallback(onError, error)
        : propagateError(run, error);
    if (state !== undefined) this.keyPolicy!.applyFailure(state);
    return hasHandler;
  }

  onRunEnded(run: Run): void {
    const { call } = run;
    const isPlain = call.nodeState === undefined && run.orphans === undefined;
    if (isPlain) this.queue.occupiedCount--;
    else this.releaseRun(run);
    this.settings.instrumentation?.onEnded(run);
    this.closeCall(call, run.outcome);
    if (this.queue.queuedCalls.size + this.queue.suspendedCount > 0 || run.orphans !== undefined)
      this.assignSlots();
    else if (this.pausedEmission !== undefined) this.resumeEmission();
  }

  suspendRun(run: Run): void {
    if (this.queue.suspendedCount < this.window) this.releaseSlotOfRun(run, RetryStage.Delayed);
  }

  requeueRun(run: Run): boolean {
    if ((getRecordState(run.call)?.suspension ?? this.options.perKey?.rate) === undefined) return false;
    this.releaseSlotOfRun(run, RetryStage.Queued);
    return true;
  }

  setPriority(call: Call, priority: number): void {
    this.enablePriorities();
    const state = getRecordState(call);
    if (state === undefined) return;
    state.priority = priority;
    this.queue.updateRank(state);
  }

  onDelivered(call: Call, outcome: Outcome): void {
    if (--this.openCallCount === 0 && this.values.size === 0) this.onIdle();
    this.identity.flow.deadlockDetector?.unwatch(call);
    call.end(outcome);
  }

  onWindowAdvanced(): void {
    this.queue.keyLimiter?.admitEligibleTasks();
    this.assignSlots();
    // A run that is ending dispatches by itself when it releases its worker.
    if (this.hasWaitingTasks && this.pool.activeCount <= this.queue.occupiedCount)
      this.pool.scheduleDispatch();
  }

  /** Cancels a call that has not started. */
  abort(reason: unknown, call: Call): void {
    const outcome = createDroppedOutcome(reason);
    this.withdrawCall(call);
    this.settings.instrumentation?.onDequeued(this.identity, call, 1, outcome);
    this.closeCall(call, outcome);
    this.assignAndDispatch();
  }

  stop(reason: unknown): void {
    this.pool.stop(reason);
    this.reorderBuffer?.stop();
    this.moveValuesToQueue();
    for (const call of [...this.queue.readyCalls.toArray(), ...this.queue.queuedCalls.toArray()])
      if (this.queue.isUnstarted(call)) this.abort(reason, call);
  }

  onRunSends(): void {
    if (this.waitModel !== undefined) return;
    this.waitModel = new ForkWaitModel(this, this.queue, this.options, this.settings);
    for (const call of this.queue.queuedCalls.toArray()) watchForDeadlock(call, this.waitModel);
  }

  onResultAwaited(call: Call): void {
    if (this.waitModel !== undefined) watchForDeadlock(call, this.waitModel);
  }

  rejectCalls(calls: readonly Call[], error: Error): void {
    for (const call of calls) this.withdrawCall(call);
    for (const call of calls) this.failUnstartedCall(call, error, false);
  }

  /** Returns false if the input has failed, or its options have stopped the flow. */
  private pushValueWithState(input: unknown): boolean {
    const { identity, options } = this;
    let meta: Readonly<Meta> | undefined;
    let key: unknown;
    try {
      meta =
        options.meta && getInputMeta({ input, environment: this.valueObserver!.environment }, options.meta);
      key = this.getKey(input);
    } catch (error) {
      this.rejectInput(new Call(input, this.valueObserver!), error);
      return false;
    }
    if (identity.flow.abortState !== undefined) return false;
    this.pushValue(input);
    if (options.key !== undefined) this.valueStates.push(key);
    if (meta !== undefined) this.valueStates.push(meta);
    return true;
  }

  private getKey(input: unknown): unknown {
    const { key } = this.options;
    return key && validateKey(key(input), this.identity.definition.name);
  }

  private pushValue(input: unknown): void {
    if (this.values.size === 0) {
      this.identity.flow.retain();
      this.tracking ??= this.identity.flow.track(this);
    }
    this.values.push(input);
  }

  private shiftValue(state: CallState): Call {
    const { values, identity } = this;
    const call = new Call(values.shift(), this.valueObserver!, identity.flow, state);
    identity.assignArrivalIndex(call);
    if (this.needsRecordState) this.shiftValueState(call);
    call.cancellable = this;
    this.openCallCount++;
    if (values.size === 0) identity.flow.release();
    return call;
  }

  /** Whether the first of `values` can start. Those before it whose keys are busy move to the queue. */
  private prepareValue(): boolean {
    const { queue, values } = this;
    if (queue.queuedCalls.next !== undefined) return false;
    if (queue.keyLimiter !== undefined)
      while (values.size > 0 && !queue.keyLimiter.isFree(this.valueStates.get(0)))
        queue.push(this.shiftValue(CallState.Accepted));
    return values.size > 0 && this.reorderBuffer?.isInWindow(this.identity.arrivalCount) !== false;
  }

  private shiftValueState(call: Call): void {
    const { options, valueStates } = this;
    const state = createRecordState(call, options.key && valueStates.shift());
    if (options.meta !== undefined) state.meta = valueStates.shift() as Readonly<Meta>;
    // It starts now, without passing through the queue.
    if (call.hasReturned) this.queue.keyLimiter?.acquireFreeKey(state);
  }

  private moveValuesToQueue(): void {
    const emission = this.pausedEmission;
    this.pausedEmission = undefined;
    while (this.values.size > 0) {
      const isPaused = emission !== undefined && this.values.size === 1;
      const call = this.shiftValue(isPaused ? CallState.Submitted : CallState.Accepted);
      if (isPaused) call.pausedEmission = emission;
      this.queue.push(call);
    }
  }

  /** A `send` can give any fork its first priority. */
  private enablePriorities(): void {
    if (this.queue.hasPriorities) return;
    if (this.reorderBuffer !== undefined) throw createOrderedPriorityError(this.identity.definition.name);
    this.moveValuesToQueue();
    this.needsCalls = true;
    this.queue.enablePriorities();
  }

  private hasSlotForLastValue(): boolean {
    const offset = this.values.size - 1;
    return (
      this.pool.ensureCapacity(this.queue.occupiedCount + offset, this.onCapacity) &&
      this.reorderBuffer?.isInWindow(this.identity.arrivalCount + offset) !== false
    );
  }

  private resumeEmission(): void {
    const emission = this.pausedEmission;
    if (emission === undefined || !this.hasSlotForLastValue()) return;
    this.pausedEmission = undefined;
    emission.resume();
  }

  private openCall(call: Call): void {
    this.moveValuesToQueue();
    this.identity.assignArrivalIndex(call);
    this.openCallCount++;
    this.tracking ??= this.identity.flow.track(this);
  }

  /** Calls the options that take the record. Returns false if it has ended the call instead. */
  private evaluateOptions(call: Call, sentPriority: number | undefined): boolean {
    const { flow, definition } = this.identity;
    const { meta, priority, asyncContext } = this.options;
    const state = createRecordState(call);
    if (asyncContext === 'sender')
      state.asyncContext = call.environment.transaction?.outerAsyncContext ?? captureAsyncContext();
    try {
      if (sentPriority !== undefined) this.enablePriorities();
      if (meta !== undefined) state.meta = getInputMeta(call, meta);
      state.key = this.getKey(call.input);
      state.priority =
        sentPriority ??
        (priority === undefined ? 0 : validatePriority(priority(call.input), definition.name));
    } catch (error) {
      this.failUnstartedCall(call, error, true);
      return false;
    }
    // Those options are user code, and may have stopped the flow.
    if (flow.abortState !== undefined) this.closeCall(call, createDroppedOutcome(flow.abortState.reason));
    else if (this.deadlines !== undefined) state.deadline = this.deadlines.add(call);
    return flow.abortState === undefined;
  }

  private assignAndDispatch(): void {
    this.assignSlots();
    if (this.hasWaitingTasks) this.pool.scheduleDispatch();
  }

  // A signal of a call can submit more inputs. They join the queue, and the running loop assigns them.
  private assignSlots(): void {
    if (this.canAssign) this.assignment.run();
    this.resumeEmission();
    this.deadlines?.syncTimer();
  }

  /** False if every slot is occupied, and no call has to be accepted or rejected either. */
  private get canAssign(): boolean {
    const { queue } = this;
    return (
      queue.occupiedCount < this.settings.maxWorkerCount ||
      queue.hasPriorities ||
      queue.retainedSlots !== undefined ||
      queue.queuedCalls.size > this.maxQueued
    );
  }

  private assignNext(): boolean {
    if (!this.canAssign || this.identity.flow.abortState !== undefined) return false;
    if (this.queue.queuedCalls.size + this.values.size + this.queue.suspendedCount === 0) return false;
    return this.assignSlot() || this.rejectBlockedCall() || this.rejectOverflow();
  }

  private assignSlot(): boolean {
    const { queuedCalls } = this.queue;
    if (queuedCalls.size + this.queue.suspendedCount === 0) return false;
    if (!this.pool.ensureCapacity(this.queue.occupiedCount, this.onCapacity))
      return this.queue.hasPriorities && this.acceptAhead();
    const call = queuedCalls.next;
    if (call === undefined) return this.acceptAhead();
    if (this.reorderBuffer?.isInWindow(call.arrivalIndex) === false) return false;
    this.queue.markReady(call);
    call.return();
    // A run may await the result of a queued call, which from now on waits for that run's output.
    if (this.reorderBuffer !== undefined) this.onResultAwaited(call);
    return true;
  }

  /** Accepts a call that has no slot, so that `pull` can reach another key or a higher priority. */
  private acceptAhead(): boolean {
    const call =
      this.queue.queuedCalls.size < Math.min(this.window, this.maxQueued)
        ? this.queue.queuedCalls.findUnaccepted()
        : undefined;
    if (call === undefined || this.keyPolicy?.isKeyFull(getRecordState(call)!)) return false;
    call.accept();
    return true;
  }

  private takeCall(call: Call): Run {
    const run = this.queue.take(call) ?? this.createRun(this, call);
    if (!this.queue.hasPriorities) return run;
    call.return();
    this.assignSlots();
    return run;
  }

  private releaseSlotOfRun(run: Run, stage: RetryStage): void {
    if (this.queue.suspend(run, stage)) this.settings.instrumentation?.onSuspended(run);
    this.assignAndDispatch();
    this.onResultAwaited(run.call);
  }

  private releaseRun(run: Run): void {
    const state = getRecordState(run.call);
    if (state !== undefined) this.keyPolicy?.applyFailure(state);
    // An orphan may never release its key, and only a call can be rejected for that.
    if (run.orphans !== undefined && this.queue.keyLimiter !== undefined) this.moveValuesToQueue();
    if (state?.suspension === undefined) return this.queue.releaseSlot(run);
    this.queue.endSuspension(state);
    // The run has no worker whose release would dispatch the next record of its key.
    this.pool.scheduleDispatch();
    if (!this.hasWaitingTasks) this.pool.cancelLimiterWait();
  }

  private withdrawCall(call: Call): void {
    this.queue.withdraw(call);
    this.deadlines?.syncTimer();
    if (!this.hasWaitingTasks) this.pool.cancelLimiterWait();
  }

  /** Fails one call whose slot or key only an abandoned orphan could release. Returns whether there was one. */
  private rejectBlockedCall(): boolean {
    const { retainedSlots } = this.queue;
    if (retainedSlots === undefined || retainedSlots.abandoned.size === 0) return false;
    const isExhausted = retainedSlots.isExhausted(this.pool.currentLimit);
    if (isExhausted) this.moveValuesToQueue();
    const call = isExhausted ? this.queue.findAnyCall() : this.queue.findCallOfAbandonedKey();
    if (call === undefined) return false;
    const { flow, sender } = call.environment;
    const error = createAbandonedSlotError(this.identity.definition.name);
    const state = getRecordState(call);
    // Otherwise a pipe would read the rest of its source into the error handler.
    if (isExhausted && sender === undefined && !flow.isClosed) flow.fail(error);
    if (state?.suspension === undefined) this.rejectCalls([call], error);
    else {
      this.queue.dequeueRetry(state);
      state.suspension.run.fail(error);
    }
    return true;
  }

  private rejectOverflow(): boolean {
    if (this.queue.queuedCalls.size <= this.maxQueued) return false;
    const call =
      this.options.overflow === 'dropOldest' ? this.queue.queuedCalls.first : this.queue.queuedCalls.last;
    this.rejectCalls([call!], new QueueFullError(this.identity.definition.name, this.maxQueued));
    return true;
  }

  private expire(call: Call): void {
    this.rejectCalls([call], new SlotTimeoutError(this.identity.definition.name, this.options.maxWaitMs!));
    this.assignAndDispatch();
  }

  /** The error goes to the sender. Without one, it takes the path of a branch error. */
  private failUnstartedCall(call: Call, error: unknown, isNew: boolean): void {
    const { identity, position } = this;
    const outcome = createFailedOutcome(error);
    if (isNew) this.settings.instrumentation?.onQueued(identity, call, 1);
    this.settings.instrumentation?.onDequeued(identity, call, 1, outcome);
    if (call.environment.sender?.isWaiting && !call.hasReturned) {
      const state = getRecordState(call)!;
      this.keyPolicy?.recordFailure(state, error);
      this.closeCall(call, outcome);
      return this.keyPolicy?.applyFailure(state);
    }
    const owner: RunOwner = {
      identity,
      position,
      onRunFailed: (run, cause) => this.onRunFailed(run, cause),
      onRunEnded: (run) => {
        call.return();
        this.closeCall(call, run.outcome);
      },
    };
    startUnpooledRun(this.createRun(owner, call), (run) => run.fail(error));
  }

  private createRun(owner: RunOwner, call: Call): Run {
    const { environment } = call;
    const state = getRecordState(call);
    const asyncContext = state?.asyncContext ?? this.identity.flow.asyncContext;
    const sink = this.reorderBuffer?.getOrAddEntry(call.arrivalIndex, call, asyncContext) ?? call;
    const run = new Run(
      owner,
      call,
      call.input,
      sink,
      asyncContext,
      state?.meta ?? environment.meta,
      environment,
    );
    run.transaction = undefined;
    call.cancellable = run;
    return run;
  }

  /** Ends `call`, after its outputs if they wait for their order. */
  private closeCall(call: Call, outcome: Outcome): void {
    if (this.keyPolicy !== undefined) this.keyPolicy.onEnded(getRecordState(call)!);
    const entry = this.reorderBuffer?.getOrAddEntry(call.arrivalIndex, call, this.identity.flow.asyncContext);
    if (entry === undefined) return this.onDelivered(call, outcome);
    if (outcome.status === 'dropped') entry.discardOutputs();
    entry.close(outcome);
  }

  // The flow refers to its root node anyway. Any other must be collectable while it is idle.
  private onIdle(): void {
    this.settings.monitorLimiter?.removeWaiter(this.onCapacity);
    this.pool.cancelLimiterWait();
    if (this.identity.flow.rootInstance === this) return;
    this.tracking?.remove();
    this.tracking = undefined;
  }
}
