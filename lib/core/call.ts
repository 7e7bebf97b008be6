import type { ListItem } from '../util/intrusive-list.ts';
import { noop } from '../util/noop.ts';
import type { CallEnvironment } from './call-environment.ts';
import type { NodeInstance } from './definition.ts';
import { getCurrentEmission, withEmission, type Emission } from './emission.ts';
import type { Meta } from './meta.ts';
import type { Outcome } from './outcome.ts';
import type { Sink } from './sink.ts';

/** A failed input, which a checkpoint keeps until a handler has processed it. */
export interface FailedInput {
  /** Wraps `sink`, so that the checkpoint waits for the acknowledgement of the handler's outputs. */
  trackOutputs(sink: Sink): Sink;
  markHandled(): void;
  /** Its `send` was rejected with the error. */
  markReportedToSender?(): void;
}

/**
 * The receiving end of the node protocol. Each signal comes at most once, and `onAccepted` and `onEnded` always
 * come. The last signal, *settled*, is the release of the environment's task group.
 */
export interface CallObserver extends Sink {
  readonly environment: CallEnvironment;
  /** False while an `environment` that is created on first use has only defaults. */
  readonly hasEnvironment?: boolean;
  /** Receives the outputs of inputs that a run sends to the node that this observer called. */
  readonly sink: Sink | undefined;
  /** Among calls with the same key, only the last stays open until the aggregate is emitted. Default: the observer. */
  readonly aggregationKey?: object | undefined;
  /** Set by a node with a checkpoint, just before `onEnded` with a caller error. */
  failedInput?: FailedInput | undefined;
  /** Takes over the report of a branch error that reached no handler and no `errorLog`. */
  onUnhandledError?(error: unknown): void;
  /** The node no longer refers to the input, although the call may stay open for a long time. */
  onInputReleased?(): void;
  /** The node has capacity for another input. */
  onAccepted(): void;
  /** The caller may continue. `reply` is this input's own outputs, where they differ from what was emitted. */
  onReturned(reply: readonly unknown[] | undefined): void;
  /** The input's own outputs are complete. `isCallerError`: it never returned, so the caller must handle the error. */
  onEnded(outcome: Outcome, isCallerError: boolean): void;
}

/** An observer that ignores every signal except the end. */
export function createCallObserver(
  environment: CallEnvironment,
  sink: Sink | undefined,
  onEnded: CallObserver['onEnded'],
): CallObserver {
  return {
    environment,
    sink,
    onOutput: (value) => sink?.onOutput(value),
    onAccepted: noop,
    onReturned: noop,
    onEnded,
  };
}

/** The receiver's side of the acknowledgement of one checkpointed output. */
export interface Ack {
  /** Whether the output comes from work that an earlier process stored. */
  readonly isResumed: boolean;
  /** Returns a wrapper of `observer` that acknowledges the output when its input has settled. */
  acknowledgeOnSettle(observer: CallObserver): CallObserver;
}

export function getAck(emission: (Emission & { readonly ack?: Ack }) | undefined): Ack | undefined {
  return emission?.ack;
}

export interface Cancellable {
  abort(reason: unknown, call: Call): void;
}

/** The states only advance, and any may be skipped. */
export const enum CallState {
  Submitted,
  Accepted,
  Returned,
  Ended,
}

/** One input in one node. A waiting input costs this object, so keep it small. */
export class Call implements ListItem<Call>, Sink {
  previous: Call | undefined = undefined;
  next: Call | undefined = undefined;
  arrivalIndex = 0;
  /** The queue or run that has the input now. */
  cancellable: Cancellable | undefined = undefined;
  /** Reserved for the node that has the input. */
  nodeState: unknown = undefined;
  /** Resumed when the input is accepted. */
  pausedEmission: Emission | undefined = undefined;

  /** `taskGroup` is that of the observer's environment. An observer that creates its environment lazily passes it. */
  constructor(
    public input: unknown,
    readonly observer: CallObserver,
    taskGroup = observer.environment.taskGroup,
    private state = CallState.Submitted,
  ) {
    taskGroup.retain();
  }

  get environment(): CallEnvironment {
    return this.observer.environment;
  }

  get isAccepted(): boolean {
    return this.state >= CallState.Accepted;
  }

  get hasReturned(): boolean {
    return this.state >= CallState.Returned;
  }

  /** Submits this input, and pauses the current emission until the input is accepted. */
  submitWithBackpressure(target: NodeInstance): void {
    const emission = getCurrentEmission();
    if (emission === undefined) return target.submit(this);
    // The emission is for this node, and not for pipes inside the steps that may run now.
    withEmission(undefined, () => target.submit(this));
    if (this.isAccepted || !this.environment.flow.producer.tryAddEdge(emission)) return;
    this.pausedEmission = emission;
    emission.pause();
  }

  /** The metadata for a handler of `failure`: as the failed run left it, unless that run served another input. */
  getHandlerMeta({ run }: Outcome): Readonly<Meta> {
    return run?.call === this ? run.meta : this.environment.meta;
  }

  onOutput(value: unknown): void {
    this.observer.onOutput(value);
  }

  accept(): void {
    if (this.state !== CallState.Submitted) return;
    this.state = CallState.Accepted;
    this.signalAccepted();
  }

  return(reply?: readonly unknown[]): void {
    const previousState = this.state;
    if (previousState >= CallState.Returned) return;
    this.state = CallState.Returned;
    this.observer.onReturned(reply);
    if (previousState === CallState.Submitted) this.signalAccepted();
  }

  end(outcome: Outcome, reply?: readonly unknown[]): void {
    this.cancellable = this.nodeState = undefined;
    if (this.state < CallState.Returned && outcome.ok) this.return(reply);
    const previousState = this.state;
    this.state = CallState.Ended;
    this.observer.onEnded(outcome, previousState < CallState.Returned);
    // After `onEnded`, so that a caller that stops on an error does not first receive the next input.
    if (previousState === CallState.Submitted) this.signalAccepted();
    this.observer.environment.taskGroup.release();
  }

  cancel(reason: unknown): void {
    this.cancellable?.abort(reason, this);
  }

  private signalAccepted(): void {
    const emission = this.pausedEmission;
    this.pausedEmission = undefined;
    this.observer.onAccepted();
    emission?.resume();
  }
}
