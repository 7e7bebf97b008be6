import type { QueueNode } from '../util/queue.ts';
import type { Call } from './call.ts';
import type { NodeIdentity } from './definition.ts';
import type { Flow } from './flow.ts';
import type { Outcome } from './outcome.ts';
import type { Run } from './run.ts';

export const INSTRUMENTATION: unique symbol = /* @__PURE__ */ Symbol.for('rx-activity.monitor');

/** A monitor, as an option of a node. */
export interface MonitorRef {
  readonly [INSTRUMENTATION]: unknown;
}

/** What a graph reports beside its runs. */
export type GraphTraceEvent = { readonly node: string } & (
  | {
      readonly type: 'offered';
      readonly fires: boolean;
      readonly flows: readonly {
        readonly from: string;
        readonly token: string | undefined;
        readonly count: number;
        readonly ready: boolean;
      }[];
    }
  | {
      readonly type: 'stranded';
      readonly tokens: readonly { readonly type: string; readonly value: unknown }[];
      readonly control: number;
    }
  | { readonly type: 'armed' | 'disarmed' }
  | { readonly type: 'unheard'; readonly event: string }
);

/** Receives the life cycle of records in a fork, and of chunks in the other nodes. */
export interface InstrumentationListener {
  /** `count` more units of the call wait to start. The first report of a call, even of 0, is on its sender's stack. */
  onQueued(identity: NodeIdentity, call: Call, count: number): void;
  /** `count` waiting units will never start. */
  onDequeued(identity: NodeIdentity, call: Call, count: number, outcome: Outcome): void;
  onStarted(run: Run, slot: number): void;
  onRetried(run: Run, error: unknown): void;
  onEnded(run: Run): void;
  /** `call` is the one that opened the invocation, and `failure` the reason why it closed early. */
  onInvocation(
    identity: NodeIdentity,
    type: 'opened' | 'closed',
    invocation: number,
    call?: Call,
    failure?: Outcome,
  ): void;
}

/** The runtime's side of a monitor. */
export interface Instrumentation extends InstrumentationListener {
  /** The limit from `setConcurrency`. A pause does not change it. */
  readonly concurrency: number;
  /** Whether `events$` has a subscriber. */
  readonly hasSubscribers: boolean;
  /** Whether anything observes single inputs. If not, `onValueQueued` may replace `onQueued`. */
  readonly needsCalls: boolean;
  onValueQueued(): void;
  /** The maximum number of active runs in `flow`: 0 while paused, unless `flow` is draining. */
  getLimit(flow: Flow): number;
  /** A node with this limit has been built with the monitor. */
  registerLimit(limit: number): void;
  /** Calls `listener` whenever the limit changes, until the returned node is removed. */
  addLimitListener(listener: () => void): QueueNode<() => void>;
  /** `listener` is called synchronously, before the monitor's own subscribers. Its errors are printed. */
  addListener(listener: Partial<InstrumentationListener>): void;
  /** `listener` is called by the monitor's `resetKey`, until the returned node is removed. */
  addKeyResetListener(listener: (key: unknown) => void): QueueNode<(key: unknown) => void>;
  /** `run` waits for a retry without its slot. `onStarted` is called again when it has one. */
  onSuspended(run: Run): void;
  onGraphEvent(identity: NodeIdentity, event: GraphTraceEvent): void;
}
