import { createDroppedOutcome, type Outcome } from '../../core/outcome.ts';
import type { Stoppable } from '../../core/task-group.ts';
import { RetainedSlots } from '../../policies/retained-slots.ts';
import { Queue, type QueueNode } from '../../util/queue.ts';
import { Trampoline } from '../../util/trampoline.ts';
import type { Arrival, ArrivalOwner } from './arrival.ts';
import type { ExpansionInstance } from './expansion-instance.ts';
import { Invocation } from './invocation.ts';

/** Runs invocations one after another, and queues the arrivals that cannot join the current one. */
export class InvocationQueue implements ArrivalOwner, Stoppable {
  /** Shared by consecutive invocations, because an orphan can outlive its own. */
  readonly retainedSlots = new RetainedSlots(() =>
    this.invocation ? this.invocation.onSlotsChanged() : this.trampoline.run(),
  );
  private readonly arrivals = new Queue<Arrival>();
  private readonly trampoline = new Trampoline(() => this.startNextInvocation());
  private invocation: Invocation | undefined = undefined;
  private tracking: QueueNode<Stoppable> | undefined = undefined;

  constructor(
    readonly expansion: ExpansionInstance,
    private readonly onIdle?: () => void,
  ) {}

  add(arrival: Arrival): void {
    if (this.arrivals.size === 0 && this.invocation?.canJoin(arrival)) return this.invocation.join(arrival);
    const { flow } = this.expansion.identity;
    this.tracking ??= flow.track(this);
    arrival.owner = this;
    arrival.queueNode = this.arrivals.push(arrival);
    // Its `select` may have stopped the flow.
    if (flow.abortState !== undefined) arrival.abort(flow.abortState.reason);
    this.trampoline.run();
  }

  cancel(arrival: Arrival, outcome: Outcome): void {
    if (arrival.dequeue(outcome.error)) arrival.end(outcome);
  }

  stop(reason: unknown): void {
    for (const arrival of this.arrivals.toArray()) this.cancel(arrival, createDroppedOutcome(reason));
    this.invocation?.stop(reason);
  }

  onInvocationEnded(): void {
    this.invocation = undefined;
    this.trampoline.run();
  }

  private startNextInvocation(): boolean {
    const { arrivals } = this;
    const { first } = arrivals;
    if (this.invocation !== undefined || this.retainedSlots.hasPendingOrphans) return false;
    if (first === undefined) {
      if (this.tracking !== undefined) this.onIdle?.();
      this.tracking?.remove();
      this.tracking = undefined;
      return false;
    }
    const rejection = first.getRejection();
    if (rejection !== undefined) this.cancel(first, rejection);
    else {
      const invocation = (this.invocation = new Invocation(this, first.checkpoint?.openInvocation()));
      do invocation.join(arrivals.shift()!);
      while (arrivals.size > 0 && invocation.canJoin(arrivals.first!));
      invocation.start();
    }
    return true;
  }
}
