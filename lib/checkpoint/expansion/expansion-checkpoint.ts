import type { Arrival } from '../../nodes/expansion/arrival.ts';
import type { ExpansionInstance } from '../../nodes/expansion/expansion-instance.ts';
import { Queue } from '../../util/queue.ts';
import type { OutputTracker } from '../ack/output-tracker.ts';
import type { EncodedValue, RecordNamespace } from '../record-namespace.ts';
import type { CheckpointSession } from '../session.ts';
import type { ArrivalDigest } from './arrival-digest.ts';
import { HEAD, type ArrivalRecord, type Head } from './records.ts';
import { StoredArrival } from './stored-arrival.ts';

/**
 * The number of queued replayed arrivals that get a record, so that a resumed invocation stays open for them.
 * Recording all of them would make the checkpoint as large as the input.
 */
const LOOKAHEAD = 32;

/** A new arrival has `input`, a replayed one has `position`, and a restored one has neither. */
export interface IncomingArrival {
  readonly arrival: Arrival;
  readonly digest: ArrivalDigest;
  readonly input?: EncodedValue;
  readonly position: number | null;
}

/** The stored state of one `parallel` or `iterative`: its counters, and the arrivals that have not finished. */
export class ExpansionCheckpoint {
  readonly session: CheckpointSession;
  readonly head: Head;
  readonly arrivals: RecordNamespace;
  readonly inputs: RecordNamespace;
  readonly open: RecordNamespace;
  /** The arrivals that prevent the job from finishing: queued, running, failed, or with a failed output. */
  readonly unfinished = new Set<StoredArrival>();
  /** Also counts the arrivals that stay stored only for an unacknowledged output. */
  private storedCount = 0;
  private readonly unrecorded = new Queue<StoredArrival>();
  private readonly getHeadSnapshot = this.createSnapshot.bind(this);
  private nextArrivalIndex: number;
  private lookaheadLimit: number;
  /** The write that stores the checkpoint's id, which is the prefix of every run's id. */
  private identitySequence: number | undefined = undefined;

  constructor(
    readonly expansion: ExpansionInstance,
    readonly root: RecordNamespace,
    /** Absent for a container of a graph, whose outputs stay inside the checkpoint. */
    readonly tracker: OutputTracker | undefined,
  ) {
    this.session = root.session;
    this.arrivals = root.getChild('arrivals');
    this.inputs = root.getChild('inputs');
    this.open = root.getChild('open');
    const emptyHead: Head = { arrivals: 0, invocations: 0, replayed: 0, finished: 0 };
    this.head = (root.consumeRestored(HEAD) as Head | undefined) ?? emptyHead;
    this.nextArrivalIndex = this.head.arrivals;
    this.lookaheadLimit = this.nextArrivalIndex + LOOKAHEAD;
    expansion.invocationCount = this.head.invocations;
  }

  get isFinished(): boolean {
    return this.unfinished.size === 0 && this.tracker?.retained.isSettled() !== false;
  }

  /** Whether the output that is being emitted is the job's last aggregate, and no other work is stored. */
  get isEmittingLastAggregate(): boolean {
    const outputs = this.tracker?.getFinalOutputs();
    if (outputs === undefined || outputs.kind === 'streamed') return false;
    if (outputs.kind === 'restored')
      return this.unfinished.size === 0 && this.expansion.config.output === 'aggregate';
    if (this.open.listChildren().length > 0) return false;
    const { invocation } = outputs.work as StoredArrival;
    return this.unfinished
      .values()
      .every((other) => other.invocation === invocation && other.arrival.outcome.ok);
  }

  register(stored: StoredArrival): void {
    this.storedCount++;
    this.unfinished.add(stored);
  }

  /** Enqueues an arrival that has no record. */
  add({ arrival, digest, input, position }: IncomingArrival): void {
    const index = (arrival.call.arrivalIndex = this.nextArrivalIndex++);
    const { taskGroup, id: inheritedId } = arrival.call.environment;
    const id = inheritedId ?? `${this.session.id}-${position ?? `n${index}`}`;
    const record: ArrivalRecord = {
      id,
      position,
      invocation: null,
      firstIndex: 0,
      started: 0,
      digest: 0,
      state: 'open',
    };
    const stored = new StoredArrival(this, arrival, record, digest, false);
    this.register(stored);
    this.unrecorded.push(stored);
    if (input !== undefined) this.inputs.set(stored.name, input);
    this.persistRecordsUpTo(input === undefined ? this.lookaheadLimit : index);
    const { writeSequence } = this.session.writer;
    stored.writeSequence = input === undefined ? (this.identitySequence ??= writeSequence) : writeSequence;
    if (taskGroup.acknowledgeEarly !== undefined)
      this.session.writer.onPersisted(() => taskGroup.acknowledgeEarly?.());
    this.expansion.enqueueArrival(arrival);
  }

  /** Enqueues a verified arrival. It starts after the next write, so the rest of its invocation can join first. */
  resume(stored: StoredArrival): void {
    stored.persistRecord();
    stored.writeSequence = this.session.writer.writeSequence;
    this.expansion.enqueueArrival(stored.arrival);
  }

  /** Records `stored`, which has made progress, the arrivals before it and the next `LOOKAHEAD`. */
  extendLookahead(stored: StoredArrival): void {
    this.lookaheadLimit = Math.max(this.lookaheadLimit, stored.arrival.call.arrivalIndex + LOOKAHEAD);
    this.persistRecordsUpTo(this.lookaheadLimit);
  }

  allocateInvocationIndex(): number {
    this.saveHead();
    return this.expansion.invocationCount++;
  }

  remove(stored: StoredArrival): void {
    const { head } = this;
    const { position, state } = stored.record;
    this.storedCount--;
    this.unfinished.delete(stored);
    if (position !== null && state !== 'gone')
      head.finished = stored.digest.addToSum(head.finished, position);
    this.saveHead();
  }

  private persistRecordsUpTo(index: number): void {
    const { head, unrecorded } = this;
    while (unrecorded.size > 0 && unrecorded.first!.arrival.call.arrivalIndex <= index) {
      const stored = unrecorded.shift()!;
      head.arrivals++;
      if (stored.record.position !== null) head.replayed++;
      stored.persistRecord();
      this.saveHead();
    }
  }

  private saveHead(): void {
    if (this.storedCount === 0 && this.head.replayed === 0) this.root.delete(HEAD);
    else this.root.setLazy(HEAD, this.getHeadSnapshot);
  }

  private createSnapshot(): Head {
    return { ...this.head, invocations: this.expansion.invocationCount };
  }
}
