import { CallEnvironment, type ErrorBoundary } from '../../core/call-environment.ts';
import { Call, type CallObserver, type Cancellable } from '../../core/call.ts';
import type { NodeInstance } from '../../core/definition.ts';
import { withEmission } from '../../core/emission.ts';
import { logError, reportSecondaryError } from '../../core/error-propagation.ts';
import { printError } from '../../core/errors.ts';
import { invokeAndAwait } from '../../core/observe-result.ts';
import { COMPLETED, createDroppedOutcome, isCancelled, type Outcome } from '../../core/outcome.ts';
import type { Run } from '../../core/run.ts';
import type { Sink } from '../../core/sink.ts';
import { TaskGroup } from '../../core/task-group.ts';
import { captureAsyncContext } from '../../util/async-context.ts';
import type { QueueNode } from '../../util/queue.ts';
import { createChunkReader, type ChunkListener, type ChunkReader } from '../expansion/chunk-reader.ts';
import { OutputAggregator } from '../output-aggregator.ts';
import type { BatchInstance } from './batch-instance.ts';

/** The states advance in this order, except that a failed commit returns to `Open`, to roll back. */
export const enum BatchState {
  Selecting,
  Waiting,
  Open,
  Closing,
}

/** Ready ⇄ AwaitingAcceptance of the latest record, and either → Exhausted. */
export const enum ReadState {
  Ready,
  AwaitingAcceptance,
  Exhausted,
}

/** One batch: the task group of every call made inside it, and the outermost boundary for their errors. */
export class OpenBatch extends TaskGroup implements ErrorBoundary, Cancellable, ChunkListener {
  readonly isResumable = false;
  readonly outerBoundary = undefined;
  readonly outputs = new OutputAggregator();
  /** The calls of its records that have not ended, by record index. */
  readonly recordCalls: (Call | undefined)[] = [];
  state = BatchState.Selecting;
  readState = ReadState.Ready;
  queueNode: QueueNode<OpenBatch> | undefined = undefined;
  /** Set once it cannot commit. */
  rollbackCause: Outcome | undefined = undefined;
  private readonly environment: CallEnvironment;
  private readonly body: NodeInstance;
  private readonly asyncContext = captureAsyncContext();
  /** An array of records, or else those that have been read so far. */
  private records: unknown[] = [];
  private reader: ChunkReader | undefined = undefined;

  constructor(
    private readonly instance: BatchInstance,
    readonly call: Call,
  ) {
    super();
    this.environment = CallEnvironment.createChild(instance.identity.definition, call.observer);
    this.environment.taskGroup = this.environment.errorBoundary = this.environment.batch = this;
    this.environment.sender = undefined;
    this.body = instance.identity.flow.getInstance(instance.config.body);
    call.cancellable = this;
  }

  get isSettled(): boolean {
    return this.readState === ReadState.Exhausted && this.childCount + this.backgroundCount === 0;
  }

  /** `shouldSelect` is false after a failure, when the batch only waits for its rollback. */
  selectRecords(shouldSelect: boolean): void {
    try {
      const tokens = shouldSelect ? this.instance.config.select(this.call.input).tokens : [];
      if (Array.isArray(tokens)) this.records = tokens;
      this.reader = createChunkReader(tokens, 1, this);
    } catch (error) {
      this.instance.fail(this, error);
    }
    if (this.state === BatchState.Selecting) this.state = BatchState.Waiting;
  }

  open(): void {
    this.state = BatchState.Open;
    if (this.rollbackCause === undefined) this.call.accept();
  }

  /** Submits the next record, or finds that there is none. Returns false if it must wait instead. */
  readRecord(): boolean {
    if (this.readState !== ReadState.Ready) return false;
    const reader = this.reader!;
    reader.request();
    if (reader.availableCount > 0) this.asyncContext.run(OpenBatch.submitRecord, this);
    else if (reader.isComplete) this.readState = ReadState.Exhausted;
    else return false;
    return true;
  }

  onRecordAccepted(): void {
    if (this.readState !== ReadState.AwaitingAcceptance) return;
    this.readState = ReadState.Ready;
    this.instance.advance();
  }

  onChunkReady(): void {
    this.instance.advance();
  }

  onSourceEnded(failure: { readonly error: unknown } | undefined): void {
    if (failure === undefined) this.instance.advance();
    else this.instance.fail(this, failure.error);
  }

  catchError(error: unknown, run: Run): boolean {
    if (this.rollbackCause?.status !== 'failed') {
      logError(run, error);
      this.instance.fail(this, error);
    } else if (error !== this.rollbackCause.error) reportSecondaryError(run, error);
    return false;
  }

  /** The caller error of a record, which its node did not handle. */
  onRecordFailed(outcome: Outcome): void {
    outcome.isErrorDelivered = true;
    if (this.rollbackCause?.status !== 'failed') this.instance.fail(this, outcome.error);
    else if (outcome.error !== this.rollbackCause.error) printError(outcome.error);
  }

  abort(reason: unknown): void {
    this.markForRollback(createDroppedOutcome(reason), reason);
    this.instance.advance();
  }

  /** Stops reading and cancels the open records. The rollback follows when they have ended. */
  markForRollback(cause: Outcome, reason: unknown): void {
    if (this.state === BatchState.Closing) return;
    this.rollbackCause ??= cause;
    this.reader?.close();
    this.readState = ReadState.Exhausted;
    if (this.state < BatchState.Open && this.rollbackCause.status === 'dropped') {
      this.state = BatchState.Closing;
      this.end(this.rollbackCause);
    }
    for (const call of this.recordCalls) call?.cancel(reason);
  }

  close(): void {
    if (this.state === BatchState.Closing) return;
    const { abortState } = this.environment.flow;
    if (abortState !== undefined) this.rollbackCause ??= createDroppedOutcome(abortState.reason);
    this.state = BatchState.Closing;
    if (this.rollbackCause === undefined) this.commit();
    else this.rollBack(this.rollbackCause);
  }

  protected override onSettled(): void {
    if (this.readState === ReadState.Exhausted) this.instance.advance();
  }

  private static submitRecord(this: void, batch: OpenBatch): void {
    const index = batch.recordCalls.length;
    const record = (batch.records[index] = batch.reader!.take()[0]);
    const call = new Call(record, new RecordObserver(batch, batch.getRecordEnvironment(index), index), batch);
    batch.recordCalls.push(call);
    batch.readState = ReadState.AwaitingAcceptance;
    // The current emission is not for pipes inside the steps that may run now.
    withEmission(undefined, () => batch.body.submit(call));
  }

  private commit(): void {
    const { commit } = this.instance.config;
    const outputs = this.outputs.toArray();
    const reply = this.call.environment.sender?.isWaiting ? outputs.slice() : undefined;
    this.invokeHook(
      // A copy, so that a rollback has every record even if `commit` has modified the array.
      () => commit(this.records.slice(), outputs, this.call.input),
      () => this.end(COMPLETED, reply),
      (error) => {
        this.state = BatchState.Open;
        if (this.environment.flow.abortState !== undefined) printError(error);
        this.instance.fail(this, error);
      },
    );
  }

  private rollBack(cause: Outcome): void {
    const { rollback } = this.instance.config;
    const { flow } = this.environment;
    // Whatever cancelled this batch may be about to cancel the next, which must not commit in between.
    const wasCancelled = cause.status === 'dropped' && flow.abortState === undefined;
    const onDone = (): void =>
      wasCancelled ? void Promise.resolve().then(() => this.end(cause)) : this.end(cause);
    this.invokeHook(
      () => rollback?.(this.records, cause.error, this.call.input),
      onDone,
      (error) => {
        flow.reportUnhandled(error);
        onDone();
      },
    );
  }

  private invokeHook(hook: () => unknown, onDone: () => void, onError: (error: unknown) => void): void {
    invokeAndAwait(hook, onDone, onError, this.environment.flow.timeSlicer, this.asyncContext);
  }

  private end(outcome: Outcome, reply?: unknown[]): void {
    this.queueNode?.remove();
    this.environment.flow.deadlockDetector?.unwatch(this.call);
    this.call.end(outcome, reply);
    this.instance.advance();
  }

  // Records share one environment, unless each must derive its own id from the batch's.
  private getRecordEnvironment(index: number): CallEnvironment {
    if (this.environment.id === undefined) return this.environment;
    const environment = this.environment.copy();
    environment.id = `${this.environment.id}/${index}`;
    return environment;
  }
}

/** Passes the outputs and the outcome of one record to its batch. */
class RecordObserver implements CallObserver {
  readonly sink: Sink = this;

  constructor(
    private readonly batch: OpenBatch,
    readonly environment: CallEnvironment,
    private readonly index: number,
  ) {}

  onAccepted(): void {
    this.batch.onRecordAccepted();
  }

  onReturned(): void {}

  onOutput(value: unknown): void {
    if (this.batch.rollbackCause !== undefined) return;
    this.batch.outputs.add(this.index, value);
    this.batch.call.onOutput(value);
  }

  onEnded(outcome: Outcome, isCallerError: boolean): void {
    const { batch } = this;
    batch.recordCalls[this.index] = undefined;
    if (isCallerError && outcome.status === 'failed') batch.onRecordFailed(outcome);
    else if (isCancelled(outcome) && batch.rollbackCause === undefined) batch.abort(outcome.error);
  }
}
