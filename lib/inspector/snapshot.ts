import type { Stats } from '../flow/monitor-events.ts';

/** The recorded data. Times are milliseconds since the first event. */
export interface Snapshot {
  readonly durationMs: number;
  /** The duration of one element of `NodeSummary.waitingOverTime`. */
  readonly bucketMs: number;
  /** In the order of their first event. */
  readonly nodes: readonly NodeSummary[];
  /** The last `maxRuns` ended runs, followed by the active runs. */
  readonly runs: readonly RunSpan[];
  /** The number of earlier runs, which appear only in the totals. */
  readonly runsLeftOut: number;
  /** The most recent closed invocations, followed by the open ones. */
  readonly invocations: readonly InvocationSpan[];
  readonly errors: readonly ErrorGroup[];
  /** The flows of a graph that carried at least one token. */
  readonly flows: readonly FlowCount[];
}

/** The totals of all nodes with one name. */
export interface NodeTotals extends Stats {
  readonly name: string;
  readonly retries: number;
  readonly invocations: number;
  readonly peakWaiting: number;
  readonly peakRunning: number;
  /** The number of runs with a recorded start and end, which `busyMs` and `longestMs` cover. */
  readonly timedRuns: number;
  readonly busyMs: number;
  readonly longestMs: number;
  /** In a graph: the number of firings, and of tokens dropped at the node. */
  readonly firings: number;
  readonly stranded: number;
}

export interface NodeSummary extends NodeTotals {
  /** The maximum queue length per `bucketMs`. */
  readonly waitingOverTime: readonly number[];
}

export interface RunSpan {
  readonly node: string;
  /** No two runs of a node have the same slot at the same time. */
  readonly slot: number;
  readonly start: number;
  readonly end: number;
  readonly status: 'completed' | 'failed' | 'dropped' | 'running';
  readonly arrival: number;
  readonly partition: number;
  readonly attempts: number;
  /** The error message, if it failed. */
  readonly error: string | undefined;
}

export interface InvocationSpan {
  readonly node: string;
  readonly invocation: number;
  readonly start: number;
  readonly end: number;
  readonly isOpen: boolean;
  readonly runs: number;
  readonly failed: number;
}

/** The errors of one node with the same message and effect. */
export interface ErrorGroup {
  readonly node: string;
  readonly message: string;
  /** `retried` errors were followed by another attempt. `refused` work never started. */
  readonly effect: 'failed' | 'retried' | 'refused';
  readonly count: number;
  readonly first: number;
  readonly last: number;
  /** The stack of the first error. */
  readonly stack: string | undefined;
}

export interface FlowCount {
  readonly from: string;
  readonly to: string;
  /** The name of the token type. Undefined for a control flow. */
  readonly token: string | undefined;
  readonly count: number;
}
