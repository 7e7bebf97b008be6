import type { SchedulerLike } from 'rxjs';
import type { Flow } from '../../core/flow.ts';
import { MonotonicTimer } from '../../util/monotonic-timer.ts';
import { noop } from '../../util/noop.ts';
import { MAX_DELAY_MS } from '../../util/timer.ts';

/** Expired ids are deleted at most this many times in each `dedupeMs`. */
const SWEEPS_PER_PERIOD = 8;

/** The ids that have completed less than `dedupeMs` ago. */
export class CompletedIds {
  /** In order of expiry. */
  private readonly expiryTimes = new Map<string, number>();
  private readonly clock: MonotonicTimer;
  private sweepTimeout: ReturnType<typeof setTimeout> | undefined = undefined;

  constructor(
    private readonly dedupeMs: number,
    flow: Flow,
    scheduler: SchedulerLike | undefined,
  ) {
    this.clock = new MonotonicTimer(noop, scheduler);
    if (dedupeMs < Infinity) flow.addTeardown(() => clearTimeout(this.sweepTimeout));
  }

  has(id: string): boolean {
    const expiryTime = this.expiryTimes.get(id);
    return expiryTime !== undefined && (expiryTime === Infinity || this.clock.now() < expiryTime);
  }

  add(id: string): void {
    if (this.dedupeMs === Infinity) return void this.expiryTimes.set(id, Infinity);
    this.expiryTimes.delete(id);
    this.expiryTimes.set(id, this.clock.now() + this.dedupeMs);
    if (this.sweepTimeout === undefined) this.scheduleSweep(this.dedupeMs);
  }

  delete(id: string): void {
    this.expiryTimes.delete(id);
  }

  // A sweep only frees memory. It uses a platform timer, because a scheduler's would keep the process alive.
  private scheduleSweep(delayMs: number): void {
    this.sweepTimeout = setTimeout(() => this.sweep(), Math.min(delayMs, MAX_DELAY_MS));
    (this.sweepTimeout as { unref?(): void }).unref?.();
  }

  private sweep(): void {
    const now = this.clock.now();
    this.sweepTimeout = undefined;
    for (const [id, expiryTime] of this.expiryTimes) {
      if (expiryTime > now)
        return this.scheduleSweep(Math.max(expiryTime - now, this.dedupeMs / SWEEPS_PER_PERIOD));
      this.expiryTimes.delete(id);
    }
  }
}
