import type { Call } from '../core/call.ts';
import { IntrusiveList } from '../util/intrusive-list.ts';
import { PriorityHeap, type HeapItem } from '../util/priority-heap.ts';

/** The `nodeState` of a call in a ranked queue. */
export interface RankedTask extends HeapItem {
  readonly call: Call;
}

/**
 * Decides which waiting call is next. It is first in, first out until it is ranked. From then on, the next call is
 * the best of those that `markRunnable` was called for: the highest priority, and then the oldest.
 */
export class TaskQueue extends IntrusiveList<Call> {
  private runnableTasks: PriorityHeap<RankedTask> | undefined = undefined;
  /** Every call before this one has been accepted. */
  private firstUnaccepted: Call | undefined = undefined;

  get isRanked(): boolean {
    return this.runnableTasks !== undefined;
  }

  get next(): Call | undefined {
    return this.runnableTasks === undefined ? this.first : this.runnableTasks.first?.call;
  }

  enableRanking(): void {
    this.runnableTasks ??= new PriorityHeap();
  }

  /** `task` needs only a slot now. Its call need not have been pushed: it is then not counted or listed. */
  markRunnable(task: RankedTask): void {
    this.runnableTasks!.push(task);
  }

  unmarkRunnable(task: RankedTask): void {
    if (this.runnableTasks?.has(task)) this.runnableTasks.remove(task);
  }

  /** Call after a change to the `priority` or `order` of `task`. */
  updateRank(task: RankedTask): void {
    if (this.runnableTasks?.has(task)) this.runnableTasks.update(task);
  }

  override push(call: Call): void {
    super.push(call);
    this.firstUnaccepted ??= call;
  }

  override remove(call: Call): void {
    if (call === this.firstUnaccepted) this.firstUnaccepted = call.next;
    super.remove(call);
    if (this.runnableTasks !== undefined) this.unmarkRunnable(call.nodeState as RankedTask);
  }

  /** The oldest call that has not been accepted. */
  findUnaccepted(): Call | undefined {
    while (this.firstUnaccepted?.isAccepted) this.firstUnaccepted = this.firstUnaccepted.next;
    return this.firstUnaccepted;
  }
}
