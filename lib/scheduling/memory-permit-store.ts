import { MonotonicTimer } from '../util/monotonic-timer.ts';
import type { LimiterBlocker, PermitDemand, PermitStore, PermitStoreOwner } from './permit-store.ts';
import type { RateOptions } from './rate-limiter.ts';
import { SlidingWindow } from './sliding-window.ts';

/** The counters of a limiter in one process. It has a timer only while a demand waits for a rate or a pause. */
export class MemoryPermitStore implements PermitStore {
  private readonly windows: readonly SlidingWindow[];
  private heldCount = 0;
  private pauseEndTime: number | undefined = undefined;
  private checkTime = 0;
  private cachedTimer: MonotonicTimer | undefined = undefined;
  /** The demand that the timer is armed for, and its due time. */
  private timedDemand: PermitDemand | undefined = undefined;
  private dueTime = 0;

  constructor(
    private readonly owner: PermitStoreOwner,
    rates: readonly RateOptions[],
    public maxConcurrency: number,
  ) {
    this.windows = rates.map((rate) => new SlidingWindow(rate));
  }

  check(demand: PermitDemand, isBorrowing: boolean): LimiterBlocker | undefined {
    const { windows, pauseEndTime } = this;
    const { costs } = demand;
    const isFull = !isBorrowing && this.heldCount >= this.maxConcurrency;
    if (costs === undefined || (pauseEndTime === undefined && (isFull || windows.length === 0)))
      return isFull ? 'concurrency' : undefined;
    const now = (this.checkTime = this.timer.now());
    if (pauseEndTime !== undefined && now < pauseEndTime) return this.block(demand, 'pause', pauseEndTime);
    this.pauseEndTime = undefined;
    if (isFull) return 'concurrency';
    for (let index = 0; index < windows.length; index++) {
      const retryTime = windows[index]!.getRetryTime(costs[index]!, now, this.timer.isRealTime);
      if (retryTime !== undefined) return this.block(demand, 'rate', retryTime);
    }
    return undefined;
  }

  take(demand: PermitDemand, isBorrowing: boolean): void {
    const { windows } = this;
    const { costs } = demand;
    if (this.timedDemand !== undefined) this.cancel(this.timedDemand);
    if (!isBorrowing) this.heldCount++;
    if (costs === undefined) return;
    for (let index = 0; index < windows.length; index++) windows[index]!.add(costs[index]!, this.checkTime);
  }

  cancel(demand: PermitDemand): void {
    if (demand !== this.timedDemand) return;
    this.timedDemand = undefined;
    this.timer.disarm();
  }

  release(): void {
    this.heldCount--;
  }

  pauseFor(durationMs: number): void {
    this.pauseEndTime = Math.max(this.pauseEndTime ?? -Infinity, this.timer.now() + durationMs);
  }

  setConcurrency(maxConcurrency: number): void {
    this.maxConcurrency = maxConcurrency;
  }

  // It is created on first use, when the scheduler of the limiter's nodes is known.
  private get timer(): MonotonicTimer {
    return (this.cachedTimer ??= new MonotonicTimer(() => this.owner.notifyWaiters(), this.owner.scheduler));
  }

  private block(demand: PermitDemand, blocker: LimiterBlocker, dueTime: number): LimiterBlocker {
    if (dueTime !== this.dueTime) this.timer.disarm();
    this.timedDemand = demand;
    this.dueTime = dueTime;
    this.timer.armAt(dueTime);
    return blocker;
  }
}
