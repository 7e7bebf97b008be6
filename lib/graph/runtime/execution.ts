import type { NodeIdentity } from '../../core/definition.ts';
import type { Instrumentation } from '../../core/instrumentation.ts';
import type { Outcome } from '../../core/outcome.ts';
import type { RunFunction } from '../../core/run.ts';
import { noop } from '../../util/noop.ts';
import type { Edge, Vertex } from '../graph-index.ts';
import type { ActionLimiter } from './action-limiter.ts';
import type { GraphCheckpoint } from './checkpoint/graph-checkpoint.ts';
import type { EventRegistry } from './event-registry.ts';
import type { Input } from './input.ts';
import type { Lineage } from './lineage.ts';
import type { NodeState } from './node-state.ts';
import type { GraphPlan } from './plan.ts';
import type { StrandedTokens } from './report-error.ts';
import type { ScopeFrame } from './scope-frame.ts';
import { StepQueue, type StepQueueOwner } from './step-queue.ts';
import type { Task } from './task.ts';
import type { Tokens } from './token-list.ts';

/** What the instances of a graph in one flow share. */
export interface ExecutionHost {
  readonly plan: GraphPlan;
  readonly identity: NodeIdentity;
  executionCount: number;
  getNodeIdentity(node: Vertex): NodeIdentity;
  /** The body of an action, wrapped in its `retry` and `timeoutMs`. */
  getRunFunction(node: Vertex): RunFunction;
}

/** The task that delivers an output through guards. */
export interface PendingOutput {
  /** `source` stays unfinished until `onDelivered`, and so produces the output again after a restart. */
  blockSource(source: Task, onDelivered: () => void): void;
}

/** The state of one instance of a graph, which its scopes and tasks share. `GraphExecution` drives it. */
export abstract class Execution implements StepQueueOwner {
  abstract readonly limiter: ActionLimiter;
  abstract readonly events: EventRegistry<Task>;
  abstract readonly rootFrame: ScopeFrame;
  readonly plan: GraphPlan;
  readonly identity: NodeIdentity;
  readonly instrumentation: Instrumentation | undefined;
  readonly stepQueue: StepQueue;
  readonly values: Map<string, unknown>;
  /** Reported when the instance ends. Each entry holds its owner until then. */
  readonly strandedTokens: StrandedTokens[] = [];
  /** Drains the step queue, to check again what may start. */
  readonly wake: () => void;
  /** The number of firings that wait for a slot of their node. */
  waitingCount = 0;
  /** The number of operations that will end without further input. */
  activeCount = 0;
  cancellation: Outcome | undefined = undefined;
  protected sourceOutcome: Outcome | undefined = undefined;

  constructor(
    readonly host: ExecutionHost,
    readonly id: string,
    /** The input of the work that the instance starts by itself: initial nodes, timers and hooks. */
    readonly rootInput: Input,
    readonly checkpoint: GraphCheckpoint | undefined,
    protected readonly onEnded: (outcome: Outcome) => void,
  ) {
    this.plan = host.plan;
    this.identity = host.identity;
    this.instrumentation = host.plan.instrumentation;
    this.stepQueue = new StepQueue(this, checkpoint?.session);
    this.wake = this.stepQueue.runToCompletion.bind(this.stepQueue, noop);
    this.values = checkpoint?.values.map ?? new Map<string, unknown>();
  }

  get hasSourceFailed(): boolean {
    return this.sourceOutcome?.ok === false;
  }

  abstract onIdle(): boolean;
  abstract onCrash(error: unknown): void;
  // These create the tasks for each kind of node, so that scopes and markings depend on none of them.
  abstract fireNode(nodeState: NodeState, tokens: Tokens, lineage: Lineage): void;
  abstract startRouting(
    source: NodeState,
    tokens: Tokens,
    lineage: Lineage,
    edges: readonly Edge[],
  ): PendingOutput;
  /** Recreates the stored work of `frame`, which the caller retains. */
  abstract restoreScope(frame: ScopeFrame): void;

  /** Counts an operation in `activeCount`. The returned function ends it, and calls `onEnded` in the interpreter. */
  trackOperation(onEnded: () => void): () => void {
    this.activeCount++;
    return () =>
      this.stepQueue.runToCompletion(() => {
        this.activeCount--;
        onEnded();
      });
  }
}
