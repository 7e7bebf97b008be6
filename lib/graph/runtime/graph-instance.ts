import { OutputTracker } from '../../checkpoint/ack/output-tracker.ts';
import type { Durability } from '../../checkpoint/durable.ts';
import { createPlacementError } from '../../checkpoint/expansion/with-checkpoint.ts';
import { ReplayBuffer } from '../../checkpoint/replay-buffer.ts';
import type { CheckpointSession } from '../../checkpoint/session.ts';
import type { Call } from '../../core/call.ts';
import { NodeIdentity, START_SENTINEL, type NodeInstance } from '../../core/definition.ts';
import { FlowClosedError } from '../../core/errors.ts';
import { COMPLETED, createDroppedOutcome, createFailedOutcome, type Outcome } from '../../core/outcome.ts';
import { createUniqueId } from '../../core/provenance.ts';
import type { RunFunction } from '../../core/run.ts';
import { propagateDetachedError } from '../../core/unpooled-run.ts';
import { withPolicies } from '../../nodes/common-options.ts';
import type { Vertex } from '../graph-index.ts';
import { GraphCheckpoint } from './checkpoint/graph-checkpoint.ts';
import { createSignature } from './checkpoint/records.ts';
import { createReplayVerifier, prepareInput } from './checkpoint/replay-verifier.ts';
import type { ExecutionHost } from './execution.ts';
import { GraphExecution } from './graph-execution.ts';
import { Input, parseInputValue } from './input.ts';
import type { GraphPlan } from './plan.ts';
import { invokeFiring } from './tasks/firing-task.ts';
import { NO_TOKENS } from './token-list.ts';

/** The identity of a node inside a graph. The ids of its runs come from their scope, and not from their input. */
class InnerNodeIdentity extends NodeIdentity {
  override getCallId(): string {
    return '';
  }
}

/**
 * A graph in one flow. If the flow started with it, all inputs go to one execution, and after a failure to a new
 * one. As a body or the target of a send, it starts an execution for each input.
 */
export class GraphInstance implements NodeInstance, ExecutionHost {
  private readonly nodeIdentities: (NodeIdentity | undefined)[];
  private readonly runFunctions = new Map<Vertex, RunFunction>();
  executionCount = 0;
  private startInput: Input | undefined = undefined;
  private execution: GraphExecution | undefined = undefined;
  private session: CheckpointSession | undefined = undefined;
  private replayBuffer: ReplayBuffer<Input> | undefined = undefined;
  private sourceOutcome: Outcome | undefined = undefined;

  constructor(
    readonly plan: GraphPlan,
    readonly identity: NodeIdentity,
  ) {
    this.nodeIdentities = new Array<undefined>(plan.nodes.length);
  }

  getNodeIdentity(node: Vertex): NodeIdentity {
    return (this.nodeIdentities[node.id] ??= new InnerNodeIdentity(node.definition, this.identity.flow));
  }

  getRunFunction(node: Vertex): RunFunction {
    const { retry, timeoutMs, abortTimeoutMs } = node.options;
    if (retry === undefined && timeoutMs === undefined) return invokeFiring;
    const options = { retry, timeoutMs, abortTimeoutMs, scheduler: node.definition.scheduler };
    return this.runFunctions.getOrInsertComputed(node, () =>
      withPolicies(invokeFiring, options, this.plan.instrumentation),
    );
  }

  submit(call: Call): void {
    if (call.input === START_SENTINEL) return this.open(call);
    const { plan, identity } = this;
    identity.assignArrivalIndex(call);
    let input: Input;
    try {
      input = new Input(call, plan, parseInputValue(call.input, plan.root));
    } catch (error) {
      return call.end(createFailedOutcome(error));
    }
    call.input = undefined;
    call.observer.onInputReleased?.();
    const { abortState } = identity.flow;
    if (abortState !== undefined) input.end(createDroppedOutcome(abortState.reason));
    else if (this.session !== undefined) {
      if (prepareInput(this.session, input)) this.replayBuffer!.add(input);
    } else if (this.startInput !== undefined) this.addInput(input);
    else if (plan.durability === undefined) this.startIsolatedExecution(input);
    else input.end(createFailedOutcome(createPlacementError(plan.root.name)));
  }

  private startIsolatedExecution(input: Input): void {
    const { call, lineage } = input;
    const id = this.identity.getCallId(call);
    const execution = new GraphExecution(this, id, input, undefined, (outcome) => {
      if (outcome.status === 'failed' && call.hasReturned)
        propagateDetachedError(this.identity, call, lineage.asyncContext, outcome.error);
      input.end(outcome);
    });
    // Its outputs can only leave in the reply, so it returns before its branches end only inside a transaction.
    if (lineage.transaction !== undefined)
      input.listener = {
        onSettled: () => input.hasWork && execution.rootFrame.acceptsInput && call.return(),
      };
    call.cancellable = { abort: (reason) => execution.stop(reason) };
    execution.stepQueue.runToCompletion(() => {
      execution.start();
      execution.inputQueue.enqueue(input);
      execution.close();
    });
  }

  private open(call: Call): void {
    const { flow } = this.identity;
    const startInput = (this.startInput = new Input(call, this.plan, NO_TOKENS));
    flow.addCloseListener((sourceOutcome) => {
      this.sourceOutcome = flow.failure ?? sourceOutcome;
      // A stop closes the flow first, and must not be treated as a drain.
      if (flow.isStopped) return;
      if (this.execution !== undefined) this.execution.close(this.sourceOutcome);
      else if (this.replayBuffer?.isPassThrough === false) this.replayBuffer.advance();
      else startInput.end(COMPLETED);
    });
    if (this.plan.durability === undefined) this.startExecution([]);
    else this.openCheckpoint(this.plan.durability, startInput);
  }

  private openCheckpoint(durability: Durability, startInput: Input): void {
    const session = (this.session = durability.createSession(this.identity.flow));
    let checkpoint: GraphCheckpoint;
    session.open(createSignature(this.plan), (records) => {
      const tracker = new OutputTracker(records, startInput.call.observer);
      checkpoint = new GraphCheckpoint(records, this.plan, tracker);
      replayBuffer.open(createReplayVerifier(checkpoint));
    });
    const replayBuffer: ReplayBuffer<Input> = new ReplayBuffer(session, {
      onReplayed: () => this.resume(checkpoint, replayBuffer.takeAll()),
      submit: (input) => this.addInput(input),
      onStopped(inputs, reason) {
        for (const input of inputs) input.end(createDroppedOutcome(reason));
        startInput.end(COMPLETED);
      },
    });
    this.replayBuffer = replayBuffer;
  }

  private resume(checkpoint: GraphCheckpoint, inputs: readonly Input[]): void {
    const { session, outputs, head } = checkpoint;
    const { flow } = session;
    flow.addFinalizer(() => checkpoint.clearIfFinished());
    session.isFinishedAtStop = () =>
      outputs.isEmittingLastToken && (this.execution?.hasOnlyOutputsLeft ?? head.stage === 'finalized');
    flow.retain();
    this.startExecution(inputs, checkpoint);
    if (flow.abortState === undefined) outputs.tracker.replay();
    flow.release();
  }

  private addInput(input: Input): void {
    if (this.execution !== undefined) this.execution.inputQueue.add(input);
    else if (this.identity.flow.isClosed) input.end(this.createRejection());
    else this.startExecution([input]);
  }

  private startExecution(inputs: readonly Input[], checkpoint?: GraphCheckpoint): void {
    const id = checkpoint?.session.id ?? createUniqueId();
    const onEnded = (outcome: Outcome): void => this.onExecutionEnded(outcome);
    const execution = new GraphExecution(this, id, this.startInput!, checkpoint, onEnded);
    this.execution = execution;
    execution.stepQueue.runToCompletion(() => {
      for (const input of inputs) execution.inputQueue.add(input);
      execution.start();
      if (this.sourceOutcome !== undefined) execution.close(this.sourceOutcome);
    });
  }

  private onExecutionEnded(outcome: Outcome): void {
    const { inputQueue } = this.execution!;
    const { flow } = this.identity;
    const isFailure = outcome.status === 'failed';
    if (!isFailure) flow.close();
    inputQueue.endInputs(outcome);
    // This includes the inputs that arrived synchronously during `endInputs`.
    const pendingInputs = inputQueue.openInputs.toArray();
    this.execution = undefined;
    if (isFailure && pendingInputs.length > 0 && (flow.failure ?? flow.abortState) === undefined)
      return this.startExecution(pendingInputs);
    for (const input of pendingInputs) input.end(this.createRejection());
    if (flow.isClosed) this.startInput!.end(COMPLETED);
  }

  private createRejection(): Outcome {
    const { failure, abortState } = this.identity.flow;
    const message = `${this.plan.root.name}: the activity has ended, and takes no more input`;
    return createDroppedOutcome(abortState?.reason ?? failure?.error ?? new FlowClosedError(message));
  }
}
