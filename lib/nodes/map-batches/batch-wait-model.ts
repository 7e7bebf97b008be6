import type { Call } from '../../core/call.ts';
import type { NodeIdentity } from '../../core/definition.ts';
import type { Instrumentation } from '../../core/instrumentation.ts';
import type { Run } from '../../core/run.ts';
import type { InputQueue } from '../../policies/wait-graph.ts';
import { getRecordState } from '../fork/record-state.ts';
import type { BufferedRecord } from './buffered-record.ts';
import type { RecordAdmission } from './record-admission.ts';
import { RecordBatch, RecordBatchState } from './record-batch.ts';

/** Tells the deadlock detector which records of `mapBatches` wait for which of its batches. */
export class BatchWaitModel implements InputQueue {
  constructor(
    readonly identity: NodeIdentity,
    private readonly admission: RecordAdmission,
    private readonly isOrdered: boolean,
  ) {}

  get instrumentation(): Instrumentation | undefined {
    return this.admission.instrumentation;
  }

  isHolder({ call: { observer } }: Run): boolean {
    return observer instanceof RecordBatch && observer.owner.identity === this.identity;
  }

  createBlockedPredicate(holders: readonly Run[]): (call: Call) => boolean {
    const { admission } = this;
    const batches = [...new Set(holders.map(({ call }) => call.observer as RecordBatch))];
    const batchesByKey = Map.groupBy(batches, ({ keyBatches }) => keyBatches);
    const oldestIndex = this.isOrdered ? Math.min(...batches.map((batch) => batch.oldestIndex)) : Infinity;
    return (call) => {
      const { batch, deadline, outcome } = call.nodeState as BufferedRecord;
      // `maxWaitMs` ends this wait. A call that has not returned counts as blocked, so that `returnEarly` comes first.
      if (!batch.hasSlot && call.hasReturned && deadline !== undefined) return false;
      if (call.arrivalIndex > oldestIndex) return true;
      // The wait graph leads from a batch only to the sender of its oldest record.
      if (outcome === undefined && batches.includes(batch) && batch.records![0]!.call !== call) return true;
      // A batch that has had a slot still needs a worker to start, or to retry after `retry.releaseSlot`.
      const needsWorker =
        batch.state === RecordBatchState.Ready ||
        (batch.call && getRecordState(batch.call))?.suspension !== undefined;
      if (needsWorker && outcome === undefined) return batches.length >= admission.concurrency;
      const keyHolderCount = batchesByKey.get(batch.keyBatches)?.length ?? 0;
      return (
        !batch.hasSlot &&
        outcome === undefined &&
        (batches.length >= admission.concurrency || keyHolderCount >= admission.keySlotLimit)
      );
    };
  }

  returnEarly(call: Call): boolean {
    if (call.hasReturned) return false;
    this.admission.acceptRecord(call.nodeState as BufferedRecord);
    return true;
  }
}
