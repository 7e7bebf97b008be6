import { RingBuffer } from '../util/ring-buffer.ts';
import type { RateOptions } from './rate-limiter.ts';

/** A sum of fractional costs may exceed its limit by this factor, which absorbs floating-point error. */
export const ROUNDING_TOLERANCE = 1.000_000_000_000_1;

const MARGIN_RATIO = 0.03;
const MAX_MARGIN_MS = 1000;

/**
 * How long a start counts against `rate`. A server counts a call when it arrives, and the time that it takes to
 * arrive varies, so a window of exactly `perMs` would exceed the server's. Virtual time has no such jitter.
 */
export function getWindowMs({ perMs }: RateOptions, isRealTime: boolean): number {
  return isRealTime ? perMs + Math.min(perMs * MARGIN_RATIO, MAX_MARGIN_MS) : perMs;
}

/** A sliding window log: the costs of the starts in the last `perMs`. */
export class SlidingWindow {
  private readonly startTimes = new RingBuffer<number>();
  private readonly costs = new RingBuffer<number>();
  private totalCost = 0;

  constructor(private readonly rate: RateOptions) {}

  /** `undefined` if `cost` fits at `now`, and otherwise the time at which the oldest start leaves the window. */
  getRetryTime(cost: number, now: number, isRealTime: boolean): number | undefined {
    const { startTimes } = this;
    const windowMs = getWindowMs(this.rate, isRealTime);
    while (startTimes.size > 0 && startTimes.get(0)! + windowMs <= now) {
      startTimes.shift();
      this.totalCost -= this.costs.shift();
    }
    if (startTimes.size === 0) this.totalCost = 0;
    return this.totalCost + cost <= this.rate.limit * ROUNDING_TOLERANCE
      ? undefined
      : startTimes.get(0)! + windowMs;
  }

  add(cost: number, now: number): void {
    if (cost === 0) return;
    this.startTimes.push(now);
    this.costs.push(cost);
    this.totalCost += cost;
  }
}
