import { createMonitorLimiter, type Limiter } from '../../scheduling/limiter.ts';
import { Queue } from '../../util/queue.ts';
import type { Execution } from './execution.ts';
import type { Task } from './task.ts';

/** Each time this many actions are running, the limiter yields, so that those that have settled can end. */
const BURST_SIZE = 512;

/**
 * Admission control for the actions of one instance: the monitor's limit, and backpressure from downstream. With a
 * checkpoint, a firing also waits until it is persisted, so that its id never stands for other tokens.
 */
export class ActionLimiter {
  isYielding = false;
  private readonly waiters = new Queue<Task>();
  private readonly freeSlots: number[] = [];
  private runningCount = 0;
  private admittedTask: Task | undefined = undefined;
  private readonly monitorLimiter: Limiter | undefined;

  constructor(
    private readonly execution: Execution,
    private readonly downstream: { readonly isPaused: boolean },
  ) {
    const { instrumentation, identity } = execution;
    this.monitorLimiter = instrumentation && createMonitorLimiter(instrumentation, identity.flow);
  }

  get isBlocking(): boolean {
    return this.waiters.size > 0 || this.downstream.isPaused;
  }

  /** Whether an action waits only for a write to the store, or for the end of a yield. */
  get isBlockingBriefly(): boolean {
    return this.waiters.size > 0 && (this.hasCapacity || this.isYielding);
  }

  /** If `task` may not start now, this returns false, and `admitNext` calls its `step` again later. */
  tryAdmit(task: Task): boolean {
    if (task === this.admittedTask || (this.waiters.size === 0 && this.canStart(task))) return true;
    this.waiters.push(task);
    return false;
  }

  /** Returns whether it has removed a waiter. */
  admitNext(): boolean {
    const { first } = this.waiters;
    if (first === undefined || !(first.isCancelled || this.canStart(first))) return false;
    this.admittedTask = this.waiters.shift();
    first.step();
    this.admittedTask = undefined;
    return true;
  }

  /** Returns the slot's index, which only a monitor reads. */
  acquireSlot(): number {
    const slot = this.freeSlots.pop() ?? this.runningCount;
    if (++this.runningCount % BURST_SIZE === 0) this.yieldToEventLoop();
    return slot;
  }

  releaseSlot(slot: number): void {
    this.runningCount--;
    if (this.execution.instrumentation !== undefined) this.freeSlots.push(slot);
  }

  close(): void {
    this.monitorLimiter?.removeWaiter(this.execution.wake);
  }

  private get hasCapacity(): boolean {
    const isWithinLimit = this.monitorLimiter?.tryAcquire(this.execution.wake, this.runningCount) ?? true;
    return isWithinLimit && !this.isYielding && !this.downstream.isPaused;
  }

  private canStart({ record }: Task): boolean {
    const { checkpoint, wake } = this.execution;
    return (
      this.hasCapacity && (record === undefined || checkpoint!.writer.canStart(record.writeSequence, wake))
    );
  }

  private yieldToEventLoop(): void {
    const { identity, wake } = this.execution;
    if (identity.definition.scheduler !== undefined) return;
    this.isYielding = true;
    void Promise.resolve(identity.flow.timeSlicer.checkDeadline()).then(() => {
      this.isYielding = false;
      wake();
    });
  }
}
