import { Call, type CallObserver } from '../../core/call.ts';
import type { NodeInstance } from '../../core/definition.ts';
import { snapshotMeta } from '../../core/meta.ts';
import { COMPLETED, createDroppedOutcome, createFailedOutcome, type Outcome } from '../../core/outcome.ts';
import { Arrival, type ArrivalOwner } from '../../nodes/expansion/arrival.ts';
import type { ExpansionInstance } from '../../nodes/expansion/expansion-instance.ts';
import { NO_COMMON } from '../../nodes/selection.ts';
import type { OutputTracker } from '../ack/output-tracker.ts';
import type { RecordNamespace } from '../record-namespace.ts';
import { ReplayBuffer } from '../replay-buffer.ts';
import type { CheckpointSession } from '../session.ts';
import { ArrivalDigest } from './arrival-digest.ts';
import { ArrivalVerifier, endArrival } from './arrival-verifier.ts';
import { ExpansionCheckpoint, type IncomingArrival } from './expansion-checkpoint.ts';
import type { InputRecord } from './records.ts';
import { StoredPartition } from './stored-partition.ts';

/** Creates the observer of a restored arrival. Its `environment` must be a copy, because the caller modifies it. */
export type CreateRestoredObserver = (input: unknown, arrivalIndex: number) => CallObserver;

/** Wraps a `parallel` or `iterative`, and buffers its arrivals until the checkpoint is open and verified. */
export class CheckpointedExpansion implements NodeInstance, ArrivalOwner {
  private readonly buffer: ReplayBuffer<IncomingArrival>;
  /** A cancelled arrival keeps its index in the source, so it is recorded first and aborted afterwards. */
  private readonly cancellationReasons = new Map<Arrival, unknown>();
  private checkpoint: ExpansionCheckpoint | undefined = undefined;
  private verifier: ArrivalVerifier | undefined = undefined;
  private nextReplayIndex = 0;

  constructor(
    private readonly expansion: ExpansionInstance,
    private readonly session: CheckpointSession,
    /** False for a graph's container, whose arrivals are never replayed. */
    private readonly isRoot: boolean,
  ) {
    this.buffer = new ReplayBuffer(session, {
      onReplayed: () => {
        this.verifier = undefined;
        this.checkpoint!.tracker?.replay();
      },
      submit: (incoming) => {
        this.checkpoint?.add(incoming);
        this.forwardCancellation(incoming.arrival);
      },
      onStopped: (buffered, reason) => {
        const arrivals = [...(this.verifier?.verified ?? []), ...buffered];
        this.verifier = undefined;
        for (const { arrival } of arrivals) endArrival(arrival, createDroppedOutcome(reason));
      },
    });
  }

  /** Whether no work is stored. */
  get isEmpty(): boolean {
    return this.isVerified && this.checkpoint?.isFinished === true;
  }

  get isEmittingLastAggregate(): boolean {
    return this.buffer.size === 0 && this.isVerified && this.checkpoint!.isEmittingLastAggregate;
  }

  private get isVerified(): boolean {
    return this.verifier?.isComplete !== false;
  }

  submit(call: Call): void {
    const arrival = this.createArrival(call);
    const { environment } = call.observer;
    if (this.isRoot && this.session.isReplayed(environment)) {
      const digest = new ArrivalDigest(this.session, arrival, false);
      return this.enqueue({ arrival, digest, position: this.nextReplayIndex++ });
    }
    const incoming = this.encodeArrival(arrival);
    if (incoming === undefined) return;
    const sender = environment.checkpointedTask;
    if (!(sender instanceof StoredPartition) || sender.owner.checkpoint !== this.checkpoint)
      return this.enqueue(incoming);
    // Otherwise each self-send would retain its sender, and a crawl would retain its whole chain.
    environment.checkpointedTask = undefined;
    if (sender.registerSend(call.input)) this.checkpoint.add(incoming);
    else endArrival(arrival, COMPLETED);
  }

  /** Resumes the work in `root`. Returns the calls of the restored arrivals. */
  resume(root: RecordNamespace, createObserver: CreateRestoredObserver, tracker?: OutputTracker): Call[] {
    const checkpoint = (this.checkpoint = new ExpansionCheckpoint(this.expansion, root, tracker));
    const verifier = (this.verifier = new ArrivalVerifier(checkpoint, (arrival) =>
      this.forwardCancellation(arrival),
    ));
    const restored = verifier.storedIndexes.map((arrivalIndex) => {
      const record = checkpoint.inputs.consumeRestored(String(arrivalIndex)) as InputRecord;
      const { input, meta, parent, tokens } = record;
      const observer = createObserver(input, arrivalIndex);
      observer.environment.meta = snapshotMeta(meta);
      observer.environment.parent = parent;
      const arrival = this.createArrival(new Call(input, observer), tokens);
      arrival.call.arrivalIndex = arrivalIndex;
      return { arrival, digest: new ArrivalDigest(this.session, arrival, true), position: null };
    });
    this.buffer.open(verifier, restored);
    return restored.map(({ arrival }) => arrival.call);
  }

  /** Call when the flow's source has ended. */
  advance(): void {
    this.buffer.advance();
  }

  cancel(arrival: Arrival, outcome: Outcome): void {
    this.cancellationReasons.set(arrival, outcome.error);
  }

  onSourceProgress(arrival: Arrival, failure: Outcome | undefined): void {
    if (failure !== undefined) arrival.outcome = failure;
    this.advance();
  }

  private createArrival(call: Call, tokens?: readonly unknown[]): Arrival {
    const arrival = new Arrival(this.expansion, call, tokens && { tokens, common: NO_COMMON });
    arrival.owner = this;
    return arrival;
  }

  /** Fails `arrival` without storing it if selection or encoding throws, because a restart would repeat the error. */
  private encodeArrival(arrival: Arrival): IncomingArrival | undefined {
    try {
      if (!arrival.outcome.ok) throw arrival.outcome.error;
      const input = this.session.encodeValue(createInputRecord(arrival), 'an arrival');
      return { arrival, digest: new ArrivalDigest(this.session, arrival, true), input, position: null };
    } catch (error) {
      endArrival(arrival, createFailedOutcome(error));
      return undefined;
    }
  }

  private enqueue(incoming: IncomingArrival): void {
    const { abortState } = this.session.flow;
    if (abortState !== undefined) endArrival(incoming.arrival, createDroppedOutcome(abortState.reason));
    else this.buffer.add(incoming);
  }

  private forwardCancellation(arrival: Arrival): void {
    const reason = this.cancellationReasons.get(arrival);
    if (this.cancellationReasons.delete(arrival)) arrival.abort(reason);
  }
}

/** Creates the record of an arrival that will not be replayed. */
function createInputRecord({ call, meta, chunks, common }: Arrival): InputRecord {
  const { input, environment } = call;
  const record: InputRecord = { input, meta };
  const { tokens } = chunks;
  if (environment.parent !== undefined) record.parent = environment.parent;
  // A `select` other than `ofType` may return different tokens after a restart, such as a directory listing.
  if (tokens !== undefined && common === NO_COMMON && !isSameList(tokens, input)) record.tokens = tokens;
  return record;
}

function isSameList(tokens: readonly unknown[], input: unknown): boolean {
  if (!Array.isArray(input) || input.length !== tokens.length) return false;
  return tokens.every((token, index) => token === input[index]);
}
