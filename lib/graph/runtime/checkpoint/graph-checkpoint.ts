import type { OutputTracker } from '../../../checkpoint/ack/output-tracker.ts';
import type { CheckpointWriter } from '../../../checkpoint/checkpoint-writer.ts';
import type { RecordNamespace } from '../../../checkpoint/record-namespace.ts';
import type { CheckpointSession } from '../../../checkpoint/session.ts';
import { computeFingerprint } from '../../../checkpoint/values/fingerprint.ts';
import { CancelledError } from '../../../core/errors.ts';
import { createUniqueId } from '../../../core/provenance.ts';
import { InputFailure } from '../input-failure.ts';
import type { Input } from '../input.ts';
import type { Lineage } from '../lineage.ts';
import type { GraphPlan } from '../plan.ts';
import { CONTROL_TOKENS, type StoredToken, type Tokens } from '../token-list.ts';
import { TokenOwner } from '../token-owner.ts';
import type { Head, OwnerId } from './records.ts';
import { StoredOutputs } from './stored-outputs.ts';
import { StoredValues } from './stored-values.ts';

/** The stored state of a graph's instance, apart from its scopes. */
export class GraphCheckpoint {
  readonly session: CheckpointSession;
  readonly writer: CheckpointWriter;
  readonly head: Head;
  readonly values: StoredValues;
  readonly outputs: StoredOutputs;
  /** The number of failures whose error has not reached a sender or a handler. */
  unhandledFailureCount = 0;
  private readonly restoredOwners = new Map<number, TokenOwner>();

  constructor(
    readonly records: RecordNamespace,
    private readonly plan: GraphPlan,
    tracker: OutputTracker,
  ) {
    this.session = records.session;
    this.writer = records.session.writer;
    this.head = (records.consumeRestored('head') as Head | undefined) ?? {
      sequence: 0,
      arrivals: 0,
      replayed: 0,
      digest: 0,
      stage: 'new',
      hasLineageIds: true,
    };
    this.values = new StoredValues(records);
    this.outputs = new StoredOutputs(records, tracker);
  }

  /** Whether failed work stays stored, so that the instance is not finished. */
  get hasFailedWork(): boolean {
    return this.unhandledFailureCount > 0;
  }

  createFailure(lineage: Lineage, cause: unknown): InputFailure {
    this.unhandledFailureCount++;
    const reason = new CancelledError(`${this.plan.root.name}: the input has failed`, { cause });
    return new InputFailure(lineage, reason);
  }

  getOwnerId(owner: TokenOwner): OwnerId {
    return owner.isStartInput ? null : (owner.storedId ??= Number(this.allocateName()));
  }

  /** A record without an id gets an owner of its own. */
  restoreOwner(id: OwnerId, rootInput: Input): TokenOwner {
    if (id === null) return rootInput;
    if (id === undefined) return new TokenOwner();
    return this.restoredOwners.getOrInsertComputed(id, () =>
      Object.assign(new TokenOwner(), { storedId: id }),
    );
  }

  clearIfFinished(): void {
    if (this.head.stage === 'finalized' && this.outputs.isFinished) this.records.clear();
  }

  allocateName(): string {
    this.saveHead();
    return String(this.head.sequence++);
  }

  saveHead(): void {
    this.records.setLazy('head', () => this.head);
  }

  setStage(stage: Head['stage']): void {
    this.head.stage = stage;
    this.saveHead();
  }

  /** Counts an input that is being dispatched. */
  recordInput({ lineage, fingerprint }: Input): void {
    const { head } = this;
    lineage.call.arrivalIndex = head.arrivals++;
    if (fingerprint !== undefined) {
      head.replayed++;
      head.digest = computeFingerprint(fingerprint, head.digest);
    }
    // An instance that had finalized before a restart is unfinished again.
    this.setStage('initialized');
  }

  assignTokenIds(tokens: Tokens): void {
    if (!this.plan.canDuplicateTokens) return;
    for (const token of tokens as readonly StoredToken[])
      if (token !== CONTROL_TOKENS[0]) token.id ??= createUniqueId();
  }
}
