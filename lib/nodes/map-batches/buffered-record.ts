import type { CallEnvironment } from '../../core/call-environment.ts';
import type { Call } from '../../core/call.ts';
import type { NodeIdentity } from '../../core/definition.ts';
import { NO_META, type Meta } from '../../core/meta.ts';
import type { Outcome } from '../../core/outcome.ts';
import type { OutputOrigin } from '../../core/output-origin.ts';
import type { Provenance } from '../../core/provenance.ts';
import type { Deadline } from '../../scheduling/deadline-queue.ts';
import type { AsyncContext } from '../../util/async-context.ts';
import type { QueueNode } from '../../util/queue.ts';
import type { RecordBatch } from './record-batch.ts';

/** The environment of `call`, unless that has only defaults and would have to be created. */
export function findEnvironment(call: Call): CallEnvironment | undefined {
  return call.observer.hasEnvironment === false ? undefined : call.environment;
}

/** One input of `mapBatches`, and the `nodeState` of its call. */
export class BufferedRecord implements OutputOrigin {
  meta: Readonly<Meta>;
  /** Set when it joins one, which a record whose options have failed never does. */
  batch!: RecordBatch;
  sendCount = 0;
  weight = 0;
  priority = 0;
  /** Set with `asyncContext: 'sender'`. */
  asyncContext: AsyncContext | undefined = undefined;
  deadline: Deadline<BufferedRecord> | undefined = undefined;
  /** Its node among the records whose senders wait. */
  unacceptedNode: QueueNode<BufferedRecord> | undefined = undefined;
  /** Whether it counts against the capacity of the buffer: it has been accepted, and its batch has no slot. */
  isBuffered = false;
  /** Set once its batch no longer decides how it ends: it has failed, or has been cancelled. */
  outcome: Outcome | undefined = undefined;
  /** Set if it was cancelled after its batch had started. It ends with that batch. */
  isCancelled = false;

  constructor(
    private readonly identity: NodeIdentity,
    readonly call: Call,
  ) {
    this.meta = findEnvironment(call)?.meta ?? NO_META;
    call.nodeState = this;
  }

  getProvenance(attempt = 1): Provenance {
    const { identity, call } = this;
    return {
      id: identity.getCallId(call),
      inputId: call.environment.inputId,
      node: identity.definition.name,
      invocation: 0,
      arrival: call.arrivalIndex,
      partition: 0,
      offset: 0,
      attempt,
      parent: call.environment.parent,
    };
  }
}
