import type { SchedulerLike } from 'rxjs';
import { MonotonicTimer } from '../util/monotonic-timer.ts';
import { Queue, type QueueNode } from '../util/queue.ts';

export type Deadline<T> = QueueNode<{ readonly dueTime: number; readonly item: T }>;

/** Expires items `timeoutMs` after they were added. They expire in order, so one timer serves them all. */
export class DeadlineQueue<T> {
  private readonly deadlines = new Queue<Deadline<T>['value']>();
  private readonly timer: MonotonicTimer;

  constructor(
    private readonly timeoutMs: number,
    private readonly onExpired: (item: T) => void,
    scheduler: SchedulerLike | undefined,
  ) {
    this.timer = new MonotonicTimer(() => this.expireDueItems(), scheduler);
  }

  add(item: T): Deadline<T> {
    return this.deadlines.push({ dueTime: this.timer.now() + this.timeoutMs, item });
  }

  /** Call after adding or removing items. The timer is armed exactly while there are any. */
  syncTimer(): void {
    const { first } = this.deadlines;
    if (first === undefined) this.timer.disarm();
    else this.timer.armAt(first.dueTime);
  }

  private expireDueItems(): void {
    const now = this.timer.now();
    while ((this.deadlines.first?.dueTime ?? Infinity) <= now) this.onExpired(this.deadlines.shift()!.item);
    this.timer.disarm();
    this.syncTimer();
  }
}
