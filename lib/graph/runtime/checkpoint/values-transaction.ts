import type { RecordNamespace } from '../../../checkpoint/record-namespace.ts';
import { formatValue } from '../../../core/errors.ts';
import type { InputFailure } from '../input-failure.ts';
import type { StepQueue } from '../step-queue.ts';
import type { ValueEntry } from './records.ts';
import type { StoredValues } from './stored-values.ts';
import type { TrackedObject } from './tracked-object.ts';
import { isMutable, ValuesLog } from './values-log.ts';
import { createValuesView } from './values-view.ts';

interface TransactionOwner {
  readonly checkpoint: { readonly values: StoredValues } | undefined;
  readonly stepQueue: StepQueue;
}

/** How a transaction has used one key. */
interface KeyUsage {
  isChanged: boolean;
  /** The latest object that it has read or written, and the version of that object at the time. */
  object: TrackedObject<ValuesTransaction> | undefined;
  firstVersion: number;
  /** The logs with operations on the key that are not stored. */
  readonly unstoredLogs: Set<ValuesLog>;
}

/** What a transaction has done since it first used `values`. */
interface TransactionState {
  readonly usages: Map<string, KeyUsage>;
  /** By run id, because the runs of a partition can come in another order when it runs again. */
  readonly logs: Map<string, ValuesLog>;
  readonly logRecords: RecordNamespace;
}

/**
 * The use of `values` by one unit of work that a restart repeats as a whole: a firing with its handlers and guards, a
 * partition, a branch or a hook. It allocates nothing until the work uses `values`.
 */
export class ValuesTransaction {
  private readonly store: StoredValues;
  private view: Map<string, unknown> | undefined = undefined;
  private state: TransactionState | undefined = undefined;
  private isClosed = false;

  constructor(
    private readonly owner: TransactionOwner,
    /** The same when the work runs again. */
    private readonly id: string,
    /** Whether the work consists of the same runs when it runs again, so that their logs apply. */
    readonly isReplayable = true,
  ) {
    this.store = owner.checkpoint!.values;
  }

  get values(): Map<string, unknown> {
    return (this.view ??= this.createView(''));
  }

  get isUsed(): boolean {
    return this.state !== undefined;
  }

  /** The `values` of one of several runs that can overlap. */
  createView(runId: string): Map<string, unknown> {
    return createValuesView(this.store.map, this, runId);
  }

  /** Returns false if the commit has to wait for other work. The caller must then call `defer`. */
  tryCommit(): boolean {
    if (this.isUsed) return this.store.tryCommit(this);
    this.isClosed = true;
    return true;
  }

  /** Calls `onCommitted` after the commit, or at `cancelDeferral`. It must end the work synchronously. */
  commit(onCommitted: () => void): void {
    if (this.tryCommit()) onCommitted();
    else this.defer(onCommitted);
  }

  defer(onCommitted: () => void): void {
    this.store.defer(this, onCommitted);
  }

  cancelDeferral(): void {
    this.store.cancelDeferral(this);
  }

  /** The work has ended. If `failure` keeps it stored, the commit waits until that has been handled. */
  end(failure?: InputFailure): void {
    if (!this.isUsed) this.isClosed = true;
    else if (failure === undefined) this.store.commitNow(this);
    else {
      this.store.suspend(this);
      failure.addCleanup(() => this.store.commitNow(this));
    }
  }

  listKeys(): Iterable<string> {
    return this.state?.usages.keys() ?? [];
  }

  listChangedKeys(): string[] {
    return [...(this.state?.usages ?? [])].filter(([, usage]) => hasChanged(usage)).map(([key]) => key);
  }

  storeLogs(key: string): void {
    const { unstoredLogs } = this.getUsage(key);
    for (const log of unstoredLogs) if (log.store(key, this.store.map.get(key))) unstoredLogs.delete(log);
  }

  /** Its changes have been stored. */
  close(): void {
    this.state?.logRecords.clear();
    this.state = undefined;
    this.isClosed = true;
  }

  read(runId: string, key: string): ValueEntry {
    const { map } = this.store;
    const entry = { isPresent: map.has(key), value: map.get(key) };
    if (typeof key !== 'string') return entry;
    const log = this.openLog(runId);
    const replayed = log.replayRead(key);
    if (replayed !== undefined) return replayed;
    log.append(key, entry);
    this.recordUsage(key, entry.value, log);
    return entry;
  }

  write(runId: string, key: string, isPresent: boolean, value: unknown): void {
    if (typeof key !== 'string')
      throw new TypeError(`a key of values must be a string, but it is ${formatValue(key)}`);
    const log = this.openLog(runId);
    if (log.replayWrite(key)) return;
    log.append(key, undefined);
    this.store.write(this, key, isPresent, value);
    this.getUsage(key).isChanged = true;
    this.recordUsage(key, value, log);
  }

  private openLog(runId: string): ValuesLog {
    // Code that outlives its work has no record to be stored with.
    if (this.state === undefined && this.isClosed)
      queueMicrotask(() => this.owner.stepQueue.runToCompletion(() => this.end()));
    this.state ??= { usages: new Map(), logs: new Map(), logRecords: this.store.logs.getChild(this.id) };
    const { logs, logRecords } = this.state;
    return logs.getOrInsertComputed(runId, () => new ValuesLog(logRecords.getChild(runId)));
  }

  private getUsage(key: string): KeyUsage {
    return this.state!.usages.getOrInsertComputed(key, () => ({
      isChanged: false,
      object: undefined,
      firstVersion: 0,
      unstoredLogs: new Set<ValuesLog>(),
    }));
  }

  /** If `value` is an object, the code can change it in place from now on. */
  private recordUsage(key: string, value: unknown, log: ValuesLog): void {
    const usage = this.getUsage(key);
    usage.unstoredLogs.add(log);
    if (!isMutable(value)) return;
    const object = this.store.trackObject(key, value);
    if (usage.object !== object) usage.isChanged = hasChanged(usage);
    usage.object = object;
    usage.firstVersion = object.addHolder(this);
  }
}

function hasChanged({ isChanged, object, firstVersion }: KeyUsage): boolean {
  return isChanged || (object !== undefined && object.refreshVersion() !== firstVersion);
}
