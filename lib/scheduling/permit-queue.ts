import { asapScheduler, Subject, type SchedulerLike } from 'rxjs';
import { withEmission } from '../core/emission.ts';
import { Queue, type QueueNode } from '../util/queue.ts';
import { Trampoline } from '../util/trampoline.ts';
import type { AdaptiveLimit } from './adaptive-limit.ts';
import type { LimiterBlocker, PermitDemand, PermitStore, PermitStoreOwner } from './permit-store.ts';

/** Work that attempts wait for, such as a node that they have sent to. */
export interface WaitTarget {
  /** Whether that work may be unable to proceed until `request` is granted. */
  dependsOn(request: PermitRequest): boolean;
}

/** A blocked attempt that holds a concurrency permit. */
export interface Lender {
  /** Its permit now belongs to a request that `target` depends on. */
  onLent(target: WaitTarget): void;
}

/** One attempt's request to one queue. */
export class PermitRequest implements PermitDemand {
  node: QueueNode<PermitRequest> | undefined = undefined;
  /** Whether `canAcquire` has refused it since `waiter` was last called. */
  isRefused = false;
  /** Set by `canAcquire` if the permit would be borrowed from an attempt that waits for this target. */
  lendingTarget: WaitTarget | undefined = undefined;

  /** `waiter` is called when it is this request's turn. Unless it then calls `canAcquire`, the request is cancelled. */
  constructor(
    readonly client: object,
    readonly waiter: () => void,
    public costs: readonly number[] | undefined,
  ) {}
}

/**
 * Grants the permits of one limiter, first in, first out. There are two exceptions, without which attempts could wait
 * for each other forever. When the concurrency is exhausted, a request that a blocked attempt depends on borrows that
 * attempt's permit. When the lender is unblocked, its request for a permit precedes those of new attempts.
 */
export class PermitQueue implements PermitStoreOwner {
  /** Emits when the counts, the limit or `blocker` may have changed. */
  readonly changes$ = new Subject<void>();
  readonly store: PermitStore;
  scheduler: SchedulerLike | undefined = undefined;
  runningCount = 0;
  blocker: LimiterBlocker | undefined = undefined;
  private readonly startRequests = new Queue<PermitRequest>();
  private readonly resumeRequests = new Queue<PermitRequest>();
  private readonly lenders = new Map<WaitTarget, Set<Lender>>();
  private readonly notification = new Trampoline(this.notifyNextWaiter.bind(this));
  private readonly runNotification = this.notification.run.bind(this.notification);
  private isNotificationScheduled = false;
  /** The calls of `notifyAfter` on the stack. */
  private pendingNotificationCount = 0;

  constructor(
    createStore: (owner: PermitStoreOwner) => PermitStore,
    readonly adaptiveLimit?: AdaptiveLimit,
  ) {
    this.store = createStore(this);
  }

  get waitingCount(): number {
    return this.startRequests.size + this.resumeRequests.size;
  }

  get limit(): number {
    return Math.min(this.store.maxConcurrency, this.adaptiveLimit?.limit ?? Infinity);
  }

  /** Whether `acquire` may follow, with no user code in between. If not, `request` is queued, or keeps its position. */
  canAcquire(request: PermitRequest): boolean {
    if (this.waitingCount === 0 && this.checkPermit(request) === undefined) return true;
    request.node ??= (request.costs === undefined ? this.resumeRequests : this.startRequests).push(request);
    request.isRefused = this.selectNext() !== request;
    if (request.isRefused) this.reportChange();
    return !request.isRefused;
  }

  /** Charges the rates without a request or a concurrency permit. If it returns false, `canAcquire` must follow. */
  tryChargeRates(demand: PermitDemand): boolean {
    if (this.waitingCount > 0 || this.store.check(demand, true) !== undefined) return false;
    this.store.take(demand, true);
    return true;
  }

  acquire(request: PermitRequest): void {
    const target = request.lendingTarget;
    this.store.take(request, target !== undefined);
    if (target === undefined) this.runningCount++;
    else this.lenders.get(target)!.values().next().value!.onLent(target);
    this.dequeue(request);
  }

  cancel(request: PermitRequest): void {
    this.store.cancel(request);
    this.dequeue(request);
  }

  /** Returns a concurrency permit. The caller must then call `notifyWaiters`. */
  release(): void {
    this.runningCount--;
    this.store.release();
  }

  addLender(target: WaitTarget, lender: Lender): void {
    this.lenders.getOrInsertComputed(target, () => new Set()).add(lender);
    if (this.blocker === 'concurrency') this.scheduleNotification();
  }

  removeLender(target: WaitTarget, lender: Lender): void {
    const lenders = this.lenders.get(target);
    if (lenders?.delete(lender) && lenders.size === 0) this.lenders.delete(target);
  }

  notifyWaiters(): void {
    if (this.waitingCount > 0) withEmission(undefined, this.runNotification);
    this.reportChange();
  }

  /** Calls `action` and then `notifyWaiters`, which saves the scheduling of a notification meanwhile. */
  notifyAfter(action: () => void, isDeferred = false): void {
    this.pendingNotificationCount++;
    try {
      action();
    } finally {
      this.pendingNotificationCount--;
    }
    if (isDeferred) this.scheduleNotification();
    else this.notifyWaiters();
  }

  /** Like {@link notifyWaiters}, but never on the current stack. */
  scheduleNotification(): void {
    if (this.isNotificationScheduled) return;
    this.isNotificationScheduled = true;
    (this.scheduler ?? asapScheduler).schedule(() => {
      this.isNotificationScheduled = false;
      this.notifyWaiters();
    });
  }

  private dequeue(request: PermitRequest): void {
    request.node?.remove();
    request.node = undefined;
    if (this.waitingCount === 0) this.blocker = undefined;
    else if (this.pendingNotificationCount === 0 && !this.notification.isRunning) this.scheduleNotification();
    this.reportChange();
  }

  private reportChange(): void {
    if (this.changes$.observed) this.changes$.next();
  }

  private checkPermit(request: PermitRequest): ReturnType<PermitStore['check']> {
    request.lendingTarget = undefined;
    const isFull = this.adaptiveLimit !== undefined && this.runningCount >= this.adaptiveLimit.limit;
    return isFull ? 'concurrency' : this.store.check(request, false);
  }

  /** The request that may be granted now, if any. */
  private selectNext(): PermitRequest | undefined {
    const first = this.resumeRequests.first ?? this.startRequests.first;
    if (first === undefined) return undefined;
    const blocker = this.checkPermit(first);
    if (blocker === undefined) return first;
    if (blocker !== 'pending') this.blocker = blocker;
    return blocker === 'concurrency' && this.lenders.size > 0 ? this.selectBorrower() : undefined;
  }

  private selectBorrower(): PermitRequest | undefined {
    for (const request of [...this.resumeRequests.toArray(), ...this.startRequests.toArray()]) {
      request.lendingTarget = this.lenders.keys().find((target) => target.dependsOn(request));
      if (request.lendingTarget !== undefined)
        return this.store.check(request, true) === undefined ? request : undefined;
    }
    return undefined;
  }

  private notifyNextWaiter(): boolean {
    const request = this.selectNext();
    if (request === undefined) return false;
    request.isRefused = false;
    request.waiter();
    if (request.node !== undefined && !request.isRefused) this.cancel(request);
    return true;
  }
}
