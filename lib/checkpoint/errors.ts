export type CheckpointErrorCode =
  | 'CHECKPOINT_NEWER_FORMAT'
  | 'CHECKPOINT_DAMAGED'
  | 'CHECKPOINT_DEFINITION_CHANGED'
  | 'CHECKPOINT_INPUT_CHANGED'
  | 'CHECKPOINT_UNSTORABLE'
  | 'CHECKPOINT_UNACKNOWLEDGED'
  | 'CHECKPOINT_NOT_OWNER'
  | 'CHECKPOINT_STORE_FAILED';

/** A checkpoint cannot be opened, resumed or written. The stored records are unchanged. */
export class CheckpointError extends Error {
  override readonly name = 'CheckpointError';

  constructor(
    readonly code: CheckpointErrorCode,
    readonly key: string,
    problem: string,
    options?: ErrorOptions,
  ) {
    super(`checkpoint ${JSON.stringify(key)}: ${problem}`, options);
  }
}

export const CLEAR_CHECKPOINT_HINT = 'call clearCheckpoint(store, key) to discard the stored work';

/** The error for a session that has been fenced off, or that the store does not let open `key`. */
export function createNotOwnerError(key: string): CheckpointError {
  const problem = 'another flow owns this key. Run one flow at a time for each key, or use distinct keys';
  return new CheckpointError('CHECKPOINT_NOT_OWNER', key, problem);
}

export function createStoreError(key: string, operation: string, cause: unknown): CheckpointError {
  if (cause instanceof CheckpointError) return cause;
  const message = cause instanceof Error ? cause.message : String(cause);
  const problem = `the store failed to ${operation}: ${message}. Earlier writes are intact. Restart the flow when the store is available`;
  return new CheckpointError('CHECKPOINT_STORE_FAILED', key, problem, { cause });
}

export function createInputChangedError(
  key: string,
  detail: string,
  options?: ErrorOptions,
): CheckpointError {
  const problem = `the input has changed since it was stored: ${detail}. Replay the same input, or ${CLEAR_CHECKPOINT_HINT}`;
  return new CheckpointError('CHECKPOINT_INPUT_CHANGED', key, problem, options);
}
