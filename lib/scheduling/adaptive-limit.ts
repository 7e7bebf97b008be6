import type { SchedulerLike } from 'rxjs';
import { MonotonicTimer } from '../util/monotonic-timer.ts';
import { noop } from '../util/noop.ts';
import { LatencyGradient } from './latency-gradient.ts';

/** The multiplicative decrease after an overload error. */
const BACKOFF_RATIO = 0.9;
/** The strongest decrease for one signal. */
const MIN_RATIO = 0.5;
/** With this increment, rounded up, the next three rounds add 1 each. */
const CAUTIOUS_INCREMENT = 0.25;

/** The state of the limit when an attempt started. */
export interface AdaptiveSample {
  readonly startTime: number;
  readonly epoch: number;
}

/**
 * A concurrency limit by additive increase and multiplicative decrease (AIMD; Chiu and Jain, 1989). As in the max
 * probing of BIC TCP, the increment doubles with each round that has no congestion. An overload error decreases the
 * limit by a fixed ratio, and a rise in latency by the gradient, which is the baseline latency over the current one.
 */
export class AdaptiveLimit {
  limit: number;
  private clock: MonotonicTimer | undefined = undefined;
  /** The number of decreases. An attempt that started before the last one says nothing about the current limit. */
  private epoch = 0;
  private increment = 1;
  /** A round ends after `limit` successes. */
  private roundSuccessCount = 0;
  private isSaturated = false;
  private readonly latency: LatencyGradient;

  constructor(
    private readonly min: number,
    private readonly max: number,
    readonly isOverload: (error: unknown) => boolean,
  ) {
    this.limit = min;
    this.latency = new LatencyGradient(min);
  }

  onStarted(runningCount: number, scheduler: SchedulerLike | undefined): AdaptiveSample {
    this.isSaturated ||= runningCount >= this.limit;
    return { startTime: (this.clock ??= new MonotonicTimer(noop, scheduler)).now(), epoch: this.epoch };
  }

  /** `hasLatency` is false if the attempt's duration includes a wait for the next node. */
  onSucceeded({ startTime, epoch }: AdaptiveSample, hasLatency: boolean): void {
    if (epoch !== this.epoch) return;
    if (hasLatency) this.latency.addSample(this.clock!.now() - startTime);
    if (++this.roundSuccessCount < this.limit) return;
    const gradient = this.latency.takeGradient(this.limit);
    if (gradient < 1) return this.decrease(Math.max(MIN_RATIO, gradient * BACKOFF_RATIO));
    if (this.latency.isAboveBaseline) this.increment = CAUTIOUS_INCREMENT;
    // A limit that was not reached has not been tested.
    if (this.isSaturated) {
      this.limit = Math.min(this.max, this.limit + Math.ceil(this.increment));
      this.increment = Math.min(this.increment * 2, this.limit);
    }
    this.startRound();
  }

  onOverloaded({ epoch }: AdaptiveSample, runningCount: number): void {
    if (epoch !== this.epoch) return;
    this.limit = Math.min(this.limit, Math.max(runningCount, Math.ceil(this.limit * MIN_RATIO)));
    this.decrease(BACKOFF_RATIO);
  }

  private decrease(ratio: number): void {
    this.limit = Math.max(this.min, Math.floor(this.limit * ratio));
    this.epoch++;
    this.increment = CAUTIOUS_INCREMENT;
    this.latency.clearSamples();
    this.startRound();
  }

  private startRound(): void {
    this.roundSuccessCount = 0;
    this.isSaturated = false;
  }
}
