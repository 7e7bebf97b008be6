import { AsyncLocalStorage } from 'node:async_hooks';
import { RecordingDatabase, type Handle } from './database.ts';

/**
 * Stores the open transaction in async context, as many ORMs do. Node only, so index.ts does not export it.
 */
export class AmbientDatabase extends RecordingDatabase {
  readonly ambient = new AsyncLocalStorage<Handle>();

  override transaction<T>(work: (handle: Handle) => Promise<T>): Promise<T> {
    return super.transaction((handle) => this.ambient.run(handle, work, handle));
  }
}
