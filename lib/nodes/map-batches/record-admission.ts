import type { Call } from '../../core/call.ts';
import type { NodeIdentity } from '../../core/definition.ts';
import type { Emission } from '../../core/emission.ts';
import { QueueFullError } from '../../core/errors.ts';
import { INSTRUMENTATION, type Instrumentation } from '../../core/instrumentation.ts';
import type { ReorderBuffer } from '../../scheduling/reorder-buffer.ts';
import { Queue } from '../../util/queue.ts';
import { Trampoline } from '../../util/trampoline.ts';
import { DEFAULT_PARALLEL_TASKS } from '../fork/fork.ts';
import type { BufferedRecord } from './buffered-record.ts';
import type { FlushScheduler } from './flush-scheduler.ts';
import { getWindow, type AnyMapBatchesOptions } from './map-batches-options.ts';
import { RecordBatchState, type KeyBatches, type RecordBatch } from './record-batch.ts';

/**
 * The backpressure and the queue limits of `mapBatches`. A record is accepted when its batch has a slot, or earlier
 * while the buffer has capacity: one batch, or with keys or priorities `window` records.
 */
export class RecordAdmission {
  /** The batches without a slot, oldest first. */
  readonly waitingBatches = new Queue<RecordBatch>();
  readonly unacceptedRecords = new Queue<BufferedRecord>();
  readonly hasQueueLimit: boolean;
  /** How many batches of one key run at once. */
  readonly keySlotLimit: number;
  /** The emission of the bare value that has filled the buffer. */
  pausedEmission: Emission | undefined = undefined;
  private readonly trampoline = new Trampoline(this.admitNext.bind(this));
  readonly instrumentation: Instrumentation | undefined;
  private readonly capacity: number;
  private readonly weightCapacity: number;
  private readonly maxQueued: number;
  private readonly maxQueuedPerKey: number;
  /** The records of `waitingBatches`, and the count and weight of those that have been accepted. */
  private waitingCount = 0;
  private bufferedCount = 0;
  private bufferedWeight = 0;
  /** The batches that have a slot. */
  private slotCount = 0;

  constructor(
    private readonly identity: NodeIdentity,
    private readonly options: AnyMapBatchesOptions,
    private readonly flushScheduler: FlushScheduler,
    private readonly reorderBuffer: ReorderBuffer<Call> | undefined,
  ) {
    const { maxSize, maxWeight = Infinity, maxQueued = Infinity, key, perKey, priority } = options;
    this.instrumentation = options.monitor?.[INSTRUMENTATION] as Instrumentation | undefined;
    this.capacity = (key ?? priority) === undefined ? maxSize : getWindow(options);
    this.weightCapacity = maxWeight * (this.capacity / maxSize);
    this.keySlotLimit = key === undefined ? Infinity : (perKey?.maxParallelTasks ?? 1);
    this.maxQueued = maxQueued;
    this.maxQueuedPerKey = perKey?.maxQueued ?? Infinity;
    this.hasQueueLimit = Math.min(maxQueued, this.maxQueuedPerKey) < Infinity;
  }

  get isIdle(): boolean {
    return this.slotCount + this.waitingBatches.size === 0;
  }

  get isFull(): boolean {
    return this.bufferedCount >= this.capacity;
  }

  /** The number of slots, with the monitor's `setConcurrency` applied. */
  get concurrency(): number {
    const { maxParallelTasks = DEFAULT_PARALLEL_TASKS } = this.options;
    return Math.min(maxParallelTasks, this.instrumentation?.concurrency ?? Infinity);
  }

  addBatch(batch: RecordBatch): void {
    batch.keyNode = batch.keyBatches.waitingBatches.push(batch);
    batch.waitingNode = this.waitingBatches.push(batch);
  }

  /** A bare value has joined `batch`. It is accepted at once. */
  addValue(batch: RecordBatch): void {
    if (batch.hasSlot) return;
    this.countWaiting(batch, 1);
    this.bufferedCount++;
  }

  /** `record` has joined its batch. Returns true if the caller may accept it, and otherwise queues it. */
  addRecord(record: BufferedRecord): boolean {
    const { batch } = record;
    if (!batch.hasSlot) this.countWaiting(batch, 1);
    if ((batch.hasSlot || this.unacceptedRecords.size === 0) && this.canAccept(record)) return true;
    record.unacceptedNode = this.unacceptedRecords.push(record);
    return false;
  }

  removeRecord(record: BufferedRecord): void {
    record.unacceptedNode?.remove();
    this.unbufferRecord(record);
    if (!record.batch.hasSlot) this.countWaiting(record.batch, -1);
  }

  acceptRecord(record: BufferedRecord): void {
    record.unacceptedNode?.remove();
    if (!record.batch.hasSlot) {
      record.isBuffered = true;
      this.bufferedCount++;
      this.bufferedWeight += record.weight;
    }
    record.call.return();
  }

  /** `batch` no longer waits, and counts as having a slot until {@link releaseSlot}. */
  acquireSlot(batch: RecordBatch): void {
    batch.keyBatches.slotCount++;
    this.slotCount++;
    batch.waitingNode!.remove();
    batch.keyNode!.remove();
    this.countWaiting(batch, -batch.inputs.length);
    if (batch.records === undefined) this.bufferedCount -= batch.inputs.length;
    else for (const record of batch.records) this.unbufferRecord(record);
  }

  releaseSlot(batch: RecordBatch): void {
    batch.keyBatches.slotCount--;
    this.slotCount--;
  }

  /** Accepts the records of a batch that has been granted a slot. */
  acceptBatch({ records }: RecordBatch): void {
    if (this.unacceptedRecords.size === 0) return;
    // Accepting a record can add or remove others.
    for (const record of records?.filter(({ call }) => !call.hasReturned) ?? [])
      if (record.outcome === undefined && this.isInWindow(record)) this.acceptRecord(record);
  }

  /** Accepts as many records as there is capacity for. */
  admitRecords(): void {
    if (this.unacceptedRecords.size > 0) this.trampoline.run();
    const emission = this.pausedEmission;
    if (emission === undefined || this.isFull) return;
    this.pausedEmission = undefined;
    emission.resume();
  }

  /** The record that must fail because `newRecord` has exceeded a queue limit, if any. */
  findOverflow(newRecord: BufferedRecord): { record: BufferedRecord; error: Error } | undefined {
    const { keyBatches, hasSlot } = newRecord.batch;
    const isKeyFull = keyBatches.waitingCount > this.maxQueuedPerKey;
    if (!isKeyFull && this.waitingCount <= this.maxQueued) return undefined;
    if (hasSlot || newRecord.outcome !== undefined || !this.isBlocked(keyBatches)) return undefined;
    const limit = isKeyFull ? this.maxQueuedPerKey : this.maxQueued;
    // Records that were accepted while a slot was free can exceed the limit. The one that `pull` waits for still fits.
    if (limit > 0 && this.unacceptedRecords.size <= 1) return undefined;
    const oldestBatch = (isKeyFull ? keyBatches : this).waitingBatches.first!;
    return {
      record: this.options.overflow === 'dropOldest' ? oldestBatch.records![0]! : newRecord,
      error: new QueueFullError(
        this.identity.definition.name,
        limit,
        isKeyFull ? 'perKey.maxQueued' : 'maxQueued',
      ),
    };
  }

  private countWaiting(batch: RecordBatch, count: number): void {
    this.waitingCount += count;
    batch.keyBatches.waitingCount += count;
  }

  private unbufferRecord(record: BufferedRecord): void {
    record.deadline?.remove();
    if (!record.isBuffered) return;
    record.isBuffered = false;
    // Rounding errors must not accumulate.
    this.bufferedWeight = --this.bufferedCount === 0 ? 0 : this.bufferedWeight - record.weight;
  }

  /** Accepts the oldest unaccepted record, or else flushes the batch whose delay alone keeps that record waiting. */
  private admitNext(): boolean {
    const record = this.unacceptedRecords.first;
    if (record === undefined || this.identity.flow.abortState !== undefined) return false;
    if (record.outcome !== undefined || record.call.hasReturned) this.unacceptedRecords.shift();
    else if (this.canAccept(record)) this.acceptRecord(record);
    else {
      const { reorderBuffer, flushScheduler } = this;
      const batch = flushScheduler.batches.first;
      if (batch === undefined) return false;
      const isObstacle = this.isInWindow(record)
        ? flushScheduler.batches.size === this.waitingBatches.size
        : reorderBuffer!.isInWindow(batch.oldestIndex + reorderBuffer!.window - 1);
      if (!isObstacle) return false;
      flushScheduler.flush(batch);
    }
    return true;
  }

  private isInWindow({ call }: BufferedRecord): boolean {
    return this.reorderBuffer?.isInWindow(call.arrivalIndex) !== false;
  }

  private canAccept(record: BufferedRecord): boolean {
    const { hasSlot, keyBatches } = record.batch;
    if (!this.isInWindow(record)) return false;
    if (hasSlot) return true;
    if (this.isFull || this.bufferedWeight >= this.weightCapacity) return false;
    if (!this.hasQueueLimit || !this.isBlocked(keyBatches)) return true;
    // The last record that fits in a queue stays unaccepted, so that `pull` does not overflow it.
    return this.bufferedCount + 1 < this.maxQueued && keyBatches.waitingCount < this.maxQueuedPerKey;
  }

  /** Whether a batch of this key would get no slot now. Records that only wait for their batch to fill are not queued. */
  private isBlocked({ waitingBatches, slotCount }: KeyBatches): boolean {
    const monitorLimit = this.instrumentation?.getLimit(this.identity.flow) ?? Infinity;
    return (
      waitingBatches.first?.state === RecordBatchState.Queued ||
      this.slotCount >= Math.min(this.concurrency, monitorLimit) ||
      slotCount >= this.keySlotLimit
    );
  }
}
