import type { Subscription } from 'rxjs';
import { DemandLink, type Demand } from './demand.ts';
import { BackpressureCounter } from './emission.ts';

/** `'interrupted'`: closed before its end by something other than its own values, such as `takeUntil`. */
export type PullState = 'reading' | 'ended' | 'interrupted';

/** A flow's position in a pipe. */
export interface PipeLink {
  /** A {@link Consumer}, if the flow is that of a pipe. */
  readonly owner: object;
  /** The flow of the next node, however many RxJS operators lie between. */
  downstream: PipeLink | undefined;
  /** The state of the latest `pull` upstream to start or end, if there is one. */
  pullState: PullState | undefined;
}

/** The subscriber that a pipe passes to its source. */
export interface Consumer {
  readonly flow: PipeLink;
  getDemand(): Demand;
}

let subscribingFlow: PipeLink | undefined;

/** The flow whose pipe is subscribing to its source on this stack. It is the next node for whatever subscribes now. */
export function getSubscribingFlow(): PipeLink | undefined {
  return subscribingFlow;
}

/** Calls `action` with `flow` as the subscribing flow. `undefined` hides the current one from user code. */
export function withSubscribingFlow(flow: PipeLink | undefined, action: () => void): void {
  const previous = subscribingFlow;
  subscribingFlow = flow;
  try {
    action();
  } finally {
    subscribingFlow = previous;
  }
}

/**
 * The pipe that receives the values of `subscriber`. In RxJS 7 the subscriber of each operator refers to the next one
 * as `destination`, however late it is created. A Subject, as in `share`, ends that chain.
 */
function findConsumer(subscriber: object | undefined): Consumer | undefined {
  let current: (Partial<Consumer> & { readonly destination?: object | null }) | null | undefined = subscriber;
  while (current && current.getDemand === undefined) current = current.destination;
  return (current ?? undefined) as Consumer | undefined;
}

/** Links a producer to the next pipe, if there is one, for as long as `subscriber` is subscribed. */
export function linkToConsumer(subscriber: Subscription, origin: object): DemandLink | undefined {
  const subscribingConsumer = findConsumer(subscribingFlow?.owner);
  const consumer = findConsumer(subscriber);
  const demand = (consumer ?? subscribingConsumer)?.getDemand();
  if (demand === undefined) return undefined;
  subscriber.add(demand.addLink(origin, consumer === undefined || consumer === subscribingConsumer));
  return new DemandLink(demand, consumer === undefined);
}

/** The flows whose input a signal has cut short. No later `pull` makes that input complete. */
const abortedFlows = /* @__PURE__ */ new WeakSet<PipeLink>();

/** The backpressure of a source reader. For a `pull`, it is also the link to the nodes downstream. */
export class SourceLink extends BackpressureCounter {
  private consumer: PipeLink | undefined = undefined;
  private demandLink: DemandLink | undefined = undefined;

  /** Call while `subscriber` subscribes to a `pull`. */
  link(subscriber: Subscription): void {
    this.demandLink = linkToConsumer(subscriber, this);
    this.connect(subscribingFlow);
  }

  /** Call after each value. */
  checkDemand(): void {
    if (!this.isPaused) this.demandLink?.applyBackpressure(this);
    this.demandLink?.yieldIfUnreceived(this);
  }

  /** The signal of the `pull` has ended it before the end of its source. */
  publishAbort(subscriber: Subscription): void {
    this.consumer ??= findConsumer(subscriber)?.flow;
    for (let flow = this.consumer; flow !== undefined; flow = flow.downstream) abortedFlows.add(flow);
    this.publishState('interrupted');
  }

  connect(consumer: PipeLink | undefined): void {
    this.consumer ??= consumer;
    this.publishState('reading');
  }

  publishState(state: PullState): void {
    for (let flow = this.consumer; flow !== undefined; flow = flow.downstream)
      flow.pullState = abortedFlows.has(flow) ? 'interrupted' : state;
  }
}
