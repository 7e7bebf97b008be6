import { useEffect } from 'react';
import { sliceChunk, listChunkIndexes, getUploadUrl } from './server.ts';
import { fileStore } from './file-store.ts';
import type { Upload } from './uploads.ts';

interface Props {
  readonly upload: Upload;
  /** If the queue is empty, an incomplete file is no longer queued and must be sent again. */
  readonly isIdle: boolean;
  readonly retry: (upload: Upload) => void;
  readonly cancel: (upload: Upload) => void;
}

export const getErrorMessage = (error: unknown): string =>
  error instanceof Error ? error.message : String(error);

const formatMegabytes = (bytes: number): string => (bytes / 1e6).toFixed(1);

export function UploadRow({ upload, isIdle, retry, cancel }: Props) {
  const { id, file, received, error } = upload;
  const chunks = listChunkIndexes(file).length;
  const state = received.size === chunks ? 'done' : error === undefined ? 'active' : 'failed';
  const sentBytes = [...received].reduce((bytes, chunk) => bytes + sliceChunk(file, chunk).size, 0);

  useEffect(() => {
    if (state === 'done') void fileStore.remove(id);
  }, [state, id]);

  return (
    <li className={state} aria-label={file.name}>
      <b>{file.name}</b>
      <small>
        {state === 'done' && `Done, ${formatMegabytes(file.size)} MB`}
        {state === 'active' && `${formatMegabytes(sentBytes)} of ${formatMegabytes(file.size)} MB`}
        {state === 'failed' && getErrorMessage(error)}
      </small>
      <div>
        {state !== 'done' && isIdle && <button onClick={() => retry(upload)}>Retry</button>}
        {state === 'done' ? (
          <a href={getUploadUrl(id)} download={file.name}>
            Download
          </a>
        ) : (
          <button onClick={() => cancel(upload)}>Cancel</button>
        )}
      </div>
      <progress value={received.size} max={chunks} aria-label={`Chunks of ${file.name}`} />
    </li>
  );
}
