import type { ChangeEvent } from 'react';
import { CheckpointError } from 'rx-activity/checkpoint';
import { MAX_CONCURRENCY } from './upload-chunks.ts';
import { getErrorMessage, UploadRow } from './upload-row.tsx';
import { useUploads } from './use-uploads.ts';

export function Uploader() {
  const { uploads, add, retry, cancel, ...flow } = useUploads();
  const { stats, paused, concurrency, error } = flow;
  const isIdle = stats.running + stats.waiting === 0;

  function handleFileSelection({ target }: ChangeEvent<HTMLInputElement>): void {
    add(target.files ?? []);
    // Allows the same file to be selected again.
    target.value = '';
  }

  if (error !== undefined) return <Stopped error={error} />;
  return (
    <>
      <h1>Uploader</h1>
      <p>Files are uploaded in concurrent chunks, and uploads resume after a page reload.</p>
      <label className="drop">
        <input type="file" multiple onChange={handleFileSelection} />
        <span>
          Drop files here, or <b>browse</b>
        </span>
      </label>
      <section>
        <header>
          <button className="primary" onClick={paused ? flow.resume : flow.pause}>
            {paused ? 'Resume' : 'Pause'}
          </button>
          <label>
            Concurrent chunks
            <input
              type="range"
              min={1}
              max={MAX_CONCURRENCY}
              value={concurrency}
              onChange={({ target }) => flow.setConcurrency(target.valueAsNumber)}
            />
            <b>{concurrency}</b>
          </label>
          <span data-testid="stats">
            <b>{stats.running}</b> running, <b>{stats.waiting}</b> waiting
          </span>
        </header>
        <ul>
          {uploads.map((upload) => (
            <UploadRow key={upload.id} {...{ upload, isIdle, retry, cancel }} />
          ))}
        </ul>
      </section>
    </>
  );
}

function Stopped({ error }: { error: unknown }) {
  const isOwnedByOtherTab = error instanceof CheckpointError && error.code === 'CHECKPOINT_NOT_OWNER';
  return (
    <div role="alert">
      {isOwnedByOtherTab ? 'Another tab has taken over the uploads.' : getErrorMessage(error)}
      <button onClick={() => location.reload()}>Resume in this tab</button>
    </div>
  );
}
