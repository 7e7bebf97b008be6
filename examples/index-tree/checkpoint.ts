import { rm } from 'node:fs/promises';
import { CheckpointError, clearCheckpoint, type CheckpointStore } from 'rx-activity/checkpoint';
import { sqliteStore } from 'rx-activity/sqlite';

export const CHECKPOINT_KEY = 'index';
export const RESTART_HINT = 'Run again without --resume.';

/** The SQLite database that stores the checkpoint next to the manifest, with its auxiliary files. */
export class CheckpointFile {
  readonly paths: readonly string[];
  readonly store: CheckpointStore;

  constructor(manifest: string) {
    this.paths = ['', '-wal', '-shm', '-journal'].map((suffix) => `${manifest}.checkpoint${suffix}`);
    this.store = sqliteStore(this.paths[0]!);
  }

  async clear(): Promise<void> {
    try {
      await clearCheckpoint(this.store, CHECKPOINT_KEY);
    } catch (error) {
      if (getErrorCode(error) !== 'CHECKPOINT_DAMAGED') throw error;
      await this.remove();
    }
  }

  async remove(): Promise<void> {
    for (const path of this.paths) await rm(path, { force: true });
  }
}

const getErrorCode = (error: unknown): string | undefined =>
  error instanceof CheckpointError ? error.code : undefined;

/** Formats `error` for the command line. The library's own messages address programmers. */
export function formatError(error: unknown): string {
  switch (getErrorCode(error)) {
    case 'CHECKPOINT_INPUT_CHANGED':
      return `The directory, or a file in it, has changed since the interrupted run. ${RESTART_HINT}`;
    case 'CHECKPOINT_DAMAGED':
      return `The checkpoint beside the manifest is damaged. ${RESTART_HINT}`;
    case 'CHECKPOINT_NOT_OWNER':
      return 'Another run has taken over this manifest.';
    default:
      return error instanceof Error ? error.message : String(error);
  }
}
