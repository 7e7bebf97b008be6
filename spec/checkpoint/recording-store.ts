import { durable, memoryStore, type CheckpointStore, type DurableOptions } from 'rx-activity/checkpoint';
import { flushTasks, createDeferred, type Deferred } from '../support/index.ts';

type Changes = ReadonlyMap<string, string | undefined>;

/** A memory store whose records a spec can read and overwrite, and whose writes it can block and fail. */
export class RecordingStore implements CheckpointStore {
  readonly writes: Changes[] = [];
  /** While this is set, writes wait for it. */
  barrier: Deferred<void> | undefined;
  private readonly backingStore = memoryStore();
  private readonly contents = new Map<string, string>();

  get records(): Record<string, string> {
    return Object.fromEntries(this.contents);
  }

  createCheckpoint(source: DurableOptions['source'] = 'replayed', options: Partial<DurableOptions> = {}) {
    return durable({ store: this, key: 'job', source, ...options });
  }

  async open(key: string) {
    const session = await this.backingStore.open(key);
    const write = async (changes: Changes) => {
      await this.barrier?.promise;
      await session.write(changes);
      this.writes.push(changes);
      for (const [name, text] of changes) {
        if (text === undefined) this.contents.delete(name);
        else this.contents.set(name, text);
      }
    };
    return { records: session.records, write, close: () => session.close() };
  }

  async overwriteRecords(changes: Record<string, string | undefined>): Promise<void> {
    await (await this.open('job')).write(new Map(Object.entries(changes)));
  }

  blockWrites(): void {
    this.barrier = createDeferred();
  }

  async unblockWrites(error?: Error): Promise<void> {
    const { barrier } = this;
    this.barrier = undefined;
    if (error === undefined) barrier?.resolve();
    else barrier?.reject(error);
    await flushTasks();
  }
}

/** For pipes whose subscriber is the sink. */
export const ON_EMIT = { acknowledge: 'onEmit' } as const;

/** Unsubscribes once the flow is idle. */
export async function stopWhenIdle(flow: { unsubscribe(): void }): Promise<void> {
  await flushTasks();
  flow.unsubscribe();
  await flushTasks();
}
