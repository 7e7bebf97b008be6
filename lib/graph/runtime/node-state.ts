import type { Edge, Vertex } from '../graph-index.ts';
import { ContainerBoundary } from './container-boundary.ts';
import { deliverOutput } from './delivery.ts';
import type { Deposit } from './deposit.ts';
import type { PendingOutput } from './execution.ts';
import type { Lineage } from './lineage.ts';
import { Marking } from './marking.ts';
import type { ScopeFrame } from './scope-frame.ts';
import { FiringQueue } from './task.ts';
import { removeDuplicates, type Tokens } from './token-list.ts';
import { traceMarking } from './trace.ts';

/** One node in one scope: its marking, and the queue of its firings. */
export class NodeState extends FiringQueue {
  /** The next sequence number for its firings, handlers and routing tasks. */
  nextSequence = 0;
  private marking: Marking | undefined = undefined;
  private isMarkingDirty = false;
  private lazyRoutingQueue: FiringQueue | undefined = undefined;
  private lazyBoundary: ContainerBoundary | undefined = undefined;

  constructor(
    readonly frame: ScopeFrame,
    readonly node: Vertex,
  ) {
    // A container's operator enforces its own limit.
    const { reentrant, maxConcurrency = -1 } = node.options;
    super(!reentrant ? 1 : maxConcurrency === -1 ? Infinity : maxConcurrency);
  }

  /** Runs the guards of its outputs serially, so that the outputs stay in order. */
  get routingQueue(): FiringQueue {
    return (this.lazyRoutingQueue ??= new FiringQueue(1));
  }

  /** Only a container has one. */
  get boundary(): ContainerBoundary {
    return (this.lazyBoundary ??= new ContainerBoundary(this.frame));
  }

  allocateSequence(): number {
    this.frame.checkpoint?.saveCount(this.node, this.nextSequence + 1);
    return this.nextSequence++;
  }

  /** In a stored scope, `sequence` is stored with the work. Elsewhere it depends on timing, and a path hash does not. */
  createRunId(sequence: number, lineage?: Lineage): string {
    const pathHash = this.frame.checkpoint === undefined ? lineage?.pathHash : undefined;
    return pathHash?.createRunId(this.node.id) ?? `${this.frame.id}/${this.node.id}.${sequence}`;
  }

  addTokens(edge: Edge, tokens: Tokens, lineage: Lineage): void {
    const marking = (this.marking ??= new Marking(this.node));
    // One empty deposit is enough to complete an optional edge.
    if (tokens.length > 0 || !marking.isReady(edge))
      marking.addDeposit(this.frame.createDeposit(marking, 'offered', edge, tokens, lineage));
    this.isMarkingDirty = true;
  }

  /** Fires if `addTokens` has been called since the last attempt, and the marking allows it. */
  tryFire(trigger: Lineage): void {
    const { frame, marking } = this;
    if (!this.isMarkingDirty || !frame.isOpen) return;
    const { execution } = frame;
    this.isMarkingDirty = false;
    traceMarking(execution, this.node, marking!);
    if (!marking!.canFire || !frame.isOpen) return;
    marking!.consumeTokens(trigger, (tokens, lineage) =>
      execution.fireNode(
        this,
        execution.plan.canDuplicateTokens ? removeDuplicates(tokens) : tokens,
        lineage,
      ),
    );
  }

  /** Returns `undefined` if `output` was delivered or discarded synchronously. */
  routeOutput(
    output: Tokens,
    lineage: Lineage,
    edges: readonly Edge[] = this.node.outgoing,
  ): PendingOutput | undefined {
    const { frame } = this;
    if (!this.node.hasGuards) return void deliverOutput(frame, edges, output, undefined, lineage);
    return frame.isOpen ? frame.execution.startRouting(this, output, lineage, edges) : undefined;
  }

  listDeposits(): Deposit[] {
    return [...(this.marking?.listDeposits() ?? []), ...(this.lazyBoundary?.bufferedCrossings ?? [])];
  }
}
