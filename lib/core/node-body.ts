import { captureAsyncContext } from '../util/async-context.ts';
import type { QueueNode } from '../util/queue.ts';
import type { CallEnvironment } from './call-environment.ts';
import { Call } from './call.ts';
import {
  getDefinition,
  type AnyStep,
  type Definition,
  type NodeIdentity,
  type NodeInstance,
} from './definition.ts';
import { isCancelled, type Outcome } from './outcome.ts';
import { DEFAULT_POSITION } from './provenance.ts';
import { createChildEnvironment } from './run-environment.ts';
import { Run, type AbortListener, type RunFunction, type RunObserver, type RunOwner } from './run.ts';
import type { Sink } from './sink.ts';
import { TaskGroup } from './task-group.ts';
import { startUnpooledRun } from './unpooled-run.ts';

/** A step or a node, as the work of a run. */
export function createRunFunction(body: unknown): RunFunction {
  const definition = getDefinition(body);
  if (definition !== undefined) return (run) => new NodeBodyObserver(run).submitTo(definition);
  return (run) => run.invokeStep(body as AnyStep);
}

/** A step or a node, as a node. A step runs at once, and its error is the caller's. */
export function toDefinition(body: unknown, name: string): Definition {
  const instantiate = (identity: NodeIdentity): NodeInstance => {
    const runFunction = createRunFunction(body);
    const owner: RunOwner = {
      identity,
      position: DEFAULT_POSITION,
      onRunEnded: (run) => run.call.end(run.outcome),
    };
    return {
      submit(call) {
        identity.assignArrivalIndex(call);
        const run = new Run(owner, call, call.input, call, captureAsyncContext(), call.environment.meta);
        call.cancellable = run;
        startUnpooledRun(run, runFunction);
      },
    };
  };
  return getDefinition(body) ?? { name, hasInputQueue: false, isBackground: false, instantiate };
}

/**
 * Keeps a run open until the node that is its body has produced all its outputs. Its children are the run's input,
 * and the inputs that the node's runs have sent to that node.
 */
class NodeBodyObserver extends TaskGroup implements RunObserver {
  readonly environment: CallEnvironment;
  readonly sink: Sink = this;
  readonly taskGroup: TaskGroup = this;
  readonly isWaiting = true;
  waitingRun: Run | undefined;
  private abortListener: QueueNode<AbortListener> | undefined = undefined;

  constructor(readonly run: Run) {
    super();
    this.waitingRun = run;
    this.environment = createChildEnvironment(run);
    this.environment.sender = this;
    this.retain();
  }

  submitTo(definition: Definition): void {
    const { run } = this;
    const call = new Call(run.input, this);
    this.abortListener = run.addAbortListener((reason) =>
      this.waitingRun ? call.cancel(reason) : this.endRun(),
    );
    run.reportSend();
    // A fork starts its branch on a later microtask.
    if (definition.isBackground && definition.scheduler === undefined) run.flow.suspensionCount++;
    run.flow.submit(definition, call);
  }

  onAccepted(): void {}

  onReturned(): void {}

  onOutput(value: unknown): void {
    this.run.onOutput(value);
  }

  onEnded(outcome: Outcome, isCallerError: boolean): void {
    if (isCancelled(outcome)) this.run.abort(outcome.error);
    this.waitingRun = undefined;
    if (isCallerError) outcome.isErrorDelivered = true;
    if ((isCallerError && outcome.status === 'failed') || this.run.cancellation !== undefined)
      this.endRun(outcome);
    else this.release();
  }

  protected override onSettled(): void {
    this.endRun();
  }

  private endRun(failure?: Outcome): void {
    // Children that end later must not end the run again.
    this.childCount = Infinity;
    this.abortListener?.remove();
    if (failure === undefined) this.run.resolve(undefined);
    else this.run.fail(failure.error);
  }
}
