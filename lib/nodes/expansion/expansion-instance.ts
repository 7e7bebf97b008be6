import type { Call } from '../../core/call.ts';
import type { NodeIdentity, NodeInstance } from '../../core/definition.ts';
import type { Run } from '../../core/run.ts';
import { watchForDeadlock } from '../../policies/deadlock-detector.ts';
import type { InputQueue } from '../../policies/wait-graph.ts';
import type { PoolSettings } from '../../scheduling/worker-pool.ts';
import { Arrival, ArrivalState } from './arrival.ts';
import type { ExpansionConfig } from './expansion-config.ts';
import { InvocationQueue } from './invocation-queue.ts';

/** A `parallel` or `iterative` in one flow. It selects the invocation queue of each arrival. */
export class ExpansionInstance implements NodeInstance, InputQueue {
  invocationCount = 0;
  private sharedQueue: InvocationQueue | undefined = undefined;
  /** The partitions of an outer node never share an invocation. An entry exists while it has work. */
  private queuesByPartition: Map<object, InvocationQueue> | undefined = undefined;

  constructor(
    readonly config: ExpansionConfig,
    readonly identity: NodeIdentity,
    readonly settings: PoolSettings,
  ) {}

  submit(call: Call): void {
    this.identity.assignArrivalIndex(call);
    this.enqueueArrival(new Arrival(this, call));
  }

  enqueueArrival(arrival: Arrival): void {
    const { call } = arrival;
    const { partition, parentObserver } = call.environment;
    arrival.state = ArrivalState.Enqueued;
    this.settings.instrumentation?.onQueued(this.identity, call, arrival.chunks.availableCount);
    this.getQueue(partition).add(arrival);
    if (parentObserver === undefined || call.cancellable !== arrival) return;
    if (arrival.owner instanceof InvocationQueue || this.config.arrivals === 'interleave')
      watchForDeadlock(call, this);
  }

  isHolder(run: Run): boolean {
    return run.owner.identity === this.identity;
  }

  createBlockedPredicate(holders: readonly Run[]): (call: Call) => boolean {
    const partitions = new Set(holders.map(({ call }) => call.environment.partition));
    const runsByInvocation = Map.groupBy(
      holders,
      ({ call }) => (call.cancellable as Arrival | undefined)?.owner,
    );
    return (call) => {
      const arrival = call.cancellable as Arrival;
      if (arrival.owner instanceof InvocationQueue) return partitions.has(call.environment.partition);
      const runs = runsByInvocation.get(arrival.owner)?.filter((run) => run.call !== call) ?? [];
      // An aggregate waits for every run of the invocation, and a queued chunk for any slot.
      if (this.config.output === 'aggregate') return runs.length > 0;
      return (
        arrival.queueNode !== undefined &&
        new Set(runs.map(({ owner }) => owner.position)).size >= this.settings.limit
      );
    };
  }

  private getQueue(partition: object | undefined): InvocationQueue {
    if (this.config.arrivals === 'reentrant') return new InvocationQueue(this);
    if (partition === undefined) return (this.sharedQueue ??= new InvocationQueue(this));
    const queues = (this.queuesByPartition ??= new Map<object, InvocationQueue>());
    return queues.getOrInsertComputed(
      partition,
      () => new InvocationQueue(this, () => queues.delete(partition)),
    );
  }
}
