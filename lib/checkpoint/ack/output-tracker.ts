import type { CallObserver } from '../../core/call.ts';
import type { Sink } from '../../core/sink.ts';
import { CheckpointError } from '../errors.ts';
import type { RecordNamespace } from '../record-namespace.ts';
import type { CheckpointSession } from '../session.ts';
import type { AckCounter } from './ack-counter.ts';
import { OutputAck } from './output-ack.ts';
import { createOutputIdGenerator } from './output-ids.ts';
import { RetainedOutputs, type RetainedOutput } from './retained-outputs.ts';

/** What happens to an output that no node receives. */
type UnacknowledgedPolicy = 'release' | 'retain' | 'fail';

/** The outputs that leave one checkpointed flow, and what the checkpoint keeps until they are acknowledged. */
export class OutputTracker {
  readonly session: CheckpointSession;
  readonly retained: RetainedOutputs;
  readonly policy: UnacknowledgedPolicy;
  /** The output that is being emitted on this stack, by this node or by one downstream. */
  currentAck: OutputAck | undefined = undefined;
  /** `'allReceived'`: a node has received every output so far, so the next is not encoded in advance. */
  history: 'empty' | 'allReceived' | 'someUnreceived' = 'empty';

  /** `startObserver` belongs to the call that started the flow. It has no sender in a pipe. */
  constructor(
    root: RecordNamespace,
    private readonly startObserver: CallObserver,
  ) {
    this.session = root.session;
    this.retained = new RetainedOutputs(root);
    if (this.session.settings.acknowledge === 'onEmit') this.policy = 'release';
    else if (this.session.source === 'replayed') this.policy = 'retain';
    else this.policy = startObserver.environment.sender === undefined ? 'fail' : 'release';
  }

  /** Emits the outputs that an earlier process retained. Call it once the input is known to be unchanged. */
  replay(): void {
    this.retained.replay((work, id, value) => {
      const outputs = new WorkOutputs(this, work, id, true, 'restored');
      return outputs.emitWithId(id, this.startObserver, value) || this.policy === 'release';
    });
  }

  /**
   * The outputs whose consumer is stopping the flow from inside its `next`, as `firstValueFrom` does. A live output
   * that a node has received is excluded, because its work cannot be repeated. No other restored output may be
   * unsettled.
   */
  getFinalOutputs(): WorkOutputs | undefined {
    const ack = this.currentAck;
    if (ack === undefined || (ack.isReceived && this.session.source === 'live')) return undefined;
    return this.retained.isSettled(ack.origin.kind === 'restored' ? 1 : 0) ? ack.origin : undefined;
  }
}

/** The outputs of one unit of stored work: a partition, an arrival, or one emission of a graph. */
export class WorkOutputs {
  private readonly createId: () => string;
  private uncommitted: RetainedOutput[] = [];

  constructor(
    readonly tracker: OutputTracker,
    readonly work: AckCounter,
    workId: string,
    readonly isResumed: boolean,
    readonly kind: 'streamed' | 'aggregate' | 'restored',
  ) {
    this.createId = createOutputIdGenerator(workId);
  }

  emit(sink: Sink, value: unknown): void {
    const { tracker } = this;
    const id = this.createId();
    // An operator or a subscriber may mutate `value`, so the copy to retain is encoded first.
    const copy = tracker.policy === 'retain' ? this.encodeOutput(value) : undefined;
    if (this.emitWithId(id, sink, value)) {
      if (tracker.history === 'empty') tracker.history = 'allReceived';
      return;
    }
    tracker.history = 'someUnreceived';
    if (tracker.policy !== 'retain') this.onUnacknowledgedDownstream(this.work, value);
    else if (copy === undefined) this.work.markUnacknowledged();
    else this.uncommitted.push(tracker.retained.createOutput(id, copy.value));
  }

  /** Returns whether a node received the output. */
  emitWithId(id: string, sink: Sink, value: unknown): boolean {
    const ack = new OutputAck(this, this.work, id, this.tracker.session.flow.producer);
    ack.emit(sink, value);
    return ack.isReceived;
  }

  /** Call in the same write that removes the work, so that a resume emits each output once. */
  commit(): void {
    for (const output of this.uncommitted.splice(0)) this.tracker.retained.store(output);
  }

  /** Leaves the commit to `owner`, for work that stays stored until its owner is removed. */
  transferTo(owner: WorkOutputs): void {
    owner.uncommitted = owner.uncommitted.concat(this.uncommitted.splice(0));
  }

  /** `value` was emitted for `work`, here or by a node downstream, and no node received it synchronously. */
  onUnacknowledgedDownstream(work: AckCounter, value: unknown): void {
    const { policy, session } = this.tracker;
    if (policy === 'release' || isEmptyArray(value)) return;
    work.markUnacknowledged();
    if (policy === 'fail' && session.flow.abortState === undefined)
      session.fail(createUnacknowledgedError(session.key));
  }

  /** Returns `undefined` if `value` is unstorable, or if a node is expected to receive it. */
  private encodeOutput(value: unknown): Pick<RetainedOutput, 'value'> | undefined {
    if (isEmptyArray(value)) return { value: undefined };
    if (this.tracker.history === 'allReceived') return undefined;
    try {
      return { value: this.tracker.session.encodeValue(value, 'an output') };
    } catch {
      return undefined;
    }
  }
}

function isEmptyArray(value: unknown): boolean {
  return Array.isArray(value) && value.length === 0;
}

function createUnacknowledgedError(key: string): CheckpointError {
  return new CheckpointError(
    'CHECKPOINT_UNACKNOWLEDGED',
    key,
    "an output of a 'live' checkpoint was not received by a node, so a crash would lose it. Its input stays stored. " +
      'Consume it with a node such as fork(save), after one-to-one synchronous operators only; or return nothing ' +
      "from the step; or pass acknowledge: 'onEmit' to durable() to accept that loss",
  );
}

/** `outputs` is absent inside a graph, where the output is stored as tokens. */
export function emitOutput(outputs: WorkOutputs | undefined, sink: Sink, value: unknown): void {
  if (outputs === undefined) sink.onOutput(value);
  else outputs.emit(sink, value);
}
