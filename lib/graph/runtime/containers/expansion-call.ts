import type { Call } from '../../../core/call.ts';
import { createDroppedOutcome } from '../../../core/outcome.ts';
import type { Run } from '../../../core/run.ts';
import type { Arrival } from '../../../nodes/expansion/arrival.ts';
import type { InputFailure } from '../input-failure.ts';
import { TaskState } from '../task.ts';
import { FiringTask } from '../tasks/firing-task.ts';
import { NO_TOKENS, type Tokens } from '../token-list.ts';
import { BodyFrame } from './body-frame.ts';
import { ContainerCall } from './container-call.ts';

/** The memory of a partition with a scope and an action, in units of one plain run. */
const PARTITION_WEIGHT = 16;

/** One arrival at a parallel or iterative container. */
export class ExpansionCall extends ContainerCall {
  openBody(run: Run): void {
    const body = new BodyFrame(this, run);
    const lineage = this.createBodyLineage(run);
    this.execution.stepQueue.runToCompletion(() => {
      body.listenForAbort();
      body.startNodes(lineage);
      body.dispatchInput(this.getRunTokens(run), lineage);
      startQueuedActions(body, run);
      body.release(lineage);
    });
  }

  /** Takes over the call of an arrival that the container has restored. */
  restoreCall(call: Call): void {
    if (this.isCancelled) return;
    this.call = call;
    this.state = TaskState.Started;
    this.setActive(true);
    this.save();
  }

  override suspend(failure: InputFailure): void {
    if (this.call === undefined) this.save();
    super.suspend(failure);
  }

  override finish(): void {
    // A failed arrival stays stored until its error has been handled.
    this.frame.checkpoint?.addCleanup(this.failure, () => this.failedInput?.markHandled());
    super.finish();
  }

  protected start(): void {
    const { tokens } = this;
    this.tokens = NO_TOKENS;
    this.setActive(!this.nodeState.boundary.hasFailed);
    this.submitInput(tokens);
  }

  protected override abort(reason: unknown): void {
    const arrival = this.call?.cancellable as Arrival | undefined;
    // Unlike cancelling the call, this leaves the arrival stored.
    if (this.failure !== undefined) arrival?.owner?.cancel(arrival, createDroppedOutcome(reason));
    else super.abort(reason);
  }

  protected override submitCall(call: Call): void {
    const { checkpoint } = this.frame;
    if (checkpoint === undefined) return super.submitCall(call);
    checkpoint.graph.assignTokenIds(call.input as Tokens);
    checkpoint.getContainer(this.node).submit(call);
    this.save();
  }

  protected override getRunTokens(run: Run): Tokens {
    const chunk = run.input as Tokens;
    const common = run.owner.position.view!.common as Tokens;
    return common.length === 0 ? chunk : [...chunk, ...common];
  }

  /** The container stores the tokens. This record links them to their owner. */
  private save(): void {
    const { call } = this;
    if (!this.isCancelled)
      this.saveRecord({ kind: 'expansion', ...(call && { arrival: call.arrivalIndex }) });
  }
}

/**
 * Starts the actions of `body` that are first in the step queue, and counts a suspension if one is asynchronous. An
 * unlimited worker pool then yields between bursts, so a large arrival does not have all its scopes open at once.
 */
function startQueuedActions(body: BodyFrame, run: Run): void {
  const { execution } = body;
  const { activeCount } = execution;
  execution.stepQueue.runWhile((step) => step instanceof FiringTask && step.frame === body);
  if (execution.activeCount !== activeCount || execution.limiter.isYielding)
    run.flow.suspensionCount += PARTITION_WEIGHT;
}
