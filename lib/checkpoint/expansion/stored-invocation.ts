import type { InvocationCheckpoint } from '../../nodes/expansion/checkpoint-hooks.ts';
import type { OutputAggregator } from '../../nodes/output-aggregator.ts';
import type { RecordNamespace } from '../record-namespace.ts';
import type { InvocationRecord } from './records.ts';

/** The stored state of an invocation. It is deleted with its last arrival. */
export class StoredInvocation implements InvocationCheckpoint, InvocationRecord {
  isInitialized = false;
  isSealed = false;
  failures = 0;
  partitions = 0;
  /** No partition starts until this write is durable. */
  writeSequence = 0;
  readonly isResumed: boolean;
  private readonly name: string;
  private readonly records: RecordNamespace;
  private readonly outputs: RecordNamespace;
  private readonly keptIndexes = new Set<number>();
  private readonly getRecordSnapshot = this.createSnapshot.bind(this);

  constructor(
    root: RecordNamespace,
    readonly number: number,
    private memberCount = 0,
  ) {
    this.isResumed = memberCount > 0;
    this.name = String(number);
    this.records = root.getChild('invocations');
    this.outputs = root.getChild('outputs').getChild(this.name);
    Object.assign(this, this.records.consumeRestored(this.name));
  }

  restore(aggregate: OutputAggregator): void {
    for (const [index, values = []] of this.outputs.consumeAll<unknown[] | undefined>())
      for (const value of values) aggregate.add(Number(index), value);
  }

  onInitialized(): void {
    this.isInitialized = true;
    this.save();
    this.writeSequence = this.outputs.session.writer.writeSequence;
  }

  seal(): void {
    this.isSealed = true;
    this.save();
  }

  addMember(): void {
    if (this.memberCount++ === 0) this.save();
  }

  removeMember(): void {
    if (--this.memberCount > 0) return;
    this.records.delete(this.name);
    this.outputs.clear();
  }

  onPartitionStarted(index: number): void {
    this.partitions = index + 1;
    this.save();
  }

  onPartitionFinished(index: number, outputs: unknown, hasFailed: boolean): void {
    if (outputs !== undefined) this.outputs.set(String(index), outputs);
    if (!hasFailed) return;
    this.failures++;
    this.save();
  }

  /** A failed arrival stays stored, with the outputs of its finished partitions. */
  keepOutputs(firstIndex: number, count: number): void {
    for (let index = firstIndex; index < firstIndex + count; index++) this.keptIndexes.add(index);
  }

  /** The aggregate has been acknowledged, so a restart for a failed arrival must not emit it again. */
  deleteDeliveredOutputs(): void {
    if (this.keptIndexes.size === 0 && this.memberCount === 1) return;
    for (const index of this.outputs.listNames())
      if (!this.keptIndexes.has(Number(index))) this.outputs.delete(index);
  }

  deleteOutputs(firstIndex: number, count: number): void {
    for (let index = firstIndex; index < firstIndex + count; index++) this.outputs.delete(String(index));
  }

  private save(): void {
    if (this.memberCount > 0) this.records.setLazy(this.name, this.getRecordSnapshot);
  }

  private createSnapshot(): InvocationRecord {
    const { isInitialized, isSealed, failures, partitions } = this;
    return { isInitialized, isSealed, failures, partitions };
  }
}
