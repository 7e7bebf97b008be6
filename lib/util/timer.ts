import { asyncScheduler, type SchedulerLike, type Subscription } from 'rxjs';

/** The longest delay of one platform timer. A longer one overflows and fires at once. */
export const MAX_DELAY_MS = 2_147_483_647;

/** One re-armable timeout of any length, on the node's scheduler. */
export class Timer {
  private pending: Subscription | undefined = undefined;

  constructor(
    private readonly onDue: () => void,
    private readonly scheduler: SchedulerLike = asyncScheduler,
  ) {}

  /** The scheduler's wall time, for a due time that outlives the process. Durations need `MonotonicTimer`. */
  now(): number {
    return this.scheduler.now();
  }

  /** Does nothing if it is armed already. */
  arm(delayMs: number): void {
    this.pending ??= this.scheduler.schedule(
      () => {
        this.pending = undefined;
        if (delayMs > MAX_DELAY_MS) this.arm(delayMs - MAX_DELAY_MS);
        else this.onDue();
      },
      Math.min(Math.max(delayMs, 1), MAX_DELAY_MS),
    );
  }

  get isArmed(): boolean {
    return this.pending !== undefined;
  }

  disarm(): void {
    this.pending?.unsubscribe();
    this.pending = undefined;
  }
}
