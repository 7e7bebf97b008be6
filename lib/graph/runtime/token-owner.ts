import type { InputFailure } from './input-failure.ts';
import type { Input } from './input.ts';
import type { Lineage } from './lineage.ts';

/** A task or a deposit of tokens. */
export interface OwnedWork {
  readonly lineage: Lineage;
  /** `input` has been cancelled. */
  cancelForInput(input: Input, reason: unknown): void;
  /** Removes the work from memory, and leaves its records stored until `failure` is handled. */
  suspend(failure: InputFailure): void;
  /** Suspends the work's own stored scope as a whole, unless inputs that have not failed share it. */
  suspendScope?(failure: InputFailure): void;
}

/** A loop that joins each input with its own state would otherwise retain every input that it ever had. */
const MAX_MERGE_DEPTH = 32;

const NO_MEMBERS: readonly TokenOwner[] = [];

/**
 * The owner of the tokens that work holds: one input, an input restored from a checkpoint, or the owners whose tokens have
 * merged in a firing. An input has not settled while it is held, directly or through a merged owner.
 */
export class TokenOwner {
  /** Whether it is the input that starts the flow. That stands for the instance, and has no tokens of its own. */
  isStartInput = false;
  holdCount = 0;
  /** Called when `holdCount` returns to 0. An input has it while its tokens outlive its call. */
  onReleased: (() => void) | undefined = undefined;
  /** Its work in stored scopes. Only a graph with a checkpoint tracks this. */
  storedWork: Set<OwnedWork> | undefined = undefined;
  storedId: number | undefined = undefined;
  hasFailed = false;
  /**
   * If a checkpoint upstream awaits any of its inputs, the input through whose call outputs are emitted. The
   * acknowledgement of that call covers the other inputs.
   */
  ackInput: Input | undefined = undefined;
  private depth = 0;
  /** The latest `ackInput` whose acknowledgement covers this owner. */
  private coveredBy: Input | undefined = undefined;

  constructor(readonly members = NO_MEMBERS) {}

  /** Returns `undefined` if no owner is left to merge. */
  static merge(owners: Iterable<TokenOwner>): TokenOwner | undefined {
    const distinctOwners = [...new Set(owners)];
    if (distinctOwners.length < 2) return distinctOwners[0];
    const members = distinctOwners.filter(({ depth, ackInput }) => ackInput ?? depth < MAX_MERGE_DEPTH);
    const merged = new TokenOwner(members);
    let deepestAcked: TokenOwner | undefined;
    for (const member of members) {
      merged.depth = Math.max(merged.depth, member.depth + 1);
      if (member.ackInput !== undefined && member.depth > (deepestAcked?.depth ?? -1)) deepestAcked = member;
    }
    if (deepestAcked !== undefined) merged.mergeAcks(deepestAcked.ackInput!);
    return members.length > 0 ? merged : undefined;
  }

  addStoredWork(work: OwnedWork): void {
    (this.storedWork ??= new Set()).add(work);
  }

  addHold(): void {
    if (this.holdCount++ > 0 || this.members.length === 0) return;
    this.visitMembers((member) => member.holdCount++ === 0);
  }

  removeHold(): void {
    if (!this.decrementHoldCount() || this.members.length === 0) return;
    this.visitMembers((member) => member.decrementHoldCount());
  }

  /** This owner and its members at any depth, each once. */
  flatten(): Set<TokenOwner> {
    const owners = new Set<TokenOwner>([this]);
    this.visitMembers((member) => owners.size < owners.add(member).size);
    return owners;
  }

  private decrementHoldCount(): boolean {
    if (--this.holdCount > 0) return false;
    this.onReleased?.();
    return true;
  }

  private mergeAcks(ackInput: Input): void {
    this.ackInput = this.coveredBy = ackInput;
    this.visitMembers((member) => {
      if (member.coveredBy === ackInput || member === ackInput) return false;
      member.coveredBy = ackInput;
      if (member.ackInput === member)
        ackInput.call.environment.taskGroup.merge?.(member.ackInput.call.environment.taskGroup);
      return true;
    });
  }

  /** `visit` returns whether to descend. The walk is iterative, because acknowledged owners have no depth limit. */
  private visitMembers(visit: (member: TokenOwner) => boolean): void {
    const stack: TokenOwner[] = [this];
    for (let owner = stack.pop(); owner !== undefined; owner = stack.pop()) {
      for (const member of owner.members) if (visit(member) && member.members.length > 0) stack.push(member);
    }
  }
}
