import type { Call } from '../../core/call.ts';
import type { AnyHandler, NodeIdentity } from '../../core/definition.ts';
import { propagateError } from '../../core/error-propagation.ts';
import { createFailedOutcome, type Outcome } from '../../core/outcome.ts';
import { DEFAULT_POSITION } from '../../core/provenance.ts';
import { Run, type RunOwner } from '../../core/run.ts';
import type { Sink } from '../../core/sink.ts';
import { startUnpooledRun } from '../../core/unpooled-run.ts';
import { ReorderBuffer, type ReorderOwner } from '../../scheduling/reorder-buffer.ts';
import type { AsyncContext } from '../../util/async-context.ts';
import type { BufferedRecord } from './buffered-record.ts';

/** Emits the results of single records, routes their errors and ends their calls. */
export class RecordOutlet implements ReorderOwner<Call> {
  readonly reorderBuffer: ReorderBuffer<Call> | undefined;

  /** `orderedWindow` is set for ordered output. */
  constructor(
    readonly identity: NodeIdentity,
    private readonly onError: AnyHandler | undefined,
    orderedWindow: number | undefined,
    readonly onWindowAdvanced: () => void,
  ) {
    this.reorderBuffer = orderedWindow === undefined ? undefined : new ReorderBuffer(this, orderedWindow);
  }

  emitResult(record: BufferedRecord, result: unknown): void {
    if (record.outcome !== undefined) return;
    const sink = this.getSink(record);
    if (record.asyncContext === undefined) sink.onOutput(result);
    else record.asyncContext.run(sink.onOutput.bind(sink), result);
  }

  /** The error rejects a `send` that is still waiting. Otherwise it takes the path of a branch error. */
  failRecord(record: BufferedRecord, error: unknown, onHandled?: () => void): void {
    const { call } = record;
    record.outcome = createFailedOutcome(error);
    if (call.environment.sender?.isWaiting && !call.hasReturned) {
      this.closeRecord(record, record.outcome);
      return onHandled?.();
    }
    const owner: RunOwner = {
      identity: this.identity,
      position: DEFAULT_POSITION,
      onRunFailed: (run, cause) => {
        call.environment.request?.onBranchFailed();
        return this.onError !== undefined && run.failureCount === 1
          ? run.invokeFallback(this.onError, cause)
          : propagateError(run, cause);
      },
      onRunEnded: (run) => {
        call.return();
        this.closeRecord(record, run.outcome);
        onHandled?.();
      },
    };
    const run = new Run(owner, call, call.input, this.getSink(record), this.getContext(record), record.meta);
    run.transaction = undefined;
    call.cancellable = run;
    startUnpooledRun(run, () => run.fail(error));
  }

  /** Ends the call of `record`, after its result if that waits for its order. */
  closeRecord(record: BufferedRecord, outcome: Outcome): void {
    const { call } = record;
    const entry = this.reorderBuffer?.getOrAddEntry(call.arrivalIndex, call, this.getContext(record));
    if (entry === undefined) return this.onDelivered(call, outcome);
    call.cancellable = undefined;
    if (outcome.status === 'dropped') entry.discardOutputs();
    entry.close(outcome);
  }

  onDelivered(call: Call, outcome: Outcome): void {
    this.identity.flow.deadlockDetector?.unwatch(call);
    call.end(outcome);
  }

  private getSink(record: BufferedRecord): Sink {
    const { call } = record;
    return this.reorderBuffer?.getOrAddEntry(call.arrivalIndex, call, this.getContext(record)) ?? call;
  }

  private getContext(record: BufferedRecord): AsyncContext {
    return record.asyncContext ?? this.identity.flow.asyncContext;
  }
}
