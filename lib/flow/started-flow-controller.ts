import type { SchedulerLike } from 'rxjs';
import { Call, createCallObserver } from '../core/call.ts';
import {
  NodeIdentity,
  START_SENTINEL,
  type AnyHandler,
  type Definition,
  type NodeInstance,
} from '../core/definition.ts';
import { FlowClosedError, printError } from '../core/errors.ts';
import { Flow, type FlowOwner } from '../core/flow.ts';
import { isPlainObject, snapshotMeta, type Meta } from '../core/meta.ts';
import type { Outcome } from '../core/outcome.ts';
import { sendFromRun } from '../core/send-from-run.ts';
import { toErrorLog, type ErrorLog } from '../nodes/common-options.ts';
import { Deduplicator } from '../nodes/deduplication/with-deduplication.ts';
import { inputIdValidator, type InputId } from '../options/input-id.ts';
import { validateOptions } from '../options/validate-options.ts';
import {
  allowInfinity,
  createDurationValidator,
  createValidator,
  priorityValidator,
  signalValidator,
  type Validators,
} from '../options/validators.ts';
import { createRejectedPromise, Deferred } from '../util/deferred.ts';
import { noop } from '../util/noop.ts';
import { Timer } from '../util/timer.ts';
import { ExternalRequest } from './external-request.ts';
import { ExternalSend, type SendTarget } from './external-send.ts';
import { InputController } from './input-controller.ts';
import { InputList } from './input-list.ts';
import { overridePauses } from './monitor-drain.ts';
import { OutputChannel } from './output-channel.ts';

export interface StartOptions {
  /** Receives the branch errors that no handler and no node's own `errorLog` took. */
  readonly errorLog?: ErrorLog | undefined;
  /** Runs the deadline of `drain` and the emissions of `inputs$`. */
  readonly scheduler?: SchedulerLike | undefined;
}

export interface SendOptions {
  /** The input's metadata. It is copied as it is now. */
  readonly meta?: Readonly<Meta> | undefined;
  /** Cancels this input alone, waiting or running. */
  readonly signal?: AbortSignal | undefined;
  /** Identifies the input, in place of the node's `id` option. While that id is unfinished, this send shares its result. */
  readonly id?: InputId | undefined;
  /** Overrides the `priority` option of the fork that the input enters. */
  readonly priority?: number | undefined;
}

export interface DrainOptions {
  /** When to abort whatever is left. Default: never. */
  readonly timeoutMs?: number | undefined;
}

/** How the inputs that were sent from outside have ended. One whose background work was cut off is dropped. */
export interface DrainCounts {
  readonly completed: number;
  readonly failed: number;
  readonly dropped: number;
}

const SEND_VALIDATORS: Validators = {
  meta: /* @__PURE__ */ createValidator('a plain object', isPlainObject),
  signal: signalValidator,
  id: inputIdValidator,
  priority: priorityValidator,
};

/** Returns the signal, which is not part of the environment. */
function applySendOptions(
  request: ExternalSend,
  { meta, id, priority, signal }: SendOptions,
): AbortSignal | undefined {
  if (meta !== undefined) request.environment.meta = snapshotMeta(meta);
  if (id !== undefined) request.environment.inputId = String(id);
  if (priority !== undefined) request.environment.priority = priority;
  return signal;
}

/** The adapter between `start` and a node. */
export class StartedFlowController implements FlowOwner, SendTarget {
  readonly errorLog: AnyHandler | undefined;
  readonly flow = new Flow(this, sendFromRun);
  readonly outputs = new OutputChannel(this.flow);
  readonly counts = { completed: 0, failed: 0 };
  readonly inputs = new InputList<ExternalSend>();
  readonly drainResult = new Deferred<DrainCounts>();
  private readonly drainTimers: Timer[] = [];
  private cachedDeduplicator: NodeInstance | undefined = undefined;
  private cachedInputController: InputController | undefined = undefined;
  private sentCount = 0;
  /** Whether `START_SENTINEL` has yet to be submitted. */
  private isStartPending: boolean;
  /** Whether a `send` or `drain` receives the error of the flow itself. */
  private isFailureDelivered = false;

  constructor(
    readonly definition: Definition,
    private readonly options: StartOptions,
  ) {
    this.errorLog = toErrorLog(options.errorLog);
    this.isStartPending = definition.startsWithFlow === true;
    this.flow.track({ stop: (reason) => this.inputs.toArray().forEach((send) => send.stop(reason)) });
    // Deferred, so that `output$` can be subscribed first.
    if (this.isStartPending) void Promise.resolve().then(() => this.startNode());
  }

  get deduplicator(): NodeInstance {
    const { flow, definition } = this;
    return (this.cachedDeduplicator ??= new Deduplicator(
      flow.getInstance(definition),
      new NodeIdentity(definition, flow),
    ));
  }

  get inputController(): InputController {
    return (this.cachedInputController ??= new InputController(this, this.options.scheduler));
  }

  /** `methodName` is for error messages. */
  submit(request: ExternalSend, options: SendOptions | undefined, methodName: string): Promise<unknown> {
    if (this.isStartPending) this.startNode();
    let signal: AbortSignal | undefined;
    try {
      if (options !== undefined)
        signal = applySendOptions(request, validateOptions(methodName, options, SEND_VALIDATORS));
      if (this.flow.isClosed) throw this.createClosedError();
    } catch (error) {
      return createRejectedPromise(error, false);
    }
    this.sentCount++;
    return signal?.aborted ? createRejectedPromise(signal.reason, true) : request.send(signal);
  }

  resend(failedSend: ExternalSend): void {
    if (this.flow.isClosed) throw this.createClosedError();
    const { meta, inputId, priority } = failedSend.environment;
    const request = new (failedSend instanceof ExternalRequest ? ExternalRequest : ExternalSend)(
      this,
      failedSend.input,
    );
    Object.assign(request.environment, { meta, inputId, priority });
    this.inputs.setId(request, failedSend.id!);
    this.sentCount++;
    // There is no caller, so the list has the error.
    request.send(undefined).catch(noop);
  }

  async drain(options: DrainOptions = {}): Promise<DrainCounts> {
    const { timeoutMs = Infinity } = validateOptions('drain', options, {
      timeoutMs: allowInfinity(createDurationValidator(0)),
    });
    this.isFailureDelivered = true;
    this.startNode();
    this.flow.close();
    overridePauses(this.flow);
    if (timeoutMs !== Infinity && !this.flow.isStopped) {
      const timer = new Timer(
        () => this.stop(`the drain took longer than ${timeoutMs} ms`),
        this.options.scheduler,
      );
      this.drainTimers.push(timer);
      timer.arm(timeoutMs);
    }
    return this.drainResult.promise;
  }

  stop(message?: string): void {
    if (this.flow.isStopped) return;
    this.flow.stop(message);
    this.onDrained(this.flow.getFinalOutcome());
  }

  onOutput(value: unknown): void {
    this.outputs.emit(value);
  }

  /** A send has failed or been dropped. */
  recordSendOutcome({ status, error }: Outcome): void {
    if (status === 'failed') this.counts.failed++;
    this.isFailureDelivered ||= error === this.flow.failure?.error;
  }

  onClosed(): void {}

  onDrained(outcome: Outcome): void {
    const { completed, failed } = this.counts;
    for (const timer of this.drainTimers) timer.disarm();
    if (outcome !== this.flow.failure)
      this.drainResult.resolve({ completed, failed, dropped: this.sentCount - completed - failed });
    else {
      this.drainResult.reject(outcome.error, true);
      // A checkpoint can fail while there is no send, drain or subscriber to receive the error.
      if (!this.isFailureDelivered && !this.outputs.isObserved) printError(outcome.error);
    }
    this.cachedInputController?.channel.end();
    this.outputs.end(outcome);
  }

  private startNode(): void {
    if (!this.isStartPending) return;
    this.isStartPending = false;
    const { flow } = this;
    const environment = flow.environment.copy();
    environment.sender = { isWaiting: false };
    const observer = createCallObserver(environment, this, (outcome, isCallerError) => {
      if (isCallerError && outcome.status === 'failed') flow.fail(outcome.error);
    });
    flow.asyncContext.run((call) => flow.submit(this.definition, call), new Call(START_SENTINEL, observer));
  }

  private createClosedError(): FlowClosedError {
    const { failure, isStopped } = this.flow;
    const state = failure !== undefined ? 'has failed' : isStopped ? 'has ended' : 'is draining';
    return new FlowClosedError(
      `${this.definition.name}: the flow ${state}, and takes no more input`,
      failure && { cause: failure.error },
    );
  }
}
