import { isObservable } from 'rxjs';
import { formatValue, InputError } from '../core/errors.ts';
import {
  attachStreamListeners,
  closeEmitter,
  hasLostLines,
  isClosedReadline,
  isEmitter,
} from './node-streams.ts';

/** Anything that can be read one item at a time. Node streams are async iterables. */
export type Source<T> = Iterable<T> | AsyncIterable<T> | ReadableStream<T>;

/** Throws unless `value` is a {@link Source}. A string is rejected, because its characters are never the intended items. */
export function validateSource(value: unknown, description: string): asserts value is Source<unknown> {
  if (typeof value === 'object' && value !== null) {
    if (Symbol.iterator in value) return;
    if (isClosedReadline(value)) {
      throw new InputError(
        `${description} is a readline interface that has closed, and its lines are gone. Create it when it is needed.`,
      );
    }
    if (hasLostLines(value)) {
      throw new InputError(
        `${description} is a readline interface that has already emitted data, and those lines are lost. Pass it on before any await, or create it later.`,
      );
    }
    if (Symbol.asyncIterator in value || isWebStream(value)) return;
  }
  throw new InputError(
    `${description} must be an iterable or async iterable, but it is ${formatValue(value)}. ${getRemedy(value)}`,
  );
}

function getRemedy(value: unknown): string {
  if (value instanceof Promise) return 'Await it first, or inside an async generator.';
  if (isObservable(value)) return 'Pipe it into a node, or collect it with toArray().';
  return 'To pass a single item, wrap it in an array.';
}

function isWebStream(value: object): value is ReadableStream<unknown> {
  return typeof (value as Partial<ReadableStream>).getReader === 'function';
}

/** Iterators and streams that a cursor has opened. Another would skip their items, or end at once with none. */
const consumedSources = /* @__PURE__ */ new WeakSet<object>();

/** Reads a {@link Source}, which it opens on the first read. */
export class Cursor<T> {
  readonly isAsync: boolean;
  private iterator: Iterator<T> | AsyncIterator<T> | undefined = undefined;
  private reader: ReadableStreamDefaultReader<T> | undefined = undefined;
  private isFinished = false;

  constructor(private readonly source: Source<T>) {
    this.isAsync = Symbol.asyncIterator in source || isWebStream(source);
    attachStreamListeners(source);
  }

  /** Returns a promise of the result if `isAsync`. */
  read(): IteratorResult<T> {
    return (this.iterator ??= this.openOnce()).next() as IteratorResult<T>;
  }

  /** The source has ended or thrown by itself, so there is nothing to close. */
  markFinished(): void {
    this.isFinished = true;
    this.reader?.releaseLock();
  }

  /** Closes the source before its end, once. */
  async close(): Promise<void> {
    await this.startClosing();
  }

  /** Like {@link close}, but may throw. Returns what the source's `cancel` or `return` does, a promise if `isAsync`. */
  startClosing(): unknown {
    if (this.isFinished) return undefined;
    this.isFinished = true;
    // Another cursor has it, and closes it.
    if (this.iterator === undefined && consumedSources.has(this.source)) return undefined;
    closeEmitter(this.source);
    // These may hold a resource before their first read.
    if (isWebStream(this.source) || 'next' in this.source || isEmitter(this.source))
      this.iterator ??= this.openOnce();
    const closing = this.reader?.cancel() ?? this.iterator?.return?.();
    this.markFinished();
    return closing;
  }

  private openOnce(): Iterator<T> | AsyncIterator<T> {
    const { source } = this;
    if (consumedSources.has(source)) {
      throw new InputError(
        'the source is an iterator or a stream that has already been consumed, and it cannot be read again. ' +
          'To subscribe more than once, as retry does, create it each time: defer(() => pull(createSource())).',
      );
    }
    const iterator = this.open();
    if ((iterator as object) === source || isWebStream(source) || isEmitter(source))
      consumedSources.add(source);
    return iterator;
  }

  private open(): Iterator<T> | AsyncIterator<T> {
    const source = this.source;
    if (!isWebStream(source))
      return Symbol.asyncIterator in source ? source[Symbol.asyncIterator]() : source[Symbol.iterator]();
    // A reader, unlike the stream's own iterator, can cancel in the middle of a read.
    const reader = (this.reader = source.getReader());
    return { next: () => reader.read() as Promise<IteratorResult<T>> };
  }
}
