/** Most arrivals fit in the first burst, and so start at once. */
const FIRST_BURST_SIZE = 4096;
const LATER_BURST_SIZE = 1024;

/**
 * Tells an unlimited pool when to let finished runs end before it starts more. Otherwise a large arrival would block
 * the event loop, and retain the memory of every run, until the last had started.
 */
export class BurstLimiter {
  private burstSize = FIRST_BURST_SIZE;
  /** The lowest number of active runs since the last yield. */
  private minActiveCount = 0;

  /**
   * Records the start of a run that waits for `promiseCount` promises, and returns whether that completes a burst.
   * An Observable counts as 0, because one that is subscribed late could miss a value.
   */
  recordStart(activeCount: number, promiseCount: number): boolean {
    this.minActiveCount = Math.max(0, Math.min(this.minActiveCount, activeCount - 1));
    if ((activeCount - this.minActiveCount) * promiseCount < this.burstSize) return false;
    this.minActiveCount = activeCount;
    this.burstSize = LATER_BURST_SIZE;
    return true;
  }
}
