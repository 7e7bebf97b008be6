import type { Run } from '../../../core/run.ts';
import type { Hooks } from '../../model.ts';
import type { StoredScope } from '../checkpoint/records.ts';
import type { ScopeCheckpoint } from '../checkpoint/scope-checkpoint.ts';
import { mergeDeposits } from '../deposit.ts';
import type { InputFailure } from '../input-failure.ts';
import type { Input } from '../input.ts';
import { LineageFlag, type Lineage } from '../lineage.ts';
import { NO_TOKENS } from '../token-list.ts';
import type { OwnedWork } from '../token-owner.ts';
import { traceStrandedTokens } from '../trace.ts';
import { BodyFrame } from './body-frame.ts';
import { ContainerCall } from './container-call.ts';

/** One arrival at a structured node. */
export class StructuredCall extends ContainerCall {
  private body: BodyFrame | undefined = undefined;
  /** The location of the records of `body`. Of the arrivals that share a body, only the latest has it. */
  private storedScope: StoredScope | undefined = undefined;
  /** The input whose cancellation cancels it. `lineage` changes when the body ends. */
  private readonly cancellingInput = this.lineage.hasFlag(LineageFlag.Shared)
    ? undefined
    : this.lineage.input;

  /** If the inputs of the arrivals do not wait, the latest arrival is enough to emit the output. */
  override get aggregationKey(): object {
    return this.node.hasLongLivedNodes ? this.nodeState : super.aggregationKey;
  }

  /** After a restart, `storedScope` is the scope that was open. It is restored synchronously. */
  enqueue(storedScope?: StoredScope): void {
    this.storedScope = storedScope;
    this.save();
    if (storedScope === undefined) this.schedule();
    else this.step();
  }

  override step(): void {
    const { body, deferredCalls } = this.nodeState.boundary;
    // The invocation would let it join, but the body is stopping, or this call has a stored scope of its own.
    const mustWait = body !== undefined && (!body.isOpen || this.storedScope !== undefined);
    if (this.node.options.interleave && mustWait) deferredCalls.push(this);
    else super.step();
  }

  override runHook(name: keyof Hooks, run: Run): void {
    if (name === 'onInitialize' && this.storedScope !== undefined) run.resolve(undefined);
    else super.runHook(name, run);
  }

  openBody(run: Run): void {
    const { nodeState, node, lineage } = this;
    const { interleave } = node.options;
    const isResumed = this.storedScope !== undefined;
    this.execution.stepQueue.runToCompletion(() => {
      const sharedBody = interleave ? (nodeState.boundary.openBody as BodyFrame | undefined) : undefined;
      const body = sharedBody === undefined ? this.createBody(run) : this.joinBody(sharedBody, run);
      this.tokens = NO_TOKENS;
      this.save();
      // Arrivals that were queued together, and stored crossings, all enter before the scope can drain.
      if (interleave || isResumed) body.retainUntilDrained(lineage);
      // From here on only the work inside retains the input, so that no sender waits for an armed event node.
      lineage.retain();
      if (node.hasLongLivedNodes) this.releaseLineage();
      body.release(lineage);
      lineage.release();
    });
  }

  override onBodyEnded(body: BodyFrame, lastLineage: Lineage): void {
    const { boundary } = this.nodeState;
    const { hasLongLivedNodes } = this.node;
    if (boundary.body === body) boundary.body = undefined;
    const trigger = hasLongLivedNodes ? lastLineage : this.lineage;
    const merged = mergeDeposits(trigger, body.outputDeposits, [this.lineage]);
    if (hasLongLivedNodes || merged !== this.lineage) this.retainLineage(merged);
    for (const call of boundary.deferredCalls.splice(0)) this.execution.stepQueue.enqueue(call);
  }

  override cancelForInput(input: Input, reason: unknown): void {
    const { body } = this;
    if (body === undefined) return super.cancelForInput(input, reason);
    if (this.cancellingInput === input && --body.arrivalCount === 0) body.containerCall.cancel(reason);
  }

  suspendScope(failure: InputFailure): void {
    const { body } = this;
    if (!body?.isOpen || body.containerCall !== this || this.isCancelled) return;
    const contents: OwnedWork[] = [...body.tasks.toArray(), ...body.listDeposits(), ...body.outputDeposits];
    const hasOtherOwner = ({ lineage: { owner } }: OwnedWork): boolean =>
      !failure.owners.has(owner) && !owner.isStartInput;
    const isShared = this.node.options.interleave && (body.arrivalCount > 1 || contents.some(hasOtherOwner));
    if (isShared && this.frame.interruption !== 'suspended') return;
    body.interruption = 'suspended';
    body.retain();
    // The tokens that have crossed in from other inputs fail with the invocation.
    for (const work of contents) if (hasOtherOwner(work)) failure.addOwners(work.lineage);
    for (const work of contents) work.suspendScope?.(failure);
    for (const work of contents) work.suspend(failure);
    super.suspend(failure);
    body.release(this.lineage);
  }

  /** A body that `suspendScope` has left open is shared, and continues for the other inputs. */
  override suspend(failure: InputFailure): void {
    const { body } = this;
    if (body === undefined || (!body.isOpen && !this.node.options.interleave)) super.suspend(failure);
  }

  override finish(): void {
    const { failure, body } = this;
    const bodyCheckpoint = this.createBodyCheckpoint();
    if (bodyCheckpoint !== undefined) {
      const bodyFailures = body?.stopLineage === undefined ? (body?.checkpoint!.listFailures() ?? []) : [];
      const clearBody = (): void => bodyCheckpoint.records.clear();
      if (failure === undefined && bodyFailures.length > 0) this.keepFailedWork(bodyFailures, clearBody);
      else this.frame.checkpoint!.addCleanup(failure, clearBody);
    }
    this.body = undefined;
    super.finish();
  }

  protected start(): void {
    this.submitInput([undefined]);
  }

  protected override abort(reason: unknown): void {
    const { body } = this;
    if (this.tokens.length > 0 && this.failure === undefined)
      traceStrandedTokens(this.execution, this.node, this.tokens);
    // The arrivals that share its body end with it.
    if (body?.containerCall === this && this.node.options.interleave && this.frame.isOpen)
      this.cancelSiblings(reason, (call) => (call as StructuredCall).body === body);
    super.abort(reason);
  }

  /** The body has completed for the other inputs. It stays stored with only the suspended work in it. */
  private keepFailedWork(failures: readonly InputFailure[], clearBody: () => void): void {
    const checkpoint = this.frame.checkpoint!;
    for (const deposit of this.body!.outputDeposits) deposit.consume();
    this.saveRecord({ kind: 'structured', tokens: NO_TOKENS, scope: this.storedScope }, failures[0]!.lineage);
    const { record } = this;
    this.record = undefined;
    for (const failure of failures) {
      checkpoint.addCleanup(failure, () => {
        if (!failures.every(({ isHandled }) => isHandled)) return;
        clearBody();
        checkpoint.deleteRecord(record);
      });
    }
  }

  private createBody(run: Run): BodyFrame {
    const { lineage, storedScope, frame } = this;
    const { boundary } = this.nodeState;
    const body = (this.body = new BodyFrame(this, run, storedScope?.id));
    this.storedScope ??= frame.checkpoint && { folder: frame.checkpoint.graph.allocateName(), id: body.id };
    body.checkpoint = this.createBodyCheckpoint();
    if (!this.node.options.reentrant) boundary.body = body;
    body.listenForAbort();
    if (storedScope !== undefined) this.execution.restoreScope(body);
    else {
      boundary.flushCrossings(body, lineage);
      body.startNodes(lineage);
      body.dispatchInput(this.tokens, lineage);
    }
    return body;
  }

  private joinBody(body: BodyFrame, run: Run): BodyFrame {
    const previous = body.containerCall as StructuredCall;
    this.body = body;
    this.storedScope = previous.storedScope;
    previous.storedScope = undefined;
    previous.deleteRecord();
    body.retain();
    body.transferTo(this, run);
    body.dispatchInput(this.tokens, this.lineage);
    return body;
  }

  private createBodyCheckpoint(): ScopeCheckpoint | undefined {
    return this.storedScope && this.frame.checkpoint?.createChild(this.storedScope.folder);
  }

  private save(): void {
    if (!this.isCancelled) this.saveRecord({ kind: 'structured', scope: this.storedScope });
  }
}
