import type { FailedInput } from '../../core/call.ts';
import type { Outcome } from '../../core/outcome.ts';
import type { Sink } from '../../core/sink.ts';
import type { Arrival } from '../../nodes/expansion/arrival.ts';
import type { ArrivalCheckpoint } from '../../nodes/expansion/checkpoint-hooks.ts';
import { AckCounter } from '../ack/ack-counter.ts';
import { emitOutput, WorkOutputs } from '../ack/output-tracker.ts';
import type { RecordNamespace } from '../record-namespace.ts';
import type { ArrivalDigest } from './arrival-digest.ts';
import type { ExpansionCheckpoint } from './expansion-checkpoint.ts';
import type { ArrivalRecord } from './records.ts';
import { StoredInvocation } from './stored-invocation.ts';
import { StoredPartition } from './stored-partition.ts';

/** The stored state of an arrival, until its call has ended and its partitions and aggregate have settled. */
export class StoredArrival extends AckCounter implements ArrivalCheckpoint, FailedInput {
  readonly name: string;
  readonly openPartitions: RecordNamespace;
  invocation: StoredInvocation | undefined = undefined;
  /** No run starts until this write is durable. */
  writeSequence = 0;
  private state: 'unrecorded' | 'recorded' | 'removed' = 'unrecorded';
  private failure: 'unhandled' | 'handled' | undefined = undefined;
  private hasEmittedAggregate = false;
  private aggregateOutputs: WorkOutputs | undefined = undefined;
  private otherOutputs: WorkOutputs | undefined = undefined;
  private readonly getRecordSnapshot = this.createSnapshot.bind(this);

  constructor(
    readonly checkpoint: ExpansionCheckpoint,
    readonly arrival: Arrival,
    readonly record: ArrivalRecord,
    readonly digest: ArrivalDigest,
    readonly isResumed: boolean,
  ) {
    super(arrival.call.environment.taskGroup);
    this.name = String(arrival.call.arrivalIndex);
    this.openPartitions = checkpoint.open.getChild(this.name);
    arrival.checkpoint = this;
  }

  get id(): string {
    return this.record.id;
  }

  get isRemoved(): boolean {
    return this.state === 'removed';
  }

  get isInputStored(): boolean {
    return this.checkpoint.tracker !== undefined && this.record.position === null;
  }

  /** The outputs that are committed with its removal: an error handler's, and those of its failed partitions. */
  get failureOutputs(): WorkOutputs | undefined {
    return (this.otherOutputs ??= this.createOutputs(this, `${this.id}.catch`, 'streamed'));
  }

  createOutputs(work: AckCounter, workId: string, kind: WorkOutputs['kind']): WorkOutputs | undefined {
    const { tracker } = this.checkpoint;
    const isResumed = this.isResumed || (kind === 'aggregate' && this.invocation!.isResumed);
    return tracker && new WorkOutputs(tracker, work, workId, isResumed, kind);
  }

  persistRecord(): void {
    if (this.state === 'unrecorded') this.state = 'recorded';
    this.save();
  }

  canStart(retry: () => void): boolean {
    if (this.checkpoint.tracker?.retained.waitUntilReplayed(retry) === false) return false;
    const writeSequence = Math.max(this.writeSequence, this.invocation?.writeSequence ?? 0);
    return this.checkpoint.session.writer.canStart(writeSequence, retry);
  }

  openInvocation(): StoredInvocation {
    const { checkpoint } = this;
    return this.invocation ?? new StoredInvocation(checkpoint.root, checkpoint.allocateInvocationIndex());
  }

  onJoined(invocation: StoredInvocation): void {
    if (this.invocation !== undefined) return;
    this.invocation = invocation;
    this.record.invocation = invocation.number;
    invocation.addMember();
    this.save();
  }

  onPartitionStarted(index: number, chunk: readonly unknown[]): StoredPartition {
    const { record } = this;
    const isNew = index === record.started;
    if (index === 0) this.checkpoint.extendLookahead(this);
    if (isNew) {
      record.started++;
      record.firstIndex = this.arrival.firstIndex;
      this.digest.add(chunk);
      this.invocation?.onPartitionStarted(record.firstIndex + index);
      this.save();
    }
    return new StoredPartition(this, index, !isNew);
  }

  onOutput(value: unknown): void {
    this.hasEmittedAggregate = true;
    this.aggregateOutputs = this.createOutputs(this, this.id, 'aggregate');
    emitOutput(this.aggregateOutputs, this.arrival.call, value);
  }

  onTruncated(): void {
    this.checkpoint.extendLookahead(this);
    this.record.state = 'truncated';
    this.save();
  }

  onCancelled(): void {
    if (this.isRemoved) return;
    this.onTruncated();
    this.invocation?.deleteOutputs(this.record.firstIndex, this.record.started);
    this.remove();
  }

  onEnded(outcome: Outcome): void {
    this.checkpoint.extendLookahead(this);
    const { call } = this.arrival;
    if (!outcome.ok) {
      this.failure = 'unhandled';
      this.invocation?.keepOutputs(this.record.firstIndex, this.record.started);
      call.observer.failedInput = this;
    }
    this.release();
  }

  trackOutputs(sink: Sink): Sink {
    const onOutput = (value: unknown): void => {
      this.reopen();
      emitOutput(this.failureOutputs, sink, value);
      this.release();
    };
    return { onOutput };
  }

  /** A replayed input stays stored, because the source emits it again and the job is incomplete without it. */
  markReportedToSender(): void {
    if (this.record.position === null) this.markHandled();
  }

  markHandled(): void {
    this.reopen();
    this.failure = 'handled';
    this.release();
  }

  protected onWorkSettled(isNacked: boolean): void {
    if (this.isRemoved || this.failure === 'unhandled') return;
    if (isNacked) this.checkpoint.unfinished[this.isUnacknowledged ? 'delete' : 'add'](this);
    else if (this.failure === 'handled') this.onCancelled();
    else this.remove();
  }

  private remove(): void {
    const { checkpoint, record, name } = this;
    // The source will replay these tokens. Without a digest of all of them, they must be skipped unread.
    if (record.position !== null && record.state === 'truncated' && this.digest.isLazy) {
      record.state = 'gone';
      record.invocation = null;
      this.save();
    } else {
      checkpoint.arrivals.delete(name);
      checkpoint.inputs.delete(name);
    }
    this.state = 'removed';
    this.aggregateOutputs?.commit();
    this.otherOutputs?.commit();
    this.openPartitions.clear();
    if (this.hasEmittedAggregate) this.invocation?.deleteDeliveredOutputs();
    this.invocation?.removeMember();
    checkpoint.remove(this);
  }

  private save(): void {
    if (this.state === 'recorded') this.checkpoint.arrivals.setLazy(this.name, this.getRecordSnapshot);
  }

  private createSnapshot(): ArrivalRecord {
    return { ...this.record, digest: this.digest.value };
  }
}
