import { captureAsyncContext } from '../util/async-context.ts';
import { createRejectedPromise } from '../util/deferred.ts';
import type { QueueNode } from '../util/queue.ts';
import { createMailbox } from '../util/trampoline.ts';
import { findAncestor, type CallEnvironment, type OpenTransaction } from './call-environment.ts';
import type { Call, CallObserver } from './call.ts';
import { getDefinition, type Definition, type NodeIdentity } from './definition.ts';
import { DefinitionError, FlowClosedError, formatValue } from './errors.ts';
import type { Flow } from './flow.ts';
import type { Outcome } from './outcome.ts';
import { createChildEnvironment, getCheckpointedTask } from './run-environment.ts';
import type { AbortListener, Run, RunObserver } from './run.ts';
import { SendRequest } from './send-request.ts';
import type { Sink } from './sink.ts';
import type { Stoppable } from './task-group.ts';
import { propagateDetachedError } from './unpooled-run.ts';

/** `ctx.send`. */
export function sendFromRun(run: Run, node: unknown, input: unknown): Promise<unknown> {
  const { name } = run.owner.identity.definition;
  const target = getDefinition(node);
  if (target === undefined)
    throw new DefinitionError(
      `${name}: ctx.send takes a node, such as fork(step), but got ${formatValue(node)}`,
    );
  if (run.cancellation !== undefined) return createRejectedPromise(run.cancellation.error, true);
  if (run.hasEnded) {
    const message = `${name}: ctx.send was called after the step completed. Await ctx.send before the step returns.`;
    return Promise.reject(new FlowClosedError(message));
  }
  run.reportSend();
  const environment = createChildEnvironment(run);
  const entryObserver = findAncestor(environment, (ancestor) => ancestor === target)?.parentObserver;
  if (entryObserver === undefined) return new RunSend(run, target, environment, undefined).send(run, input);
  return new ReentrantSend(run, target, entryObserver, input).send();
}

/**
 * A send from a run. It is cancelled with the run until it returns. A transaction stays open until then, because the
 * target's steps may use the handle.
 */
class RunSend extends SendRequest implements RunObserver {
  protected readonly flow: Flow;
  protected transaction: OpenTransaction | undefined = undefined;
  private readonly runReference: { readonly run: Run | undefined };
  private abortListener: QueueNode<AbortListener> | undefined = undefined;
  private tracking: QueueNode<Stoppable> | undefined = undefined;
  private isResultAwaited = false;

  constructor(
    run: Run,
    protected readonly target: Definition,
    readonly environment: CallEnvironment,
    readonly sink: Sink | undefined,
  ) {
    super();
    this.flow = environment.flow;
    environment.sender = this;
    this.runReference = run.getReference();
  }

  get waitingRun(): Run | undefined {
    return this.isWaiting || (this.isResultAwaited && this.outcome === undefined)
      ? this.runReference.run
      : undefined;
  }

  send(run: Run, input: unknown): Promise<unknown> {
    // A fork ends its queued calls when the flow stops, and its running ones have replied.
    if (!this.target.isBackground) {
      this.joinTransaction();
      this.trackStop();
    }
    const promise = this.sendInput(input, this.environment.taskGroup);
    if (this.isWaiting) this.reportWait();
    if (this.isWaiting) this.abortListener = run.addAbortListener(this.cancelSend.bind(this));
    return promise;
  }

  override onReturned(reply: readonly unknown[] | undefined): void {
    this.abortListener?.remove();
    super.onReturned(reply);
    this.leaveTransaction();
  }

  override onEnded(outcome: Outcome, isCallerError: boolean): void {
    super.onEnded(outcome, isCallerError);
    this.leaveTransaction();
  }

  override onConsumed(isAwait: boolean, hasBothCallbacks: boolean): void {
    super.onConsumed(isAwait, hasBothCallbacks);
    if (this.outcome === undefined) this.reportWait();
    // RxJS subscribes to a promise with two ordinary callbacks.
    if (this.outcome !== undefined || !(isAwait || (hasBothCallbacks && this.runReference.run?.isObserving)))
      return;
    this.isResultAwaited = true;
    this.flow.getInstance(this.target).onResultAwaited?.(this.call!);
  }

  protected override trackStop(): void {
    this.tracking ??= this.flow.track(this);
  }

  protected onRequestSettled(): void {
    this.tracking?.remove();
    this.abortListener?.remove();
  }

  protected joinTransaction(): void {
    this.transaction = this.environment.transaction;
    this.transaction?.retain();
  }

  private reportWait(): void {
    this.deferSettlement(this.runReference.run?.owner.beginWait?.(this.target));
  }

  private leaveTransaction(): void {
    const { transaction } = this;
    this.transaction = undefined;
    transaction?.release();
  }
}

// A node that starts an input synchronously would otherwise recurse as deep as the chain of sends is long.
const enqueueReentrantSend = /* @__PURE__ */ createMailbox<() => void>((submit) => submit());

/**
 * A send to a node that the run is already inside. Waiting would deadlock, so it replies once it is queued. The input
 * becomes a sibling of the one that entered the node, so an unbounded chain of sends uses constant memory.
 */
class ReentrantSend extends RunSend {
  private readonly asyncContext = captureAsyncContext();
  private readonly identity: NodeIdentity;

  constructor(
    run: Run,
    target: Definition,
    entryObserver: CallObserver,
    private readonly input: unknown,
  ) {
    super(run, target, createSiblingEnvironment(run, entryObserver), entryObserver.sink);
    this.identity = run.owner.identity;
  }

  override send(): Promise<unknown> {
    this.joinTransaction();
    if (!this.target.isBackground) this.trackStop();
    this.sink?.taskGroup?.retain();
    return this.sendInput(this.input, this.environment.taskGroup);
  }

  override onEnded(outcome: Outcome, isCallerError: boolean): void {
    // A failure that it shares with other inputs is logged once, but each of them goes to its handler.
    const isUnreported = !outcome.isErrorDelivered || this.environment.errorBoundary !== undefined;
    if (isCallerError && outcome.status === 'failed' && !this.isWaiting && isUnreported) {
      const source = { input: this.input, arrivalIndex: this.call!.arrivalIndex, observer: this };
      outcome.isErrorDelivered = true;
      if (this.transaction !== undefined) this.transaction.fail(outcome.error);
      else propagateDetachedError(this.identity, source, this.asyncContext, outcome.error);
    }
    super.onEnded(outcome, isCallerError);
    this.sink?.taskGroup?.release();
  }

  protected override submitCall(call: Call): void {
    enqueueReentrantSend(() => {
      this.asyncContext.run(() => super.submitCall(call), undefined);
      this.resolveReply(undefined);
    });
  }
}

function createSiblingEnvironment(run: Run, entryObserver: CallObserver): CallEnvironment {
  const environment = entryObserver.environment.copy();
  if (environment.transaction !== run.transaction) environment.transaction = undefined;
  environment.meta = run.meta;
  environment.parent = { ...run.getProvenance(), parent: undefined };
  environment.id = environment.inputId = environment.priority = undefined;
  environment.checkpointedTask = getCheckpointedTask(run);
  return environment;
}
