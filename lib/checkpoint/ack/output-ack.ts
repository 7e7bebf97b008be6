import type { CallEnvironment } from '../../core/call-environment.ts';
import type { Ack, CallObserver } from '../../core/call.ts';
import {
  getCurrentEmission,
  withEmission,
  type DemandGraphNode,
  type Emission,
} from '../../core/emission.ts';
import { isCancelled, type Outcome } from '../../core/outcome.ts';
import type { Sink } from '../../core/sink.ts';
import { TaskGroup } from '../../core/task-group.ts';
import { CallbackAckCounter, type AckCounter } from './ack-counter.ts';
import { captureOutput, createOutputIdGenerator } from './output-ids.ts';
import type { WorkOutputs } from './output-tracker.ts';

/**
 * One output on its way downstream. It travels with the backpressure, so it passes synchronous operators, and each
 * node that receives it retains `work` until that input has settled.
 */
export class OutputAck implements Ack, Emission {
  readonly ack: Ack = this;
  readonly producer: DemandGraphNode;
  readonly isResumed: boolean;
  private readonly emitter = getCurrentEmission();
  readonly emittingRun = this.emitter?.emittingRun;
  readonly outputOrigin = this.emitter?.outputOrigin;
  private receiverCount = 0;

  constructor(
    readonly origin: WorkOutputs,
    private readonly work: AckCounter,
    readonly id: string,
    producer: DemandGraphNode,
  ) {
    this.producer = this.emitter?.producer ?? producer;
    this.isResumed = origin.isResumed;
  }

  get isReceived(): boolean {
    return this.receiverCount > 0;
  }

  emit(sink: Sink, value: unknown): void {
    const { tracker } = this.origin;
    const previousAck = tracker.currentAck;
    tracker.currentAck = this;
    try {
      withEmission(this, () => sink.onOutput(value));
    } finally {
      tracker.currentAck = previousAck;
    }
  }

  pause(): void {
    this.emitter?.pause();
  }

  resume(): void {
    this.emitter?.resume();
  }

  acknowledgeOnSettle(observer: CallObserver): CallObserver {
    // One output becomes several inputs through `share`, or through `mergeMap` of an array.
    const index = this.receiverCount++;
    return new AckObserver(this.origin, this.work, index === 0 ? this.id : `${this.id}+${index}`, observer);
  }
}

/** Wraps the observer of one input downstream, and counts every call that this input causes. */
class AckObserver extends TaskGroup implements CallObserver {
  readonly environment: CallEnvironment;
  readonly sink: Sink = this;
  /** Retains `work` until the input, and every call that it causes, has settled. */
  private readonly pending: AckCounter;
  /** The work of the inputs that were merged into this one. */
  private readonly dependents: AckCounter[] = [];
  private createOutputId: (() => string) | undefined = undefined;

  constructor(
    private readonly origin: WorkOutputs,
    private readonly work: AckCounter,
    private readonly id: string,
    private readonly observer: CallObserver,
  ) {
    super(observer.environment.taskGroup);
    this.pending = new CallbackAckCounter(work, () => {
      for (const dependent of this.dependents) {
        this.pending.propagateStatus(dependent);
        dependent.releaseInBackground();
      }
    });
    this.environment = observer.environment.copy();
    this.environment.taskGroup = this;
    this.environment.id = id;
    this.environment.flow.captureOutput = captureOutput;
  }

  onAccepted(): void {
    this.observer.onAccepted();
  }

  onReturned(reply: readonly unknown[] | undefined): void {
    this.observer.onReturned(reply);
  }

  onOutput(value: unknown): void {
    const { origin, pending, observer } = this;
    if (pending.isSettled) return observer.onOutput(value);
    const { flow } = this.environment;
    const id = (this.createOutputId ??= createOutputIdGenerator(this.id))();
    const ack = new OutputAck(origin, pending, id, flow.producer);
    ack.emit(observer, value);
    // The last node of a pipe is the sink. Before it, an output that no node received is inside an RxJS operator.
    if (!ack.isReceived && flow.downstream !== undefined) origin.onUnacknowledgedDownstream(pending, value);
  }

  onEnded(outcome: Outcome, isCallerError: boolean): void {
    if ((isCallerError && outcome.status === 'failed') || isCancelled(outcome)) this.markFailed();
    this.observer.onEnded(outcome, isCallerError);
    this.pending.release();
  }

  override retain(): void {
    this.pending.retain();
    super.retain();
  }

  override release(): void {
    super.release();
    this.pending.release();
  }

  /** The background applies to the checkpoint's flow. The flow of this input stays open. */
  override retainInBackground(): void {
    this.pending.retainInBackground();
    super.retain();
  }

  override releaseInBackground(): void {
    super.release();
    this.pending.releaseInBackground();
  }

  override markFailed(): void {
    this.pending.markFailed();
  }

  override merge(other: TaskGroup): void {
    if (!(other instanceof AckObserver) || other.pending.isSettled || this.pending.isSettled) return;
    // Its own `work` decides whether the stream has to stay open.
    other.work.retainInBackground();
    this.dependents.push(other.work);
  }

  override acknowledgeEarly(): void {
    this.pending.settle();
  }
}
