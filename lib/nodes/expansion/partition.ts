import type { NodeIdentity } from '../../core/definition.ts';
import type { PartitionView, Position } from '../../core/provenance.ts';
import { Run, type RunOwner } from '../../core/run.ts';
import type { Sink } from '../../core/sink.ts';
import type { ReorderEntry } from '../../scheduling/reorder-buffer.ts';
import type { ListItem } from '../../util/intrusive-list.ts';
import type { Arrival } from './arrival.ts';
import type { PartitionCheckpoint } from './checkpoint-hooks.ts';
import type { Invocation } from './invocation.ts';

/** One chunk of one arrival, from the start of its run until its outputs have been emitted. */
export class Partition implements ListItem<Partition>, RunOwner, Position, PartitionView, Sink {
  previous: Partition | undefined = undefined;
  next: Partition | undefined = undefined;
  readonly run: Run;
  readonly reorderEntry: ReorderEntry<Partition> | undefined;
  private cachedKey: object | undefined = undefined;

  constructor(
    private readonly owner: Invocation,
    readonly identity: NodeIdentity,
    readonly arrival: Arrival,
    readonly partition: number,
    chunk: unknown[],
    readonly checkpointedTask: PartitionCheckpoint | undefined,
  ) {
    const { call, asyncContext, meta } = arrival;
    this.reorderEntry = owner.addReorderEntry(this, asyncContext);
    this.run = new Run(this, call, chunk, this.reorderEntry ?? this, asyncContext, meta);
  }

  /** Its index among all partitions of the invocation. */
  get index(): number {
    return this.arrival.firstIndex + this.partition;
  }

  get position(): Position {
    return this;
  }

  get invocation(): number {
    return this.owner.index;
  }

  get offset(): number {
    return this.partition * this.owner.config.chunkSize;
  }

  get idSuffix(): string {
    return `.${this.partition}`;
  }

  get inputId(): string | undefined {
    return this.arrival.checkpoint?.id;
  }

  get view(): PartitionView {
    return this;
  }

  get input(): unknown {
    return this.arrival.call.input;
  }

  get common(): readonly unknown[] {
    return this.arrival.common;
  }

  get partitionKey(): object {
    return (this.cachedKey ??= {});
  }

  /** Whether it has emitted all its outputs, and at most waits for the next node or its own clean-up. */
  get hasEmitted(): boolean {
    return !this.run.isWorking && this.run.outcome.ok && this.reorderEntry?.hasOutputs !== true;
  }

  final(): void {
    if (this.owner.config.isSequential) this.owner.truncate();
  }

  onOutput(value: unknown): void {
    if (!this.owner.acceptsOutputFrom(this.arrival)) return;
    const { aggregate } = this.owner;
    if (aggregate === undefined) (this.checkpointedTask ?? this.arrival.call).onOutput(value);
    else aggregate.add(this.index, value);
  }

  discardOutputs(): void {
    this.owner.aggregate?.discard(this.index, this.index + 1);
  }

  onRunFailed(run: Run, error: unknown): boolean {
    return this.owner.onPartitionFailed(this, run, error);
  }

  onRunEnded(run: Run): void {
    this.owner.onPartitionEnded(this, run);
  }
}
