import type { OpenTransaction } from '../../core/call-environment.ts';
import type { Call } from '../../core/call.ts';
import type { Meta } from '../../core/meta.ts';
import { DEFAULT_POSITION, type Position } from '../../core/provenance.ts';
import type { Run } from '../../core/run.ts';
import type { AsyncContext } from '../../util/async-context.ts';
import type { Input } from './input.ts';
import { PathHash } from './path-hash.ts';
import { TokenOwner } from './token-owner.ts';

export const enum LineageFlag {
  /** The work is inside or after a fork branch, so a sender does not wait for it. */
  Background = 1,
  /** The work holds tokens of other inputs too, and so continues if `input` is cancelled. */
  Shared = 2,
  /** The work continues restored work, and has no sender to which its outputs could go. */
  Resumed = 4,
}

/** The boundary of a container that tokens have crossed out of. Its failure waits until it is released. */
export interface CrossedBoundary {
  readonly frame: { readonly isOpen: boolean };
  retain(): void;
  release(): void;
}

type RunEnvironment = Pick<Lineage, 'call' | 'meta' | 'asyncContext' | 'transaction'>;

const NO_BOUNDARIES: readonly CrossedBoundary[] = [];

/** What work inherits from upstream: the input that triggered it, and the partition or branch that it came through. */
export class Lineage {
  /** The owner of the work's tokens. It differs from `input` once tokens have waited for another input. */
  owner: TokenOwner;
  /** Present if the work can run again without a record of its own, and so derives its ids from its path. */
  pathHash: PathHash | undefined = undefined;
  crossedBoundaries = NO_BOUNDARIES;
  /** The inputs of an aggregate, which stay open while any copy of its lineage is retained. */
  private contributors: { readonly inputs: ReadonlySet<Input>; retainCount: number } | undefined = undefined;

  constructor(
    readonly input: Input,
    readonly call: Call,
    readonly meta: Readonly<Meta>,
    readonly asyncContext: AsyncContext,
    readonly transaction: OpenTransaction | undefined,
    readonly position: Position = DEFAULT_POSITION,
    /** A bit set of {@link LineageFlag}. */
    private readonly flags = 0,
  ) {
    this.owner = input;
  }

  get isCancelled(): boolean {
    return !this.hasFlag(LineageFlag.Shared) && this.input.cancellation !== undefined;
  }

  hasFlag(flag: LineageFlag): boolean {
    return (this.flags & flag) !== 0;
  }

  /** Whether cancelling `input` cancels this work. */
  belongsTo(input: Input): boolean {
    return this.input === input && !this.hasFlag(LineageFlag.Shared);
  }

  retain(): void {
    this.input.retain(this.hasFlag(LineageFlag.Background));
    if (this.owner !== this.input) this.owner.addHold();
    if (this.contributors !== undefined && this.contributors.retainCount++ === 0)
      for (const input of this.contributors.inputs) input.retain(false);
    for (const boundary of this.crossedBoundaries) boundary.retain();
  }

  release(): void {
    for (const boundary of this.crossedBoundaries) boundary.release();
    if (this.contributors !== undefined && --this.contributors.retainCount === 0)
      for (const input of this.contributors.inputs) input.release(false);
    if (this.owner !== this.input) this.owner.removeHold();
    this.input.release(this.hasFlag(LineageFlag.Background));
  }

  withFlag(flag: LineageFlag): Lineage {
    return this.copy(this.flags | flag);
  }

  withoutFlag(flag: LineageFlag): Lineage {
    return this.copy(this.flags & ~flag);
  }

  /** The lineage inside the partition or branch that `run` executes. */
  withRun(run: Run, isBranch: boolean, pathHash: PathHash | undefined): Lineage {
    const flags = isBranch ? this.flags | LineageFlag.Background : this.flags;
    const lineage = this.copy(flags, run, run.owner.position);
    lineage.pathHash = pathHash;
    return lineage;
  }

  withOwner(owner: TokenOwner, pathHash: PathHash | undefined): Lineage {
    if (owner === this.owner && pathHash === this.pathHash) return this;
    // The task group of a run's call awaits what that run sends to other nodes.
    const ackCall = this.position === DEFAULT_POSITION ? owner.ackInput?.lineage.call : undefined;
    const { call, meta, asyncContext, transaction } = this;
    const lineage = this.copy(this.flags, { call: ackCall ?? call, meta, asyncContext, transaction });
    lineage.owner = owner;
    lineage.pathHash = pathHash;
    return lineage;
  }

  withCrossedBoundaries(boundaries: readonly CrossedBoundary[]): Lineage {
    const lineage = this.copy(this.flags);
    lineage.crossedBoundaries = boundaries;
    return lineage;
  }

  /** The shared lineage of an aggregate. It retains every open input of `sources`. */
  withContributors(sources: readonly Lineage[]): Lineage {
    const inputs = new Set(sources.map(({ input }) => input));
    for (const earlier of new Set(sources.map(({ contributors }) => contributors)))
      earlier?.inputs.forEach((input) => inputs.add(input));
    for (const input of inputs) if (input.listener === undefined) inputs.delete(input);
    const lineage = this.withFlag(LineageFlag.Shared);
    lineage.contributors = { inputs, retainCount: 0 };
    return lineage;
  }

  /** The lineage of waiting work that `input` wakes, with the metadata and async context of `source`. */
  withInput(input: Input, { meta, asyncContext }: Lineage): Lineage {
    const { call, transaction } = input.lineage;
    const flags = input.isStartInput ? this.flags & LineageFlag.Resumed : 0;
    const lineage =
      this.position === DEFAULT_POSITION
        ? new Lineage(input, call, meta, asyncContext, transaction, DEFAULT_POSITION, flags)
        : new Lineage(input, this.call, meta, asyncContext, undefined, this.position, flags);
    return lineage.withOwner(this.owner, this.pathHash);
  }

  /** See {@link PathHash.extend}. */
  extendPath(step: number): Lineage {
    return this.pathHash === undefined ? this : this.withOwner(this.owner, this.pathHash.extend(step));
  }

  /** The lineage of work that the same input triggers, on the tokens of `sources`. */
  merge(sources: readonly Lineage[]): Lineage {
    let pathHash: PathHash | undefined;
    let hasOtherOwner = false;
    let isResumed = false;
    for (const source of sources) {
      pathHash = PathHash.merge(pathHash, source.pathHash);
      hasOtherOwner ||= source.owner !== this.owner;
      isResumed ||= source.hasFlag(LineageFlag.Resumed);
    }
    const mergedOwner = hasOtherOwner
      ? TokenOwner.merge(sources.map(({ owner }) => owner).filter(({ isStartInput }) => !isStartInput))
      : undefined;
    const merged = this.withOwner(mergedOwner ?? this.owner, pathHash ?? this.pathHash);
    return isResumed && this.input.isStartInput ? merged.withFlag(LineageFlag.Resumed) : merged;
  }

  private copy(
    flags: number,
    { call, meta, asyncContext, transaction }: RunEnvironment = this,
    position = this.position,
  ): Lineage {
    const lineage = new Lineage(this.input, call, meta, asyncContext, transaction, position, flags);
    lineage.owner = this.owner;
    lineage.pathHash = this.pathHash;
    lineage.crossedBoundaries = this.crossedBoundaries;
    lineage.contributors = this.contributors;
    return lineage;
  }
}
