/** The text length, in UTF-16 code units, at which a flow stops adding changes to one write. */
export const MAX_WRITE_LENGTH = 8 * 2 ** 20;

/** Stores a set of named text records under each key. */
export interface CheckpointStore {
  /**
   * Makes the caller the only owner of `key`, and reads its records. The previous owner is fenced off: its writes
   * reject with a `CheckpointError` whose code is `CHECKPOINT_NOT_OWNER`. A store may instead reject `open` with that
   * error, but only while the previous owner is alive.
   */
  open(key: string, options?: StoreOpenOptions): Promise<StoreSession>;
}

/** A store that ignores these options still stores checkpoints correctly. */
export interface StoreOpenOptions {
  /**
   * Call this with the key's records before the owner changes. If it throws, `open` rejects with that error
   * and the current owner keeps the key.
   */
  readonly validate?: ((records: ReadonlyMap<string, string>) => void) | undefined;
  /** Aborted when the flow stops. The store stops retrying, but still attempts each later `write` and `close`. */
  readonly signal?: AbortSignal | undefined;
}

/** One owner's access to one key. Its methods are called one at a time. */
export interface StoreSession {
  /** The records as they were at `open`. Names are ASCII; texts are well-formed Unicode with no NUL. */
  readonly records: ReadonlyMap<string, string>;
  /** Applies all the changes or none, and resolves once they would survive a crash. `undefined` deletes. */
  write(changes: ReadonlyMap<string, string | undefined>): Promise<void>;
  /** Releases the key and the session's resources. It also succeeds for a fenced owner. */
  close(): Promise<void>;
}
