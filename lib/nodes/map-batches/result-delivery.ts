import { withEmission, type DemandGraphNode, type Emission } from '../../core/emission.ts';
import { captureAsyncContext } from '../../util/async-context.ts';
import { Trampoline } from '../../util/trampoline.ts';
import type { BufferedRecord } from './buffered-record.ts';
import type { RecordBatch } from './record-batch.ts';
import type { RecordOutlet } from './record-outlet.ts';

/** One result for each record, or the error of all of them. */
export type BatchResults = readonly unknown[] | { readonly error: unknown };

/** It also recognizes an error from another realm, such as one of Node's own inside a test runner's sandbox. */
export function isError(value: unknown): value is Error {
  return typeof value === 'object' && (value instanceof Error || (Error.isError?.(value) ?? false));
}

/**
 * Passes the results of one batch to its records, in order. It waits while the next node has not accepted an output,
 * and while the handler of a failed record runs, so that the slots also bound the handlers.
 */
export class ResultDelivery implements Emission {
  readonly producer: DemandGraphNode;
  /** The record whose result is being emitted. */
  outputOrigin: BufferedRecord | undefined = undefined;
  private readonly asyncContext = captureAsyncContext();
  private readonly trampoline = new Trampoline(this.deliverResults.bind(this));
  private nextIndex = 0;
  private pauseCount = 0;

  constructor(
    private readonly outlet: RecordOutlet,
    private readonly batch: RecordBatch,
    private readonly results: BatchResults,
    private onDone: (() => void) | undefined,
  ) {
    this.producer = outlet.identity.flow.producer;
  }

  /** The batches of a resumed job differ from those before, so an output's id derives from its record. */
  get outputIdPrefix(): string | undefined {
    return this.outputOrigin && this.outlet.identity.getCallId(this.outputOrigin.call);
  }

  get isDone(): boolean {
    return this.onDone === undefined;
  }

  start(): void {
    this.asyncContext.run(() => withEmission(this, () => this.trampoline.run()), undefined);
    const { onDone } = this;
    if (this.pauseCount > 0 || this.trampoline.isRunning) return;
    this.onDone = undefined;
    withEmission(undefined, () => onDone?.());
  }

  pause(): void {
    this.pauseCount++;
  }

  resume(): void {
    if (--this.pauseCount === 0 && !this.trampoline.isRunning) this.start();
  }

  private deliverResults(): boolean {
    const { batch, results, outlet } = this;
    const { flow } = outlet.identity;
    while (this.pauseCount === 0 && this.nextIndex < batch.inputs.length && flow.abortState === undefined) {
      const index = this.nextIndex++;
      if ('error' in results) this.failRecord(index, results.error);
      else {
        const result = results[index];
        if (isError(result)) this.failRecord(index, result);
        else if (result === undefined) continue;
        else if (batch.records === undefined) batch.firstObserver.onOutput(result);
        else outlet.emitResult((this.outputOrigin = batch.records[index]!), result);
      }
    }
    return false;
  }

  private failRecord(index: number, error: unknown): void {
    const record = this.batch.getRecords()[index]!;
    if (record.outcome !== undefined) return;
    this.pause();
    withEmission(undefined, () => this.outlet.failRecord(record, error, () => this.resume()));
  }
}
