import { useEffect, useReducer, useState } from 'react';
import { useFlow } from 'rx-activity/react';
import { listChunkIndexes, deleteUpload, openUpload } from './server.ts';
import { fileStore, type StoredFile } from './file-store.ts';
import { createUploadNode } from './upload-chunks.ts';
import { applyChange } from './uploads.ts';

const INITIAL_CONCURRENCY = 3;

/** Returns the flow state, the list of uploads, and the user actions. */
export function useUploads() {
  const flow = useFlow(createUploadNode);
  const { send, output$, setConcurrency } = flow;
  const [uploads, change] = useReducer(applyChange, []);
  const [abortControllers] = useState(() => new Map<string, AbortController>());

  useEffect(() => setConcurrency(INITIAL_CONCURRENCY), [setConcurrency]);

  useEffect(() => {
    const subscription = output$.subscribe(change);
    return () => subscription.unsubscribe();
  }, [output$]);

  // After a reload, the checkpoint resumes the uploads. Only the list state must be restored.
  useEffect(() => {
    void fileStore.getAll().then((entries) => {
      for (const { id, file } of entries) {
        change({ id, file });
        openUpload(id).then(
          (received) => change({ id, received }),
          (error: unknown) => change({ id, error }),
        );
      }
    });
  }, []);

  const createErrorHandler = (id: string) => (error: unknown) => change({ id, error });

  function getAbortController(id: string): AbortController {
    if (!abortControllers.has(id)) abortControllers.set(id, new AbortController());
    return abortControllers.get(id)!;
  }

  /** Queues the chunks that the server has not stored. */
  async function enqueue({ id, file }: StoredFile): Promise<void> {
    const { signal } = getAbortController(id);
    signal.throwIfAborted();
    const received = await openUpload(id);
    change({ id, received });
    const chunks = listChunkIndexes(file).filter((chunk) => !received.includes(chunk));
    send({ id, chunks }, { signal }).catch(createErrorHandler(id));
  }

  async function add(files: readonly File[]): Promise<void> {
    const entries = files.map((file) => ({ id: crypto.randomUUID(), file }));
    entries.forEach(change);
    const storePromise = fileStore.add(entries);
    for (const entry of entries)
      await storePromise.then(() => enqueue(entry)).catch(createErrorHandler(entry.id));
  }

  async function retry({ id, file }: StoredFile): Promise<void> {
    change({ id, error: undefined });
    // The failed operation may have been the write to `fileStore`.
    if ((await fileStore.get(id)) === undefined) await fileStore.add([{ id, file }]);
    await enqueue({ id, file });
  }

  async function cancel({ id }: StoredFile): Promise<void> {
    getAbortController(id).abort();
    await fileStore.remove(id);
    change({ id, removed: true });
    await deleteUpload(id);
  }

  return {
    ...flow,
    concurrency: flow.concurrency ?? INITIAL_CONCURRENCY,
    uploads,
    add: (files: Iterable<File>) => void add([...files]),
    retry: (upload: StoredFile) => void retry(upload).catch(createErrorHandler(upload.id)),
    cancel: (upload: StoredFile) => void cancel(upload).catch(createErrorHandler(upload.id)),
  };
}
