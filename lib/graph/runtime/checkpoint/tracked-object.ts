import type { CheckpointSession } from '../../../checkpoint/session.ts';

/** An object in `values` to which code has a reference. Changes in place are detected by comparing its encoding. */
export class TrackedObject<Holder> {
  /** The running transactions that have a reference, each with the version that it first saw. */
  readonly holders = new Map<Holder, number>();
  private version = 0;
  private snapshot: string | undefined = undefined;
  private lastHolder: Holder | undefined = undefined;

  constructor(
    readonly value: object,
    private readonly session: CheckpointSession,
  ) {}

  /** Returns the version that `holder` first saw. */
  addHolder(holder: Holder): number {
    // Without a comparison between two holders, opposite changes would cancel out and go undetected.
    if (holder !== this.lastHolder) this.refreshVersion();
    this.lastHolder = holder;
    if (!this.holders.has(holder)) this.holders.set(holder, this.version);
    return this.holders.get(holder)!;
  }

  /** Returns the current version, which is a new one if the object has changed since the last call. */
  refreshVersion(): number {
    const previous = this.snapshot;
    try {
      this.snapshot = this.session.encodeValue(this.value, 'a value').text;
    } catch {
      // An object that cannot be stored is an error only when it is committed.
      this.snapshot = undefined;
    }
    return this.snapshot === previous ? this.version : ++this.version;
  }

  /** Whether a running holder may have changed it. */
  hasRunningMutator(): boolean {
    const version = this.refreshVersion();
    return this.holders.values().some((firstVersion) => firstVersion !== version);
  }
}
