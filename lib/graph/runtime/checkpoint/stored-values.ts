import type { RecordNamespace } from '../../../checkpoint/record-namespace.ts';
import { formatValue } from '../../../core/errors.ts';
import { TrackedObject } from './tracked-object.ts';
import type { ValuesTransaction } from './values-transaction.ts';

/** Commits that may be deferred before the graph stops taking input, so that the running transactions can end. */
const MAX_DEFERRED_COMMITS = 64;

/**
 * The `values` of an instance with a checkpoint. All code shares one map in memory. A key is stored when a
 * transaction that changed it commits, in the write that removes that work from the checkpoint.
 *
 * The stored value can include changes of transactions that are still open, and that a restart runs again:
 * - Their `set` and `delete` calls are stored with it, in a `ValuesLog`, so that the rerun skips them.
 * - A change in place cannot be attributed to one of the transactions that hold the object. A commit is therefore
 *   deferred until the other holders have ended, and all of them commit in one write. The same holds for the
 *   writes of a transaction that is not replayable.
 */
export class StoredValues {
  readonly map = new Map<string, unknown>();
  readonly logs: RecordNamespace;
  private readonly records: RecordNamespace;
  /** The insertion order of the keys, which the store does not preserve. */
  private readonly ranks = new Map<string, number>();
  private nextRank = 0;
  /** By key, its current object, while a running transaction has a reference to it. */
  private readonly trackedObjects = new Map<string, TrackedObject<ValuesTransaction>>();
  /** By key, the open transactions with operations that have affected its value and are not in their stored log. */
  private readonly contributors = new Map<string, Set<ValuesTransaction>>();
  /** By key, the running contributors that are not replayable. */
  private readonly unreplayable = new Map<string, Set<ValuesTransaction>>();
  private readonly deferredCommits = new Map<ValuesTransaction, () => void>();
  private readonly deferredKeys = new Set<string>();
  /** The key for which the deferred commits had to wait at the last check. */
  private blockingKey: string | undefined = undefined;

  constructor(root: RecordNamespace) {
    this.records = root.getChild('values');
    this.logs = root.getChild('valueLogs');
    const entries = this.records.consumeAll<[rank: number, value: unknown]>();
    for (const [key, [rank, value]] of entries.sort(([, [a]], [, [b]]) => a - b)) {
      this.map.set(key, value);
      this.ranks.set(key, rank);
      this.nextRank = rank + 1;
    }
  }

  get isBacklogged(): boolean {
    return this.deferredCommits.size >= MAX_DEFERRED_COMMITS;
  }

  /** `value` is the current value of `key`. */
  trackObject(key: string, value: object): TrackedObject<ValuesTransaction> {
    return this.trackedObjects.getOrInsertComputed(key, () => new TrackedObject(value, this.records.session));
  }

  write(writer: ValuesTransaction, key: string, isPresent: boolean, value: unknown): void {
    this.addContributor(key, writer);
    if (value !== this.map.get(key)) {
      // What they have changed in the previous object may have been copied into the new value.
      for (const holder of this.trackedObjects.get(key)?.holders.keys() ?? [])
        this.addContributor(key, holder);
      this.trackedObjects.delete(key);
    }
    if (isPresent) {
      if (!this.map.has(key)) this.ranks.set(key, this.nextRank++);
      this.map.set(key, value);
    } else {
      this.ranks.delete(key);
      this.map.delete(key);
    }
  }

  /** Stores the changes of `transaction` and returns true, unless it has to be deferred. */
  tryCommit(transaction: ValuesTransaction): boolean {
    const keys = transaction.listChangedKeys();
    this.releaseObjects(transaction);
    if (keys.some((key) => this.isBlocked(key))) {
      for (const key of keys) this.deferredKeys.add(key);
      return false;
    }
    this.storeKeys([transaction], keys);
    this.commitDeferred();
    return true;
  }

  /** `onCommitted` must remove the work from the checkpoint synchronously. */
  defer(transaction: ValuesTransaction, onCommitted: () => void): void {
    this.deferredCommits.set(transaction, onCommitted);
    this.commitDeferred();
  }

  /** Calls the callback of a deferred commit without committing, for work that is being cancelled. */
  cancelDeferral(transaction: ValuesTransaction): void {
    const onCommitted = this.deferredCommits.get(transaction);
    this.deferredCommits.delete(transaction);
    onCommitted?.();
  }

  /** For work that cannot wait. A blocked key is stored by the commit of its other holders. */
  commitNow(transaction: ValuesTransaction): void {
    const keys = transaction.listChangedKeys();
    this.releaseObjects(transaction);
    const unblockedKeys = keys.filter((key) => !this.isBlocked(key));
    this.storeKeys([transaction], unblockedKeys);
    this.commitDeferred();
  }

  /** `transaction` stays open, but its code has ended, so no commit waits for it. */
  suspend(transaction: ValuesTransaction): void {
    this.releaseObjects(transaction);
    this.commitDeferred();
  }

  private addContributor(key: string, transaction: ValuesTransaction): void {
    this.contributors.getOrInsertComputed(key, () => new Set()).add(transaction);
    if (!transaction.isReplayable)
      this.unreplayable.getOrInsertComputed(key, () => new Set()).add(transaction);
  }

  private isBlocked(key: string): boolean {
    return this.deferredKeys.has(key) || this.hasRunningMutator(key);
  }

  private hasRunningMutator(key: string): boolean {
    return this.unreplayable.has(key) || this.trackedObjects.get(key)?.hasRunningMutator() === true;
  }

  private commitDeferred(): void {
    if (this.deferredKeys.size === 0) return;
    if (this.blockingKey !== undefined && this.hasRunningMutator(this.blockingKey)) return;
    this.blockingKey = this.deferredKeys.values().find((key) => this.hasRunningMutator(key));
    if (this.blockingKey !== undefined) return;
    const commits = new Map(this.deferredCommits);
    const keys = [...this.deferredKeys];
    this.deferredCommits.clear();
    this.deferredKeys.clear();
    this.storeKeys(commits.keys(), keys);
    for (const onCommitted of commits.values()) onCommitted();
  }

  private releaseObjects(transaction: ValuesTransaction): void {
    for (const key of transaction.listKeys()) {
      const holders = this.trackedObjects.get(key)?.holders;
      if (holders?.delete(transaction) && holders.size === 0) this.trackedObjects.delete(key);
      deleteFromSet(this.unreplayable, key, transaction);
    }
  }

  private storeKeys(transactions: Iterable<ValuesTransaction>, keys: readonly string[]): void {
    for (const transaction of transactions) {
      for (const key of transaction.listKeys()) deleteFromSet(this.contributors, key, transaction);
      transaction.close();
    }
    for (const key of keys) {
      if (this.map.has(key))
        this.records.set(key, [this.ranks.get(key), this.map.get(key)], `the value ${formatValue(key)}`);
      else this.records.delete(key);
      for (const contributor of this.contributors.get(key) ?? []) contributor.storeLogs(key);
      this.contributors.delete(key);
    }
  }
}

function deleteFromSet<T>(sets: Map<string, Set<T>>, key: string, item: T): void {
  const set = sets.get(key);
  if (set?.delete(item) && set.size === 0) sets.delete(key);
}
