import type { NodeIdentity } from '../../core/definition.ts';
import { reportSecondaryError } from '../../core/error-propagation.ts';
import { CancelledError } from '../../core/errors.ts';
import type { Instrumentation } from '../../core/instrumentation.ts';
import { findOrphans } from '../../core/orphans.ts';
import { createDroppedOutcome, createFailedOutcome, TRUNCATED, type Outcome } from '../../core/outcome.ts';
import { Run } from '../../core/run.ts';
import { NULL_SINK, type Sink } from '../../core/sink.ts';
import { startUnpooledRun } from '../../core/unpooled-run.ts';
import { abortWithDeadline } from '../../policies/abort-deadline.ts';
import { createAbandonedSlotError } from '../../policies/retained-slots.ts';
import { ReorderBuffer, type ReorderEntry, type ReorderOwner } from '../../scheduling/reorder-buffer.ts';
import { WorkerPool, type TaskSource } from '../../scheduling/worker-pool.ts';
import type { AsyncContext } from '../../util/async-context.ts';
import { IntrusiveList } from '../../util/intrusive-list.ts';
import { Queue } from '../../util/queue.ts';
import { OutputAggregator } from '../output-aggregator.ts';
import { ArrivalState, type Arrival, type ArrivalOwner } from './arrival.ts';
import type { InvocationCheckpoint } from './checkpoint-hooks.ts';
import type { ExpansionConfig, Hook } from './expansion-config.ts';
import type { InvocationQueue } from './invocation-queue.ts';
import { Partition } from './partition.ts';

/**
 * Initializing → Running: `onInitialize` has ended. Running → AwaitingOrphans: the pool has drained, but `onFinalize`
 * must wait for aborted steps. Either → Finalizing: `onFinalize`, and then the aggregate.
 */
const enum InvocationState {
  Initializing,
  Running,
  AwaitingOrphans,
  Finalizing,
}

/**
 * One invocation of a `parallel` or `iterative`. It initializes, runs the chunks of every arrival that joins, and when
 * nothing is active or queued, finalizes and emits. Its pool has the one Subject that all its arrivals share.
 */
export class Invocation implements TaskSource, ArrivalOwner, ReorderOwner<Partition> {
  readonly index: number;
  readonly identity: NodeIdentity;
  readonly config: ExpansionConfig;
  readonly aggregate: OutputAggregator | undefined;
  private readonly instrumentation: Instrumentation | undefined;
  private readonly pool: WorkerPool;
  private readonly reorderBuffer: ReorderBuffer<Partition> | undefined;
  /** The arrivals with chunks left to start. */
  private readonly queue = new Queue<Arrival>();
  /** The arrivals whose calls have not ended. One always stays until the end: see `representative`. */
  private readonly openArrivals = new Queue<Arrival>();
  private lastFinishedArrival: Arrival | undefined = undefined;
  /** The run of a hook or of the aggregate's emission. There is at most one at a time. */
  private hookRun: Run | undefined = undefined;
  private state = InvocationState.Initializing;
  /** It becomes false in the same step that finds the invocation drained. */
  private isJoinable: boolean;
  private unfinishedArrivalCount = 0;
  /** The arrivals that have neither failed nor been cancelled. With none, there is nothing to finalize. */
  private validArrivalCount = 0;
  private partitionCount: number;
  /** After a restart, this is less than `partitionCount`. */
  private startedRunCount = 0;
  private handledFailureCount: number;
  private failure: Outcome | undefined = undefined;

  constructor(
    private readonly owner: InvocationQueue,
    private readonly checkpoint: InvocationCheckpoint | undefined,
  ) {
    const { expansion } = owner;
    const { config, identity, settings } = expansion;
    this.config = config;
    this.identity = identity;
    this.instrumentation = settings.instrumentation;
    this.index = checkpoint?.number ?? expansion.invocationCount++;
    this.isJoinable = config.arrivals === 'interleave' && !checkpoint?.isSealed;
    this.partitionCount = checkpoint?.partitions ?? 0;
    this.handledFailureCount = checkpoint?.failures ?? 0;
    this.aggregate = config.output === 'aggregate' ? new OutputAggregator() : undefined;
    if (this.aggregate !== undefined) checkpoint?.restore(this.aggregate);
    this.pool = new WorkerPool(identity.flow, this, settings);
    this.reorderBuffer = config.output === 'ordered' ? new ReorderBuffer(this, config.window) : undefined;
  }

  get hasWaitingTasks(): boolean {
    return this.queue.size > 0;
  }

  canJoin(arrival: Arrival): boolean {
    const stored = arrival.checkpoint?.invocation;
    if (stored !== undefined)
      return stored === this.checkpoint && (this.isJoinable || this.state === InvocationState.Initializing);
    return (
      this.isJoinable && arrival.call.environment.batch === this.openArrivals.last?.call.environment.batch
    );
  }

  join(arrival: Arrival): void {
    arrival.checkpoint?.onJoined(this.checkpoint!);
    arrival.owner = this;
    arrival.queueNode = this.queue.push(arrival);
    arrival.openNode = this.openArrivals.push(arrival);
    this.unfinishedArrivalCount++;
    if (arrival.outcome.ok) this.validArrivalCount++;
    if (this.state !== InvocationState.Initializing) this.pool.dispatch();
  }

  start(): void {
    const first = this.openArrivals.first!;
    first.pendingCount++;
    this.instrumentation?.onInvocation(this.identity, 'opened', this.index, first.call);
    this.initialize(first);
  }

  prepareNext(): boolean {
    for (let arrival; this.state !== InvocationState.Initializing && (arrival = this.queue.first);) {
      const rejection = arrival.startedCount === 0 ? arrival.getRejection() : undefined;
      if (rejection !== undefined) this.cancel(arrival, rejection);
      else if (this.reorderBuffer?.isInWindow(this.startedRunCount) === false) return false;
      else if (arrival.checkpoint?.canStart(this.pool.dispatch) === false) return false;
      else {
        arrival.chunks.request();
        if (arrival.chunks.availableCount > 0)
          return this.owner.retainedSlots.size === 0 || this.checkFreeSlot();
        if (!arrival.chunks.isComplete) return false;
        // An empty arrival has no first chunk to be accepted with.
        if (arrival.outcome.ok) arrival.call.accept();
        this.dequeue(arrival);
      }
    }
    return false;
  }

  peekInput(): unknown {
    return this.queue.first!.chunks.peek();
  }

  takeNext(): Run {
    const arrival = this.queue.first!;
    const { call, chunks } = arrival;
    const { position } = chunks;
    const chunk = chunks.take();
    if (arrival.startedCount === 0) arrival.firstIndex = this.partitionCount;
    // After a restart, the first chunks are those that had started before.
    if (position === arrival.startedCount) this.partitionCount = arrival.firstIndex + ++arrival.startedCount;
    const checkpoint = arrival.checkpoint?.onPartitionStarted(position, chunk);
    const partition = new Partition(this, this.identity, arrival, position, chunk, checkpoint);
    (arrival.activePartitions ??= new IntrusiveList()).push(partition);
    arrival.pendingCount++;
    if (chunks.availableCount === 0 && chunks.isComplete) this.dequeue(arrival);
    call.accept();
    return partition.run;
  }

  addReorderEntry(partition: Partition, asyncContext: AsyncContext): ReorderEntry<Partition> | undefined {
    return this.reorderBuffer?.getOrAddEntry(this.startedRunCount++, partition, asyncContext);
  }

  onSourceProgress(arrival: Arrival, failure: Outcome | undefined): void {
    if (failure !== undefined) this.markFailed(arrival, failure);
    this.pool.dispatch();
  }

  /** A failure marks its arrivals before it cancels them. */
  acceptsOutputFrom(arrival: Arrival): boolean {
    return arrival.state !== ArrivalState.Cancelled && (this.failure === undefined || arrival.outcome.ok);
  }

  onPartitionFailed({ arrival }: Partition, run: Run, error: unknown): boolean {
    const { onError, maxFailures, abortSettings } = this.config;
    if (onError !== undefined && run.failureCount === 1 && ++this.handledFailureCount <= maxFailures)
      return run.invokeFallback(onError, error);
    // An input that a checkpoint has accepted fails alone.
    if (arrival.checkpoint?.isInputStored && arrival.outcome.ok && this.validArrivalCount > 1)
      abortWithDeadline(run.flow, abortSettings, () =>
        this.cancel(arrival, run.outcome, this.createCancelledError(error)),
      );
    else this.failWithRun(run, this.listUnfinishedArrivals());
    return false;
  }

  onPartitionEnded(partition: Partition, run: Run): void {
    const { outcome } = run;
    const orphans = findOrphans(run);
    if (orphans !== undefined) this.owner.retainedSlots.retain(orphans, undefined);
    this.instrumentation?.onEnded(run);
    // The node that is its body may have cancelled it.
    if (outcome.status === 'dropped') this.cancel(partition.arrival, outcome);
    if (partition.reorderEntry === undefined) this.onDelivered(partition, outcome);
    else partition.reorderEntry.close(outcome);
  }

  onDelivered(partition: Partition, outcome: Outcome): void {
    const { arrival, checkpointedTask, index } = partition;
    arrival.activePartitions!.remove(partition);
    // Ordered outputs that were still waiting have been discarded.
    checkpointedTask?.onEnded(
      this.acceptsOutputFrom(arrival) ? outcome : arrival.outcome,
      this.aggregate?.toArray(index, index + 1),
    );
    this.releasePending(arrival);
  }

  onWindowAdvanced(): void {
    this.pool.dispatch();
  }

  onSlotsChanged(): void {
    if (this.state === InvocationState.AwaitingOrphans) this.onDrained();
    else this.pool.dispatch();
  }

  /** `ctx.final()`: the queued chunks are dropped, and the finished work stays valid. */
  truncate(): void {
    this.isJoinable = false;
    this.checkpoint?.seal();
    for (const arrival of this.queue.toArray()) {
      arrival.checkpoint?.onTruncated();
      if (arrival.startedCount === 0 && arrival.outcome.ok) arrival.outcome = TRUNCATED;
      this.dequeue(arrival);
    }
  }

  cancel(arrival: Arrival, outcome: Outcome, reason: unknown = outcome.error): void {
    if (arrival.state === ArrivalState.Cancelled || arrival.openNode === undefined) return;
    arrival.state = ArrivalState.Cancelled;
    if (arrival.pendingCount++ === 0) this.unfinishedArrivalCount++;
    this.markFailed(arrival, outcome);
    this.dequeue(arrival, reason);
    for (const { run } of arrival.listActivePartitions()) run.abort(reason);
    if (this.validArrivalCount === 0) this.hookRun?.abort(reason);
    this.releasePending(arrival);
    this.onSlotsChanged();
  }

  stop(reason: unknown): void {
    this.abortArrivals(this.openArrivals.toArray(), createDroppedOutcome(reason), reason);
  }

  onDrained(): void {
    const onFinalize = this.isSuccessful ? this.config.onFinalize : undefined;
    const mustWait = onFinalize !== undefined && this.owner.retainedSlots.hasPendingOrphans;
    this.state = mustWait ? InvocationState.AwaitingOrphans : InvocationState.Finalizing;
    if (mustWait) return;
    if (this.isSuccessful) this.checkpoint?.seal();
    if (onFinalize === undefined) return this.emitAggregate();
    const { representative } = this;
    representative.pendingCount++;
    this.runHook(onFinalize, '.finalize', representative, () => this.emitAggregate());
  }

  private get isSuccessful(): boolean {
    return this.validArrivalCount > 0 && this.failure === undefined;
  }

  /** The arrival with whose context, metadata and call the invocation finalizes and emits. */
  private get representative(): Arrival {
    const arrivals = this.openArrivals.toArray();
    return arrivals.findLast(({ outcome, call }) => outcome.ok && call.observer.sink) ?? arrivals.at(-1)!;
  }

  /** Whether the retained slots leave one free. Fails the invocation if abandoned orphans occupy them all. */
  private checkFreeSlot(): boolean {
    const { retainedSlots } = this.owner;
    if (!retainedSlots.isExhausted(this.pool.currentLimit))
      return this.pool.ensureCapacity(this.pool.activeCount + retainedSlots.size, this.pool.dispatch);
    const error = createAbandonedSlotError(this.identity.definition.name);
    this.fail(this.listUnfinishedArrivals(), createFailedOutcome(error), error);
    return false;
  }

  /** An arrival whose results have all been emitted must not reach a handler as well. */
  private listUnfinishedArrivals(): Arrival[] {
    return this.openArrivals.toArray().filter((arrival) => this.aggregate || !arrival.hasEmitted);
  }

  private initialize(first: Arrival): void {
    if (first.checkpoint?.canStart(() => this.initialize(first)) === false) return;
    const { onInitialize } = this.config;
    if (onInitialize === undefined || !this.isSuccessful || this.checkpoint?.isInitialized)
      return this.startPartitions(first);
    this.runHook(onInitialize, '.initialize', first, () => {
      if (this.isSuccessful) this.checkpoint?.onInitialized();
      this.startPartitions(first);
    });
  }

  private startPartitions(first: Arrival): void {
    this.state = InvocationState.Running;
    this.releasePending(first);
    this.pool.dispatch();
  }

  private markFailed(arrival: Arrival, outcome: Outcome): void {
    if (!arrival.outcome.ok) return;
    arrival.outcome = outcome;
    if (--this.validArrivalCount === 0) this.isJoinable = false;
  }

  private failWithRun(run: Run, arrivals: Arrival[]): void {
    const { error } = run.outcome;
    if (!arrivals.some(({ outcome }) => outcome.ok)) reportSecondaryError(run, error);
    this.fail(arrivals, run.outcome, this.createCancelledError(error));
  }

  private createCancelledError(cause: unknown): CancelledError {
    return new CancelledError(`${this.identity.definition.name}: the invocation has failed`, { cause });
  }

  private fail(arrivals: Arrival[], failure: Outcome, reason: unknown): void {
    abortWithDeadline(this.identity.flow, this.config.abortSettings, () =>
      this.abortArrivals(arrivals, failure, reason),
    );
  }

  private abortArrivals(arrivals: Arrival[], failure: Outcome, reason: unknown): void {
    this.failure ??= failure;
    this.isJoinable = false;
    // First, because an aborted run can end at once, and its arrival with it.
    for (const arrival of arrivals) this.markFailed(arrival, failure);
    this.pool.stop(reason);
    this.reorderBuffer?.stop();
    for (const arrival of arrivals) this.cancel(arrival, failure, reason);
  }

  private dequeue(arrival: Arrival, reason?: unknown): void {
    if (!arrival.dequeue(reason)) return;
    if (this.queue.size === 0) this.pool.cancelLimiterWait();
    this.releasePending(arrival);
  }

  /** One of the things that `arrival` waited for has ended. */
  private releasePending(arrival: Arrival): void {
    if (--arrival.pendingCount > 0) return;
    if (--this.unfinishedArrivalCount === 0) this.isJoinable = false;
    if (arrival.outcome.ok) arrival.releaseInput();
    else this.aggregate?.discard(arrival.firstIndex, arrival.firstIndex + arrival.startedCount);
    if (this.failure === undefined && this.openArrivals.size > 1) this.onArrivalFinished(arrival);
    if (this.unfinishedArrivalCount === 0) this.pool.close();
  }

  /** It waits for the aggregate, but one open call is enough for each aggregation key. */
  private onArrivalFinished(arrival: Arrival): void {
    if (this.aggregate === undefined || !arrival.outcome.ok) return this.endArrival(arrival);
    arrival.call.observer.onInputReleased?.();
    const previous = this.lastFinishedArrival;
    this.lastFinishedArrival = arrival;
    if (previous !== undefined && getAggregationKey(previous) === getAggregationKey(arrival))
      this.endArrival(previous);
  }

  private endArrival(arrival: Arrival): void {
    if (arrival.openNode === undefined) return;
    const { call, outcome, firstIndex, startedCount } = arrival;
    arrival.openNode.remove();
    arrival.openNode = undefined;
    const needsReply = outcome.ok && call.environment.sender?.isWaiting;
    const reply = needsReply ? this.aggregate?.toArray(firstIndex, firstIndex + startedCount) : undefined;
    arrival.end(outcome, reply);
  }

  private emitAggregate(): void {
    if (this.aggregate === undefined || !this.isSuccessful) return this.complete();
    const { representative } = this;
    const { taskGroup } = representative.call.environment;
    // For a checkpoint upstream, this one output covers every arrival.
    if (taskGroup.merge !== undefined)
      for (const { call } of this.openArrivals.toArray()) taskGroup.merge(call.environment.taskGroup);
    representative.pendingCount++;
    const aggregate = this.aggregate.toArray();
    const sink = representative.checkpoint ?? representative.call;
    const run = this.createHookRun('', representative, sink, () => this.complete());
    startUnpooledRun(run, () => run.resolve(aggregate));
  }

  private complete(): void {
    this.instrumentation?.onInvocation(this.identity, 'closed', this.index, undefined, this.failure);
    for (const arrival of this.openArrivals.toArray()) this.endArrival(arrival);
    this.owner.onInvocationEnded();
  }

  private runHook(hook: Hook, idSuffix: string, arrival: Arrival, onEnded: () => void): void {
    const run = this.createHookRun(idSuffix, arrival, NULL_SINK, () => {
      if (run.outcome.status === 'failed') this.failWithRun(run, this.openArrivals.toArray());
      onEnded();
    });
    startUnpooledRun(run, () => run.invokeStep((_, ctx) => hook(ctx)));
  }

  private createHookRun(idSuffix: string, arrival: Arrival, sink: Sink, onEnded: () => void): Run {
    const { call, asyncContext, meta, checkpoint } = arrival;
    const position = { invocation: this.index, partition: 0, offset: 0, idSuffix, inputId: checkpoint?.id };
    const onRunEnded = (): void => {
      this.hookRun = undefined;
      onEnded();
    };
    const owner = { identity: this.identity, position, onRunEnded };
    return (this.hookRun = new Run(owner, call, call.input, sink, asyncContext, meta));
  }
}

function getAggregationKey({ call: { observer } }: Arrival): object {
  return observer.aggregationKey ?? observer;
}
