import { appendItem } from '../util/intrusive-list.ts';
import { noop } from '../util/noop.ts';
import { ObservedPromise, type PromiseListener } from '../util/observed-promise.ts';
import type { CallEnvironment } from './call-environment.ts';
import { Call, type CallObserver, type FailedInput } from './call.ts';
import type { Definition } from './definition.ts';
import type { Flow } from './flow.ts';
import type { EndWait } from './limited-run.ts';
import type { Branch } from './node-types.ts';
import { createDroppedOutcome, type Outcome } from './outcome.ts';
import type { Sink } from './sink.ts';
import type { Stoppable, TaskGroup } from './task-group.ts';

const NO_OUTPUT = /* @__PURE__ */ Symbol();

/**
 * The adapter behind every `send`: it turns the signals of one call into a promise. A waiting send costs this object,
 * so the fields of its promise are reused for the branch's `result`, which exists only after the reply.
 */
export abstract class SendRequest implements CallObserver, Stoppable, PromiseListener {
  abstract readonly environment: CallEnvironment;
  abstract readonly sink: Sink | undefined;
  protected abstract readonly flow: Flow;
  protected abstract readonly target: Definition;
  /** Whether the promise of the `send` is pending. */
  isWaiting = true;
  declare failedInput: FailedInput | undefined;
  /** Set once it has settled. Only the first outcome counts. */
  protected outcome: Outcome | undefined = undefined;
  protected call: Call | undefined = undefined;
  /** Most inputs have one output, which needs no array. */
  protected lastOutput: unknown = NO_OUTPUT;
  declare private earlierOutputs: unknown[] | undefined;
  private promise: Promise<unknown> | undefined = undefined;
  private resolve: ((value: unknown) => void) | undefined = undefined;
  declare private errorState: 'reported' | 'taken' | undefined;

  onAccepted(): void {}

  onReturned(reply: readonly unknown[] | undefined): void {
    this.resolveReply(reply);
  }

  onOutput(value: unknown): void {
    this.recordOutput(value);
    this.sink?.onOutput(value);
  }

  /** Adds `value` to the reply or the `result`, without emitting it. */
  recordOutput(value: unknown): void {
    if (this.isWaiting || (this.target.isBackground && this.outcome === undefined)) {
      if (this.lastOutput !== NO_OUTPUT)
        this.earlierOutputs = appendItem(this.earlierOutputs, this.lastOutput);
      this.lastOutput = value;
    }
  }

  onEnded(outcome: Outcome, _isCallerError: boolean): void {
    const { isStopped, abortState } = this.flow;
    this.settleRequest(isStopped && abortState ? createDroppedOutcome(abortState.reason) : outcome);
  }

  // A branch can fail before its sender has the `result`, so the report waits for one turn of the event loop.
  onUnhandledError(error: unknown): void {
    const { taskGroup } = this.environment;
    if (this.errorState === 'taken') return;
    taskGroup.retain();
    void this.flow.timeSlicer.yieldToEventLoop().then(() => {
      if (this.errorState === undefined) {
        this.errorState = 'reported';
        taskGroup.markFailed?.();
        this.flow.reportUnhandled(error);
      }
      taskGroup.release();
    });
  }

  /** The sender has attached a callback to `result`, and so receives the branch's error. */
  onConsumed(_isAwait: boolean, _hasBothCallbacks: boolean): void {
    if (this.errorState === 'reported') this.flow.retractUnhandled(this.outcome?.error);
    this.errorState = 'taken';
  }

  // A flow that is failing drains first, and each call then ends with its own error.
  stop(reason: unknown): void {
    if (this.flow.isStopped) this.settleRequest(createDroppedOutcome(reason));
  }

  /** Rejects at once, however long the work takes to end. */
  cancelSend(reason: unknown): void {
    this.settleRequest(createDroppedOutcome(reason));
    this.call!.cancel(reason);
  }

  getResult(): Promise<unknown> {
    if (this.promise !== undefined) return this.promise;
    if (this.outcome?.ok) return (this.promise = Promise.resolve(this.getOutputs()));
    const promise = new ObservedPromise((resolve) => (this.resolve = resolve));
    promise.listener = this;
    this.promise = promise;
    if (this.outcome !== undefined) this.settlePromise(this.outcome);
    else if (this.flow.abortState && this.flow.isStopped) this.stop(this.flow.abortState.reason);
    else this.trackStop?.();
    return promise;
  }

  /** Submits `input`, and returns the promise of the `send`. */
  protected sendInput(input: unknown, taskGroup: TaskGroup): Promise<unknown> {
    this.call = new Call(input, this, taskGroup);
    const promise = (this.promise = new Promise((resolve) => (this.resolve = resolve)));
    this.submitCall(this.call);
    return promise;
  }

  protected submitCall(call: Call): void {
    this.flow.submit(this.target, call);
  }

  protected resolveReply(outputs: readonly unknown[] | undefined): void {
    if (this.isWaiting)
      this.resolveSend(this.target.isBackground ? new SentBranch(this) : (outputs ?? this.getOutputs()));
  }

  protected resolveSend(value: unknown): void {
    this.isWaiting = false;
    this.promise = undefined;
    this.resolve!(value);
  }

  /** If the sender has lent its permit, the pending promise settles only when it has one again. */
  protected deferSettlement(endWait: EndWait | undefined): void {
    if (endWait !== undefined) this.resolve = resolveDeferred.bind(undefined, endWait, this.resolve!);
  }

  protected getLastOutput(): unknown {
    return this.lastOutput === NO_OUTPUT ? undefined : this.lastOutput;
  }

  /** Makes the flow call `stop`, unless it does so for every such request. */
  protected trackStop?(): void;

  /** Called once, with the outcome that counts. */
  protected abstract onRequestSettled(outcome: Outcome): void;

  protected settleRequest(outcome: Outcome): void {
    if (this.outcome !== undefined) return;
    this.outcome = outcome;
    this.onRequestSettled(outcome);
    if (this.promise !== undefined) this.settlePromise(outcome);
  }

  private settlePromise(outcome: Outcome): void {
    const { promise, isWaiting } = this;
    this.isWaiting = false;
    if (outcome.ok && !isWaiting) return this.resolve!(this.getOutputs());
    if (isWaiting) outcome.isErrorDelivered = true;
    if (promise instanceof ObservedPromise) promise.suppressUnhandledRejection();
    else if (outcome.status === 'dropped') promise!.catch(noop);
    else this.failedInput?.markReportedToSender?.();
    // A thenable, so that a waiting send does not retain a `reject` function.
    this.resolve!({ then: (_: unknown, reject: (error: unknown) => void) => reject(outcome.error) });
  }

  private getOutputs(): unknown[] {
    return this.lastOutput === NO_OUTPUT ? [] : appendItem(this.earlierOutputs, this.lastOutput);
  }
}

function resolveDeferred(endWait: EndWait, resolve: (value: unknown) => void, value: unknown): void {
  endWait(() => resolve(value));
}

/** Most senders ignore the result, so its promise is created on first use. */
class SentBranch implements Branch<unknown> {
  readonly #request: SendRequest;

  constructor(request: SendRequest) {
    this.#request = request;
  }

  get result(): Promise<unknown[]> {
    return this.#request.getResult() as Promise<unknown[]>;
  }
}
