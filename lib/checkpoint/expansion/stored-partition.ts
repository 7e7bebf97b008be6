import type { Outcome } from '../../core/outcome.ts';
import type { Sink } from '../../core/sink.ts';
import type { PartitionCheckpoint } from '../../nodes/expansion/checkpoint-hooks.ts';
import { AckCounter } from '../ack/ack-counter.ts';
import { emitOutput, type WorkOutputs } from '../ack/output-tracker.ts';
import type { RecordNamespace } from '../record-namespace.ts';
import type { StoredArrival } from './stored-arrival.ts';

/** How many times a partition has sent one input to its own node, in this process and before the restart. */
interface SendCounts {
  current: number;
  restored: number;
}

/** The stored state of a partition, from its start until its outputs and sends have settled. */
export class StoredPartition extends AckCounter implements PartitionCheckpoint {
  private outcome: Outcome | undefined = undefined;
  private outputs: unknown = undefined;
  private emittedOutputs: WorkOutputs | undefined = undefined;
  /** By the fingerprint of the input. */
  private sendCounts: Map<string, SendCounts> | undefined = undefined;
  private persistListeners: (() => void)[] | undefined = undefined;

  constructor(
    readonly owner: StoredArrival,
    private readonly index: number,
    hasRunBefore: boolean,
  ) {
    super(owner);
    if (hasRunBefore) {
      for (const [name, count] of this.getSendRecords().consumeAll<number>())
        this.getSendCounts(name).restored = count;
    } else owner.openPartitions.set(String(index), true);
  }

  onOutput(value: unknown): void {
    this.emit(this.owner.arrival.call, value);
  }

  trackOutputs(sink: Sink): Sink {
    return { onOutput: (value) => this.emit(sink, value) };
  }

  /** Counts a send to the partition's own node. Returns false if that send was stored before the restart. */
  registerSend(input: unknown): boolean {
    if (this.isSettled || this.owner.isRemoved) return true;
    const fingerprint = this.owner.checkpoint.session.getFingerprint(input).toString(36);
    const counts = this.getSendCounts(fingerprint);
    if (++counts.current <= counts.restored) return false;
    this.getSendRecords().set(fingerprint, counts.current);
    return true;
  }

  onEnded(outcome: Outcome, outputs: unknown[] | undefined): void {
    const { session } = this.owner.checkpoint;
    this.outcome = outcome;
    if (outcome.ok && outputs !== undefined && outputs.length > 0) {
      try {
        this.outputs = session.encodeValue(outputs, `the outputs of partition ${this.index}`);
      } catch (error) {
        this.markFailed();
        session.fail(error);
      }
    }
    this.release();
  }

  onPersisted(listener: () => void): void {
    (this.persistListeners ??= []).push(listener);
  }

  protected onWorkSettled(isNacked: boolean): void {
    const { owner, index } = this;
    const { session } = owner.checkpoint;
    const isDone = !isNacked && this.outcome!.ok;
    if (isDone && !owner.isRemoved) {
      owner.openPartitions.delete(String(index));
      if (this.sendCounts !== undefined) this.getSendRecords().clear();
      const hasFailed = this.outcome?.status === 'failed';
      owner.invocation?.onPartitionFinished(owner.record.firstIndex + index, this.outputs, hasFailed);
      this.emittedOutputs?.commit();
      session.writer.recordProgress();
    } else if (!isNacked) this.emittedOutputs?.transferTo(owner.failureOutputs!);
    if (isDone || owner.isRemoved)
      this.persistListeners?.forEach((listener) => session.writer.onPersisted(listener));
  }

  private emit(sink: Sink, value: unknown): void {
    this.emittedOutputs ??= this.owner.createOutputs(this, `${this.owner.id}.${this.index}`, 'streamed');
    emitOutput(this.emittedOutputs, sink, value);
  }

  private getSendCounts(fingerprint: string): SendCounts {
    this.sendCounts ??= new Map();
    return this.sendCounts.getOrInsert(fingerprint, { current: 0, restored: 0 });
  }

  private getSendRecords(): RecordNamespace {
    return this.owner.openPartitions.getChild(String(this.index));
  }
}
