import type { SchedulerLike } from 'rxjs';
import { MonotonicTimer } from '../util/monotonic-timer.ts';
import { Queue, type QueueNode } from '../util/queue.ts';
import { RingBuffer } from '../util/ring-buffer.ts';
import type { RateOptions } from './rate-limiter.ts';
import { getWindowMs } from './sliding-window.ts';

/** What a {@link KeyLimiter} stores on a task. */
export interface KeyedTask {
  readonly key: unknown;
  /** Set while it waits for its key or holds it. */
  keyState: KeyState | undefined;
  /** Set while it waits for its key, or for the key's rate. */
  blockedNode: QueueNode<KeyedTask> | undefined;
}

/** It exists only while a task has or waits for the key, or a start is within the rate's window. */
export interface KeyState {
  readonly key: unknown;
  /** The tasks that have been admitted and have not released the key. */
  holderCount: number;
  /** The holders whose next attempt has been admitted and has not started. Each reserves a start of the rate. */
  unstartedCount: number;
  recentStartCount: number;
  blockedTasks: Queue<KeyedTask> | undefined;
  /** Holders whose retry waits for the rate. */
  blockedRetries: Queue<KeyedTask> | undefined;
}

export interface KeyLimits {
  readonly maxParallelTasks?: number | undefined;
  readonly rate?: RateOptions | undefined;
}

/** Admits the tasks of each key in arrival order, within that key's concurrency and rate. A busy key blocks no other. */
export class KeyLimiter<Task extends KeyedTask> {
  /** Set it to 1 if admitted tasks may start out of order. */
  maxUnstartedCount = Infinity;
  /**
   * Whether a first attempt may be admitted. It must become true in arrival order, and `admitEligibleTasks` must follow.
   * A task that cannot start would otherwise reserve a start of the rate that an older task needs for its retry.
   */
  isEligible: ((task: Task) => boolean) | undefined = undefined;
  private readonly ineligibleTasks = new RingBuffer<Task>();
  private readonly states = new Map<unknown, KeyState>();
  readonly maxHolderCount: number;
  private readonly rate: RateOptions | undefined;
  /** The starts of all keys, oldest first. They have one window length, so they also expire in this order. */
  private readonly recentStarts = new RingBuffer<{ readonly startTime: number; readonly state: KeyState }>();
  private readonly timer: MonotonicTimer | undefined;
  private blockedCount = 0;

  /** `onAdmitted` must not call back. `onWindowMoved` is called after a timer has admitted tasks. */
  constructor(
    { maxParallelTasks = 1, rate }: KeyLimits,
    scheduler: SchedulerLike | undefined,
    private readonly onAdmitted: (task: Task) => void,
    onWindowMoved: () => void,
  ) {
    this.maxHolderCount = maxParallelTasks;
    this.rate = rate;
    const onDue = (): void => {
      this.expireStarts();
      onWindowMoved();
    };
    this.timer = rate && new MonotonicTimer(onDue, scheduler);
  }

  /** Admits the first attempt of `task`, or if it holds its key a retry, now or later. */
  acquire(task: Task): void {
    if (this.timer !== undefined) this.expireStarts();
    const isRetry = task.keyState !== undefined;
    const state = (task.keyState ??= this.getOrAddState(task.key));
    if (!isRetry && this.isEligible?.(task) === false) this.ineligibleTasks.push(task);
    else if (
      this.canAdmitAttempt(state) &&
      (isRetry || (state.holderCount < this.maxHolderCount && !state.blockedTasks?.size))
    )
      return this.admit(task, state, isRetry);
    const queue = isRetry ? (state.blockedRetries ??= new Queue()) : (state.blockedTasks ??= new Queue());
    task.blockedNode = queue.push(task);
    this.blockedCount++;
    this.syncTimer();
  }

  admitEligibleTasks(): void {
    while (this.ineligibleTasks.size > 0 && this.isEligible!(this.ineligibleTasks.get(0)!)) {
      const { blockedNode, keyState } = this.ineligibleTasks.shift();
      if (blockedNode !== undefined) this.admitBlockedTasks(keyState!);
    }
  }

  /** Whether a new task with `key` could start now. It and `acquireFreeKey` are for a limiter without a rate. */
  isFree(key: unknown): boolean {
    return (this.states.get(key)?.holderCount ?? 0) < this.maxHolderCount;
  }

  /** Like `acquire` and then `recordStart`. */
  acquireFreeKey(task: Task): void {
    (task.keyState = this.getOrAddState(task.key)).holderCount++;
  }

  /** The attempt that `acquire` was called for will not start. A task that held its key before keeps it. */
  withdraw(task: Task, isRetry: boolean): void {
    const state = task.keyState!;
    if (task.blockedNode !== undefined) this.unblock(task);
    else {
      state.unstartedCount--;
      if (!isRetry) state.holderCount--;
    }
    this.admitBlockedTasks(state);
  }

  recordStart({ keyState }: Task): void {
    const state = keyState!;
    state.unstartedCount--;
    if (this.timer !== undefined) {
      state.recentStartCount++;
      this.recentStarts.push({ startTime: this.timer.now(), state });
    } else if (this.maxUnstartedCount === Infinity) return;
    this.admitBlockedTasks(state);
  }

  /** A task that has started has ended. */
  release({ keyState }: Task): void {
    keyState!.holderCount--;
    this.admitBlockedTasks(keyState!);
  }

  /** How many tasks wait for the key of `task` beyond what its concurrency and rate allow now. */
  countExcessTasks({ keyState }: Task): number {
    const { blockedTasks, holderCount, unstartedCount, recentStartCount } = keyState!;
    const rateCapacity = (this.rate?.limit ?? Infinity) - unstartedCount - recentStartCount;
    return (blockedTasks?.size ?? 0) - Math.min(this.maxHolderCount - holderCount, rateCapacity);
  }

  /** The oldest task that waits for the key of `task`. */
  findBlockedTask({ keyState }: Task): Task | undefined {
    return keyState!.blockedTasks?.first as Task | undefined;
  }

  private getOrAddState(key: unknown): KeyState {
    const existingState = this.states.get(key);
    if (existingState !== undefined) return existingState;
    const state: KeyState = {
      key,
      holderCount: 0,
      unstartedCount: 0,
      recentStartCount: 0,
      blockedTasks: undefined,
      blockedRetries: undefined,
    };
    this.states.set(key, state);
    return state;
  }

  private canAdmitAttempt({ unstartedCount, recentStartCount }: KeyState): boolean {
    return (
      unstartedCount < this.maxUnstartedCount &&
      (this.rate === undefined || unstartedCount + recentStartCount < this.rate.limit)
    );
  }

  private admit(task: KeyedTask, state: KeyState, isRetry: boolean): void {
    if (!isRetry) state.holderCount++;
    state.unstartedCount++;
    this.onAdmitted(task as Task);
  }

  private unblock(task: KeyedTask): void {
    task.blockedNode!.remove();
    task.blockedNode = undefined;
    this.blockedCount--;
  }

  private admitBlockedTasks(state: KeyState): void {
    while (this.canAdmitAttempt(state)) {
      const retry = state.blockedRetries?.first;
      const task = retry ?? (state.holderCount < this.maxHolderCount ? state.blockedTasks?.first : undefined);
      if (task === undefined || (task !== retry && this.isEligible?.(task as Task) === false)) break;
      this.unblock(task);
      this.admit(task, state, task === retry);
    }
    if (state.holderCount + state.recentStartCount === 0 && !state.blockedTasks?.size)
      this.states.delete(state.key);
    this.syncTimer();
  }

  private getNextExpiryTime(): number {
    return (
      (this.recentStarts.get(0)?.startTime ?? Infinity) + getWindowMs(this.rate!, this.timer!.isRealTime)
    );
  }

  private expireStarts(): void {
    const now = this.timer!.now();
    while (this.getNextExpiryTime() <= now) {
      const { state } = this.recentStarts.shift();
      state.recentStartCount--;
      this.admitBlockedTasks(state);
    }
    this.syncTimer();
  }

  // Without a blocked task the next `acquire` expires the starts, so that an idle node keeps no process alive.
  private syncTimer(): void {
    if (this.timer === undefined) return;
    if (this.blockedCount === 0 || this.recentStarts.size === 0) this.timer.disarm();
    else this.timer.armAt(this.getNextExpiryTime());
  }
}
