import { findAncestor, type CallEnvironment } from '../core/call-environment.ts';
import type { Definition, NodeIdentity } from '../core/definition.ts';
import { getDeadlockDetector, type WaitListener } from './deadlock-detector.ts';
import type { Wait } from './wait-graph.ts';

/**
 * The nodes of one flow whose inputs may wait for a given node: itself, those around its calls, and those around a call
 * that is queued in any of these. The last kind is looked for only while the node is blocked.
 */
export class CallerSet implements WaitListener {
  private readonly nodes = new WeakSet<Definition>();
  private hasCallers = false;
  private isBlocked = false;

  constructor(
    private readonly identity: NodeIdentity,
    private readonly onIndirectCaller: () => void,
  ) {
    this.nodes.add(identity.definition);
  }

  has(node: Definition): boolean {
    return this.nodes.has(node);
  }

  recordCall(environment: CallEnvironment): void {
    if (environment.node === undefined || !this.addAncestors(environment)) return;
    this.hasCallers = true;
    if (this.isBlocked) this.setBlocked(true);
  }

  setBlocked(isBlocked: boolean): void {
    this.isBlocked = isBlocked;
    if (!this.hasCallers) return;
    const detector = getDeadlockDetector(this.identity.flow);
    if (isBlocked) detector.addListener(this);
    else detector.removeListener(this);
  }

  onWaitsChecked(waits: readonly Wait[]): void {
    const addWaitingNodes = ({ call, queue }: Wait): boolean =>
      this.has(queue.identity.definition) && this.addAncestors(call.environment);
    while (waits.filter(addWaitingNodes).length > 0) this.onIndirectCaller();
  }

  /** Returns whether any of them is new. */
  private addAncestors(environment: CallEnvironment): boolean {
    let hasAdded = false;
    findAncestor(environment, (node) => {
      hasAdded ||= !this.nodes.has(node);
      this.nodes.add(node);
      return false;
    });
    return hasAdded;
  }
}
