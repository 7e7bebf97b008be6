import { Call, type CallObserver, type Cancellable } from '../../core/call.ts';
import type { NodeIdentity, NodeInstance } from '../../core/definition.ts';
import { withEmission, type Emission } from '../../core/emission.ts';
import { DefinitionError, formatValue, SlotTimeoutError } from '../../core/errors.ts';
import { createDroppedOutcome } from '../../core/outcome.ts';
import type { Run, RunOwner } from '../../core/run.ts';
import type { Stoppable } from '../../core/task-group.ts';
import { watchForDeadlock } from '../../policies/deadlock-detector.ts';
import { LIMITER } from '../../policies/node-limiter.ts';
import { DeadlineQueue } from '../../scheduling/deadline-queue.ts';
import { captureAsyncContext } from '../../util/async-context.ts';
import type { QueueNode } from '../../util/queue.ts';
import { getInputMeta } from '../common-options.ts';
import type { RejectingInstance } from '../deduplication/with-deduplication.ts';
import { createOrderedPriorityError } from '../fork/fork-options.ts';
import { validateKey, validatePriority } from '../fork/record-state.ts';
import { BatchWaitModel } from './batch-wait-model.ts';
import { BufferedRecord, findEnvironment } from './buffered-record.ts';
import { FlushScheduler } from './flush-scheduler.ts';
import { getWindow, type AnyMapBatchesOptions } from './map-batches-options.ts';
import { RecordAdmission } from './record-admission.ts';
import {
  batchesByInputs,
  KeyBatches,
  RecordBatch,
  RecordBatchState,
  type BatchOwner,
} from './record-batch.ts';
import { RecordOutlet } from './record-outlet.ts';

/**
 * `mapBatches` in one flow. Every record joins the open batch of its key at once, whether or not it is accepted. A
 * batch is submitted to the fork when it is full or due, and keeps filling until its step is called.
 */
export class BatchBuffer implements RejectingInstance, BatchOwner, Cancellable, Stoppable {
  readonly outlet: RecordOutlet;
  readonly stopsKeyOnError: boolean;
  private readonly flushScheduler: FlushScheduler;
  private readonly admission: RecordAdmission;
  private readonly deadlines: DeadlineQueue<BufferedRecord> | undefined;
  private readonly batchesByKey = new Map<unknown, KeyBatches>();
  /** Replaces the map if there is no `key` option. */
  private readonly unkeyedBatches = new KeyBatches(undefined);
  private readonly maxSize: number;
  private readonly maxWeight: number;
  /** Whether an option needs each record when it arrives. */
  private readonly needsRecords: boolean;
  /** Created when a step first sends, before which no record can be in a deadlock. */
  waitModel: BatchWaitModel | undefined = undefined;
  private tracking: QueueNode<Stoppable> | undefined = undefined;

  constructor(
    readonly identity: NodeIdentity,
    private readonly options: AnyMapBatchesOptions,
    private readonly fork: NodeInstance & Pick<RunOwner, 'onRunSends'>,
  ) {
    const { maxDelayMs = 0, maxWaitMs = 0, key, priority, weight, meta, limiter, scheduler } = options;
    const orderedWindow = options.output === 'ordered' ? getWindow(options) : undefined;
    // Runs wait for records. If the fork watched their batches too, it would return one early, as if it had a slot.
    fork.onRunSends = this.onBatchSends.bind(this);
    fork.onResultAwaited = ({ observer }) => this.watchRecords(observer as RecordBatch);
    this.outlet = new RecordOutlet(identity, options.onError, orderedWindow, () => this.admitRecords());
    this.stopsKeyOnError = options.perKey?.stopOnError === true;
    this.flushScheduler = new FlushScheduler(identity.flow, maxDelayMs, scheduler, this.flush.bind(this));
    this.admission = new RecordAdmission(identity, options, this.flushScheduler, this.outlet.reorderBuffer);
    this.deadlines =
      maxWaitMs > 0 && maxWaitMs < Infinity
        ? new DeadlineQueue(maxWaitMs, this.expire.bind(this), scheduler)
        : undefined;
    this.maxSize = options.maxSize;
    this.maxWeight = options.maxWeight ?? Infinity;
    this.needsRecords =
      (key ?? priority ?? weight ?? meta ?? this.deadlines ?? orderedWindow) !== undefined ||
      this.admission.hasQueueLimit ||
      limiter?.[LIMITER].rates.some(({ cost }) => cost !== undefined) === true ||
      options.asyncContext === 'sender';
  }

  trySubmitValue(input: unknown, observer: CallObserver, emission: Emission | undefined): boolean {
    const { identity, admission, unkeyedBatches } = this;
    let batch = unkeyedBatches.openBatch;
    if (this.needsRecords || admission.pausedEmission !== undefined) return false;
    if (batch === undefined || batch.hasStarted) {
      if (admission.unacceptedRecords.size > 0) return false;
      batch = this.openBatch(unkeyedBatches, observer, identity.arrivalCount);
    } else if (batch.records !== undefined || batch.firstObserver !== observer) return false;
    identity.arrivalCount++;
    admission.addValue(batch);
    if (batch.inputs.push(input) === this.maxSize) this.closeBatch(batch);
    if (admission.isFull && emission !== undefined && identity.flow.producer.tryAddEdge(emission)) {
      admission.pausedEmission = emission;
      emission.pause();
    }
    return true;
  }

  submit(call: Call): void {
    const record = this.createRecord(call);
    let key: unknown;
    try {
      key = this.evaluateOptions(record);
    } catch (error) {
      return this.outlet.failRecord(record, error);
    }
    // The options are user code, and may have stopped the flow.
    const { abortState } = this.identity.flow;
    if (abortState !== undefined) this.outlet.closeRecord(record, createDroppedOutcome(abortState.reason));
    else this.addRecord(record, key);
  }

  rejectInput(call: Call, error: unknown): void {
    this.outlet.failRecord(this.createRecord(call), error);
  }

  onResultAwaited(call: Call): void {
    if (this.waitModel !== undefined && (call.nodeState as BufferedRecord | undefined)?.batch !== undefined)
      watchForDeadlock(call, this.waitModel);
  }

  setPriority(call: Call, priority: number): void {
    this.assertUnordered();
    if (call.cancellable !== this) return;
    const record = call.nodeState as BufferedRecord;
    record.priority = priority;
    this.setBatchPriority(record.batch, record.batch.findHighestPriority());
  }

  /** Cancels one record. A batch that has started is aborted only with its last record. */
  abort(reason: unknown, call: Call): void {
    const record = call.nodeState as BufferedRecord;
    const { batch } = record;
    if (record.outcome !== undefined) return;
    const outcome = (record.outcome = createDroppedOutcome(reason));
    if (!batch.hasStarted)
      return this.withdrawRecord(record, reason, () => this.outlet.closeRecord(record, outcome));
    record.isCancelled = true;
    if (++batch.cancelledCount === batch.inputs.length) batch.call?.cancel(reason);
  }

  stop(reason: unknown): void {
    this.outlet.reorderBuffer?.stop();
    for (const batch of this.flushScheduler.batches.toArray()) batch.drop(reason);
    // An aborted batch may keep the node busy for as long as its step ignores the signal.
    this.flushScheduler.releaseTimer();
  }

  onSlotGranted(batch: RecordBatch): void {
    this.admission.acquireSlot(batch);
    batch.state = RecordBatchState.Ready;
    this.admission.acceptBatch(batch);
    // `maxWaitMs` no longer ends the wait of a run that awaits one of these results behind its own output.
    if (this.outlet.reorderBuffer !== undefined) this.watchRecords(batch);
    this.admitRecords();
  }

  sealBatch(batch: RecordBatch): void {
    if (!batch.hasSlot) this.admission.acquireSlot(batch);
    batch.state = RecordBatchState.Started;
  }

  private onBatchSends({ call: { observer } }: Run): void {
    const batch = observer as RecordBatch;
    if (batch.hasSent) return;
    batch.hasSent = true;
    // The results of its records may have been awaited before there was a `waitModel`.
    const batches =
      this.waitModel === undefined ? [...this.admission.waitingBatches.toArray(), batch] : [batch];
    this.waitModel ??= new BatchWaitModel(
      this.identity,
      this.admission,
      this.outlet.reorderBuffer !== undefined,
    );
    for (const watchedBatch of batches) this.watchRecords(watchedBatch);
  }

  private watchRecords({ records = [] }: RecordBatch): void {
    if (this.waitModel !== undefined) for (const { call } of records) watchForDeadlock(call, this.waitModel);
  }

  onBatchEnded(batch: RecordBatch): void {
    const { keyBatches } = batch;
    this.sealBatch(batch);
    batch.state = RecordBatchState.Ended;
    this.admission.releaseSlot(batch);
    this.flushScheduler.remove(batch);
    if (keyBatches.openBatch === batch) keyBatches.openBatch = undefined;
    if (keyBatches.slotCount + keyBatches.waitingBatches.size === 0) this.batchesByKey.delete(keyBatches.key);
    if (!this.admission.isIdle) return;
    this.flushScheduler.releaseTimer();
    this.tracking?.remove();
    this.tracking = undefined;
  }

  admitRecords(): void {
    this.admission.admitRecords();
    this.deadlines?.syncTimer();
  }

  private assertUnordered(): void {
    if (this.outlet.reorderBuffer !== undefined)
      throw createOrderedPriorityError(this.identity.definition.name);
  }

  private createRecord(call: Call): BufferedRecord {
    // The arrival indexes of bare values must be consecutive.
    this.unkeyedBatches.openBatch?.getRecords();
    this.identity.assignArrivalIndex(call);
    return new BufferedRecord(this.identity, call);
  }

  /** Calls the options that take the record, and returns its key. */
  private evaluateOptions(record: BufferedRecord): unknown {
    const { call } = record;
    const { input } = call;
    const sentPriority = findEnvironment(call)?.priority;
    if (sentPriority !== undefined) {
      this.assertUnordered();
      record.priority = sentPriority;
    }
    if (!this.needsRecords) return undefined;
    const { name } = this.identity.definition;
    const { meta, weight, priority, key, asyncContext } = this.options;
    if (asyncContext === 'sender')
      record.asyncContext = call.environment.transaction?.outerAsyncContext ?? captureAsyncContext();
    if (meta !== undefined) record.meta = getInputMeta(call, meta);
    if (weight !== undefined) record.weight = validateWeight(weight(input), name);
    if (priority !== undefined && sentPriority === undefined)
      record.priority = validatePriority(priority(input), name);
    return key && validateKey(key(input), name);
  }

  private addRecord(record: BufferedRecord, key: unknown): void {
    const { admission } = this;
    const { call } = record;
    const keyBatches =
      this.options.key === undefined
        ? this.unkeyedBatches
        : this.batchesByKey.getOrInsertComputed(key, createKeyBatches);
    let batch = keyBatches.openBatch;
    if (batch === undefined || batch.hasStarted || batch.weight + record.weight > this.maxWeight)
      batch = this.openBatch(keyBatches, call.observer, call.arrivalIndex);
    batch.addRecord(record);
    call.cancellable = this;
    findEnvironment(call)?.request?.onQueued(call, this);
    if (!batch.hasSlot) record.deadline = this.deadlines?.add(record);
    const isFull = batch.inputs.length === this.maxSize || batch.weight >= this.maxWeight;
    if (isFull) keyBatches.openBatch = undefined;
    const isAdmitted = admission.addRecord(record);
    // Each of the following can submit or cancel other records.
    if (isAdmitted) admission.acceptRecord(record);
    if (record.priority > (batch.environment.priority ?? 0)) this.setBatchPriority(batch, record.priority);
    if (batch.precedingBatch !== undefined) this.flushPreceding(batch);
    if (isFull) this.flush(batch);
    const overflow = admission.hasQueueLimit ? admission.findOverflow(record) : undefined;
    if (overflow !== undefined) this.rejectRecord(overflow.record, overflow.error);
    if (!isAdmitted || this.deadlines !== undefined) this.admitRecords();
    if (this.waitModel !== undefined && !call.hasReturned) watchForDeadlock(call, this.waitModel);
  }

  private openBatch(keyBatches: KeyBatches, observer: CallObserver, arrivalIndex: number): RecordBatch {
    const batch = new RecordBatch(this, keyBatches, observer, arrivalIndex);
    const { last } = keyBatches.waitingBatches;
    if (last?.state === RecordBatchState.Filling) batch.precedingBatch = last;
    keyBatches.openBatch = batch;
    this.admission.addBatch(batch);
    this.tracking ??= this.identity.flow.track(this);
    this.flushScheduler.add(batch);
    return batch;
  }

  private closeBatch(batch: RecordBatch): void {
    batch.keyBatches.openBatch = undefined;
    withEmission(undefined, this.flushScheduler.flush, batch);
  }

  private flushPreceding(batch: RecordBatch): void {
    const { precedingBatch } = batch;
    batch.precedingBatch = undefined;
    if (precedingBatch !== undefined) this.flush(precedingBatch);
  }

  /** Submits `batch` to the fork, after the earlier batches of its key. */
  private flush(batch: RecordBatch): void {
    this.flushPreceding(batch);
    if (batch.state !== RecordBatchState.Filling) return;
    const { abortState } = this.identity.flow;
    if (abortState !== undefined) return batch.drop(abortState.reason);
    this.flushScheduler.remove(batch);
    batch.state = RecordBatchState.Queued;
    const priority = batch.findHighestPriority();
    if (priority !== 0) batch.environment.priority = priority;
    if (this.needsRecords) batchesByInputs.set(batch.inputs, batch);
    this.fork.submit((batch.call = new Call(batch.inputs, batch)));
  }

  private setBatchPriority(batch: RecordBatch, priority: number): void {
    if (batch.call === undefined || batch.hasStarted || priority === (batch.environment.priority ?? 0))
      return;
    batch.environment.priority = priority;
    this.fork.setPriority?.(batch.call, priority);
  }

  private expire(record: BufferedRecord): void {
    this.rejectRecord(record, new SlotTimeoutError(this.identity.definition.name, this.options.maxWaitMs!));
  }

  private rejectRecord(record: BufferedRecord, error: Error): void {
    this.withdrawRecord(record, error, () => this.outlet.failRecord(record, error));
  }

  /** Removes a record from a batch that has not started, and calls `endRecord` once the counts are consistent. */
  private withdrawRecord(record: BufferedRecord, reason: unknown, endRecord: () => void): void {
    const { batch, call } = record;
    call.cancellable = undefined;
    this.admission.removeRecord(record);
    batch.removeRecord(record);
    if (batch.inputs.length === 0) {
      if (batch.keyBatches.openBatch === batch) batch.keyBatches.openBatch = undefined;
      batch.drop(reason);
    } else if (batch.call !== undefined) this.setBatchPriority(batch, batch.findHighestPriority());
    endRecord();
    this.admitRecords();
  }
}

const createKeyBatches = (key: unknown): KeyBatches => new KeyBatches(key);

function validateWeight(weight: unknown, nodeName: string): number {
  if (Number.isFinite(weight) && (weight as number) >= 0) return weight as number;
  throw new DefinitionError(
    `${nodeName}: weight must return a finite number of 0 or more, but it returned ${formatValue(weight)}`,
  );
}
