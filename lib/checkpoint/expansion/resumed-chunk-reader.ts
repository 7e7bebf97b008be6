import type { ChunkReader } from '../../nodes/expansion/chunk-reader.ts';

export interface IndexedChunk {
  readonly position: number;
  readonly chunk: unknown[];
}

/** Yields the chunks that were unfinished at the restart, and then those of `source`. */
export class ResumedChunkReader implements ChunkReader {
  constructor(
    /** In descending order of `position`. */
    private unfinishedChunks: IndexedChunk[],
    private readonly source: ChunkReader,
  ) {}

  get availableCount(): number {
    return this.unfinishedChunks.length + this.source.availableCount;
  }

  get isComplete(): boolean {
    return this.source.isComplete;
  }

  get position(): number {
    return (this.unfinishedChunks.at(-1) ?? this.source).position;
  }

  request(): void {
    if (this.unfinishedChunks.length === 0) this.source.request();
  }

  peek(): unknown[] {
    return this.unfinishedChunks.at(-1)?.chunk ?? this.source.peek();
  }

  take(): unknown[] {
    return this.unfinishedChunks.pop()?.chunk ?? this.source.take();
  }

  close(): void {
    this.unfinishedChunks = [];
    this.source.close();
  }
}
