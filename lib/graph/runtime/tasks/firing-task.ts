import { findOrphans, waitForOrphans, type OrphanCounter } from '../../../core/orphans.ts';
import { createDroppedOutcome } from '../../../core/outcome.ts';
import type { Run, RunFunction } from '../../../core/run.ts';
import type { CheckpointedTask } from '../../../core/task-group.ts';
import { createAbandonedSlotError } from '../../../policies/retained-slots.ts';
import type { Edge } from '../../graph-index.ts';
import type { Callback } from '../../model.ts';
import type { GraphEvent } from '../../tokens.ts';
import { PendingSends } from '../checkpoint/pending-sends.ts';
import { FiringContext } from '../context.ts';
import { removeDuplicates, type Tokens } from '../token-list.ts';
import { handleError } from './handle-error.ts';
import { UserCodeTask } from './user-code-task.ts';

/** One firing of an action or an event node, from its queue until its output has been routed. */
export class FiringTask extends UserCodeTask {
  /** The context of its latest attempt. */
  private ctx: FiringContext | undefined = undefined;
  private event: GraphEvent | undefined = undefined;
  private slot = 0;
  private pendingSends: PendingSends | undefined = undefined;

  get idSuffix(): string {
    return this.nodeState.createRunId(this.sequence, this.lineage);
  }

  get checkpointedTask(): CheckpointedTask | undefined {
    const { checkpoint } = this.execution;
    if (checkpoint === undefined) return undefined;
    const partition = this.parentRun?.owner.position.checkpointedTask;
    return (this.pendingSends ??= new PendingSends(checkpoint.session, partition));
  }

  enqueue(event?: GraphEvent): void {
    this.event = event;
    this.saveRecord({ kind: 'firing', event });
    this.nodeState.enqueue(this);
    this.execution.instrumentation?.onQueued(this.identity, this.lineage.call, 1);
  }

  override schedule(): void {
    this.execution.stepQueue.enqueue(this);
  }

  override step(): void {
    if (!this.isCancelled && this.execution.limiter.tryAdmit(this)) super.step();
  }

  override finish(): void {
    super.finish();
    if (this.failure === undefined) this.pendingSends?.onFiringDeleted();
  }

  /** Runs one attempt. */
  invokeBody(run: Run): void {
    const { event } = this;
    const { body } = this.node.model as { readonly body?: Callback };
    if (body === undefined) return run.resolve(undefined);
    const ctx = (this.ctx = new FiringContext(run, this, this.tokens));
    if (event !== undefined) Object.assign(ctx, { event: event.value, eventType: event.event });
    run.invokeStep(() => body(ctx));
  }

  protected start(): void {
    const { instrumentation, limiter, host } = this.execution;
    const run = this.createRun(this.tokens);
    this.slot = limiter.acquireSlot();
    instrumentation?.onStarted(run, this.slot);
    run.call.environment.request?.onAttemptStarted(run);
    run.start(this.nodeState.isExhausted ? failForAbandonedSlot : host.getRunFunction(this.node));
  }

  protected override drop(reason: unknown): void {
    const { execution, identity, lineage } = this;
    execution.instrumentation?.onDequeued(identity, lineage.call, 1, createDroppedOutcome(reason));
    this.finish();
  }

  protected processResult(run: Run): void {
    const { execution } = this;
    const orphans = findOrphans(run);
    if (orphans === undefined) execution.limiter.releaseSlot(this.slot);
    else this.retainSlots(orphans);
    execution.instrumentation?.onEnded(run);
    if (this.pendingSends === undefined) this.processOutcome(run);
    else this.pendingSends.close(execution.trackOperation(() => this.processOutcome(run)));
  }

  /** An event node without a body forwards its tokens. */
  private get output(): Tokens {
    return this.ctx === undefined ? this.tokens : FiringContext.getOutput(this.ctx);
  }

  /** The action's slot stays occupied until `orphans` end, and the monitor's until they end or are abandoned. */
  private retainSlots(orphans: OrphanCounter): void {
    const { execution } = this;
    this.nodeState.retainSlot(orphans, execution.stepQueue);
    const releaseSlot = execution.trackOperation(() => execution.limiter.releaseSlot(this.slot));
    waitForOrphans(orphans, releaseSlot);
  }

  private processOutcome(run: Run): void {
    if (this.isCancelled) this.finish();
    else if (run.outcome.ok) this.complete(this.output);
    else this.handleFailure(run);
  }

  private complete(output: Tokens, edges = this.node.outgoing): void {
    const transaction = this.ownTransaction;
    // With guards, the routing task commits what the action and the guards have changed.
    if (transaction === undefined || this.node.hasGuards) return this.routeOutput(output, edges);
    transaction.commit(() => (this.isCancelled ? this.finish() : this.routeOutput(output, edges)));
  }

  private routeOutput(output: Tokens, edges: readonly Edge[]): void {
    const pendingOutput = this.nodeState.routeOutput(output, this.lineage, edges);
    if (pendingOutput === undefined) return this.finish();
    this.markRouted();
    pendingOutput.blockSource(this, () => this.finish());
  }

  private handleFailure({ outcome, meta }: Run): void {
    const { node, output, tokens } = this;
    const input = tokens.length === 0 ? this.event : undefined;
    const errorInfo = { error: outcome.error, origin: node, tokens, meta, input, source: this };
    handleError(this.nodeState, this.lineage, errorInfo, undefined, (result) => {
      if (this.isCancelled) this.finish();
      else if (result.kind === 'own') this.complete(removeDuplicates([...output, ...result.output]));
      else if (result.kind === 'outer') this.complete(output, node.outgoing.filter(isEdgeToOutputPin));
      else {
        this.frame.fail(result.errorInfo, this.lineage);
        this.finish();
      }
    });
  }
}

const isEdgeToOutputPin = ({ target }: Edge): boolean => target.kind === 'outputPin';

const failForAbandonedSlot: RunFunction = (run) =>
  run.fail(createAbandonedSlotError(run.owner.identity.definition.name));

/** The body of a firing's run, and of each of its attempts. */
export const invokeFiring: RunFunction = (run) => (run.owner.position as FiringTask).invokeBody(run);
