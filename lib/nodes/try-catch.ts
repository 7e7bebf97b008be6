import { CallEnvironment, type ErrorBoundary } from '../core/call-environment.ts';
import { Call, type CallObserver, type Cancellable, type FailedInput } from '../core/call.ts';
import type { AnyHandler, Definition, NodeIdentity, NodeInstance } from '../core/definition.ts';
import type { Emission } from '../core/emission.ts';
import { toDefinition } from '../core/node-body.ts';
import type { ErrorHandler, Node, NodeRef, OutputOf, ScopeReply, Step } from '../core/node-types.ts';
import { createRecoveredOutcome, type Outcome } from '../core/outcome.ts';
import { createOperator } from '../core/pipe.ts';
import { DEFAULT_POSITION } from '../core/provenance.ts';
import { Run, type RunOwner } from '../core/run.ts';
import type { Sink } from '../core/sink.ts';
import { startUnpooledRun } from '../core/unpooled-run.ts';
import { validateValue } from '../options/validate-options.ts';
import { functionValidator, stepOrNodeValidator } from '../options/validators.ts';
import { AcceptanceLimiter } from '../scheduling/acceptance-limiter.ts';
import { captureAsyncContext, type AsyncContext } from '../util/async-context.ts';
import type { QueueNode } from '../util/queue.ts';

/**
 * Gives `handler` the errors of `body` and of every branch forked inside it, however late they come, and emits
 * the handler's result. For a branch, the handler gets that branch's record and `ctx`.
 *
 * @example
 * pull(rows).pipe(tryCatch(fork(index), (error, row) => deadLetters.add(row, error)));
 */
export function tryCatch<In, Out, Reply, Fallback>(
  body: NodeRef<In, Out, Reply>,
  handler: ErrorHandler<In, Fallback>,
): Node<In, Out | OutputOf<Fallback>, ScopeReply<Reply, OutputOf<Fallback>>>;
export function tryCatch<In, Result, Fallback>(
  body: Step<In, Result>,
  handler: ErrorHandler<In, Fallback>,
): Node<In, OutputOf<Result> | OutputOf<Fallback>>;
export function tryCatch(body: unknown, handler: AnyHandler): Node<unknown, unknown, unknown> {
  validateValue('tryCatch', 'the body', body, stepOrNodeValidator);
  validateValue('tryCatch', 'the handler', handler, functionValidator);
  const bodyDefinition = toDefinition(body, 'tryCatch');
  return createOperator({
    name: 'tryCatch',
    hasInputQueue: bodyDefinition.hasInputQueue,
    isBackground: false,
    startsWithFlow: bodyDefinition.startsWithFlow,
    instantiate: (identity) => new TryCatchInstance(identity, bodyDefinition, handler),
  });
}

class TryCatchInstance implements NodeInstance {
  /** No input is accepted while a handler works on a caller error, so a slow handler applies backpressure. */
  readonly handlerLimiter = new AcceptanceLimiter(1);
  private valueBoundary: TryCatchBoundary | undefined = undefined;

  constructor(
    readonly identity: NodeIdentity,
    readonly body: Definition,
    readonly handler: AnyHandler,
  ) {}

  submit(call: Call): void {
    this.identity.assignArrivalIndex(call);
    this.identity.flow.submit(this.body, new TryCatchCall(this, call).bodyCall);
  }

  // Such an input can only have branch errors, which reach the handler with the branch's own provenance.
  trySubmitValue(input: unknown, observer: CallObserver, emission: Emission | undefined): boolean {
    this.valueBoundary ??= new TryCatchBoundary(this, observer);
    if (!this.identity.flow.getInstance(this.body).trySubmitValue?.(input, this.valueBoundary, emission))
      return false;
    this.identity.arrivalCount++;
    return true;
  }
}

/** Forwards the outputs of the body to `outerObserver`, and handles the errors of its branches. */
class TryCatchBoundary implements CallObserver, ErrorBoundary {
  readonly environment: CallEnvironment;
  readonly sink: Sink | undefined;
  readonly outerBoundary: ErrorBoundary | undefined;

  constructor(
    protected readonly instance: TryCatchInstance,
    private readonly outerObserver: CallObserver,
  ) {
    this.environment = CallEnvironment.createChild(instance.identity.definition, outerObserver);
    this.sink = outerObserver.sink;
    this.outerBoundary = this.environment.errorBoundary;
    this.environment.errorBoundary = this;
  }

  onAccepted(): void {}

  onReturned(_reply: readonly unknown[] | undefined): void {}

  onEnded(_outcome: Outcome, _isCallerError: boolean): void {}

  onOutput(value: unknown): void {
    this.outerObserver.onOutput(value);
  }

  catchError(error: unknown, run: Run): boolean {
    const { observer, environment } = run.call;
    // A branch whose outputs already lead here keeps its sink, and so its position in ordered output.
    if (!this.receivesOutputsOf(observer)) {
      // Only a checkpoint inside this scope: the outputs reach an enclosing one through `outerObserver`.
      const task = this.environment.checkpointedTask === undefined ? environment.checkpointedTask : undefined;
      const sink: Sink = { onOutput: (value) => this.onOutput(value) };
      run.sink = (observer.failedInput ?? task)?.trackOutputs?.(sink) ?? sink;
    }
    return run.invokeHandler(this.instance.handler, error);
  }

  private receivesOutputsOf(observer: CallObserver): boolean {
    return (
      observer === this ||
      (observer instanceof TryCatchBoundary && this.receivesOutputsOf(observer.outerObserver))
    );
  }
}

const HANDLER_POSITION = /* @__PURE__ */ (() => ({ ...DEFAULT_POSITION, idSuffix: '.catch' }))();

/** One call of the scope. It also forwards the signals of the body, and handles its caller error. */
class TryCatchCall extends TryCatchBoundary implements Cancellable {
  readonly bodyCall: Call;
  failedInput: FailedInput | undefined = undefined;
  /** For the handler of a caller error. It is cleared when the body's call ends. */
  private asyncContext: AsyncContext | undefined;
  private unacceptedNode: QueueNode<Call> | undefined = undefined;

  constructor(
    instance: TryCatchInstance,
    private readonly call: Call,
  ) {
    super(instance, call.observer);
    const { flow, sender } = this.environment;
    // A fork has a caller error only if there is a sender.
    this.asyncContext = instance.body.isBackground && !sender ? flow.asyncContext : captureAsyncContext();
    this.bodyCall = new Call(call.input, this);
    call.cancellable = this;
  }

  override onAccepted(): void {
    if (this.asyncContext === undefined || this.call.isAccepted || !this.instance.body.hasInputQueue) return;
    this.unacceptedNode = this.instance.handlerLimiter.accept(this.call);
  }

  override onOutput(value: unknown): void {
    this.call.onOutput(value);
  }

  override onReturned(reply: readonly unknown[] | undefined): void {
    this.call.return(reply);
  }

  override onEnded(outcome: Outcome, isCallerError: boolean): void {
    const asyncContext = this.asyncContext!;
    this.asyncContext = undefined;
    this.unacceptedNode?.remove();
    if (isCallerError && outcome.status === 'failed' && this.environment.flow.abortState === undefined)
      this.handleCallerError(outcome, asyncContext);
    else this.call.end(outcome);
  }

  abort(reason: unknown): void {
    this.bodyCall.cancel(reason);
  }

  private handleCallerError(failure: Outcome, asyncContext: AsyncContext): void {
    const { instance, call, failedInput } = this;
    const onRunEnded = ({ outcome }: Run): void => {
      if (outcome.ok) failedInput?.markHandled();
      else if (failedInput !== undefined) call.observer.failedInput = failedInput;
      call.end(outcome.ok ? createRecoveredOutcome(failure.error) : outcome);
      instance.handlerLimiter.release();
    };
    const owner: RunOwner = { identity: instance.identity, position: HANDLER_POSITION, onRunEnded };
    const sink = failedInput?.trackOutputs(call) ?? call;
    const run = new Run(owner, call, call.input, sink, asyncContext, this.bodyCall.getHandlerMeta(failure));
    failure.isErrorDelivered = true;
    call.cancellable = run;
    instance.handlerLimiter.acquire();
    startUnpooledRun(run, () => run.invokeHandler(instance.handler, failure.error));
  }
}
