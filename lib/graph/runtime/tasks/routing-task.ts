import { observeResult } from '../../../core/observe-result.ts';
import type { Run } from '../../../core/run.ts';
import { noop } from '../../../util/noop.ts';
import { createMailbox } from '../../../util/trampoline.ts';
import type { GraphContext } from '../../contexts.ts';
import type { Edge } from '../../graph-index.ts';
import type { Callback } from '../../model.ts';
import type { Token } from '../../tokens.ts';
import type { ValuesTransaction } from '../checkpoint/values-transaction.ts';
import { GraphRunContext, type ErrorInfo } from '../context.ts';
import { deliverOutput, findDestination, selectTokens } from '../delivery.ts';
import type { PendingOutput } from '../execution.ts';
import type { InputFailure } from '../input-failure.ts';
import type { Lineage } from '../lineage.ts';
import type { NodeState } from '../node-state.ts';
import { GUARD_ERROR_STEP } from '../path-hash.ts';
import type { ScopeFrame } from '../scope-frame.ts';
import type { Task } from '../task.ts';
import { NO_TOKENS, type Tokens } from '../token-list.ts';
import { handleError } from './handle-error.ts';
import { UserCodeTask } from './user-code-task.ts';

/** Yields each asynchronous operation, and so stays synchronous if all guards are. */
type Coroutine<Result> = Generator<AsyncOperation, Result, unknown>;
type AsyncOperation = (resolve: (value: unknown) => void, fail: (error: unknown) => void) => void;
type Resumption = () => IteratorResult<AsyncOperation, Tokens[]>;

const FAILED = Symbol('failed');

/** Applies the guards and transformations of `edges` to one output, and then delivers it in one step. */
export class RoutingTask extends UserCodeTask implements PendingOutput {
  private onDelivered: (() => void) | undefined = undefined;
  /** The task that it blocks, whose transaction the guards share. */
  private source: Task = this;
  private transaction: ValuesTransaction | undefined = undefined;
  private errorCount = 0;
  private guardedTokens: Tokens[] | undefined = undefined;
  private retainedDestinations: ScopeFrame[] | undefined = undefined;
  private ctx: GraphContext | undefined = undefined;

  constructor(
    nodeState: NodeState,
    lineage: Lineage,
    tokens: Tokens,
    private readonly edges: readonly Edge[],
    /** A guard error on the output of the node's own handler skips that handler. */
    private readonly isFromHandler = false,
    sequence?: number,
  ) {
    super(nodeState, lineage, tokens, sequence);
    for (const edge of edges) {
      const destination = edge.enteredContainers.length > 0 ? findDestination(this.frame, edge) : undefined;
      destination?.retain();
      if (destination !== undefined) (this.retainedDestinations ??= []).push(destination);
    }
  }

  get idSuffix(): string {
    return `${this.nodeState.createRunId(this.sequence, this.lineage)}.route`;
  }

  enqueue(): this {
    this.save();
    this.nodeState.routingQueue.enqueue(this);
    return this;
  }

  blockSource(source: Task, onDelivered: () => void): void {
    this.deleteRecord();
    this.source = source;
    this.onDelivered = onDelivered;
  }

  /** Its source finishes, so the output needs its own record again. */
  override suspend(failure: InputFailure): void {
    if (!this.isCancelled) this.save();
    super.suspend(failure);
  }

  override cancel(reason: unknown): void {
    super.cancel(reason);
    this.transaction?.cancelDeferral();
  }

  override finish(): void {
    this.retainedDestinations?.forEach((destination) => destination.release(this.lineage));
    this.onDelivered?.();
    super.finish();
  }

  protected start(): void {
    if (this.node.hasGuards) this.createRun(this.tokens).start((run) => this.runCoroutine(run));
    else this.deliver();
  }

  protected processResult({ outcome, meta }: Run): void {
    const { node, tokens, source } = this;
    if (this.isCancelled) return this.finish();
    if (!outcome.ok) {
      this.frame.fail({ error: outcome.error, origin: node, tokens, meta, source }, this.lineage);
      return this.finish();
    }
    this.transaction = source.getTransaction();
    if (this.transaction?.tryCommit() !== false) return this.deliver();
    // The commit may wait for a firing whose output is queued behind this one.
    this.queue?.remove(this);
    this.queue = undefined;
    this.transaction.defer(() => this.deliver());
  }

  private save(): void {
    if (this.frame.checkpoint === undefined) return;
    const routes = this.edges.map(({ id }) => id);
    this.saveRecord({ kind: 'routing', routes, isFromHandler: this.isFromHandler });
  }

  private deliver(): void {
    if (!this.isCancelled)
      deliverOutput(this.frame, this.edges, this.tokens, this.guardedTokens, this.lineage);
    this.finish();
  }

  private runCoroutine(run: Run): void {
    this.ctx = new GraphRunContext(run, this.source);
    const coroutine = this.node.kind === 'decision' ? this.applyDecision() : this.applyGuards();
    const resumeWith = (resumption: Resumption): void => run.asyncContext.run(resume, resumption);
    const resume = createMailbox((resumption: Resumption) => {
      const result = this.isCancelled ? undefined : resumption();
      if (result?.done === false) {
        return result.value(
          (value) => resumeWith(() => coroutine.next(value)),
          (error) => resumeWith(() => coroutine.throw(error)),
        );
      }
      this.guardedTokens = result?.value as Tokens[] | undefined;
      run.resolve(undefined);
    });
    resume(() => coroutine.next());
  }

  /** Every edge gets every token of its type that passes its guard. */
  private *applyGuards(): Coroutine<Tokens[]> {
    const tokensByEdge: Tokens[] = [];
    for (const edge of this.edges) {
      const offered = selectTokens(edge, this.tokens);
      const isGuarded = (edge.model.guard ?? edge.model.transform) !== undefined;
      const passed: Token[] = [];
      for (const token of isGuarded ? offered : NO_TOKENS) yield* this.offerToken(edge, token, passed);
      tokensByEdge.push(isGuarded ? passed : offered);
    }
    return tokensByEdge;
  }

  /** Each token takes the first edge whose guard it passes, or otherwise the `else` edge. */
  private *applyDecision(): Coroutine<Tokens[]> {
    const { edges } = this;
    const tokensByEdge = edges.map((): Token[] => []);
    const order = [...edges.keys()].sort(
      (a, b) => Number(!!edges[a]!.model.else) - Number(!!edges[b]!.model.else),
    );
    for (const token of edges.length === 0 ? NO_TOKENS : selectTokens(edges[0]!, this.tokens)) {
      for (const index of order)
        if (yield* this.offerToken(edges[index]!, token, tokensByEdge[index]!)) break;
    }
    return tokensByEdge;
  }

  /** Appends `token`, transformed, to `passed`. Returns false if the guard rejects it, and true if the guard throws. */
  private *offerToken(edge: Edge, token: Token, passed: Token[]): Coroutine<boolean> {
    const { guard, transform } = edge.model;
    const passes = guard === undefined || (yield* this.invokeCallback(guard, edge, token));
    if (!passes) return false;
    if (passes === FAILED || this.isCancelled) return true;
    if (transform === undefined) passed.push(token);
    else {
      const value = yield* this.invokeCallback(transform.map, edge, token);
      if (value !== FAILED) passed.push({ type: transform.to, value });
    }
    return true;
  }

  private *invokeCallback(callback: Callback, { inputType, source }: Edge, token: Token): Coroutine<unknown> {
    if (this.isCancelled) return FAILED;
    try {
      const result = inputType === undefined ? callback(this.ctx) : callback(token.value, this.ctx);
      if (typeof (result as Partial<PromiseLike<unknown>> | null)?.then !== 'function') return result;
      const onResume = (): Promise<void> | undefined => this.run!.onResume(true);
      return yield (resolve, fail) =>
        observeResult(result, { onResume, resolve, fail, emit: noop, isOpaque: () => true });
    } catch (error) {
      const tokens = inputType === undefined ? NO_TOKENS : [token];
      const errorInfo = { error, origin: source, tokens, meta: this.run!.meta, source: this.source };
      if (!this.isCancelled) yield (resolve) => this.handleGuardError(errorInfo, resolve);
      return FAILED;
    }
  }

  private handleGuardError(errorInfo: ErrorInfo, onComplete: (value: undefined) => void): void {
    const { nodeState, frame } = this;
    const lineage = this.lineage.extendPath(GUARD_ERROR_STEP).extendPath(this.errorCount++);
    this.execution.stepQueue.runToCompletion(() =>
      handleError(nodeState, lineage, errorInfo, this.isFromHandler ? frame : undefined, (result) => {
        if (result.kind === 'unhandled') frame.fail(result.errorInfo, lineage);
        else if (result.kind === 'own' && !this.isCancelled) this.routeHandlerOutput(result.output, lineage);
        onComplete(undefined);
      }),
    );
  }

  private routeHandlerOutput(output: Tokens, lineage: Lineage): void {
    const edges = this.node.outgoing.filter(({ inputType }) => output.some(({ type }) => type === inputType));
    if (edges.length > 0) new RoutingTask(this.nodeState, lineage, output, edges, true).enqueue();
  }
}
