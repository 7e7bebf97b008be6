import { flushTasks } from './async.ts';

/** Counts the tracked objects that are still reachable. */
export class RetentionTracker {
  private readonly references: WeakRef<object>[] = [];

  track<T extends object>(value: T): T {
    this.references.push(new WeakRef(value));
    return value;
  }

  async countRetained(): Promise<number> {
    if (this.references.length === 0) throw new Error('Nothing was tracked');
    // A WeakRef retains its target until the end of the job that read it, and so can a JIT compilation in
    // progress.
    let count = Infinity;
    for (let pass = 0; pass < 8 && count > 0; pass++) {
      await flushTasks();
      await globalThis.gc!({ type: 'major', execution: 'async' });
      count = this.references.filter((reference) => reference.deref() !== undefined).length;
    }
    return count;
  }
}
