import type { Edge } from '../graph-index.ts';
import type { RecordHandle, ScopeCheckpoint } from './checkpoint/scope-checkpoint.ts';
import type { InputFailure } from './input-failure.ts';
import type { Input } from './input.ts';
import type { Lineage } from './lineage.ts';
import type { Tokens } from './token-list.ts';
import type { OwnedWork } from './token-owner.ts';

export interface DepositContainer {
  removeDeposit(deposit: Deposit): void;
}

/** Tokens that wait in a scope: on an edge, before an inactive container or at an output pin. They hold their owner. */
export class Deposit implements OwnedWork {
  /** False for the tokens of a data store, and for the empty deposit that completes an optional edge. */
  readonly isOwned: boolean;
  private isHolding: boolean;

  constructor(
    private readonly container: DepositContainer,
    /** Absent at an output pin. */
    readonly edge: Edge | undefined,
    readonly tokens: Tokens,
    readonly lineage: Lineage,
    private readonly checkpoint: ScopeCheckpoint | undefined,
    private readonly record: RecordHandle | undefined,
  ) {
    this.isOwned = !edge?.retainsTokens && (tokens.length > 0 || lineage.owner.ackInput !== undefined);
    this.isHolding = this.isOwned;
    if (!this.isOwned) return;
    lineage.owner.addHold();
    lineage.input.cancellableWork?.add(this);
    if (checkpoint !== undefined) lineage.owner.addStoredWork(this);
  }

  /** Whether it has tokens with values, as opposed to control tokens. */
  get hasData(): boolean {
    return this.isOwned && this.tokens.length > 0 && (this.edge === undefined || !!this.edge.outputType);
  }

  /** Releases its owner, and leaves its record stored. */
  release(): void {
    if (!this.isHolding) return;
    const { input, owner } = this.lineage;
    this.isHolding = false;
    input.cancellableWork?.delete(this);
    owner.storedWork?.delete(this);
    owner.removeHold();
  }

  /** Releases its owner, and deletes its record. With `failure`, the record stays until that is handled. */
  consume(failure?: InputFailure): void {
    this.checkpoint?.deleteRecord(this.record, failure);
    this.release();
  }

  cancelForInput(input: Input): void {
    if (this.lineage.belongsTo(input)) this.suspend(undefined);
  }

  suspend(failure: InputFailure | undefined): void {
    if (!this.isHolding) return;
    this.container.removeDeposit(this);
    this.consume(failure);
  }
}

/** The lineage of the work that `trigger` starts on the tokens of `deposits` and `sources`. */
export function mergeDeposits(
  trigger: Lineage,
  deposits: readonly Deposit[],
  sources: Lineage[] = [],
): Lineage {
  for (const { isOwned, lineage } of deposits) if (isOwned) sources.push(lineage);
  return trigger.merge(sources);
}
