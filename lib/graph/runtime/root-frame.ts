import { BackpressureCounter, withEmission } from '../../core/emission.ts';
import type { Run } from '../../core/run.ts';
import type { Sink } from '../../core/sink.ts';
import type { Hooks } from '../model.ts';
import { ScopeCheckpoint } from './checkpoint/scope-checkpoint.ts';
import { GraphRunContext, type ErrorInfo } from './context.ts';
import type { Execution } from './execution.ts';
import { LineageFlag, type Lineage } from './lineage.ts';
import { NodeState } from './node-state.ts';
import { ScopeFrame } from './scope-frame.ts';
import { handleError } from './tasks/handle-error.ts';
import { CallbackTask } from './tasks/user-code-task.ts';
import { NO_TOKENS, type Tokens } from './token-list.ts';

/** The activity's own scope. Its outputs leave the graph. */
export class RootFrame extends ScopeFrame {
  readonly downstream: BackpressureCounter;
  /** The lineages of the outputs that the next node has not accepted yet. */
  private readonly unacceptedOutputs: Lineage[] = [];

  constructor(
    execution: Execution,
    protected readonly onEnded: () => void,
  ) {
    super(execution, execution.plan.root, undefined);
    const { checkpoint, identity, stepQueue } = execution;
    this.checkpoint = checkpoint && new ScopeCheckpoint(checkpoint, checkpoint.records.getChild('root'));
    this.downstream = new BackpressureCounter(identity.flow.producer, () =>
      stepQueue.runToCompletion(() =>
        this.unacceptedOutputs.splice(0).forEach((lineage) => lineage.release()),
      ),
    );
  }

  get id(): string {
    return this.execution.id;
  }

  /** Whether a new input can still be processed. */
  get acceptsInput(): boolean {
    return this.isOpen && this.errorInfo === undefined;
  }

  get keepsDeposits(): boolean {
    return this.stopLineage === undefined && this.mustKeepState();
  }

  /** Whether the checkpoint has to keep the instance when its source ends, so that a restart can finish it. */
  mustKeepState(): boolean {
    const { checkpoint, rootInput, hasSourceFailed } = this.execution;
    if (checkpoint === undefined) return false;
    if (checkpoint.hasFailedWork || hasSourceFailed) return true;
    // After a restart, a live source can still send what these tokens wait for.
    return (
      checkpoint.session.source === 'live' &&
      this.listDeposits().some(
        ({ hasData, isOwned, lineage }) => hasData || (isOwned && lineage.owner !== rootInput),
      )
    );
  }

  addOutput(tokens: Tokens, lineage: Lineage): void {
    const { execution } = this;
    if (execution.checkpoint === undefined) {
      this.emitOutput(lineage, (sink) => {
        for (const token of tokens) if (execution.cancellation === undefined) sink.onOutput(token);
      });
    } else if (tokens.length > 0 && execution.cancellation === undefined)
      this.addStoredOutput(execution.checkpoint.allocateName(), tokens, lineage);
  }

  /** Retains this scope and `lineage` until the record `name` has been persisted and emitted. */
  addStoredOutput(name: string, tokens: Tokens, lineage: Lineage): void {
    const { execution } = this;
    this.retain();
    lineage.retain();
    execution.checkpoint!.outputs.add(name, tokens, {
      isResumed: lineage.hasFlag(LineageFlag.Resumed),
      emit: (emitTo) => {
        // A final has ended the job, so a consumer that unsubscribes at the last output must find the flow closed.
        if (this.stopLineage !== undefined && this.errorInfo === undefined) execution.identity.flow.close();
        this.emitOutput(lineage, emitTo);
      },
      release: execution.trackOperation(() => {
        this.release(lineage);
        lineage.release();
      }),
      onSettled: execution.wake,
    });
  }

  /** Calls `onComplete` with whether the hook succeeded, or at once if the activity has no such hook. */
  runHook(name: keyof Hooks, onComplete: (isOk: boolean) => void): void {
    const hook = this.node.options[name];
    if (hook === undefined) return onComplete(true);
    const { lineage } = this.execution.rootInput;
    const nodeState = new NodeState(this, this.node);
    const complete = (isOk: boolean): void => {
      task.getTransaction()?.end();
      onComplete(isOk);
      task.finish();
    };
    const id = `${this.id}.${name === 'onInitialize' ? 'initialize' : 'finalize'}`;
    const invoke = (run: Run): unknown => hook(new GraphRunContext(run, task));
    const task: CallbackTask = new CallbackTask(nodeState, lineage, id, invoke, ({ outcome, meta }) => {
      if (outcome.ok || task.isCancelled) return complete(outcome.ok);
      const errorInfo = { error: outcome.error, origin: this.node, tokens: NO_TOKENS, meta, source: task };
      handleError(nodeState, lineage, errorInfo, this, (result) => {
        if (result.kind === 'unhandled') this.recordFailure(result.errorInfo);
        complete(false);
      });
    });
    task.step();
  }

  /** The checkpoint stays as it was before the failure, so that a restart repeats the failed work. */
  protected propagateFailure({ error }: ErrorInfo): void {
    this.execution.checkpoint?.session.fail(error);
  }

  private emitOutput(lineage: Lineage, emitTo: (sink: Sink) => void): void {
    const { downstream } = this;
    const { owner, input, asyncContext } = lineage;
    const { call } = owner.ackInput ?? (input.listener === undefined ? this.execution.rootInput : input);
    downstream.outputIdPrefix = lineage.pathHash?.createRunId(this.node.id);
    withEmission(downstream, () => asyncContext.run(emitTo, call));
    if (!downstream.isPaused) return;
    lineage.retain();
    this.unacceptedOutputs.push(lineage);
  }
}
