export { createMonitor, type Monitor } from './flow/monitor.ts';
export type { MonitorEvent, Stats } from './flow/monitor-events.ts';
export { pull, type PullOptions } from './sources/pull.ts';
export { toAsyncIterable } from './flow/to-async-iterable.ts';
export type { DrainCounts, DrainOptions, SendOptions, StartOptions } from './flow/started-flow-controller.ts';
export type { InputState } from './flow/input-list.ts';
export type { InputId } from './options/input-id.ts';
export { start, type StartedFlow } from './flow/start.ts';
export { batch, type BatchOptions } from './nodes/batch/batch.ts';
export type { CommonOptions, ErrorLog } from './nodes/common-options.ts';
export { createBackoff, type BackoffOptions } from './nodes/create-backoff.ts';
export { createLimiter, type SharedLimiter as Limiter, type LimiterStats } from './nodes/create-limiter.ts';
export type { AdaptiveOptions, LimiterOptions } from './nodes/limiter-options.ts';
export type { IterativeOptions, OutputMode, ParallelOptions } from './nodes/expansion/options.ts';
export type { ForkOptions, PerKeyOptions } from './nodes/fork/fork-options.ts';
export { fork, type ForkNode } from './nodes/fork/fork.ts';
export { parseForkConfig, type ForkConfig } from './nodes/fork/parse-fork-config.ts';
export { iterative } from './nodes/iterative.ts';
export type {
  BatchContext,
  BatchRecord,
  MapBatchesOptions,
} from './nodes/map-batches/map-batches-options.ts';
export { mapBatches, type BatchOutputOf } from './nodes/map-batches/map-batches.ts';
export { chainNodes, type ChainReply } from './nodes/chain/chain-nodes.ts';
export { parallel } from './nodes/parallel.ts';
export { ofType, type Select } from './nodes/selection.ts';
export { transaction, type Database, type HandleOf } from './nodes/transaction/transaction.ts';
export { tryCatch } from './nodes/try-catch.ts';
export type { RateOptions } from './scheduling/rate-limiter.ts';
export type { LimiterRef, WeightedRateOptions } from './policies/node-limiter.ts';
export type { RetryOptions } from './policies/retry.ts';
export type { Context, NotificationListener, PartitionContext, TransactionContext } from './core/context.ts';
export type { Source } from './sources/cursor.ts';
export {
  CancelledError,
  DeadlockError,
  DefinitionError,
  FlowClosedError,
  InputError,
  QueueFullError,
  RunTimeoutError,
  SlotTimeoutError,
  TransactionAbortedError,
  UnhandledErrors,
} from './core/errors.ts';
export type { Meta } from './core/meta.ts';
export type { Branch, ErrorHandler, Node, NodeRef, OutputOf, ScopeReply, Step } from './core/node-types.ts';
export type { MonitorRef } from './core/instrumentation.ts';
export type { Provenance } from './core/provenance.ts';
