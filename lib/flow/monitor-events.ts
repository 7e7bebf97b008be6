import type { GraphTraceEvent } from '../core/instrumentation.ts';
import type { Provenance } from '../core/provenance.ts';

/** Counts of records in a fork, and of chunks in `parallel` and `iterative`. */
export interface Stats {
  readonly waiting: number;
  readonly running: number;
  readonly completed: number;
  /** Failed, whether or not a handler received the error. */
  readonly failed: number;
  readonly dropped: number;
}

interface EventBase {
  /** The node's name. */
  readonly node: string;
  /** Distinguishes the flows that run this node, and nodes of the same name. */
  readonly instance: string;
  /** The time on the node's scheduler. Without one, milliseconds since 1970, with fractions, monotonic. */
  readonly at: number;
}

/** Concerns `count` records or chunks of one arrival that have not started. */
interface QueueEventBase extends EventBase {
  readonly arrival: number;
  readonly count: number;
}

interface RunEventBase extends EventBase {
  readonly provenance: Provenance;
}

export type MonitorEvent =
  | (QueueEventBase & { readonly type: 'queued' })
  | (QueueEventBase & { readonly type: 'refused' | 'withdrawn'; readonly error: unknown })
  | (RunEventBase & { readonly type: 'started'; readonly slot: number })
  | (RunEventBase & { readonly type: 'completed' })
  | (RunEventBase & { readonly type: 'retried' | 'failed' | 'dropped'; readonly error: unknown })
  | (EventBase & { readonly type: 'opened' | 'closed'; readonly invocation: number })
  | (EventBase & GraphTraceEvent);
