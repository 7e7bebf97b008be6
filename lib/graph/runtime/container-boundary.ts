import type { Outcome } from '../../core/outcome.ts';
import type { Edge } from '../graph-index.ts';
import type { ErrorInfo } from './context.ts';
import { enterScopes } from './delivery.ts';
import type { Deposit, DepositContainer } from './deposit.ts';
import type { Input } from './input.ts';
import { LineageFlag, type CrossedBoundary, type Lineage } from './lineage.ts';
import type { ScopeFrame } from './scope-frame.ts';
import type { Task } from './task.ts';
import type { Tokens } from './token-list.ts';

/** A failure that ends every arrival of an invocation. One arrival runs the handlers, and the others await the result. */
export interface SharedFailure {
  readonly outcome: Outcome;
  /** Absent once the handlers have ended. */
  waitingCalls: Task[] | undefined;
  unhandled?: ErrorInfo;
}

/** The state of one container in the scope around it: its calls, and the crossings into and out of it. */
export class ContainerBoundary implements CrossedBoundary, DepositContainer {
  /** For a structured node that is not reentrant, the scope of its current invocation. */
  body: ScopeFrame | undefined = undefined;
  /** The arrivals that wait for `body` to end. */
  readonly deferredCalls: Task[] = [];
  /** The crossings that wait for the container to become active. */
  bufferedCrossings: Deposit[] = [];
  /** Whether the container has failed, and takes no more firings. */
  hasFailed = false;
  sharedFailure: SharedFailure | undefined = undefined;
  readonly interleavedCalls = new Set<Task>();
  /** The input of all interleaved calls since the container was last idle, if they have only one. */
  private commonInput: Input | undefined = undefined;
  private crossedWorkCount = 0;
  private onCrossedWorkEnded: (() => void) | undefined = undefined;

  constructor(readonly frame: ScopeFrame) {}

  get openBody(): ScopeFrame | undefined {
    return this.body?.isOpen ? this.body : undefined;
  }

  addInterleavedCall(call: Task): void {
    const input = this.interleavedCalls.size === 0 ? call.lineage.input : this.commonInput;
    this.commonInput = input !== undefined && call.lineage.belongsTo(input) ? input : undefined;
    this.interleavedCalls.add(call);
  }

  /** `emitter` is the lineage of the call through which an interleaved invocation emits its aggregate. */
  createAggregateLineage(emitter: Lineage): Lineage {
    const sources = Array.from(this.interleavedCalls, ({ lineage }) => lineage);
    return (emitter.input === this.commonInput ? emitter : emitter.withContributors(sources)).merge(sources);
  }

  bufferCrossing(edge: Edge, tokens: Tokens, lineage: Lineage): void {
    this.bufferedCrossings.push(this.frame.createDeposit(this, 'parked', edge, tokens, lineage));
  }

  removeDeposit(deposit: Deposit): void {
    this.bufferedCrossings = this.bufferedCrossings.filter((other) => other !== deposit);
  }

  flushCrossings(body: ScopeFrame, trigger: Lineage): void {
    const deposits = this.bufferedCrossings;
    const shared = trigger.withFlag(LineageFlag.Shared);
    this.bufferedCrossings = deposits.filter(({ edge }) => edge!.retainsTokens);
    for (const [index, deposit] of deposits.entries()) {
      const edge = deposit.edge!;
      const lineage = deposit.isOwned
        ? shared.merge([deposit.lineage])
        : shared.extendPath(edge.id).extendPath(index);
      enterScopes(body, edge, deposit.tokens, lineage)?.tryFire(lineage);
      if (!edge.retainsTokens) deposit.consume();
    }
  }

  retain(): void {
    this.crossedWorkCount++;
  }

  release(): void {
    if (--this.crossedWorkCount > 0 || this.onCrossedWorkEnded === undefined) return;
    this.frame.execution.stepQueue.enqueueCallback(this.onCrossedWorkEnded);
    this.onCrossedWorkEnded = undefined;
  }

  /** Cancels `frame` once the work that has crossed out of the container has ended. */
  fail(failedLineage: Lineage): void {
    if (this.hasFailed) return;
    this.hasFailed = true;
    const { frame } = this;
    const lineage = failedLineage.withCrossedBoundaries([]);
    frame.retain();
    lineage.retain();
    const cancelFrame = (): void => {
      frame.cancelAfterFailure(lineage);
      frame.release(lineage);
      lineage.release();
    };
    this.onCrossedWorkEnded = cancelFrame;
    this.retain();
    this.release();
  }
}
