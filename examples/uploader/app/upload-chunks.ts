import { parallel, type Monitor } from 'rx-activity';
import { durable } from 'rx-activity/checkpoint';
import { indexedDbStore } from 'rx-activity/indexeddb';
import { putChunk } from './server.ts';
import { fileStore } from './file-store.ts';

/** Browsers open six connections to one HTTP/1.1 server. */
export const MAX_CONCURRENCY = 6;

interface Job {
  readonly id: string;
  readonly chunks: number[];
}

/** Each file joins the running invocation, so all share one limit. The queue is stored in IndexedDB. */
export function createUploadNode(monitor: Monitor) {
  return parallel(
    (job: Job) => job.chunks,
    async (chunks, { input: { id }, signal }) => {
      const file = await fileStore.get(id);
      // A resumed job has no sender to abort it, so cancellation removes its file from `fileStore` instead.
      if (file === undefined) return undefined;
      await putChunk(id, file, chunks[0]!, signal);
      return { id, received: chunks };
    },
    {
      name: 'upload',
      interleave: true,
      maxConcurrency: MAX_CONCURRENCY,
      output: 'each',
      retry: { count: 2, delayMs: (attempt) => 250 * attempt },
      // Handling the error here prevents a failed chunk from failing the other files.
      onError: (error, _, { input: { id } }) => ({ id, error }),
      checkpoint: durable({ store: indexedDbStore('uploader-queue'), key: 'uploads', source: 'live' }),
      monitor,
    },
  );
}
