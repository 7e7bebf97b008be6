import { CallEnvironment, type RequestListener } from '../../core/call-environment.ts';
import { Call, CallState, type CallObserver } from '../../core/call.ts';
import type { NodeIdentity } from '../../core/definition.ts';
import { getCurrentEmission, type Emission } from '../../core/emission.ts';
import { formatValue, InputError } from '../../core/errors.ts';
import { COMPLETED, createDroppedOutcome, type Outcome } from '../../core/outcome.ts';
import type { Run } from '../../core/run.ts';
import { NULL_SINK } from '../../core/sink.ts';
import { TaskGroup } from '../../core/task-group.ts';
import type { Deadline } from '../../scheduling/deadline-queue.ts';
import { Queue, type QueueNode } from '../../util/queue.ts';
import { BufferedRecord } from './buffered-record.ts';
import type { RecordOutlet } from './record-outlet.ts';
import { isError, ResultDelivery, type BatchResults } from './result-delivery.ts';

/**
 * Filling → Queued: it is full or due, and has been submitted to the fork. Queued → Ready: it has a slot.
 * Ready → Started: its step has been called, and it takes no more records. Any may go directly to Ended.
 */
export const enum RecordBatchState {
  Filling,
  Queued,
  Ready,
  Started,
  Ended,
}

/** The batch of each submitted array of records, for the options of the fork that receive only that array. */
export const batchesByInputs = /* @__PURE__ */ new WeakMap<readonly unknown[], RecordBatch>();

/** The unfinished batches of one key. */
export class KeyBatches {
  /** The batch that the next record joins. */
  openBatch: RecordBatch | undefined = undefined;
  /** Those without a slot, oldest first, and the number of their records. */
  readonly waitingBatches = new Queue<RecordBatch>();
  waitingCount = 0;
  slotCount = 0;

  constructor(readonly key: unknown) {}
}

/** The node's side of a batch. */
export interface BatchOwner {
  readonly identity: NodeIdentity;
  readonly outlet: RecordOutlet;
  /** Whether an `Error` among the results must fail the run of its batch, so that the fork stops its key. */
  readonly stopsKeyOnError: boolean;
  onSlotGranted(batch: RecordBatch): void;
  /** `batch` takes no more records: its step is about to be called, or the fork has failed it unstarted. */
  sealBatch(batch: RecordBatch): void;
  onBatchEnded(batch: RecordBatch): void;
  /** Accepts the records that there is capacity for now. */
  admitRecords(): void;
}

/**
 * One input of the fork behind `mapBatches`. It observes that call and passes its results to the records. It is also
 * the task group of what its step sends, for which the task groups of its records stay open.
 */
export class RecordBatch extends TaskGroup implements CallObserver, RequestListener {
  readonly environment: CallEnvironment;
  readonly sink = NULL_SINK;
  inputs: unknown[] = [];
  /** Parallel to `inputs`. It is absent while all are bare piped values, whose arrival indexes are consecutive. */
  records: BufferedRecord[] | undefined = undefined;
  state = RecordBatchState.Filling;
  weight = 0;
  cancelledCount = 0;
  /** Whether a limiter has computed the cost of `inputs`, which it does once for each array. */
  hasCost = false;
  /** Whether its step has passed an input to a node, and so may be in a deadlock. */
  hasSent = false;
  /** An earlier batch of its key that had not been submitted when this one was opened. */
  precedingBatch: RecordBatch | undefined = undefined;
  /** Its call of the fork. */
  call: Call | undefined = undefined;
  /** Its nodes in the lists of the buffer. */
  fillingNode: QueueNode<RecordBatch> | undefined = undefined;
  waitingNode: QueueNode<RecordBatch> | undefined = undefined;
  keyNode: QueueNode<RecordBatch> | undefined = undefined;
  deadline: Deadline<RecordBatch> | undefined = undefined;
  private activeDeliveryCount = 0;
  /** Results that are delivered by the error handler of its run. */
  private deferredResults: readonly unknown[] | undefined = undefined;
  /** Retained from the first thing that its step leaves running, until all of that has settled. */
  private recordGroups: Set<TaskGroup> | undefined = undefined;

  /** `firstObserver` and `firstIndex` are those of its first record. */
  constructor(
    readonly owner: BatchOwner,
    readonly keyBatches: KeyBatches,
    readonly firstObserver: CallObserver,
    private readonly firstIndex: number,
  ) {
    super(owner.identity.flow);
    this.environment = new CallEnvironment(owner.identity.flow);
    this.environment.taskGroup = this.environment.request = this;
    this.environment.node = owner.identity.definition;
    this.inheritScopes(firstObserver);
    this.retain();
  }

  get hasSlot(): boolean {
    return this.state >= RecordBatchState.Ready;
  }

  get hasStarted(): boolean {
    return this.state >= RecordBatchState.Started;
  }

  get oldestIndex(): number {
    return this.records?.[0]?.call.arrivalIndex ?? this.firstIndex;
  }

  findHighestPriority(): number {
    return this.records?.reduce((highest, { priority }) => Math.max(highest, priority), -Infinity) ?? 0;
  }

  /** Ends a batch that has not started. */
  drop(reason: unknown): void {
    if (this.state === RecordBatchState.Filling) this.onEnded(createDroppedOutcome(reason));
    else this.call?.cancel(reason);
  }

  /** Gives each bare value a call, if that has not been done. */
  getRecords(): BufferedRecord[] {
    return (this.records ??= this.inputs.map((input, index) => {
      const call = new Call(input, this.firstObserver, undefined, CallState.Returned);
      call.arrivalIndex = this.firstIndex + index;
      const record = new BufferedRecord(this.owner.identity, call);
      record.batch = this;
      record.isBuffered = !this.hasSlot;
      if (this.state === RecordBatchState.Ended) call.end(COMPLETED);
      return record;
    }));
  }

  addRecord(record: BufferedRecord): void {
    record.batch = this;
    this.getRecords().push(record);
    this.invalidateCost();
    this.inputs.push(record.call.input);
    this.weight += record.weight;
  }

  /** Removes a record before the batch has started. */
  removeRecord(record: BufferedRecord): void {
    const records = this.getRecords();
    const index = records.indexOf(record);
    records.splice(index, 1);
    this.invalidateCost();
    this.inputs.splice(index, 1);
    this.weight -= record.weight;
    if (index === 0 && records.length > 0) this.inheritScopes(records[0]!.call.observer);
  }

  /** Fails the records that have not failed yet, and then resolves `run`, which is the fork's error handler. */
  handleError(run: Run, error: unknown): void {
    this.owner.sealBatch(this);
    this.deliver(this.deferredResults ?? { error }, () => run.resolve(undefined));
  }

  onAccepted(): void {}

  onReturned(): void {
    if (this.state === RecordBatchState.Queued) this.owner.onSlotGranted(this);
  }

  onOutput(results: unknown): void {
    const { length } = this.inputs;
    if (!Array.isArray(results) || results.length !== length) {
      const actual = Array.isArray(results) ? `an array of ${results.length}` : formatValue(results);
      const message = `the step must return nothing or an array of ${length}, one result for each record, but it returned ${actual}`;
      return this.failRun(new InputError(`${this.owner.identity.definition.name}: ${message}`));
    }
    const error = this.owner.stopsKeyOnError ? results.find(isError) : undefined;
    if (error !== undefined) {
      this.deferredResults = results;
      return this.failRun(error);
    }
    const emission = getCurrentEmission();
    let pausedEmission: Emission | undefined = undefined;
    if (this.deliver(results, () => pausedEmission?.resume()).isDone) return;
    pausedEmission = emission;
    emission?.pause();
  }

  onEnded(outcome: Outcome): void {
    const { records = [], owner } = this;
    const { abortState } = owner.identity.flow;
    if (outcome.status !== 'dropped')
      outcome = this.activeDeliveryCount > 0 ? createDroppedOutcome(abortState?.reason) : COMPLETED;
    owner.onBatchEnded(this);
    for (const record of records) {
      if (record.outcome === undefined || record.isCancelled)
        owner.outlet.closeRecord(record, (record.outcome ??= outcome));
    }
    owner.admitRecords();
    this.release();
  }

  onQueued(): void {}

  isOwnInput(): boolean {
    return false;
  }

  onIdentified(): void {}

  takeBranchError(): boolean {
    return false;
  }

  onAttemptStarted({ attempt, call: runCall }: Pick<Run, 'attempt' | 'call'>): void {
    if (runCall !== this.call) return;
    for (const { call } of this.records ?? []) call.environment.request?.onAttemptStarted({ attempt, call });
  }

  onPublished(value: unknown): void {
    for (const { call } of this.records ?? []) call.environment.request?.onPublished(value);
  }

  onBranchFailed(): void {
    if (this.deferredResults !== undefined && this.state !== RecordBatchState.Ended) return;
    for (const { call } of this.records ?? []) call.environment.request?.onBranchFailed();
  }

  onDropped(): void {
    for (const { call } of this.records ?? []) call.environment.request?.onDropped();
  }

  override retain(): void {
    if (this.state === RecordBatchState.Started) this.retainRecordGroups();
    super.retain();
  }

  override markFailed(): void {
    if (this.state !== RecordBatchState.Ended) this.retainRecordGroups();
    this.recordGroups?.forEach((group) => group.markFailed?.());
  }

  protected override onSettled(): void {
    const groups = this.recordGroups;
    this.recordGroups = undefined;
    groups?.forEach((group) => group.release());
  }

  private invalidateCost(): void {
    if (!this.hasCost) return;
    this.hasCost = false;
    this.call!.input = this.inputs = this.inputs.slice();
    batchesByInputs.set(this.inputs, this);
  }

  /** What the step sends is inside the scopes of the oldest record, apart from its transaction. */
  private inheritScopes(observer: CallObserver): void {
    const { errorBoundary, batch, sender } = observer.environment;
    this.environment.parentObserver = observer;
    this.environment.errorBoundary = errorBoundary;
    this.environment.batch = batch;
    this.environment.sender = sender && { isWaiting: false };
  }

  private retainRecordGroups(): void {
    if (this.recordGroups !== undefined) return;
    const openRecords = this.records?.filter(({ outcome }) => outcome === undefined);
    this.recordGroups = new Set(openRecords?.map(({ call }) => call.environment.taskGroup));
    for (const group of this.recordGroups) group.retain();
  }

  // The step has succeeded and must not be retried. The clean-up of the fork's own run comes after the last attempt.
  private failRun(error: unknown): void {
    (this.call!.cancellable as Run).addDisposer(() => {
      throw error;
    });
  }

  private deliver(results: BatchResults, onDone: () => void): ResultDelivery {
    this.activeDeliveryCount++;
    const delivery = new ResultDelivery(this.owner.outlet, this, results, () => {
      this.activeDeliveryCount--;
      onDone();
    });
    delivery.start();
    return delivery;
  }
}
