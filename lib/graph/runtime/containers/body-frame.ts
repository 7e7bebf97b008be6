import type { AbortListener, Run } from '../../../core/run.ts';
import { appendItem } from '../../../util/intrusive-list.ts';
import type { QueueNode } from '../../../util/queue.ts';
import type { Token } from '../../tokens.ts';
import { isolateFailure } from '../checkpoint/isolate-failure.ts';
import type { CrossingKey } from '../checkpoint/records.ts';
import type { ErrorInfo } from '../context.ts';
import { Deposit, type DepositContainer } from '../deposit.ts';
import type { Lineage } from '../lineage.ts';
import { ScopeFrame } from '../scope-frame.ts';
import { appendTokens, type Tokens } from '../token-list.ts';
import type { ContainerCall } from './container-call.ts';

/** The scope of a container's body, as the work of one run of its operator. */
export class BodyFrame extends ScopeFrame implements DepositContainer {
  /** The number of arrivals that share it and have not been cancelled. */
  arrivalCount = 1;
  /** The output of a structured node, which can have several owners. */
  outputDeposits: Deposit[] = [];
  /** The output of a partition or a branch, in the order of arrival. */
  private outputs: Tokens[] | undefined = undefined;
  private retainsParent = false;
  private abortRegistration: QueueNode<AbortListener> | undefined = undefined;
  /** How many tokens this attempt has sent out. */
  private crossedCounts: Map<CrossingKey, number> | undefined = undefined;

  constructor(
    public containerCall: ContainerCall,
    private run: Run,
    private cachedId?: string,
  ) {
    const { frame, node, nodeState } = containerCall;
    super(frame.execution, node, nodeState);
    this.partitionRun = node.kind === 'structured' ? frame.partitionRun : run;
    this.transaction =
      frame.transaction ?? (frame.checkpoint && containerCall.getAttemptState(run)?.transaction);
  }

  get id(): string {
    return (this.cachedId ??= this.run.getProvenance().id);
  }

  get keepsDeposits(): boolean {
    return this.interruption === 'suspended';
  }

  listenForAbort(): void {
    this.abortRegistration = this.run.addAbortListener(this.onAborted.bind(this));
  }

  /** Continues as the work of `run`, whose arrival has joined it, and completes the previous run. */
  transferTo(containerCall: ContainerCall, run: Run): void {
    const previousRun = this.run;
    this.cachedId = this.id;
    this.arrivalCount++;
    this.abortRegistration?.remove();
    this.containerCall = containerCall;
    this.run = run;
    this.listenForAbort();
    previousRun.resolve(undefined);
  }

  addOutput(tokens: Tokens, lineage: Lineage): void {
    if (this.node.kind !== 'structured') return void (this.outputs = appendItem(this.outputs, tokens));
    if (tokens.length === 0) return;
    const record = this.checkpoint?.saveDeposit(this.node, { kind: 'gathered', tokens }, lineage);
    this.outputDeposits.push(new Deposit(this, undefined, tokens, lineage, this.checkpoint, record));
  }

  removeDeposit(deposit: Deposit): void {
    this.outputDeposits = this.outputDeposits.filter((other) => other !== deposit);
  }

  override filterUncrossedTokens(key: CrossingKey, tokens: Tokens): Tokens {
    const attemptState = this.containerCall.getAttemptState(this.run);
    if (attemptState === undefined) return tokens;
    const offset = (this.crossedCounts ??= new Map<CrossingKey, number>()).get(key) ?? 0;
    this.crossedCounts.set(key, offset + tokens.length);
    return attemptState.filterUnsentTokens(key, offset, tokens);
  }

  override stopAtFinal(lineage: Lineage): void {
    if (this.node.kind === 'iterative') this.run.owner.position.view!.final();
    super.stopAtFinal(lineage);
  }

  protected propagateFailure(errorInfo: ErrorInfo): void {
    if (this.node.kind === 'fork' || this.node.isErrorBoundary) return;
    // A stored scope has already tried to isolate the failure.
    if (this.checkpoint !== undefined || !isolateFailure(this.parent!, errorInfo, this.containerCall.lineage))
      this.parent!.recordFailure(errorInfo);
  }

  protected onEnded(lastLineage: Lineage): void {
    const { containerCall, run, node, errorInfo, outputDeposits, checkpoint } = this;
    this.abortRegistration?.remove();
    const outputs = this.outputs ?? outputDeposits.map(({ tokens }) => tokens);
    const output = outputs.length === 1 ? outputs[0]! : outputs.reduce(appendTokens, [] as Token[]);
    if (outputDeposits.length > 0 && this.isAbandoned)
      this.reportStranded(outputDeposits.map(({ tokens, lineage }) => ({ node, tokens, lineage })));
    containerCall.onBodyEnded(this, lastLineage);
    for (const deposit of outputDeposits) deposit.release();
    if (errorInfo === undefined) {
      if (!this.keepsDeposits && checkpoint?.listFailures().length === 0) checkpoint.markEnded();
      this.parent!.checkpoint?.graph.assignTokenIds(output);
      containerCall.completeRun(run, output);
    } else {
      const attemptState = containerCall.getAttemptState(run);
      if (attemptState !== undefined) attemptState.lastErrorInfo = errorInfo;
      run.meta = errorInfo.meta;
      run.fail(errorInfo.error);
    }
    if (this.retainsParent) this.parent!.release(lastLineage);
  }

  private onAborted(reason: unknown): void {
    this.execution.stepQueue.runToCompletion(() => {
      // A timeout ends the container's run at once, and the parent scope must still outlive this one.
      this.retainsParent = true;
      this.parent!.retain();
      this.stop(reason, this.containerCall.lineage);
    });
  }
}

/** Cancels the containers around `frame`, up to the activity or the nearest branch, so that none of them completes. */
export function abandonScope(frame: ScopeFrame, reason: unknown): void {
  if (!(frame instanceof BodyFrame)) return;
  if (frame.node.kind !== 'fork' && frame.parent instanceof BodyFrame)
    return abandonScope(frame.parent, reason);
  frame.interruption ??= 'abandoned';
  frame.containerCall.cancel(reason);
}
