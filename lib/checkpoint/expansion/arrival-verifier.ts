import { COMPLETED, createFailedOutcome, type Outcome } from '../../core/outcome.ts';
import type { Arrival } from '../../nodes/expansion/arrival.ts';
import { createInputChangedError } from '../errors.ts';
import type { ReplayVerifier } from '../replay-buffer.ts';
import type { IncomingArrival, ExpansionCheckpoint } from './expansion-checkpoint.ts';
import type { ArrivalRecord, Head } from './records.ts';
import { ResumedChunkReader, type IndexedChunk } from './resumed-chunk-reader.ts';
import { StoredArrival } from './stored-arrival.ts';
import { StoredInvocation } from './stored-invocation.ts';

/** A recorded arrival whose chunks are being read up to `record.started`. */
interface ReplayedArrival extends IncomingArrival {
  /** `undefined` if the arrival finished before the restart. */
  readonly record: ArrivalRecord | undefined;
  readonly openPartitions: ReadonlySet<number>;
  readonly unfinishedChunks: IndexedChunk[];
}

/** Compares arrivals with their records after a restart, and resumes them once all of them match. */
export class ArrivalVerifier implements ReplayVerifier<IncomingArrival> {
  /** The indexes of the unfinished arrivals whose input is stored. */
  readonly storedIndexes: number[] = [];
  private readonly records = new Map<number, ArrivalRecord>();
  private readonly indexesByPosition = new Map<number, number>();
  private readonly invocations = new Map<number, StoredInvocation>();
  /** The number of unverified arrivals, by invocation index. */
  private readonly missingCounts = new Map<number | null, number>();
  /** A copy, because resumed arrivals change the checkpoint's. */
  private readonly head: Head;
  /** The verified arrivals that have not been resumed. */
  verified: StoredArrival[] = [];
  private current: ReplayedArrival | undefined = undefined;
  private verifiedCount = 0;
  private finishedDigest = 0;

  constructor(
    private readonly checkpoint: ExpansionCheckpoint,
    private readonly onResumed: (arrival: Arrival) => void,
  ) {
    this.head = { ...checkpoint.head };
    for (const [name, record] of checkpoint.arrivals.consumeAll<ArrivalRecord>()) {
      const index = Number(name);
      this.records.set(index, record);
      this.missingCounts.set(record.invocation, (this.missingCounts.get(record.invocation) ?? 0) + 1);
      if (record.position === null) this.storedIndexes.push(index);
      else this.indexesByPosition.set(record.position, index);
    }
  }

  get isComplete(): boolean {
    return this.verifiedCount === this.head.replayed + this.storedIndexes.length;
  }

  verify(incoming: IncomingArrival): boolean {
    if (incoming.input !== undefined) return true;
    const replayed = (this.current ??= this.matchRecord(incoming));
    // Reading the chunks runs user code, which can abort the flow.
    if (!this.readStartedChunks(replayed) || this.checkpoint.session.flow.abortState !== undefined)
      return false;
    this.compareDigests(replayed);
    return true;
  }

  onVerified(incoming: IncomingArrival): void {
    const { current, checkpoint } = this;
    if (current === undefined) return checkpoint.add(incoming);
    const { arrival, record } = current;
    const { owner } = arrival;
    const hasWork = record !== undefined && record.state !== 'gone';
    this.current = undefined;
    if (hasWork) this.restoreArrival(current, record);
    const last = this.verified.at(-1);
    if (this.isComplete || (last !== undefined && this.canResumeEarly(last))) this.resumeVerified();
    if (!hasWork) endArrival(arrival, COMPLETED);
    else if (arrival.owner === owner) arrival.call.accept();
  }

  describeProgress(): string {
    return `${this.verifiedCount - this.storedIndexes.length} of the ${this.head.replayed} recorded arrivals`;
  }

  private matchRecord(incoming: IncomingArrival): ReplayedArrival {
    const { call } = incoming.arrival;
    const index =
      incoming.position === null ? call.arrivalIndex : this.indexesByPosition.get(incoming.position);
    const record = index === undefined ? undefined : this.records.get(index);
    const openPartitions =
      record === undefined ? [] : this.checkpoint.open.getChild(String(index)).listNames();
    call.arrivalIndex = index ?? 0;
    return { ...incoming, record, openPartitions: new Set(openPartitions.map(Number)), unfinishedChunks: [] };
  }

  /** Reads the chunks that started before the restart. Returns false if the next one is not available yet. */
  private readStartedChunks(replayed: ReplayedArrival): boolean {
    const { arrival, digest, record, openPartitions, unfinishedChunks } = replayed;
    const { chunks } = arrival;
    const endPosition =
      record === undefined ? (digest.isLazy ? Infinity : 0) : record.state === 'gone' ? 0 : record.started;
    while (chunks.position < endPosition) {
      chunks.request();
      if (chunks.availableCount === 0) return chunks.isComplete;
      const { position } = chunks;
      const chunk = chunks.take();
      digest.add(chunk);
      if (openPartitions.has(position)) unfinishedChunks.push({ position, chunk });
    }
    return true;
  }

  /** Throws if the replayed source has changed. */
  private compareDigests(replayed: ReplayedArrival): void {
    const { arrival, digest, record, position } = replayed;
    if (record === undefined) {
      this.finishedDigest = digest.addToSum(this.finishedDigest, position!);
      if (!arrival.outcome.ok && digest.isLazy) throw arrival.outcome.error;
    } else if (
      record.state !== 'gone' &&
      (digest.value !== record.digest || arrival.chunks.position < record.started)
    ) {
      this.rejectArrival(replayed, `arrival ${arrival.call.arrivalIndex}`);
    }
    if (position === this.head.replayed - 1 && this.finishedDigest !== this.head.finished)
      this.rejectArrival(replayed, 'a finished arrival');
    this.verifiedCount++;
  }

  private resumeVerified(): void {
    // The replay retains the flow, which could otherwise end with the last arrival's call.
    this.checkpoint.tracker?.replay();
    const arrivals = this.verified.sort((a, b) => a.arrival.call.arrivalIndex - b.arrival.call.arrivalIndex);
    this.verified = [];
    for (const stored of arrivals) this.checkpoint.resume(stored);
    for (const { arrival } of arrivals) this.onResumed(arrival);
  }

  // A sender may await this reply before it sends the next input. Only an aggregate needs its other arrivals.
  private canResumeEarly({ arrival, invocation }: StoredArrival): boolean {
    const isShared = invocation !== undefined && this.checkpoint.expansion.config.output === 'aggregate';
    const isIncomplete = isShared && this.missingCounts.get(invocation.number)! > 0;
    return arrival.call.environment.sender?.isWaiting === true && !isIncomplete;
  }

  private restoreArrival(replayed: ReplayedArrival, record: ArrivalRecord): void {
    const { arrival, digest, unfinishedChunks } = replayed;
    const { checkpoint, missingCounts } = this;
    const { state, started, firstIndex, invocation } = record;
    const stored = new StoredArrival(checkpoint, arrival, record, digest, true);
    if (state === 'truncated') arrival.chunks.close();
    arrival.restore(new ResumedChunkReader(unfinishedChunks.reverse(), arrival.chunks), started, firstIndex);
    if (invocation !== null) {
      const memberCount = missingCounts.get(invocation)!;
      const restore = (): StoredInvocation => new StoredInvocation(checkpoint.root, invocation, memberCount);
      stored.invocation = this.invocations.getOrInsertComputed(invocation, restore);
      missingCounts.set(invocation, memberCount - 1);
    }
    checkpoint.register(stored);
    this.verified.push(stored);
  }

  /** Throws for a replayed arrival. A stored arrival cannot be sent again, so only its own call fails. */
  private rejectArrival(replayed: ReplayedArrival, label: string): void {
    const { arrival, digest, record, position, unfinishedChunks } = replayed;
    const detail = `the tokens of ${label} do not match the stored fingerprint`;
    if (arrival.outcome.ok)
      arrival.outcome = createFailedOutcome(createInputChangedError(this.checkpoint.session.key, detail));
    if (position !== null) throw arrival.outcome.error;
    digest.value = record!.digest;
    unfinishedChunks.length = 0;
    arrival.chunks.close();
  }
}

export function endArrival(arrival: Arrival, outcome: Outcome): void {
  arrival.chunks.close();
  arrival.end(outcome);
}
