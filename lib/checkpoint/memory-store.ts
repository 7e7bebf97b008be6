import { createNotOwnerError } from './errors.ts';
import type { CheckpointStore, StoreSession } from './store.ts';

/** Creates an in-memory store, for tests and for resuming within one process. */
export function memoryStore(): CheckpointStore {
  const checkpoints = new Map<string, Map<string, string>>();
  const owners = new Map<string, StoreSession>();
  return {
    // eslint-disable-next-line @typescript-eslint/require-await -- An error from `validate` must reject.
    async open(key, options) {
      const records = checkpoints.get(key) ?? new Map<string, string>();
      const session: StoreSession = {
        records: new Map(records),
        write(changes) {
          if (owners.get(key) !== session) return Promise.reject(createNotOwnerError(key));
          for (const [name, text] of changes) {
            if (text === undefined) records.delete(name);
            else records.set(name, text);
          }
          if (records.size > 0) checkpoints.set(key, records);
          else checkpoints.delete(key);
          return Promise.resolve();
        },
        close() {
          if (owners.get(key) === session) owners.delete(key);
          return Promise.resolve();
        },
      };
      options?.validate?.(session.records);
      owners.set(key, session);
      return session;
    },
  };
}
