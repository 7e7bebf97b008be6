import { concatMap, mergeMap, Subject, type Observable, type SchedulerLike, type Subscription } from 'rxjs';
import { BaseSubscriber } from '../core/base-subscriber.ts';
import { getCurrentEmission, withEmission } from '../core/emission.ts';
import type { Flow } from '../core/flow.ts';
import type { Instrumentation } from '../core/instrumentation.ts';
import type { Run, RunFunction } from '../core/run.ts';
import { BurstLimiter } from './burst-limiter.ts';
import type { Limiter } from './limiter.ts';
import { PoolWorker } from './pool-worker.ts';

/** The work of a pool, in the order in which it should start. */
export interface TaskSource {
  /** Whether any work is waiting. It has no side effect. */
  readonly hasWaitingTasks: boolean;
  /** Prepares the next run, and returns whether it can start now. Called only when a worker is available for it. */
  prepareNext(): boolean;
  /** The input of the run that `takeNext` returns next. */
  peekInput(): unknown;
  takeNext(): Run;
  /** Every worker has completed, after `close`. */
  onDrained?(): void;
}

export interface PoolSettings {
  /** The concurrency of `mergeMap`, which may be `Infinity`. */
  readonly limit: number;
  /** Selects `concatMap`, and requires a `limit` of 1. */
  readonly isSequential: boolean;
  /** Whether runs must not start on the stack of a caller. */
  readonly isBackground: boolean;
  readonly runFunction: RunFunction;
  readonly instrumentation: Instrumentation | undefined;
  readonly monitorLimiter: Limiter | undefined;
  readonly rateLimiter: Limiter | undefined;
  readonly scheduler: SchedulerLike | undefined;
  /** How many workers the merge subscribes to. `Infinity` until one of the node's pools has offered it one too many. */
  maxWorkerCount: number;
}

/** Open → Closing: `close`. Closing → Drained: no run is active. */
const enum PoolState {
  Open,
  Closing,
  Drained,
}

/** Whether a later dispatch is pending. No run starts while the pool is `Yielding` to the event loop. */
const enum WakeState {
  None,
  Scheduled,
  Yielding,
}

const RESOLVED = /* @__PURE__ */ Promise.resolve();

const getRunsWithOutput = (worker: PoolWorker): Observable<Run> => worker.runsWithOutput$;

/** The subscriber of the merge. */
class OutputSubscriber extends BaseSubscriber<Run> {
  constructor(private readonly source: TaskSource) {
    super();
  }

  next(run: Run): void {
    run.deliverPendingOutput();
  }

  protected onSourceEnded(): void {
    this.source.onDrained?.();
  }
}

/**
 * The slots of one fork, or of one invocation. Workers go through one Subject into `mergeMap` or `concatMap`, which
 * enforces the limit, merges the outputs and aborts the runs on teardown. A worker that it has not subscribed to
 * takes no work.
 */
export class WorkerPool {
  stopState: { readonly reason: unknown } | undefined = undefined;
  activeCount = 0;
  /** Starts as many runs as there are workers and tasks for. */
  readonly dispatch = this.runDispatchLoop.bind(this);
  private readonly onWake = this.wake.bind(this);
  private readonly workers$ = new Subject<PoolWorker>();
  private readonly subscription: Subscription;
  /** A stack. The worker of an unlimited pool always stays in it. */
  private readonly idleWorkers: PoolWorker[] = [];
  private readonly burstLimiter: BurstLimiter | undefined;
  /** How many runs the subscribed workers can execute at once. */
  private capacity = 0;
  private state = PoolState.Open;
  private wakeState = WakeState.None;
  /** The dispatch requests that the running loop has not served yet, or 0 if it is not running. */
  private dispatchRequestCount = 0;
  private scheduledWake: Subscription | undefined = undefined;

  constructor(
    private readonly flow: Flow,
    private readonly source: TaskSource,
    private readonly settings: PoolSettings,
  ) {
    const { limit, isSequential, scheduler } = settings;
    this.burstLimiter = limit === Infinity && scheduler === undefined ? new BurstLimiter() : undefined;
    const merge = isSequential ? concatMap(getRunsWithOutput) : mergeMap(getRunsWithOutput, limit);
    this.subscription = merge(this.workers$).subscribe(new OutputSubscriber(source));
  }

  get isDrained(): boolean {
    return this.state === PoolState.Drained;
  }

  /** The number of slots now, with the monitor's limit applied. */
  get currentLimit(): number {
    return Math.min(this.settings.limit, this.settings.instrumentation?.getLimit(this.flow) ?? Infinity);
  }

  /**
   * Whether there is a slot beside `occupiedCount` others, for which it may add a worker. If the monitor is the
   * obstacle, `waiter` is called when its limit changes.
   */
  ensureCapacity(occupiedCount: number, waiter: () => void): boolean {
    if (this.settings.monitorLimiter?.tryAcquire(waiter, occupiedCount) === false) return false;
    while (occupiedCount >= this.capacity && this.canAddWorker) this.addWorker();
    return occupiedCount < this.capacity;
  }

  /** Like {@link dispatch}, but never on the current stack. */
  scheduleDispatch(): void {
    if (this.dispatchRequestCount > 0) return void this.dispatchRequestCount++;
    const isFull = this.activeCount >= this.settings.maxWorkerCount;
    if (this.wakeState !== WakeState.None || isFull || this.stopState !== undefined) return;
    this.wakeState = WakeState.Scheduled;
    const { scheduler } = this.settings;
    if (scheduler === undefined) void RESOLVED.then(this.onWake);
    else this.scheduledWake = scheduler.schedule(this.onWake);
  }

  /** No more work will come. `source.onDrained` is called when the last worker has completed. */
  close(): void {
    if (this.state !== PoolState.Open) return;
    this.state = PoolState.Closing;
    this.cancelLimiterWait();
    this.dispatch();
  }

  /** Aborts the runs without waiting for them. */
  stop(reason: unknown): void {
    this.stopState ??= { reason };
    this.cancelLimiterWait();
    this.scheduledWake?.unsubscribe();
    this.subscription.unsubscribe();
  }

  /** No task is waiting, so no timer or listener should be kept for one. */
  cancelLimiterWait(): void {
    this.settings.monitorLimiter?.removeWaiter(this.dispatch);
    this.settings.rateLimiter?.removeWaiter(this.dispatch);
  }

  /** A worker whose run has ended in a promise callback takes the next one without passing through `idleWorkers`. */
  onSlotReleased(worker: PoolWorker, run: Run): void {
    this.activeCount--;
    const canContinue = run.isAsyncCompletion && !worker.isUnlimited && getCurrentEmission() === undefined;
    if (!canContinue || this.dispatchRequestCount > 0) return this.parkWorker(worker, run);
    this.dispatchRequestCount = 1;
    if (this.canStartRun()) this.startRun(worker);
    else this.idleWorkers.push(worker);
    this.dispatchRequestCount = 0;
    if (this.activeCount < this.settings.maxWorkerCount) this.runDispatchLoop();
  }

  private parkWorker(worker: PoolWorker, run: Run): void {
    const { isBackground, scheduler } = this.settings;
    if (!worker.isUnlimited) this.idleWorkers.push(worker);
    if (this.dispatchRequestCount > 0) {
      // A backlog of synchronous steps never suspends, so it yields here.
      if (isBackground && scheduler === undefined) this.waitForYield(this.flow.timeSlicer.getPendingYield());
      this.dispatchRequestCount++;
    } else if (run.isAsyncCompletion || !isBackground) this.runDispatchLoop();
    else if (this.source.hasWaitingTasks) this.scheduleDispatch();
  }

  private runDispatchLoop(): void {
    if (this.dispatchRequestCount++ > 0) return;
    if (this.source.hasWaitingTasks) withEmission(undefined, WorkerPool.startRuns, this);
    this.dispatchRequestCount = 0;
    if (this.state === PoolState.Closing && this.activeCount === 0) this.completeWorkers();
  }

  private static startRuns(this: void, pool: WorkerPool): void {
    do {
      pool.dispatchRequestCount = 1;
      while (pool.canStartRun())
        if (pool.capacity === Infinity) pool.startUnlimitedRun();
        else pool.startRun(pool.idleWorkers.pop()!);
    } while (pool.dispatchRequestCount > 1);
  }

  private canStartRun(): boolean {
    const { source, settings } = this;
    if (!source.hasWaitingTasks || this.wakeState === WakeState.Yielding) return false;
    if (this.stopState !== undefined || this.flow.abortState !== undefined) return false;
    const hasLimiter = settings.monitorLimiter !== undefined || settings.rateLimiter !== undefined;
    return hasLimiter || this.activeCount >= this.capacity ? this.tryAcquireSlot() : source.prepareNext();
  }

  private tryAcquireSlot(): boolean {
    const { source, activeCount, dispatch } = this;
    return (
      this.ensureCapacity(activeCount, dispatch) &&
      source.prepareNext() &&
      this.settings.rateLimiter?.tryAcquire(dispatch, activeCount, source.peekInput()) !== false
    );
  }

  private startRun(worker: PoolWorker): void {
    const { instrumentation, runFunction } = this.settings;
    this.activeCount++;
    const run = this.source.takeNext();
    worker.assign(run);
    if (instrumentation !== undefined) instrumentation.onStarted(run, worker.index);
    run.call.environment.request?.onAttemptStarted(run);
    // A listener may have stopped the flow since the run was taken.
    if (this.stopState !== undefined) run.abort(this.stopState.reason);
    run.start(runFunction);
  }

  private startUnlimitedRun(): void {
    const { flow } = this;
    const { suspensionCount } = flow;
    this.startRun(this.idleWorkers[0]!);
    if (this.burstLimiter?.recordStart(this.activeCount, flow.suspensionCount - suspensionCount))
      this.waitForYield(flow.timeSlicer.yieldToEventLoop());
  }

  // A closed merge subscribes to no worker, which says nothing about its concurrency.
  private get canAddWorker(): boolean {
    return this.capacity < this.settings.maxWorkerCount && !this.subscription.closed;
  }

  private addWorker(): void {
    const isUnlimited = this.settings.limit === Infinity;
    const worker = new PoolWorker(this, this.capacity, isUnlimited);
    this.workers$.next(worker);
    if (worker.subscriber === undefined) this.settings.maxWorkerCount = this.capacity;
    else {
      this.capacity = isUnlimited ? Infinity : this.capacity + 1;
      this.idleWorkers.unshift(worker);
    }
  }

  private wake(): void {
    this.wakeState = WakeState.None;
    this.dispatch();
  }

  private waitForYield(pendingYield: Promise<void> | undefined): void {
    if (pendingYield === undefined || this.wakeState === WakeState.Yielding) return;
    this.wakeState = WakeState.Yielding;
    void pendingYield.then(this.onWake);
  }

  private completeWorkers(): void {
    this.state = PoolState.Drained;
    if (this.stopState !== undefined) this.source.onDrained?.();
    for (const worker of this.idleWorkers) worker.subscriber!.complete();
    this.workers$.complete();
  }
}
