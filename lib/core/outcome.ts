import { CancelledError } from './errors.ts';
import type { Meta } from './meta.ts';

/** How a run or a call ended. */
export interface Outcome {
  readonly status: 'completed' | 'failed' | 'dropped';
  /** Whether the outputs are valid: it completed, or a handler's result replaced its own. */
  readonly ok: boolean;
  /** The error, or the reason for the drop. */
  readonly error: unknown;
  /** Set once a caller has received the error, so that a shared failure is not also reported as unhandled. */
  isErrorDelivered: boolean;
  /** Set once an error boundary has received the error. A handler that throws gives its run a new outcome. */
  isCaught?: boolean;
  /** The run that failed, if one did. */
  run: { readonly call: object; readonly meta: Readonly<Meta> } | undefined;
}

function createOutcome(status: Outcome['status'], ok: boolean, error?: unknown): Outcome {
  return { status, ok, error, isErrorDelivered: false, run: undefined };
}

export const COMPLETED = /* @__PURE__ */ createOutcome('completed', true);

/** As after `ctx.final()`: the outputs so far are valid, and the remaining work is dropped. */
export const TRUNCATED = /* @__PURE__ */ createOutcome('dropped', true);

/** A replayed source was interrupted. The flow keeps its checkpoint, as after a source error, but completes. */
export const INTERRUPTED = /* @__PURE__ */ createOutcome('dropped', false);

/** The reason for a drop that `perKey.whenBusy` asked for. */
export class SupersededError extends CancelledError {}

/** Whether work was dropped that should have run. To an enclosing run, batch or checkpoint, superseded work is done. */
export function isCancelled({ status, ok, error }: Outcome): boolean {
  return status === 'dropped' && !ok && !(error instanceof SupersededError);
}

export const createFailedOutcome = (error: unknown): Outcome => createOutcome('failed', false, error);
export const createRecoveredOutcome = (error: unknown): Outcome => createOutcome('failed', true, error);
export const createDroppedOutcome = (reason: unknown): Outcome => createOutcome('dropped', false, reason);
