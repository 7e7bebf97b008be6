import type { Observer } from 'rxjs';
import { printError } from '../../core/errors.ts';
import type { Source } from '../../sources/cursor.ts';
import { SourceReader } from '../../sources/source-reader.ts';

/** The chunks of one arrival, cut on demand. */
export interface ChunkReader {
  /** How many chunks `take` can return now. */
  readonly availableCount: number;
  /** Whether no more chunks can become available. */
  readonly isComplete: boolean;
  /** The index of the chunk that `take` returns next. */
  readonly position: number;
  /** Every token, if they came as an array, until the last chunk is taken. */
  readonly tokens?: readonly unknown[];
  /** Reads the next chunk if none is available. The listener is called when it is, which may be later. */
  request(): void;
  /** The chunk that `take` returns next. */
  peek(): unknown[];
  take(): unknown[];
  /** Discards the remaining chunks. */
  close(): void;
}

export interface ChunkListener {
  /** Whether the source will be read again after an error, and so must be cut in the same way each time. */
  readonly isResumable: boolean;
  onChunkReady(): void;
  onSourceEnded(failure: { readonly error: unknown } | undefined): void;
}

const NO_TOKENS: readonly unknown[] = [];

export function createChunkReader(
  tokens: Source<unknown>,
  chunkSize: number,
  listener: ChunkListener,
): ChunkReader {
  return Array.isArray(tokens)
    ? new ArrayChunkReader(tokens, chunkSize)
    : new SourceChunkReader(tokens, chunkSize, listener);
}

class ArrayChunkReader implements ChunkReader {
  availableCount: number;
  position = 0;

  constructor(
    public tokens: readonly unknown[],
    private readonly chunkSize: number,
  ) {
    this.availableCount = Math.ceil(tokens.length / chunkSize);
  }

  get isComplete(): boolean {
    return true;
  }

  request(): void {}

  peek(): unknown[] {
    const { tokens, chunkSize } = this;
    const offset = this.position * chunkSize;
    return chunkSize === 1 ? [tokens[offset]] : tokens.slice(offset, offset + chunkSize);
  }

  take(): unknown[] {
    const chunk = this.peek();
    this.position++;
    if (--this.availableCount === 0) this.close();
    return chunk;
  }

  close(): void {
    this.availableCount = 0;
    this.tokens = NO_TOKENS;
  }
}

class SourceChunkReader implements ChunkReader, Observer<unknown> {
  availableCount = 0;
  position = 0;
  private chunk: unknown[] = [];
  private reader: SourceReader<unknown> | undefined;

  constructor(
    tokens: Source<unknown>,
    private readonly chunkSize: number,
    private readonly listener: ChunkListener,
  ) {
    this.reader = new SourceReader(tokens, this);
  }

  get isComplete(): boolean {
    return this.reader === undefined;
  }

  request(): void {
    if (this.availableCount > 0) return;
    if (this.reader?.backpressure.isPaused) this.reader.backpressure.resume();
    else this.reader?.start();
  }

  peek(): unknown[] {
    return this.chunk;
  }

  take(): unknown[] {
    const { chunk } = this;
    this.chunk = [];
    this.availableCount = 0;
    this.position++;
    return chunk;
  }

  close(): void {
    const { reader } = this;
    this.take();
    this.reader = undefined;
    reader?.close().catch(printError);
  }

  next(token: unknown): void {
    if (this.chunk.push(token) < this.chunkSize) return;
    this.reader!.backpressure.pause();
    this.publishChunk();
  }

  complete(): void {
    this.end(undefined);
  }

  error(error: unknown): void {
    this.end({ error });
  }

  private publishChunk(): void {
    this.availableCount = 1;
    this.listener.onChunkReady();
  }

  // The tokens read before an error still run: now, as a short last chunk, or else after the restart.
  private end(failure: { readonly error: unknown } | undefined): void {
    if (this.chunk.length > 0 && !(failure && this.listener.isResumable)) this.publishChunk();
    this.reader = undefined;
    this.listener.onSourceEnded(failure);
  }
}
