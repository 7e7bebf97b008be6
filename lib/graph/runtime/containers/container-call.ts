import type { CallEnvironment } from '../../../core/call-environment.ts';
import { Call, type CallObserver } from '../../../core/call.ts';
import { getCurrentEmission } from '../../../core/emission.ts';
import type { Outcome } from '../../../core/outcome.ts';
import type { Run } from '../../../core/run.ts';
import type { Sink } from '../../../core/sink.ts';
import { Attempt } from '../../../policies/attempt.ts';
import type { Edge } from '../../graph-index.ts';
import type { Hooks } from '../../model.ts';
import type { Token } from '../../tokens.ts';
import { isolateFailure } from '../checkpoint/isolate-failure.ts';
import { ValuesTransaction } from '../checkpoint/values-transaction.ts';
import type { SharedFailure } from '../container-boundary.ts';
import { GraphRunContext, type ErrorInfo } from '../context.ts';
import type { Execution } from '../execution.ts';
import type { Lineage } from '../lineage.ts';
import type { NodeState } from '../node-state.ts';
import { PathHash } from '../path-hash.ts';
import { Task } from '../task.ts';
import { handleError, type HandlerResult } from '../tasks/handle-error.ts';
import { appendTokens, NO_TOKENS, removeDuplicates, type Tokens } from '../token-list.ts';
import { AttemptState } from './attempt-state.ts';
import type { BodyFrame } from './body-frame.ts';

/** One input to a container's operator: the graph's side of the node protocol. */
export abstract class ContainerCall extends Task implements CallObserver {
  readonly environment: CallEnvironment;
  readonly sink: Sink = this;
  failedInput: CallObserver['failedInput'] = undefined;
  protected call: Call | undefined = undefined;
  /** Whether it is counted in the execution's `waitingCount`, and in its `activeCount`. */
  private isWaiting = false;
  private isActive = false;
  /** By partition index. */
  private attemptStates: Map<number, AttemptState> | undefined = undefined;

  /** Except in a fork, `tokens` is cleared once the operator or the body has them. */
  constructor(nodeState: NodeState, lineage: Lineage, tokens: Tokens, sequence?: number, id?: string) {
    super(nodeState, lineage, tokens, sequence);
    const { frame, node } = nodeState;
    const environment = (lineage.owner.ackInput ?? lineage.input).lineage.call.environment.copy();
    environment.id = id ?? nodeState.createRunId(this.sequence, lineage);
    environment.meta = lineage.meta;
    environment.transaction = lineage.transaction;
    environment.sender = { isWaiting: node.kind === 'fork' };
    if (frame.partitionRun !== undefined) environment.parent = frame.partitionRun.getProvenance();
    // Each scope has its own invocations of the container.
    if (node.kind !== 'fork') environment.partition = nodeState;
    this.environment = environment;
    if (node.options.interleave) nodeState.boundary.addInterleavedCall(this);
  }

  /** Every sender waits for the aggregate. Of the inputs from one pipe, one can wait for all. */
  get aggregationKey(): object {
    const { observer } = this.lineage.input.call;
    return observer.environment.sender?.isWaiting ? this : observer;
  }

  protected override get transactionId(): string {
    return `${this.environment.id}.output`;
  }

  /** The operator has started `run`. */
  abstract openBody(run: Run): void;

  onBodyEnded(_body: BodyFrame, _lineage: Lineage): void {}

  onAccepted(): void {
    if (!this.isWaiting) return;
    const { execution } = this;
    this.isWaiting = false;
    execution.stepQueue.runToCompletion(() => execution.waitingCount--);
  }

  onReturned(): void {}

  /** An invocation has finalized. The next one waits until `aggregate` has been routed. */
  onOutput(aggregate: unknown): void {
    const tokens = (aggregate as Tokens[]).reduce(appendTokens, [] as Token[]);
    const lineage = this.node.options.interleave
      ? this.nodeState.boundary.createAggregateLineage(this.lineage)
      : this.lineage;
    this.routeOutput(this.execution.plan.canDuplicateTokens ? removeDuplicates(tokens) : tokens, lineage);
  }

  onEnded(outcome: Outcome, isCallerError: boolean): void {
    this.execution.stepQueue.runToCompletion(() => {
      this.setActive(false);
      this.onAccepted();
      if (!isCallerError) return this.finish();
      // Every arrival of a failed invocation gets the same outcome, and only the first runs the handlers.
      if (outcome.status === 'failed' && !outcome.isErrorDelivered && !this.isCancelled) {
        outcome.isErrorDelivered = true;
        return this.handleFailure(outcome);
      }
      const { sharedFailure } = this.nodeState.boundary;
      if (this.frame.checkpoint === undefined || sharedFailure?.outcome !== outcome) return this.finish();
      // A stored scope continues, so each arrival has to fail its own input.
      if (sharedFailure.waitingCalls === undefined) this.finishFailed(sharedFailure.unhandled);
      else sharedFailure.waitingCalls.push(this);
    });
  }

  override finish(): void {
    this.attemptStates?.forEach((attemptState) => attemptState.end(this.failure));
    if (this.node.options.interleave) this.nodeState.boundary.interleavedCalls.delete(this);
    super.finish();
    // Crossed work may still refer to this call, and must not retain every earlier iteration of a cycle.
    this.lineage = this.lineage.input.lineage;
  }

  runHook(name: keyof Hooks, run: Run): void {
    const { execution, frame, node } = this;
    const hook = node.options[name]!;
    if (this.isCancelled || !frame.isOpen) return run.resolve(undefined);
    execution.activeCount++;
    // `onFinalize` runs again unless the output has been routed, so it shares the transaction of the guards.
    const isFinalize = name === 'onFinalize';
    const transaction = isFinalize
      ? this.getTransaction()
      : frame.checkpoint && new ValuesTransaction(execution, run.getProvenance().id);
    const isLastUse = !isFinalize || !node.hasGuards;
    new HookAttempt(run, execution, isLastUse ? transaction : undefined).start((hookRun) =>
      hookRun.invokeStep(() => hook(new GraphRunContext(hookRun, transaction ?? this))),
    );
  }

  /** The last attempt of `run` has failed. The output of a handler replaces its own. */
  runFallback(error: unknown, run: Run): void {
    const { node } = this;
    const attemptState = this.getAttemptState(run);
    const bodyErrorInfo = attemptState?.lastErrorInfo;
    const source = attemptState?.transaction ?? this;
    const ownErrorInfo = { error, origin: node, tokens: this.getRunTokens(run), meta: run.meta, source };
    const errorInfo = {
      ...(bodyErrorInfo !== undefined && bodyErrorInfo.error === error ? bodyErrorInfo : ownErrorInfo),
      record: run.input,
    };
    const lineage = this.createBodyLineage(run);
    this.execution.stepQueue.runToCompletion(() =>
      handleError(this.nodeState, lineage, errorInfo, undefined, (result) => {
        if (result.kind !== 'unhandled')
          return this.completeRun(run, result.kind === 'own' ? result.output : NO_TOKENS);
        if (node.kind !== 'fork' && !this.isCancelled)
          isolateFailure(this.frame, result.errorInfo, this.lineage);
        run.fail(result.errorInfo.error);
      }),
    );
  }

  /** Returns `undefined` unless a retry or a restart can repeat `run`. */
  getAttemptState(run: Run): AttemptState | undefined {
    const { frame, node } = this;
    if (node.kind === 'structured' || (!node.isErrorBoundary && frame.checkpoint === undefined))
      return undefined;
    this.attemptStates ??= new Map();
    return this.attemptStates.getOrInsertComputed(
      run.owner.position.partition,
      () => new AttemptState(this.nodeState, run.getProvenance().id),
    );
  }

  /** Ends `run` with `output`, once its changes to `values` are committed. */
  completeRun(run: Run, output: Tokens): void {
    const value = output.length === 0 ? undefined : output;
    const { partition } = run.owner.position;
    // An attempt that has timed out may be followed by another.
    const attemptState = run.cancellation === undefined ? this.attemptStates?.get(partition) : undefined;
    if (attemptState === undefined) return run.resolve(value);
    const { transaction } = attemptState;
    const hasUsedValues = transaction?.isUsed === true;
    const endAttempts = (): void => {
      attemptState.end();
      this.attemptStates!.delete(partition);
      if (hasUsedValues) this.onValuesCommitted(output);
    };
    if (transaction?.tryCommit() !== false) {
      endAttempts();
      return run.resolve(value);
    }
    // The attempt ends now, so that `timeoutMs` does not count the wait. The operator's run keeps its slot.
    const operatorRun = getOutermostRun(run);
    operatorRun.pause();
    run.resolve(undefined);
    transaction.defer(() => {
      if (operatorRun.cancellation === undefined) {
        endAttempts();
        operatorRun.emit(value);
      }
      operatorRun.resume();
    });
  }

  /** The tokens that `run` processes. */
  protected getRunTokens(_run: Run): Tokens {
    return this.tokens;
  }

  /** A run has committed changes to `values`, and so must not run again. */
  protected onValuesCommitted(_output: Tokens): void {}

  /** A handler has taken an error of the container itself, such as that of a hook. */
  protected onErrorHandled(result: HandlerResult): void {
    if (result.kind === 'own') this.nodeState.routeOutput(result.output, this.lineage);
  }

  protected createBodyLineage(run: Run): Lineage {
    const { frame, node, lineage } = this;
    const { checkpoint } = this.execution;
    const inherited =
      frame.checkpoint === undefined ? lineage.pathHash?.extend(run.owner.position.partition) : undefined;
    const mayRepeat =
      checkpoint === undefined ? node.isErrorBoundary : checkpoint.head.hasLineageIds === true;
    const pathHash = inherited ?? (mayRepeat ? PathHash.createRoot(run.getProvenance().id) : undefined);
    return lineage.withRun(run, node.kind === 'fork', pathHash);
  }

  protected submitInput(input: unknown): void {
    if (this.nodeState.boundary.hasFailed) return this.finish();
    this.isWaiting = true;
    this.execution.waitingCount++;
    this.call = new Call(input, this);
    this.lineage.asyncContext.run((call) => this.submitCall(call), this.call);
  }

  protected submitCall(call: Call): void {
    this.environment.flow.submit(this.node.definition, call);
  }

  protected abort(reason: unknown): void {
    this.call?.cancel(reason);
  }

  protected setActive(isActive: boolean): void {
    if (isActive !== this.isActive) this.execution.activeCount += isActive ? 1 : -1;
    this.isActive = isActive;
  }

  protected routeOutput(output: Tokens, lineage: Lineage, edges?: readonly Edge[]): void {
    if (this.isCancelled) return;
    const emission = getCurrentEmission();
    this.execution.stepQueue.runToCompletion(() => {
      const pendingOutput = this.nodeState.routeOutput(output, lineage, edges);
      this.markRouted();
      if (pendingOutput === undefined || emission === undefined) return;
      emission.pause();
      pendingOutput.blockSource(this, () => emission.resume());
    });
  }

  /** Cancels the other calls of the same container in the same scope for which `matches` holds. */
  protected cancelSiblings(reason: unknown, matches: (call: ContainerCall) => boolean): void {
    for (const task of this.frame.tasks.toArray()) {
      const isSibling = task !== this && task instanceof ContainerCall && task.nodeState === this.nodeState;
      if (isSibling && matches(task)) task.cancel(reason);
    }
  }

  private handleFailure(outcome: Outcome): void {
    const { nodeState, node, lineage } = this;
    const run = outcome.run as Run | undefined;
    const meta = run?.meta ?? lineage.meta;
    const tokens = node.kind === 'fork' ? this.tokens : NO_TOKENS;
    const record = this.call?.input;
    const input = node.kind === 'fork' || node.kind === 'structured' ? this.tokens : record;
    const errorInfo = { error: outcome.error, origin: node, tokens, meta, record, input, source: this };
    const sharedFailure: SharedFailure = { outcome, waitingCalls: [] };
    nodeState.boundary.sharedFailure = sharedFailure;
    const onResult = (result: HandlerResult): void => {
      const calls = sharedFailure.waitingCalls as ContainerCall[];
      if (result.kind === 'unhandled') sharedFailure.unhandled = result.errorInfo;
      else if (!this.isCancelled) this.onErrorHandled(result);
      this.finishFailed(sharedFailure.unhandled);
      sharedFailure.waitingCalls = undefined;
      for (const call of calls) call.finishFailed(sharedFailure.unhandled);
    };
    // An error from the body has already been offered to every handler.
    if (run?.owner.position.view !== undefined) onResult({ kind: 'unhandled', errorInfo });
    else handleError(nodeState, lineage, errorInfo, undefined, onResult);
  }

  /** Fails the scope too if the error is `unhandled`. */
  private finishFailed(unhandled: ErrorInfo | undefined): void {
    if (
      unhandled !== undefined &&
      !this.isCancelled &&
      !isolateFailure(this.frame, unhandled, this.lineage)
    ) {
      this.frame.recordFailure(unhandled);
      this.nodeState.boundary.fail(this.lineage);
      this.cancelSiblings(unhandled.error, () => true);
    }
    this.finish();
  }
}

function getOutermostRun(run: Run): Run {
  return run.owner instanceof Attempt ? getOutermostRun(run.owner.parentRun) : run;
}

/** Gives a hook a run of its own, so that everything that follows from its end happens in one `runToCompletion`. */
class HookAttempt extends Attempt {
  /** `transaction` is committed when the hook ends. */
  constructor(
    parentRun: Run,
    private readonly execution: Execution,
    private readonly transaction: ValuesTransaction | undefined,
  ) {
    super(parentRun);
  }

  override close(): void {
    super.close();
    this.execution.stepQueue.runToCompletion(() => this.transaction?.cancelDeferral());
  }

  onRunEnded(): void {
    const { execution, transaction } = this;
    execution.stepQueue.runToCompletion(() => {
      execution.activeCount--;
      if (transaction === undefined) return this.propagateOutcome();
      if (!this.run.outcome.ok) transaction.end();
      transaction.commit(() => this.propagateOutcome());
    });
  }
}
