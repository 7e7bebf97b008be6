import type { Outcome } from '../../core/outcome.ts';
import type { Sink } from '../../core/sink.ts';
import type { CheckpointedTask } from '../../core/task-group.ts';
import type { OutputAggregator } from '../output-aggregator.ts';

export const CHECKPOINT: unique symbol = /* @__PURE__ */ Symbol.for('rx-activity.checkpoint');

/** The result of `durable()`. It carries its implementation, so a bundle without a checkpoint omits that code. */
export interface Checkpoint {
  readonly [CHECKPOINT]: unknown;
}

/** The checkpoint's listener for one arrival. As a sink, it forwards the aggregate and waits for its acknowledgement. */
export interface ArrivalCheckpoint extends Sink {
  readonly id: string;
  /** Whether the checkpoint has accepted its input. No other arrival's error may then fail or drop it. */
  readonly isInputStored: boolean;
  /** The invocation that it is a member of. Before it joins one, that which it was in before a restart. */
  readonly invocation: InvocationCheckpoint | undefined;
  /** Whether the store has caught up enough for a run to start. If not, `retry` is called when it may have. */
  canStart(retry: () => void): boolean;
  /** Returns the checkpoint of the invocation that it opens. */
  openInvocation(): InvocationCheckpoint;
  onJoined(invocation: InvocationCheckpoint): void;
  onPartitionStarted(partition: number, chunk: readonly unknown[]): PartitionCheckpoint;
  /** `ctx.final()` has dropped its remaining chunks. */
  onTruncated(): void;
  /** Its caller has cancelled it, so it must not run after a restart either. */
  onCancelled(): void;
  onEnded(outcome: Outcome): void;
}

/** As a sink, it forwards streamed output and waits for its acknowledgement. */
export interface PartitionCheckpoint extends CheckpointedTask, Sink {
  /** `outputs` are its part of the aggregate. */
  onEnded(outcome: Outcome, outputs: unknown[] | undefined): void;
}

export interface InvocationCheckpoint {
  readonly number: number;
  readonly isInitialized: boolean;
  /** No arrival may join any more. */
  readonly isSealed: boolean;
  readonly failures: number;
  /** How many of its partitions have started. */
  readonly partitions: number;
  restore(aggregate: OutputAggregator): void;
  onInitialized(): void;
  seal(): void;
}
