import { createStoreError } from './errors.ts';
import type { ChecksumTable } from './checksum-table.ts';
import { IDENTITY } from './identity.ts';
import type { CheckpointSession } from './session.ts';
import { MAX_WRITE_LENGTH, type StoreSession } from './store.ts';

/** The limit on finished, unwritten units of work. A crash repeats at most these and the active runs. */
export const MAX_UNSAVED = 64;

/** A record's new text, a function that returns it at the time of the write, or `undefined` to delete it. */
export type Change = string | (() => string) | undefined;

/** `'failed'` implies closed, because a failure aborts the flow. */
type WriterState = 'open' | 'closed' | 'failed';

/** The changes of one write, and the value of `progress` that they include. */
interface WriteGroup {
  readonly changes: Map<string, string | undefined>;
  readonly progress: number;
}

/**
 * Groups changes into writes, one write at a time. The changes of one synchronous section are never split, so the
 * store always holds a consistent state. A group is sealed after the section in which it reaches `MAX_WRITE_LENGTH`.
 */
export class CheckpointWriter {
  private dirty = new Map<string, Change>();
  private dirtyLength = 0;
  private readonly sealedGroups: WriteGroup[] = [];
  private readonly writeWaiters: (() => void)[] = [];
  private readonly capacityWaiters = new Set<() => void>();
  /** Writes are numbered from 1. */
  private collectedSequence = 0;
  private savedSequence = 0;
  private progress = 0;
  private collectedProgress = 0;
  private savedProgress = 0;
  private flushing: Promise<void> | undefined = undefined;
  private state: WriterState = 'open';

  constructor(
    private readonly owner: CheckpointSession,
    private readonly session: StoreSession,
    private readonly checksums: ChecksumTable,
    private readonly identity: string,
  ) {}

  /** The sequence number of the write that includes every change so far. */
  get writeSequence(): number {
    return this.isDirty ? this.collectedSequence + 1 : this.collectedSequence;
  }

  private get isBacklogged(): boolean {
    return this.progress - this.savedProgress >= MAX_UNSAVED || this.sealedGroups.length > 0;
  }

  private get isDirty(): boolean {
    return this.dirty.size > 0 || this.progress > this.collectedProgress;
  }

  /**
   * Whether `writeSequence` is durable and there is no backlog, or the flow has aborted. If not, `retry` is called
   * when that may have changed. Waiters are called in FIFO order.
   */
  canStart(writeSequence: number, retry: () => void): boolean {
    if (this.owner.flow.abortState !== undefined) return true;
    if (this.savedSequence >= writeSequence && !this.isBacklogged) return true;
    this.capacityWaiters.add(retry);
    return false;
  }

  /** Retains the flow until the changes so far are durable, and then calls `callback` unless the flow has aborted. */
  onPersisted(callback: () => void): void {
    const { writeSequence } = this;
    const { flow } = this.owner;
    const check = (): void => {
      if (flow.abortState === undefined && this.savedSequence < writeSequence)
        return void this.writeWaiters.push(check);
      if (flow.abortState === undefined) callback();
      flow.release();
    };
    flow.retain();
    check();
  }

  set(name: string, change: Change): void {
    this.dirty.set(name, change);
    this.flushing ??= this.flush();
    if (typeof change !== 'string' || this.dirtyLength >= MAX_WRITE_LENGTH) return;
    this.dirtyLength += change.length;
    if (this.dirtyLength >= MAX_WRITE_LENGTH) void Promise.resolve().then(() => this.sealFullGroup());
  }

  /** Counts one unit of finished work that a crash would repeat until it is written. */
  recordProgress(): void {
    if (this.owner.flow.abortState !== undefined) return;
    this.progress++;
    this.flushing ??= this.flush();
  }

  /** Writes the remaining changes, except for a partial update, and closes the store session. */
  async close(hasPartialUpdate: boolean): Promise<void> {
    if (this.state === 'open') {
      this.state = 'closed';
      if (!hasPartialUpdate) this.sealedGroups.push(this.collectGroup());
    }
    await this.flushing;
    for (const { changes } of this.sealedGroups.splice(0)) await this.write(changes);
    this.notifyWaiters();
    await this.session.close();
  }

  private async flush(): Promise<void> {
    await Promise.resolve();
    while ((this.isDirty || this.sealedGroups.length > 0) && this.state === 'open') {
      const { changes, progress } = this.sealedGroups.shift() ?? this.collectGroup();
      await this.write(changes);
      if ((this.state as WriterState) === 'failed') break;
      this.savedSequence++;
      this.savedProgress = progress;
      this.notifyWaiters();
      // Yield, so that work which the waiters finish synchronously or in one microtask shares the next write.
      await Promise.resolve();
    }
    this.flushing = undefined;
  }

  private sealFullGroup(): void {
    if (this.dirtyLength >= MAX_WRITE_LENGTH && this.state === 'open')
      this.sealedGroups.push(this.collectGroup());
  }

  private collectGroup(): WriteGroup {
    const { dirty, checksums, progress } = this;
    const changes = new Map<string, string | undefined>();
    const wasEmpty = checksums.size === 0;
    this.dirty = new Map();
    this.dirtyLength = 0;
    this.collectedProgress = progress;
    this.collectedSequence++;
    try {
      for (const [name, change] of dirty)
        checksums.addChange(changes, name, typeof change === 'function' ? change() : change);
    } catch (error) {
      this.fail(error);
    }
    // The identity is stored only while there are other records.
    if (wasEmpty && checksums.size > 0) checksums.addChange(changes, IDENTITY, this.identity);
    else if (checksums.size === 1) checksums.addChange(changes, IDENTITY, undefined);
    checksums.addHeader(changes);
    return { changes, progress };
  }

  private async write(changes: Map<string, string | undefined>): Promise<void> {
    try {
      if (changes.size === 0 || this.state === 'failed') return;
      // A write must not join the ambient transaction of whichever request made the first change.
      const { asyncContext } = this.owner.flow;
      await new Promise((resolve) => asyncContext.run(() => resolve(this.session.write(changes)), undefined));
    } catch (error) {
      this.fail(createStoreError(this.owner.key, 'write', error));
    }
  }

  private fail(error: unknown): void {
    this.state = 'failed';
    this.owner.fail(error);
  }

  private notifyWaiters(): void {
    for (const retry of this.writeWaiters.splice(0)) retry();
    let remainingCount = this.capacityWaiters.size;
    for (const retry of this.capacityWaiters) {
      if (remainingCount-- === 0 || (this.isBacklogged && this.state === 'open')) break;
      this.capacityWaiters.delete(retry);
      retry();
    }
  }
}
