import { firstValueFrom, race, timer } from 'rxjs';
import type { CheckpointStore } from './store.ts';

/** The sessions that are writing their last changes, by store and key. */
const pendingReleases = /* @__PURE__ */ new WeakMap<CheckpointStore, Map<string, Promise<void>>>();

/** The longest wait for the previous owner's last write. */
const KEY_RELEASE_TIMEOUT_MS = 2000;

/** Resolves when the stopped flows of this process have released `key`, or after the timeout. */
export async function waitForKeyRelease(store: CheckpointStore, key: string): Promise<void> {
  const released = pendingReleases.get(store)?.get(key);
  if (released === undefined) return;
  await firstValueFrom(race(released, timer(KEY_RELEASE_TIMEOUT_MS)));
  if (pendingReleases.get(store)?.get(key) === released) pendingReleases.get(store)?.delete(key);
}

/** Makes the next owner of the key wait until `closed` settles. */
export function registerKeyRelease(store: CheckpointStore, key: string, closed: Promise<unknown>): void {
  const keys = pendingReleases.getOrInsert(store, new Map());
  const released = Promise.allSettled([keys.get(key), closed]).then(() => {
    if (keys.get(key) === released) keys.delete(key);
  });
  keys.set(key, released);
}
