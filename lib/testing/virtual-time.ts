import { cloneIfNeeded, type Scheduler } from 'fast-check';
import type { FakeClock } from './fake-clock.ts';
import { getCyclic, type Scenario } from './scenario.ts';

/**
 * Advances the fake clock from event to event. Simulation events are stored separately from the flow's timers, so that
 * simultaneous events can be shuffled and leaked timers counted.
 */
export class VirtualTime {
  private readonly events = new Set<{ readonly at: number; readonly callback: () => void }>();
  private readonly scheduler: Scheduler;
  private eventCount = 0;

  constructor(
    private readonly fakeClock: FakeClock,
    private readonly scenario: Scenario,
    private readonly runEvent: (callback: () => void) => void,
  ) {
    this.scheduler = cloneIfNeeded(scenario.scheduler);
    fakeClock.clock.reset();
  }

  get now(): number {
    return this.fakeClock.clock.now;
  }

  get hasEvents(): boolean {
    return this.events.size > 0;
  }

  /** The flow's own timeouts and intervals. */
  get timerCount(): number {
    return this.getTimers().filter((timer) => !timer.immediate).length;
  }

  /** Returns a function that cancels the event. */
  schedule(delayMs: number, callback: () => void): () => void {
    const scheduled = { at: this.now + delayMs, callback };
    this.events.add(scheduled);
    return () => this.events.delete(scheduled);
  }

  /** Returns false if no event was due after the microtasks had run. */
  async runDueEvents(): Promise<boolean> {
    if (this.getNextEventTime() > this.now) await this.fakeClock.flushMicrotasks();
    const due = [...this.events]
      .filter(({ at }) => at <= this.now)
      .map((event) => (): unknown => this.events.delete(event) && event.callback());
    // The flow's timers keep their relative order, like real timers.
    if (this.getNextTimerTime() <= this.now) due.push(this.fireTimer);
    for (const event of due.length > 1 ? await this.shuffle(due) : due) {
      // A real timer never fires between two microtasks.
      if (event === this.fireTimer) await this.fakeClock.flushMicrotasks();
      this.runEvent(event);
      const gap = getCyclic(this.scenario.microtaskGaps, this.eventCount++);
      if (gap === Infinity) await this.fakeClock.flushMicrotasks();
      else for (let count = 0; count < gap; count++) await Promise.resolve();
    }
    return due.length > 0;
  }

  /** Advances the clock to the next event. Returns false if there is none. */
  advance(): boolean {
    const at = this.getNextEventTime();
    if (at !== Infinity) this.fakeClock.clock.now = at;
    return at !== Infinity;
  }

  private readonly fireTimer = (): void => {
    if (this.getNextTimerTime() <= this.now) this.fakeClock.clock.next();
  };

  private async shuffle<T>(events: T[]): Promise<T[]> {
    const order: T[] = [];
    const tasks = events.map((event) =>
      this.scheduler.schedule(Promise.resolve()).then(() => order.push(event)),
    );
    while (this.scheduler.count() > 0) await this.scheduler.waitOne();
    await Promise.all(tasks);
    return order;
  }

  private getNextEventTime(): number {
    return this.events.values().reduce((earliest, { at }) => Math.min(earliest, at), this.getNextTimerTime());
  }

  private getNextTimerTime(): number {
    return this.getTimers().reduce((earliest, { callAt = Infinity }) => Math.min(earliest, callAt), Infinity);
  }

  private getTimers(): { callAt?: number; immediate?: boolean }[] {
    return [...(this.fakeClock.clock.timers?.values() ?? [])];
  }
}
