import { noop } from '../util/noop.ts';
import { findAncestor } from './call-environment.ts';
import type { Definition } from './definition.ts';
import { invokeAndAwait } from './observe-result.ts';
import type { Run } from './run.ts';

/** An option of the run's node, or else of the nearest enclosing node that has it. */
export function findInheritedOption<Name extends 'errorLog' | 'notify'>(
  run: Run,
  name: Name,
): Definition[Name] | undefined {
  return (
    run.owner.identity.definition[name] ??
    findAncestor(run.call.environment, (node) => node[name] !== undefined)?.node?.[name]
  );
}

/**
 * Passes an error that has no caller to the innermost error boundary, or else to the `errorLog`. A handler that
 * throws arrives here again, one boundary further out. Returns whether `run` now waits for a handler or the log.
 */
export function propagateError(run: Run, error: unknown): boolean {
  const { errorBoundary, call } = run;
  if (errorBoundary !== undefined) {
    run.errorBoundary = errorBoundary.outerBoundary;
    run.outcome.isCaught = true;
    return errorBoundary.catchError(error, run);
  }
  if (call.environment.request?.takeBranchError(run, error)) return false;
  // The run keeps its slot until the log has taken the error, so a slow log applies backpressure.
  if (logError(run, error, () => run.resolve(undefined))) return true;
  if (call.observer.onUnhandledError === undefined) reportUnhandledError(run, error);
  else call.observer.onUnhandledError(error);
  return false;
}

/** Calls the nearest `errorLog`, and `onDone` when it has finished. Returns false if there is none. */
export function logError(run: Run, error: unknown, onDone: () => void = noop): boolean {
  const errorLog = findInheritedOption(run, 'errorLog') ?? run.flow.owner.errorLog;
  if (errorLog === undefined) return false;
  const onLogError = (logFailure: unknown): void => {
    reportUnhandledError(run, error);
    if (logFailure !== error) reportUnhandledError(run, logFailure);
    onDone();
  };
  invokeAndAwait(
    () => errorLog(error, run.input, run.ctx),
    onDone,
    onLogError,
    run.flow.timeSlicer,
    run.asyncContext,
  );
  return true;
}

/** Reports an error that can no longer change the outcome of its run. */
export function reportSecondaryError(run: Run, error: unknown): void {
  if (!logError(run, error)) reportUnhandledError(run, error);
}

function reportUnhandledError(run: Run, error: unknown): void {
  run.call.environment.taskGroup.markFailed?.();
  run.flow.reportUnhandled(error);
}
