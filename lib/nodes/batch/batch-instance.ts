import type { Call } from '../../core/call.ts';
import type { Definition, NodeIdentity, NodeInstance } from '../../core/definition.ts';
import { CancelledError } from '../../core/errors.ts';
import { createDroppedOutcome, createFailedOutcome, type Outcome } from '../../core/outcome.ts';
import type { Run } from '../../core/run.ts';
import type { Stoppable } from '../../core/task-group.ts';
import { abortWithDeadline, type AbortSettings } from '../../policies/abort-deadline.ts';
import { watchForDeadlock } from '../../policies/deadlock-detector.ts';
import type { InputQueue } from '../../policies/wait-graph.ts';
import { Queue, type QueueNode } from '../../util/queue.ts';
import { Trampoline } from '../../util/trampoline.ts';
import type { Selection } from '../selection.ts';
import { BatchState, OpenBatch, ReadState } from './open-batch.ts';

export interface BatchConfig extends AbortSettings {
  readonly body: Definition;
  readonly select: (arrival: unknown) => Selection;
  readonly commit: (records: unknown[], outputs: unknown[], arrival: unknown) => unknown;
  readonly rollback: ((records: unknown[], reason: unknown, arrival: unknown) => unknown) | undefined;
  readonly maxOpen: number;
}

/** A `batch` in one flow. It opens, reads and closes its batches, each in arrival order. */
export class BatchInstance implements NodeInstance, Stoppable, InputQueue {
  readonly awaitsBranches = true;
  private readonly waitingBatches = new Queue<OpenBatch>();
  private readonly unreadBatches = new Queue<OpenBatch>();
  private readonly openBatches = new Queue<OpenBatch>();
  private readonly trampoline = new Trampoline(
    () => this.closeOldest() || this.readNext() || this.openNext(),
  );
  private failure: Outcome | undefined = undefined;
  private tracking: QueueNode<Stoppable> | undefined = undefined;

  constructor(
    readonly identity: NodeIdentity,
    readonly config: BatchConfig,
  ) {}

  submit(call: Call): void {
    this.identity.assignArrivalIndex(call);
    this.tracking ??= this.identity.flow.track(this);
    const batch = new OpenBatch(this, call);
    batch.queueNode = this.waitingBatches.push(batch);
    batch.selectRecords(this.failure === undefined);
    if (this.failure !== undefined) batch.markForRollback(this.failure, this.failure.error);
    this.advance();
    if (call.cancellable === batch && this.openBatches.first !== batch) watchForDeadlock(call, this);
  }

  isHolder({ call }: Run): boolean {
    return this.openBatches.toArray().some((batch) => batch === call.environment.batch);
  }

  /** Batches commit in order, so each waits for the runs of all earlier ones. */
  createBlockedPredicate(holders: readonly Run[]): (call: Call) => boolean {
    const batches = new Set(holders.map(({ call }) => call.environment.batch));
    const oldest = this.openBatches.toArray().find((batch) => batches.has(batch))!;
    return (call) => call.arrivalIndex > oldest.call.arrivalIndex;
  }

  advance(): void {
    this.trampoline.run();
  }

  /** Rolls back `failedBatch` and every later one. The earlier ones still commit before the flow ends. */
  fail(failedBatch: OpenBatch, error: unknown): void {
    const failure = createFailedOutcome(error);
    const reason = this.createCancelledError(error);
    const batches = this.listBatches().filter(
      ({ call }) => call.arrivalIndex >= failedBatch.call.arrivalIndex,
    );
    this.failure ??= failure;
    // All are marked before any work is aborted, because an abort can let a later batch finish.
    for (const batch of batches) batch.rollbackCause ??= failure;
    failedBatch.rollbackCause = failure;
    abortWithDeadline(this.identity.flow, this.config, () =>
      batches.forEach((batch) => batch.markForRollback(failure, reason)),
    );
    this.advance();
  }

  stop(reason: unknown): void {
    const { flow } = this.identity;
    const [openBatches, batches] = [this.openBatches.toArray(), this.listBatches()];
    const cause = createDroppedOutcome(flow.failure?.error ?? reason);
    for (const batch of batches) batch.rollbackCause ??= cause;
    for (const batch of batches) batch.markForRollback(cause, reason);
    // A stop does not wait, even for a commit in progress.
    if (flow.isStopped) for (const batch of openBatches) batch.close();
    this.advance();
  }

  private listBatches(): OpenBatch[] {
    return [...this.openBatches.toArray(), ...this.waitingBatches.toArray()];
  }

  private closeOldest(): boolean {
    const { flow } = this.identity;
    const oldest = this.openBatches.first;
    if (oldest === undefined || oldest.state === BatchState.Closing) return false;
    if (oldest.rollbackCause?.status === 'failed' && flow.abortState === undefined) {
      const { error } = oldest.rollbackCause;
      flow.fail(error);
      abortWithDeadline(flow, this.config, () => flow.abort(this.createCancelledError(error)));
    } else if (oldest.isSettled) oldest.close();
    else return false;
    return true;
  }

  private createCancelledError(cause: unknown): CancelledError {
    return new CancelledError(`${this.identity.definition.name}: a batch has failed`, { cause });
  }

  private readNext(): boolean {
    const next = this.unreadBatches.first;
    if (next?.readState !== ReadState.Exhausted) return next?.readRecord() ?? false;
    this.unreadBatches.shift();
    return true;
  }

  private openNext(): boolean {
    const next = this.waitingBatches.first;
    if (next === undefined && this.openBatches.size === 0) {
      this.tracking?.remove();
      this.tracking = undefined;
    }
    if (next?.state !== BatchState.Waiting || this.openBatches.size >= this.config.maxOpen) return false;
    this.waitingBatches.shift();
    next.queueNode = this.openBatches.push(next);
    this.unreadBatches.push(next);
    next.open();
    return true;
  }
}
