import type { Observer } from 'rxjs';
import { swapEmission } from '../core/emission.ts';
import { formatValue, InputError } from '../core/errors.ts';
import { SourceLink } from '../core/source-link.ts';
import { captureAsyncContext } from '../util/async-context.ts';
import { TimeSlicer } from '../util/time-slicer.ts';
import { Cursor, type Source } from './cursor.ts';

/** Idle → Reading → Emitting → Idle, and any → Closed: the source has ended, or `close` was called. */
const enum ReaderState {
  Idle,
  Reading,
  Emitting,
  Closed,
}

/** The end of a reader that stops before the end of its source, and loses no item. */
export interface GracefulEnd {
  /** Whether the pending read has thrown `error` only because of the request to stop. */
  isExpectedError(error: unknown): boolean;
  closeSource(cursor: Cursor<unknown>): void;
}

/** Reads a source into `target`. It emits each item with `backpressure`, and reads the next only when that is not paused. */
export class SourceReader<T> {
  readonly backpressure = new SourceLink(undefined, () => this.start());
  private readonly cursor: Cursor<T>;
  // Demand returns on the stack of whichever run freed a slot, and the source must not see that run's stores.
  private readonly asyncContext = captureAsyncContext();
  private readonly onAsyncResult = this.receiveAsyncResult.bind(this);
  private readonly onError = this.fail.bind(this);
  private timeSlicer: TimeSlicer | undefined = undefined;
  private state = ReaderState.Idle;
  private gracefulEnd: GracefulEnd | undefined = undefined;

  constructor(
    source: Source<T>,
    private readonly target: Observer<T>,
  ) {
    this.cursor = new Cursor(source);
  }

  get isClosed(): boolean {
    return this.state === ReaderState.Closed;
  }

  start(): void {
    if (this.state === ReaderState.Idle) this.asyncContext.run(SourceReader.readItems, this);
  }

  /** Stops reading, and resolves when the source has closed. `target` receives nothing more. */
  close(): Promise<void> {
    // A generator cannot be closed while it is executing, as when it unsubscribes its own reader.
    const isExecuting = this.state === ReaderState.Reading && !this.cursor.isAsync;
    this.state = ReaderState.Closed;
    return isExecuting ? Promise.resolve().then(() => this.cursor.close()) : this.cursor.close();
  }

  /** Starts no further read. After the item of a pending read has been emitted, `end` takes over from `target`. */
  finish(end: GracefulEnd): void {
    this.gracefulEnd = end;
    if (this.state === ReaderState.Idle) this.endGracefully(end);
  }

  private static readItems<T>(this: void, reader: SourceReader<T>): void {
    while (reader.state === ReaderState.Idle && !reader.backpressure.isPaused) {
      reader.state = ReaderState.Reading;
      let result: IteratorResult<T>;
      try {
        result = reader.cursor.read();
        if (reader.cursor.isAsync)
          return void Promise.resolve(result).then(reader.onAsyncResult, reader.onError);
      } catch (error) {
        return reader.fail(error);
      }
      reader.receiveResult(result);
    }
  }

  private receiveAsyncResult(result: IteratorResult<T>): void {
    const pendingYield = (this.timeSlicer ??= new TimeSlicer()).getPendingYield();
    if (pendingYield !== undefined) return void pendingYield.then(this.onAsyncResult.bind(this, result));
    this.receiveResult(result);
    SourceReader.readItems(this);
  }

  private receiveResult(result: IteratorResult<T>): void {
    if (typeof result !== 'object' || result === null)
      return this.fail(
        new InputError(`an iterator returned ${formatValue(result)} instead of { value, done }`),
      );
    if (result.done) this.cursor.markFinished();
    if (this.isClosed) return;
    // A source that has the same signal ends early.
    if (result.done && this.gracefulEnd !== undefined) return this.endGracefully(this.gracefulEnd);
    this.state = result.done ? ReaderState.Closed : ReaderState.Emitting;
    const previousEmission = swapEmission(this.backpressure);
    try {
      if (result.done) this.target.complete();
      else this.target.next(result.value);
    } finally {
      swapEmission(previousEmission);
      if (!this.isClosed) this.state = ReaderState.Idle;
    }
    if (this.isClosed) return;
    if (this.gracefulEnd === undefined) this.backpressure.checkDemand();
    else this.endGracefully(this.gracefulEnd);
  }

  private fail(error: unknown): void {
    this.cursor.markFinished();
    if (this.isClosed) return;
    if (this.gracefulEnd?.isExpectedError(error)) return this.endGracefully(this.gracefulEnd);
    this.state = ReaderState.Closed;
    this.target.error(error);
  }

  private endGracefully(end: GracefulEnd): void {
    this.state = ReaderState.Closed;
    this.asyncContext.run((cursor) => end.closeSource(cursor), this.cursor);
  }
}
