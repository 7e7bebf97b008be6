import { asyncScheduler, type SchedulerLike, type TimestampProvider } from 'rxjs';
import { findFakeClock } from './fake-timers.ts';
import { Timer } from './timer.ts';

const realClock: TimestampProvider = { now: () => performance.now() };

/**
 * A timer with a clock that changes of the system time do not affect. The clock is that of a virtual or
 * custom scheduler, else that of the installed fake timers, else `performance`.
 */
export class MonotonicTimer {
  private readonly timer: Timer;
  private readonly schedulerClock: TimestampProvider | undefined;
  private clock: TimestampProvider | undefined = undefined;
  /** The globals for which `clock` was selected. */
  private selectedSetInterval: unknown = undefined;
  private selectedDate: unknown = undefined;
  private offsetMs = 0;
  private lastTime = 0;
  private dueTime = 0;

  constructor(onDue: () => void, scheduler: SchedulerLike = asyncScheduler) {
    this.schedulerClock = usesSystemTime(scheduler) ? undefined : scheduler;
    this.timer = new Timer(() => {
      // A test may fake only the timers or only `Date`. The clock must still reach `dueTime`.
      if (this.clock !== undefined && this.clock !== realClock)
        this.offsetMs += Math.max(0, Math.ceil(this.dueTime - this.now()));
      onDue();
    }, scheduler);
  }

  /** Milliseconds since an arbitrary origin. */
  now(): number {
    if (this.schedulerClock !== undefined) return this.schedulerClock.now();
    if (this.selectedSetInterval !== setInterval || this.selectedDate !== Date) this.selectClock();
    return (this.lastTime = this.clock!.now() + this.offsetMs);
  }

  /** Whether the last `now` read the real clock, and not that of a test or a scheduler. */
  get isRealTime(): boolean {
    return this.clock === realClock;
  }

  /** Does nothing if it is armed already. A platform timer can fire 1 ms early, so `onDue` must check `now()`. */
  armAt(dueTime: number): void {
    if (this.timer.isArmed) return;
    this.dueTime = dueTime;
    this.timer.arm(dueTime - this.now());
  }

  disarm(): void {
    this.timer.disarm();
  }

  /** Fake timers can be installed or removed while a flow is open. The new clock continues from `lastTime`. */
  private selectClock(): void {
    const clock = findFakeClock() ?? realClock;
    if (clock !== this.clock) this.offsetMs = Math.ceil(this.lastTime - clock.now());
    this.clock = clock;
    this.selectedSetInterval = setInterval;
    this.selectedDate = Date;
  }
}

/** RxJS's built-in schedulers share one `now`, which returns `Date.now()` except inside `TestScheduler.run`. */
function usesSystemTime(scheduler: SchedulerLike): boolean {
  if (scheduler.now !== asyncScheduler.now) return false;
  const [before, schedulerTime, after] = [Date.now(), scheduler.now(), Date.now()];
  return before <= schedulerTime && schedulerTime <= after;
}
