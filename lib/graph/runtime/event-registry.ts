import { Queue, type QueueNode } from '../../util/queue.ts';
import type { Vertex } from '../graph-index.ts';

/** The armed event nodes of one instance. */
export class EventRegistry<Subscription extends { readonly node: Vertex }> {
  listenerCount = 0;
  timerCount = 0;
  oneShotTimerCount = 0;
  private readonly queueNodes = new Map<Subscription, QueueNode<Subscription>[]>();
  /** By event name and then by depth, in the order of arming. */
  private readonly listeners = new Map<string, Queue<Subscription>[]>();

  add(subscription: Subscription): void {
    const { model, depth } = subscription.node;
    const queueNodes = (model.kind === 'acceptEvent' ? model.events : []).map((event) => {
      const queues = this.listeners.getOrInsertComputed(event, () => []);
      return (queues[depth] ??= new Queue()).push(subscription);
    });
    this.queueNodes.set(subscription, queueNodes);
    this.updateCounts(subscription, 1);
  }

  remove(subscription: Subscription): void {
    for (const queueNode of this.queueNodes.get(subscription) ?? []) queueNode.remove();
    if (this.queueNodes.delete(subscription)) this.updateCounts(subscription, -1);
  }

  /** The deepest listener for `event`, and among those the first to be armed. */
  findListener(event: string): Subscription | undefined {
    return this.listeners.get(event)?.findLast((queue) => queue?.first !== undefined)?.first;
  }

  listDeepest(): Subscription[] {
    const subscriptions = [...this.queueNodes.keys()];
    const maxDepth = subscriptions.reduce((depth, { node }) => Math.max(depth, node.depth), 0);
    return subscriptions.filter(({ node }) => node.depth === maxDepth);
  }

  private updateCounts({ node }: Subscription, delta: number): void {
    if (node.kind === 'acceptEvent') this.listenerCount += delta;
    else {
      this.timerCount += delta;
      if (!node.isPersistent) this.oneShotTimerCount += delta;
    }
  }
}
