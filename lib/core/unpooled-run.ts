import type { AsyncContext } from '../util/async-context.ts';
import { noop } from '../util/noop.ts';
import { Call, createCallObserver } from './call.ts';
import type { NodeIdentity } from './definition.ts';
import { propagateError } from './error-propagation.ts';
import { DEFAULT_POSITION } from './provenance.ts';
import { Run, type Executor, type RunFunction, type RunOwner } from './run.ts';
import { NULL_SINK } from './sink.ts';

/** The executor of a run that needs no slot: a hook, a handler, or the step of a scope. */
const UNPOOLED_EXECUTOR: Executor = {
  deliver: (run) => run.deliverPendingOutput(),
  releaseSlot: (run) => run.flow.unpooledRuns.remove(run),
};

/** Starts `run` outside any worker pool. It is still aborted with its flow. */
export function startUnpooledRun(run: Run, runFunction: RunFunction): void {
  const { abortState, unpooledRuns } = run.flow;
  run.executor = UNPOOLED_EXECUTOR;
  unpooledRuns.push(run);
  run.call.environment.request?.onAttemptStarted(run);
  if (abortState !== undefined) run.abort(abortState.reason);
  run.start(runFunction);
}

/** Releases the slot of an active run. It is still aborted with its flow. */
export function moveToUnpooledExecutor(run: Run): void {
  const executor = run.executor!;
  run.executor = UNPOOLED_EXECUTOR;
  run.flow.unpooledRuns.push(run);
  executor.releaseSlot(run);
}

/** An error that no caller waits for ends a pipe, and elsewhere takes the path of a branch error. */
export function propagateDetachedError(
  identity: NodeIdentity,
  { input, arrivalIndex, observer }: Pick<Call, 'input' | 'arrivalIndex' | 'observer'>,
  asyncContext: AsyncContext,
  error: unknown,
): void {
  const { environment, failedInput } = observer;
  if (environment.errorBoundary === undefined && environment.sender === undefined)
    return environment.flow.fail(error);
  const detachedObserver = { ...createCallObserver(environment, undefined, noop), failedInput };
  propagateAsBranchError(identity, { input, arrivalIndex, observer: detachedObserver }, asyncContext, error);
}

/** Passes `error` to the error boundary or the `errorLog` of a new call of `observer`, which ends when they are done. */
export function propagateAsBranchError(
  identity: NodeIdentity,
  { input, arrivalIndex, observer }: Pick<Call, 'input' | 'arrivalIndex' | 'observer'>,
  asyncContext: AsyncContext,
  error: unknown,
): void {
  const { environment, failedInput } = observer;
  const call = new Call(input, observer);
  call.arrivalIndex = arrivalIndex;
  let isCaught = false;
  const owner: RunOwner = {
    identity,
    position: DEFAULT_POSITION,
    onRunFailed(run, cause) {
      isCaught = run.errorBoundary !== undefined;
      return propagateError(run, cause);
    },
    onRunEnded(run) {
      if (isCaught && run.cancellation === undefined) failedInput?.markHandled();
      call.end(run.outcome);
    },
  };
  startUnpooledRun(new Run(owner, call, input, NULL_SINK, asyncContext, environment.meta), (run) =>
    run.fail(error),
  );
}
