import { Observable, type Subscriber } from 'rxjs';
import { noop } from '../util/noop.ts';
import { BaseSubscriber } from './base-subscriber.ts';
import { Call, getAck, type CallObserver } from './call.ts';
import { START_SENTINEL, type Definition, type NodeInstance } from './definition.ts';
import { Demand, type DemandLink } from './demand.ts';
import { getCurrentEmission, withEmission, type Emission } from './emission.ts';
import { DefinitionError, formatValue } from './errors.ts';
import { Flow, type FlowOwner } from './flow.ts';
import { beginWaitForFlow } from './limited-run.ts';
import { DEFINITION, type Node } from './node-types.ts';
import { createFailedOutcome, type Outcome } from './outcome.ts';
import { sendFromRun } from './send-from-run.ts';
import { SerialInputQueue } from './serial-input-queue.ts';
import type { Sink } from './sink.ts';
import { getSubscribingFlow, linkToConsumer, withSubscribingFlow, type Consumer } from './source-link.ts';

/** Wraps a definition as an RxJS operator: each subscription is a flow, and each value an input. */
export function createOperator(definition: Definition): Node<unknown, never, never> {
  const operator = (source: Observable<unknown>): Observable<never> => {
    if (typeof source?.subscribe !== 'function') {
      throw new DefinitionError(
        `${definition.name}: a node was called with ${formatValue(source)} instead of an Observable. To give it one ` +
          'input, use send. To nest it, pass the node itself: inside pipe(), it is taken for a step.',
      );
    }
    return new Observable<never>((subscriber) => new Pipe(definition, subscriber).connect(source));
  };
  operator[DEFINITION] = definition;
  return operator;
}

/** The adapter between a subscription and a node. It subscribes to the source, and observes the call of every input. */
class Pipe extends BaseSubscriber<unknown> implements CallObserver, FlowOwner, Consumer {
  readonly sink: Sink = this;
  readonly flow = new Flow(this, sendFromRun);
  readonly environment = this.flow.environment;
  private readonly inputQueue: SerialInputQueue | undefined;
  private readonly target: NodeInstance;
  /** Set if a step that holds a limiter's permit has subscribed. */
  private readonly endWait = beginWaitForFlow(this.flow);
  private readonly downstreamLink: DemandLink | undefined;
  /** Created by the first `pull` or node upstream that links to this pipe. */
  private demand: Demand | undefined = undefined;

  constructor(
    private readonly definition: Definition,
    private readonly subscriber: Subscriber<unknown>,
  ) {
    super();
    this.flow.downstream = getSubscribingFlow();
    this.downstreamLink = linkToConsumer(subscriber, this.flow.producer);
    const instance = this.flow.getInstance(definition);
    this.inputQueue = definition.hasInputQueue ? undefined : new SerialInputQueue(instance);
    this.target = this.inputQueue ?? instance;
  }

  connect(source: Observable<unknown>): void {
    const { flow } = this;
    this.subscriber.add(() => {
      if (flow.isDrained) return;
      flow.stop();
      this.endWait?.(noop);
    });
    if (this.definition.startsWithFlow && !flow.isClosed)
      withSubscribingFlow(undefined, () => this.target.submit(new Call(START_SENTINEL, this)));
    withSubscribingFlow(flow, () => this.subscribeTo(flow.sourceOperator?.(source) ?? source));
  }

  getDemand(): Demand {
    return (this.demand ??= new Demand(this.flow));
  }

  next(input: unknown): void {
    if (this.closed) return;
    const emission = getCurrentEmission();
    const ack = getAck(emission);
    const backpressure = this.demand === undefined ? emission : this.registerInput(this.demand, emission);
    if (ack === undefined && this.target.trySubmitValue?.(input, this, backpressure)) return;
    // Work whose output returns to it through a Subject cannot wait for that output to settle.
    const canAcknowledge = ack !== undefined && this.flow.producer.tryAddEdge(emission!);
    const call = new Call(input, canAcknowledge ? ack.acknowledgeOnSettle(this) : this);
    if (backpressure === emission && getSubscribingFlow() === undefined)
      call.submitWithBackpressure(this.target);
    else this.submitInScope(call, backpressure);
  }

  onAccepted(): void {
    this.inputQueue?.drainQueue();
  }

  onReturned(): void {}

  onOutput(value: unknown): void {
    if (this.flow.abortState !== undefined) return;
    this.subscriber.next(value);
    this.downstreamLink?.applyBackpressure(getCurrentEmission());
  }

  onEnded(outcome: Outcome, isCallerError: boolean): void {
    // A source whose values are all dropped is never paused, so it must yield as if none were received.
    if (outcome.status === 'dropped' && this.demand !== undefined) this.demand.inputCount--;
    if (!isCallerError || outcome.status !== 'failed') return;
    outcome.isErrorDelivered = true;
    this.flow.fail(outcome.error);
  }

  onClosed(): void {
    this.unsubscribe();
    this.demand?.close();
  }

  onDrained(outcome: Outcome): void {
    const { subscriber, endWait } = this;
    const end = (): void =>
      outcome.status === 'failed' ? subscriber.error(outcome.error) : subscriber.complete();
    if (endWait === undefined) end();
    else endWait(end);
  }

  protected onSourceEnded(failure: { readonly error: unknown } | undefined): void {
    this.flow.close(failure && createFailedOutcome(failure.error));
  }

  private registerInput(demand: Demand, emission: Emission | undefined): Emission | undefined {
    if (emission !== undefined || getSubscribingFlow() !== this.flow) return demand.registerInput(emission);
    // A synchronous source that is not linked, such as `from(array)`, has emitted this input. Its operators have run
    // user code during the subscription, and a `pull` that this code has subscribed to may be one that a step awaits.
    demand.areInferredLinksValid = false;
    return undefined;
  }

  // A pipe that a step subscribes to must not take this flow for its next node.
  private submitInScope(call: Call, backpressure: Emission | undefined): void {
    withSubscribingFlow(undefined, () =>
      withEmission(backpressure, () => call.submitWithBackpressure(this.target)),
    );
  }
}
