import type { Call, Cancellable } from '../../core/call.ts';
import type { Meta } from '../../core/meta.ts';
import { COMPLETED, createDroppedOutcome, createFailedOutcome, type Outcome } from '../../core/outcome.ts';
import { captureAsyncContext } from '../../util/async-context.ts';
import type { IntrusiveList } from '../../util/intrusive-list.ts';
import type { QueueNode } from '../../util/queue.ts';
import { getInputMeta } from '../common-options.ts';
import { NO_COMMON, type Selection } from '../selection.ts';
import type { ArrivalCheckpoint } from './checkpoint-hooks.ts';
import { createChunkReader, type ChunkListener, type ChunkReader } from './chunk-reader.ts';
import type { ExpansionInstance } from './expansion-instance.ts';
import type { Partition } from './partition.ts';

/** What has an arrival now: the invocation queue, and then an invocation. */
export interface ArrivalOwner {
  cancel(arrival: Arrival, outcome: Outcome): void;
  /** Its source has produced a chunk, or has ended. */
  onSourceProgress?(arrival: Arrival, failure: Outcome | undefined): void;
}

/** The states advance in this order. Only a checkpoint reads a `New` arrival. */
export const enum ArrivalState {
  New,
  Enqueued,
  Cancelled,
}

/** One input of `parallel` or `iterative`, and its progress. */
export class Arrival implements Cancellable, ChunkListener {
  readonly asyncContext = captureAsyncContext();
  state = ArrivalState.New;
  chunks: ChunkReader;
  /** Its partitions, from their start until their outputs have been emitted. */
  activePartitions: IntrusiveList<Partition> | undefined = undefined;
  meta: Readonly<Meta>;
  common: readonly unknown[] = NO_COMMON;
  outcome = COMPLETED;
  /** Its started partitions are numbered from `firstIndex` among those of the invocation. */
  startedCount = 0;
  firstIndex = 0;
  /** What it still waits for: its chunks, each partition, and any hook that runs with its context. */
  pendingCount = 1;
  /** Its node in the queue that it waits in, for an invocation or for slots. */
  queueNode: QueueNode<Arrival> | undefined = undefined;
  /** Its node among the open arrivals of its invocation. */
  openNode: QueueNode<Arrival> | undefined = undefined;
  owner: ArrivalOwner | undefined = undefined;
  checkpoint: ArrivalCheckpoint | undefined = undefined;

  constructor(
    private readonly expansion: ExpansionInstance,
    readonly call: Call,
    selection?: Selection,
  ) {
    const { config } = expansion;
    this.meta = call.environment.meta;
    call.cancellable = this;
    try {
      this.meta = getInputMeta(call, config.meta);
      const { tokens, common } = selection ?? config.select(call.input);
      this.common = common;
      this.chunks = createChunkReader(tokens, config.chunkSize, this);
    } catch (error) {
      // The error is raised in arrival order, so that the arrivals before it still run.
      this.outcome = createFailedOutcome(error);
      this.chunks = createChunkReader([], 1, this);
    }
  }

  get isResumable(): boolean {
    return this.checkpoint !== undefined || this.state === ArrivalState.New;
  }

  get hasEmitted(): boolean {
    return (
      this.queueNode === undefined && this.listActivePartitions().every((partition) => partition.hasEmitted)
    );
  }

  listActivePartitions(): Partition[] {
    return this.activePartitions?.toArray() ?? [];
  }

  /** The outcome to end it with if it has not started, because the flow is ending. */
  getRejection(): Outcome | undefined {
    const { abortState, failure } = this.expansion.identity.flow;
    if (abortState !== undefined) return createDroppedOutcome(abortState.reason);
    if (failure === undefined || this.call.environment.sender !== undefined || this.checkpoint?.isInputStored)
      return undefined;
    return createDroppedOutcome(failure.error);
  }

  /** Continues from where an earlier process was. `chunks` has the unfinished chunks, and then the unstarted ones. */
  restore(chunks: ChunkReader, startedCount: number, firstIndex: number): void {
    this.chunks = chunks;
    this.startedCount = startedCount;
    this.firstIndex = firstIndex;
  }

  abort(reason: unknown): void {
    this.checkpoint?.onCancelled();
    this.owner?.cancel(this, createDroppedOutcome(reason));
  }

  onChunkReady(): void {
    if (this.state !== ArrivalState.New)
      this.expansion.settings.instrumentation?.onQueued(this.expansion.identity, this.call, 1);
    this.owner?.onSourceProgress?.(this, undefined);
  }

  onSourceEnded(failure: { readonly error: unknown } | undefined): void {
    this.owner?.onSourceProgress?.(this, failure && createFailedOutcome(failure.error));
  }

  /** Removes it from its queue, and discards the chunks that have not started. Returns whether it was queued. */
  dequeue(reason?: unknown): boolean {
    if (this.queueNode === undefined) return false;
    const { identity, settings } = this.expansion;
    const { availableCount } = this.chunks;
    this.queueNode.remove();
    this.queueNode = undefined;
    this.chunks.close();
    if (availableCount > 0)
      settings.instrumentation?.onDequeued(identity, this.call, availableCount, createDroppedOutcome(reason));
    return true;
  }

  /** Drops the references to the input. The call may stay open until the invocation ends. */
  releaseInput(): void {
    this.call.input = undefined;
    this.common = NO_COMMON;
  }

  end(outcome: Outcome, reply?: readonly unknown[]): void {
    this.expansion.identity.flow.deadlockDetector?.unwatch(this.call);
    this.checkpoint?.onEnded(outcome);
    this.call.end(outcome, reply);
  }
}
