import { asyncScheduler } from 'rxjs';
import { MonotonicTimer } from '../../../util/monotonic-timer.ts';
import type { GraphEvent } from '../../tokens.ts';
import type { InputFailure } from '../input-failure.ts';
import { Input } from '../input.ts';
import { LineageFlag, type Lineage } from '../lineage.ts';
import type { NodeState } from '../node-state.ts';
import { PathHash } from '../path-hash.ts';
import { Task, TaskState } from '../task.ts';
import type { Tokens } from '../token-list.ts';
import { TokenOwner } from '../token-owner.ts';
import { traceEvent, traceStrandedTokens } from '../trace.ts';
import { FiringTask } from './firing-task.ts';

/** An armed `acceptEvent` or `timeEvent` node. */
export class EventSubscription extends Task {
  private timer: MonotonicTimer | undefined = undefined;
  /** When the timer fires, on its monotonic clock. */
  private dueTime = NaN;

  constructor(
    nodeState: NodeState,
    lineage: Lineage,
    tokens: Tokens,
    /** For a restored timer, the wall time at which it fires. */
    private readonly storedDueAt = NaN,
  ) {
    super(nodeState, lineage, tokens, 0);
  }

  onEvent(event: GraphEvent, input: Input): void {
    const { pathHash } = input.lineage;
    const mergedHash = this.node.isPersistent ? pathHash : PathHash.merge(this.lineage.pathHash, pathHash);
    const lineage = this.lineage
      .withInput(input, input.lineage)
      .withOwner(this.selectOwner(input), mergedHash);
    this.fire(this.tokens.length > 0 ? lineage.withFlag(LineageFlag.Shared) : lineage, event);
  }

  /** A persistent subscription belongs to its scope, and not to the input that opened that scope. */
  override cancelForInput(input: Input, reason: unknown): void {
    if (!this.node.isPersistent) super.cancelForInput(input, reason);
  }

  override suspend(failure: InputFailure): void {
    if (!this.node.isPersistent || this.frame.interruption === 'suspended') super.suspend(failure);
  }

  protected start(): void {
    const { model, name, definition } = this.node;
    if (model.kind === 'timeEvent') {
      this.timer = new MonotonicTimer(() => this.onTimer(model.delayMs), definition.scheduler);
      const remainingMs = Number.isNaN(this.storedDueAt)
        ? model.delayMs
        : this.storedDueAt - this.getWallTime();
      this.dueTime = this.timer.now() + remainingMs;
    }
    this.arm();
    this.releaseLineage();
    traceEvent(this.execution, { type: 'armed', node: name });
  }

  protected abort(): void {
    const { node, tokens, lineage, execution } = this;
    if (tokens.length > 0 && this.failure === undefined) {
      traceStrandedTokens(execution, node, tokens);
      this.frame.reportStranded([{ node, tokens, lineage }]);
    }
    this.disarm(lineage.withInput(execution.rootInput, lineage));
  }

  /** The owner of the tokens of the firing for `event`. */
  private selectOwner(event: Input): TokenOwner {
    const { owner } = this.lineage;
    if (this.node.isPersistent || owner.isStartInput) return event;
    // A checkpoint upstream would have to emit both again to bring the instance back to this state.
    if ((owner.ackInput ?? event.ackInput) !== undefined) return TokenOwner.merge([owner, event])!;
    return this.tokens.length === 0 && owner instanceof Input && owner.isEvent ? event : owner;
  }

  private getWallTime(): number {
    return (this.node.definition.scheduler ?? asyncScheduler).now();
  }

  private arm(): void {
    const { timer } = this;
    if (this.frame.checkpoint !== undefined) {
      const dueAt = timer === undefined ? NaN : Math.round(this.getWallTime() + this.dueTime - timer.now());
      // A new record name, because the order of the records is the order of arming.
      this.deleteRecord();
      this.record = undefined;
      this.saveRecord({ kind: 'wait', dueAt });
    }
    this.execution.events.add(this);
    timer?.armAt(this.dueTime);
  }

  private disarm(lineage: Lineage): void {
    this.timer?.disarm();
    this.execution.events.remove(this);
    this.retainLineage(lineage);
    this.state = TaskState.Cancelled;
    traceEvent(this.execution, { type: 'disarmed', node: this.node.name });
    this.finish();
  }

  private onTimer(delayMs: number): void {
    const { stepQueue, rootInput } = this.execution;
    const now = this.timer!.now();
    if (now < this.dueTime) return this.timer!.armAt(this.dueTime);
    // Schedule at a fixed rate. If that time has passed, schedule from `now`.
    this.dueTime = this.dueTime + delayMs > now ? this.dueTime + delayMs : now + delayMs;
    let lineage = this.lineage.withInput(rootInput, this.lineage);
    // Each firing of a persistent timer is new work, and would otherwise have the same path hash.
    if (this.node.isPersistent)
      lineage = lineage.withOwner(lineage.owner, undefined).withoutFlag(LineageFlag.Resumed);
    stepQueue.runToCompletion(() => this.fire(lineage, undefined));
  }

  private fire(lineage: Lineage, event: GraphEvent | undefined): void {
    new FiringTask(this.nodeState, lineage, this.tokens).enqueue(event);
    if (this.isCancelled) return;
    if (!this.node.isPersistent) return this.disarm(lineage);
    this.execution.events.remove(this);
    this.arm();
  }
}
