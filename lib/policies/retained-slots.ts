import { SlotTimeoutError } from '../core/errors.ts';
import type { OrphanCounter } from '../core/orphans.ts';

/** The slots of one node that stay occupied by orphans after their runs have ended. Each has a `Key` of the node's choice. */
export class RetainedSlots<Key = undefined> {
  readonly slots = new Map<OrphanCounter, Key>();
  /** The slots that an abandoned orphan occupies. Nothing may wait for these. */
  readonly abandoned = new Map<OrphanCounter, Key>();

  /** `onChange` is called when a slot is released or abandoned. */
  constructor(private readonly onChange: () => void) {}

  get size(): number {
    return this.slots.size;
  }

  /** Whether an orphan that is still within `abortTimeoutMs` occupies a slot. */
  get hasPendingOrphans(): boolean {
    return this.slots.size > this.abandoned.size;
  }

  /** Whether abandoned orphans occupy all of `limit` slots. A limit of 0 is a pause, which ends by itself. */
  isExhausted(limit: number): boolean {
    return limit > 0 && this.abandoned.size >= limit;
  }

  /** Retains one slot until `orphans` is empty, and then calls `onRelease`. */
  retain(orphans: OrphanCounter, key: Key, onRelease?: () => void): void {
    const updateAbandoned = (): unknown =>
      orphans.hasAbandoned ? this.abandoned.set(orphans, key) : this.abandoned.delete(orphans);
    this.slots.set(orphans, key);
    updateAbandoned();
    orphans.watchUntil(() => {
      updateAbandoned();
      const isReleased = orphans.isEmpty;
      if (isReleased && this.slots.delete(orphans)) onRelease?.();
      this.onChange();
      return isReleased;
    });
  }
}

/** The error for work whose slot or key only an abandoned orphan could release. */
export function createAbandonedSlotError(nodeName: string): SlotTimeoutError {
  const error = new SlotTimeoutError(nodeName, 0);
  error.message = `${nodeName}: the slot or key is occupied by an aborted step that did not end within abortTimeoutMs. Pass ctx.signal to whatever the step awaits.`;
  error.stack = `${error.name}: ${error.message}`;
  return error;
}
