import { CancelledError, printError } from '../../core/errors.ts';
import type { Run } from '../../core/run.ts';
import { abortWithDeadline } from '../../policies/abort-deadline.ts';
import { Queue } from '../../util/queue.ts';
import type { Edge, Vertex } from '../graph-index.ts';
import { isolateFailure } from './checkpoint/isolate-failure.ts';
import type { CrossingKey } from './checkpoint/records.ts';
import type { ScopeCheckpoint } from './checkpoint/scope-checkpoint.ts';
import type { ValuesTransaction } from './checkpoint/values-transaction.ts';
import type { ErrorInfo } from './context.ts';
import { deliverOutput } from './delivery.ts';
import { Deposit, type DepositContainer } from './deposit.ts';
import type { Execution } from './execution.ts';
import type { Lineage } from './lineage.ts';
import { NodeState } from './node-state.ts';
import { createStrandedError, writeToErrorLog, type StrandedTokens } from './report-error.ts';
import type { Task } from './task.ts';
import { NO_TOKENS, type Tokens } from './token-list.ts';
import { isTracing, traceStrandedDeposits } from './trace.ts';

const enum FrameState {
  Open,
  Stopping,
  Ended,
}

/**
 * One activation of a scope: the activity itself, a structured invocation, a partition or a branch.
 *
 * - `Open` to `Stopping`: `stop`, for a final, a failure or a cancellation. Nothing more may start.
 * - `Open` or `Stopping` to `Ended`: the last task has finished, and the last retainer has released it.
 */
export abstract class ScopeFrame {
  readonly tasks = new Queue<Task>();
  /** The error that it will end with. */
  errorInfo: ErrorInfo | undefined = undefined;
  /** The lineage of the work that stopped it. */
  stopLineage: Lineage | undefined = undefined;
  /** `'abandoned'`: the event that it awaits can no longer come. `'suspended'`: an `InputFailure` keeps it stored. */
  interruption: 'abandoned' | 'suspended' | undefined = undefined;
  /** The run of the nearest partition or branch. */
  partitionRun: Run | undefined = undefined;
  /** The transaction of that run, which a restart repeats as a whole. */
  transaction: ValuesTransaction | undefined = undefined;
  checkpoint: ScopeCheckpoint | undefined = undefined;
  private state = FrameState.Open;
  /** Its creator is the first retainer. */
  private retainCount = 1;
  private hasHadDeposits = false;
  private readonly nodeStates: (NodeState | undefined)[];

  constructor(
    readonly execution: Execution,
    readonly node: Vertex,
    /** The state of `node` in the parent scope. */
    readonly container: NodeState | undefined,
  ) {
    this.nodeStates = new Array<undefined>(node.children.length);
  }

  /** The prefix of the ids of its runs. */
  abstract get id(): string;

  /** Takes the tokens that have reached an output pin. */
  abstract addOutput(tokens: Tokens, lineage: Lineage): void;

  /** `lineage` is `stopLineage`, or else that of the last work to end. */
  protected abstract onEnded(lineage: Lineage): void;

  /** Called once, with the first error that will end it. */
  protected abstract propagateFailure(errorInfo: ErrorInfo): void;

  /** Whether its waiting tokens stay in the checkpoint when it ends. */
  abstract get keepsDeposits(): boolean;

  get isOpen(): boolean {
    return this.state === FrameState.Open;
  }

  get parent(): ScopeFrame | undefined {
    return this.container?.frame;
  }

  get isAbandoned(): boolean {
    return this.interruption === 'abandoned' || this.parent?.isAbandoned === true;
  }

  getAncestor(levels: number): ScopeFrame {
    return levels === 0 ? this : this.parent!.getAncestor(levels - 1);
  }

  getNodeState(node: Vertex): NodeState {
    return (this.nodeStates[node.index] ??= new NodeState(this, node));
  }

  listDeposits(): Deposit[] {
    return this.hasHadDeposits ? this.nodeStates.flatMap((nodeState) => nodeState?.listDeposits() ?? []) : [];
  }

  createDeposit(
    container: DepositContainer,
    kind: 'offered' | 'parked',
    edge: Edge,
    tokens: Tokens,
    lineage: Lineage,
  ): Deposit {
    const record = this.checkpoint?.saveDeposit(edge.target, { kind, route: edge.id, tokens }, lineage);
    this.hasHadDeposits = true;
    return new Deposit(container, edge, tokens, lineage, this.checkpoint, record);
  }

  /** Of the `tokens` that cross out under `key`, those that no earlier attempt has sent. */
  filterUncrossedTokens(_key: CrossingKey, tokens: Tokens): Tokens {
    return tokens;
  }

  /** Fires its initial nodes, and arms its persistent event nodes. */
  startNodes(lineage: Lineage): void {
    for (const node of this.node.startNodes) {
      if (node.kind === 'initial') this.routeFrom(node, node.outgoing, NO_TOKENS, lineage);
      else if (this.isOpen) this.execution.fireNode(this.getNodeState(node), NO_TOKENS, lineage);
    }
  }

  /** All input pins complete together, including those whose type is not in `tokens`. */
  dispatchInput(tokens: Tokens, lineage: Lineage): void {
    const { primaryInputPin, inputEdges } = this.node;
    if (primaryInputPin !== undefined) this.routeFrom(primaryInputPin, inputEdges, tokens, lineage);
  }

  /** Returns the target of `edge` if it has other edges. The caller must then call its `tryFire`. */
  offerTokens(edge: Edge, tokens: Tokens, lineage: Lineage): NodeState | undefined {
    const { execution } = this;
    const { target } = edge;
    const isOnlyEdge = target.incoming.length === 1;
    if (isOnlyEdge && edge.weight <= 1 && !edge.retainsTokens && !isTracing(execution)) {
      // Tokens never wait before such a node, so it needs no marking.
      const dataTokens = edge.outputType === undefined ? NO_TOKENS : tokens;
      if (target.kind === 'outputPin') this.addOutput(tokens, lineage);
      else execution.fireNode(this.getNodeState(target), dataTokens, lineage);
      return undefined;
    }
    const nodeState = this.getNodeState(target);
    nodeState.addTokens(edge, tokens, lineage);
    return isOnlyEdge ? void nodeState.tryFire(lineage) : nodeState;
  }

  retain(): void {
    this.retainCount++;
  }

  release(lineage: Lineage): void {
    this.retainCount--;
    this.endIfDrained(lineage);
  }

  /** Retains it and `lineage` until the steps that are queued now, and then `callback`, have run. */
  retainUntilDrained(lineage: Lineage, callback?: () => void): void {
    this.retain();
    lineage.retain();
    this.execution.stepQueue.enqueueCallback(() => {
      callback?.();
      this.release(lineage);
      lineage.release();
    });
  }

  /** Stops it in a later step, so that the tokens that were routed with or before the final's arrive. */
  scheduleFinal(lineage: Lineage): void {
    this.retainUntilDrained(lineage, () => this.isOpen && this.stopAtFinal(lineage));
  }

  stopAtFinal(lineage: Lineage): void {
    this.checkpoint?.markEnded();
    this.stop(new CancelledError(`${this.node.name}: a final node was reached`), lineage);
  }

  /** For an error that no handler took. */
  fail(errorInfo: ErrorInfo, lineage: Lineage): void {
    if (isolateFailure(this, errorInfo, lineage)) return;
    this.recordFailure(errorInfo);
    this.cancelAfterFailure(lineage);
  }

  /** Sets the error that it will end with, and cancels nothing. */
  recordFailure(errorInfo: ErrorInfo): void {
    if (this.errorInfo === undefined) {
      this.errorInfo = errorInfo;
      this.propagateFailure(errorInfo);
    } else if (this.errorInfo.error !== errorInfo.error) printError(errorInfo.error);
  }

  cancelAfterFailure(lineage: Lineage): void {
    const reason = new CancelledError(`${this.node.name}: the invocation has failed`, {
      cause: this.errorInfo?.error,
    });
    this.withAbortDeadline(() => this.stop(reason, lineage));
  }

  /** Applies its `abortTimeoutMs` to the runs that `abort` cancels. */
  withAbortDeadline(abort: () => void): void {
    const { options, definition } = this.node;
    const settings = { abortTimeoutMs: options.abortTimeoutMs, scheduler: definition.scheduler };
    abortWithDeadline(this.execution.identity.flow, settings, abort);
  }

  stop(reason: unknown, lineage: Lineage): void {
    if (!this.isOpen) return;
    this.state = FrameState.Stopping;
    this.stopLineage = lineage;
    lineage.retain();
    this.retain();
    for (const task of this.tasks.toArray()) task.cancel(reason);
    this.release(lineage);
  }

  endIfDrained(lineage: Lineage): void {
    if (this.tasks.size > 0 || this.retainCount > 0 || this.state === FrameState.Ended) return;
    this.state = FrameState.Ended;
    if (this.hasHadDeposits) this.dropDeposits();
    this.onEnded(this.stopLineage ?? lineage);
    this.stopLineage?.release();
  }

  /** Reports tokens that are being removed from it, unless a final, a cancellation or an error accounts for them. */
  reportStranded(candidates: readonly StrandedTokens[]): void {
    const { execution, node, stopLineage } = this;
    const stranded = candidates.filter(({ lineage }) => !lineage.isCancelled);
    if (stranded.length === 0 || execution.rootFrame.errorInfo !== undefined) return;
    if (this.isAbandoned || (this.parent === undefined && stopLineage === undefined)) {
      for (const entry of stranded) {
        entry.lineage.owner.addHold();
        execution.strandedTokens.push(entry);
      }
    } else if (stopLineage === undefined) {
      const error = createStrandedError(node, stranded);
      writeToErrorLog(execution.host.getNodeIdentity(node), stranded[0]!.lineage, error.tokens, error);
    }
  }

  private routeFrom(node: Vertex, edges: readonly Edge[], tokens: Tokens, lineage: Lineage): void {
    if (node.hasGuards) this.getNodeState(node).routeOutput(tokens, lineage, edges);
    else deliverOutput(this, edges, tokens, undefined, lineage);
  }

  private dropDeposits(): void {
    const deposits = this.listDeposits().filter(({ isOwned }) => isOwned);
    if (this.keepsDeposits) return deposits.forEach((deposit) => deposit.release());
    traceStrandedDeposits(this.execution, deposits);
    this.reportStranded(
      deposits
        .filter(({ hasData }) => hasData)
        .map(({ edge, tokens, lineage }) => ({ node: edge!.target, tokens, lineage })),
    );
    for (const deposit of deposits) deposit.consume();
  }
}
