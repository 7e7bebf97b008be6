import type { CancelledError } from '../../core/errors.ts';
import type { Lineage } from './lineage.ts';
import type { OwnedWork, TokenOwner } from './token-owner.ts';

/**
 * An unhandled error in a graph with a checkpoint. It fails the inputs whose tokens the failed work held, and no
 * others. Their work is suspended: it leaves memory, and its records stay. The records are deleted once the error of
 * each input has reached its sender, a `tryCatch` or an `errorLog`. Otherwise a restart runs the work again.
 */
export class InputFailure {
  readonly owners = new Set<TokenOwner>();
  private cleanups: (() => void)[] | undefined = [];

  constructor(
    readonly lineage: Lineage,
    readonly reason: CancelledError,
  ) {}

  get isHandled(): boolean {
    return this.cleanups === undefined;
  }

  addOwners({ owner, input }: Lineage): void {
    if (!this.owners.has(owner) && !owner.isStartInput)
      for (const member of owner.flatten()) this.owners.add(member);
    // An event owns none of the tokens that it has triggered, but its sender awaits the result.
    if (input.isEvent) this.owners.add(input);
  }

  suspendOwners(): void {
    const listWork = (owner: TokenOwner): OwnedWork[] => [...(owner.storedWork ?? [])];
    // Scopes go first, or one could drain and complete while its tasks are suspended one by one.
    for (const owner of this.owners) for (const work of listWork(owner)) work.suspendScope?.(this);
    for (const owner of this.owners) for (const work of listWork(owner)) work.suspend(this);
  }

  /** Calls `cleanup` at `markHandled`, or now if that has been called. */
  addCleanup(cleanup: () => void): void {
    if (this.cleanups === undefined) cleanup();
    else this.cleanups.push(cleanup);
  }

  markHandled(): void {
    const cleanups = this.cleanups!;
    this.cleanups = undefined;
    for (const cleanup of cleanups) cleanup();
  }
}
