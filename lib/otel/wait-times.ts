import type { Call } from '../core/call.ts';
import type { NodeIdentity } from '../core/definition.ts';
import { Queue } from '../util/queue.ts';

type WaitQueue = Queue<{ readonly at: number; count: number }>;

/** Enqueue times per call and node. One call can enqueue work repeatedly, and at several nodes of a graph. */
export class WaitTimes {
  private readonly queues = new WeakMap<Call, Map<NodeIdentity, WaitQueue>>();

  add(identity: NodeIdentity, call: Call, count: number, at: number): void {
    if (count === 0) return;
    const byNode = this.queues.getOrInsertComputed(call, () => new Map());
    byNode.getOrInsertComputed(identity, () => new Queue()).push({ at, count });
  }

  /** Removes the oldest `count` units, and returns the enqueue time of the first. */
  dequeue(identity: NodeIdentity, call: Call, count: number): number | undefined {
    const queue = this.queues.get(call)?.get(identity);
    const queuedAt = queue?.first?.at;
    for (let oldest; count > 0 && (oldest = queue?.first);) {
      const taken = Math.min(count, oldest.count);
      count -= taken;
      if ((oldest.count -= taken) === 0) queue?.shift();
    }
    return queuedAt;
  }
}
