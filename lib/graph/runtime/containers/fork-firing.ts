import type { Outcome } from '../../../core/outcome.ts';
import type { Run } from '../../../core/run.ts';
import { TaskGroup } from '../../../core/task-group.ts';
import type { Edge } from '../../graph-index.ts';
import type { PartitionedModel } from '../../model.ts';
import { LineageFlag, type Lineage } from '../lineage.ts';
import type { NodeState } from '../node-state.ts';
import { Task } from '../task.ts';
import type { HandlerResult } from '../tasks/handle-error.ts';
import { filterByType, NO_TOKENS, type Tokens } from '../token-list.ts';
import { BodyFrame } from './body-frame.ts';
import { ContainerCall } from './container-call.ts';

/** One firing of a fork. It submits each record to the operator, and emits a control token when all have a slot. */
export class ForkFiring extends Task {
  /** The branches that have no slot yet, plus one until `start` returns. */
  pendingCount = 1;
  private emitsControl = true;

  enqueue(): void {
    this.saveRecord({ kind: 'fork' });
    this.schedule();
  }

  // Like an action, it waits until it is persisted, because `sequence` is in the id of each branch.
  override step(): void {
    if (this.record === undefined || this.execution.limiter.tryAdmit(this)) super.step();
  }

  /** A branch has a slot, or has been rejected. `isOk` is false if that suppresses the control token. */
  removePendingBranch(isOk: boolean): void {
    this.emitsControl &&= isOk;
    if (--this.pendingCount > 0) return;
    const edges = this.node.outgoing.filter(({ inputType }) => inputType === undefined);
    if (this.emitsControl && !this.isCancelled && edges.length > 0)
      this.nodeState.routeOutput(NO_TOKENS, this.lineage, edges);
    this.finish();
  }

  protected start(): void {
    const { node, sequence, tokens } = this;
    const { type } = node.model as PartitionedModel;
    const common = tokens.filter((token) => token.type !== type);
    this.saveRecord({ kind: 'fork', tokens: NO_TOKENS });
    for (const [index, token] of filterByType(tokens, type).entries()) {
      if (this.isCancelled) break;
      new ForkBranchCall(this.nodeState, this.lineage, [token, ...common], sequence, index, this).step();
    }
    this.removePendingBranch(true);
  }

  // Its branches are cancelled with it, and the last of them finishes it.
  protected abort(): void {}
}

class BranchTaskGroup extends TaskGroup {
  /** The branch's error has reached no handler and no `errorLog`, so a checkpoint has to keep the branch. */
  hasUnhandledError = false;

  override markFailed(): void {
    this.hasUnhandledError = true;
  }
}

/** The call for one record of a fork. */
export class ForkBranchCall extends ContainerCall {
  /** Present if the graph has a checkpoint. */
  private readonly taskGroup: BranchTaskGroup | undefined;

  constructor(
    nodeState: NodeState,
    lineage: Lineage,
    tokens: Tokens,
    sequence: number,
    index: number,
    private firing: ForkFiring | undefined,
  ) {
    const id = `${nodeState.createRunId(sequence, lineage)}.${index}`;
    super(nodeState, lineage.extendPath(index), tokens, sequence, id);
    if (firing !== undefined) firing.pendingCount++;
    this.saveRecord({ kind: 'branch', index });
    if (this.execution.checkpoint === undefined) return;
    this.environment.taskGroup = this.taskGroup = new BranchTaskGroup(this.environment.taskGroup);
  }

  openBody(run: Run): void {
    const body = new BodyFrame(this, run);
    const lineage = this.createBodyLineage(run);
    this.execution.stepQueue.runToCompletion(() => {
      lineage.retain();
      this.setActive(false);
      this.releaseLineage();
      body.listenForAbort();
      body.startNodes(lineage);
      body.dispatchInput(this.tokens, lineage);
      body.release(lineage);
      lineage.release();
    });
  }

  override onBodyEnded(_body: BodyFrame, lastLineage: Lineage): void {
    this.setActive(true);
    this.retainLineage(lastLineage.withOwner(this.lineage.owner, this.lineage.pathHash));
  }

  override onReturned(): void {
    this.execution.stepQueue.runToCompletion(() => {
      this.setActive(true);
      this.retainLineage(this.lineage.withFlag(LineageFlag.Background));
      this.detachFromFiring(true);
    });
  }

  override onOutput(tokens: unknown): void {
    this.routeOutput(tokens as Tokens, this.lineage, this.dataEdges);
  }

  override onEnded(outcome: Outcome, isCallerError: boolean): void {
    if (this.taskGroup?.hasUnhandledError && !this.isCancelled)
      this.execution.stepQueue.runToCompletion(() => this.keepStored(outcome.error));
    super.onEnded(outcome, isCallerError);
  }

  override finish(): void {
    this.detachFromFiring(false);
    super.finish();
  }

  protected start(): void {
    this.submitInput(this.tokens[0]!.value);
  }

  /** Ordered output can wait in the reorder buffer, so the record of the branch becomes that of its output. */
  protected override onValuesCommitted(tokens: Tokens): void {
    if (tokens.length === 0) return this.deleteRecord();
    const routes = this.dataEdges.map(({ id }) => id);
    const number = this.nodeState.allocateSequence();
    this.saveRecord({ kind: 'routing', number, tokens, routes, isFromHandler: false });
  }

  protected override onErrorHandled(result: HandlerResult): void {
    if (result.kind !== 'own') return;
    if (result.output.length > 0) this.nodeState.routeOutput(result.output, this.lineage, this.dataEdges);
    this.detachFromFiring(true);
  }

  private get dataEdges(): Edge[] {
    return this.node.outgoing.filter(({ inputType }) => inputType !== undefined);
  }

  private keepStored(error: unknown): void {
    const { frame, node, lineage, tokens } = this;
    if (frame.checkpoint !== undefined) this.suspend(frame.checkpoint.graph.createFailure(lineage, error));
    // The partition around it has no record of the branch, and has to run again as a whole.
    else frame.fail({ error, origin: node, tokens, meta: lineage.meta, source: this }, lineage);
  }

  private detachFromFiring(isOk: boolean): void {
    const { firing } = this;
    this.firing = undefined;
    firing?.removePendingBranch(isOk);
  }
}
