import { fork, iterative, pull, type Monitor, type PartitionContext } from 'rx-activity';
import { durable, type CheckpointStore } from 'rx-activity/checkpoint';
import { bufferCount, tap, type Observable } from 'rxjs';
import { CHECKPOINT_KEY } from './checkpoint.ts';
import { hashFileContent } from './hash.ts';
import { formatHashLine, formatUnreadableLine, type Manifest } from './manifest.ts';
import { getErrorReason, type Entry } from './walk.ts';

const PAGE_SIZE = 128;
const CHUNK_SIZE = 64;

export interface Job {
  readonly entries: AsyncIterable<Entry>;
  readonly manifest: Manifest;
  readonly store: CheckpointStore;
  readonly monitor: Monitor | undefined;
  /** When it aborts, the job stops reading entries, writes the full pages already read, and fails with its reason. */
  readonly interruption: AbortSignal;
  readonly onProgress: (linesWritten: number) => void;
}

export function indexTree(job: Job): Observable<unknown> {
  const { entries, manifest, store, monitor, interruption, onProgress } = job;

  // Hashes eight files concurrently. An unreadable file produces a comment line instead of a hash.
  const hashFile = fork(
    async ({ path, problem }: Entry, { signal }) =>
      problem === undefined
        ? formatHashLine(path, await hashFileContent(path, signal))
        : formatUnreadableLine(path, problem),
    {
      name: 'hash',
      monitor,
      onError: (error, { path }) => formatUnreadableLine(path, getErrorReason(error)),
    },
  );

  async function writeChunk(chunk: Entry[], { send, provenance }: PartitionContext): Promise<void> {
    const lines = await Promise.all(chunk.map(async (entry) => (await send(hashFile, entry)).result));
    await manifest.write(provenance.arrival * PAGE_SIZE + provenance.offset, lines.flat());
    onProgress(manifest.length);
  }

  // An interruption after the last entry has been read lets the job finish.
  let isTruncated = false;

  // Backpressure limits the traversal to the speed of the writes. Each page joins the running invocation.
  return pull(entries, { signal: interruption }).pipe(
    tap({ complete: () => (isTruncated = interruption.aborted) }),
    bufferCount(PAGE_SIZE),
    iterative(writeChunk, {
      name: 'write',
      chunkSize: CHUNK_SIZE,
      interleave: true,
      output: 'each',
      monitor,
      // The traversal is repeatable, so only progress is stored. A resumed run skips the written chunks.
      checkpoint: durable({ store, key: CHECKPOINT_KEY, source: 'replayed' }),
    }),
    tap({ complete: () => isTruncated && interruption.throwIfAborted() }),
  );
}
