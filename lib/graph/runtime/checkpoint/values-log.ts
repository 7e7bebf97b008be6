import type { RecordNamespace } from '../../../checkpoint/record-namespace.ts';
import { formatValue } from '../../../core/errors.ts';
import { Queue } from '../../../util/queue.ts';
import type { ValueEntry, ValueLogRecord, ValueOperation } from './records.ts';

/**
 * The reads and writes of one run, by key. The part that a stored value already includes is stored too. When
 * the work runs again, those reads return what they returned before, and those writes are skipped.
 */
export class ValuesLog {
  private readonly unstored = new Map<string, ValueOperation[]>();
  private readonly restored = new Map<string, Queue<ValueOperation>>();
  private recordCount: number;

  constructor(private readonly records: RecordNamespace) {
    this.recordCount = records.listNames().length;
    for (let index = 0; index < this.recordCount; index++) {
      // A record can be consumed once, and work that has failed before a restart may have been started twice.
      const record = records.consumeRestored(String(index)) as ValueLogRecord | undefined;
      for (const operation of record?.operations ?? [])
        this.restored.getOrInsertComputed(record!.key, () => new Queue()).push(operation);
    }
  }

  /** `entry` is the result of a read, or `undefined` for a write. */
  append(key: string, entry: ValueEntry | undefined): void {
    const operations = this.unstored.getOrInsertComputed(key, () => []);
    const last = operations.at(-1);
    if (last !== undefined && isSameEntry(last.read, entry)) last.count++;
    else operations.push(entry === undefined ? { count: 1 } : { count: 1, read: entry });
  }

  /** Returns the result that this read had before the restart, if it is in the log. */
  replayRead(key: string): ValueEntry | undefined {
    const operations = this.restored.get(key);
    const entry = operations?.first?.read;
    if (entry !== undefined) consumeOperation(operations!);
    return entry;
  }

  /** Returns whether the stored value already includes this write. */
  replayWrite(key: string): boolean {
    const operations = this.restored.get(key);
    while (operations?.first?.read !== undefined) operations.shift();
    if (operations?.first === undefined) return false;
    consumeOperation(operations);
    return true;
  }

  /**
   * Returns whether all operations on `key` are stored. A last read of `currentValue` is left out if that is an
   * object, because the rerun needs the real reference.
   */
  store(key: string, currentValue: unknown): boolean {
    const operations = this.unstored.get(key) ?? [];
    const isHeld = isMutable(currentValue) && operations.at(-1)?.read?.value === currentValue;
    this.unstored.set(key, isHeld ? operations.splice(-1) : []);
    const record: ValueLogRecord = { key, operations };
    if (operations.length > 0)
      this.records.set(String(this.recordCount++), record, `the value ${formatValue(key)}`);
    return !isHeld;
  }
}

export function isMutable(value: unknown): value is object {
  return typeof value === 'object' && value !== null;
}

function isSameEntry(one: ValueEntry | undefined, other: ValueEntry | undefined): boolean {
  return one?.isPresent === other?.isPresent && Object.is(one?.value, other?.value);
}

function consumeOperation(operations: Queue<ValueOperation>): void {
  if (--operations.first!.count === 0) operations.shift();
}
