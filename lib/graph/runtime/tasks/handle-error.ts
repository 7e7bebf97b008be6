import type { Run } from '../../../core/run.ts';
import type { Vertex } from '../../graph-index.ts';
import type { HandlerModel } from '../../model.ts';
import { FiringContext, type ErrorInfo } from '../context.ts';
import { deliverHandlerOutput } from '../delivery.ts';
import type { Lineage } from '../lineage.ts';
import type { NodeState } from '../node-state.ts';
import { HANDLER_STEP } from '../path-hash.ts';
import type { ScopeFrame } from '../scope-frame.ts';
import type { Tokens } from '../token-list.ts';
import { CallbackTask } from './user-code-task.ts';

/** Which handler took an error: the node's own, that of a container around it, or none. */
export type HandlerResult =
  | { readonly kind: 'own'; readonly output: Tokens }
  | { readonly kind: 'outer' }
  | { readonly kind: 'unhandled'; readonly errorInfo: ErrorInfo };

/**
 * Runs the nearest matching handler, searching outward from the container of `firstScope`, or without one from the
 * node itself. If the handler throws, the search continues one level further out. A cancelled handler gives `'outer'`.
 */
export function handleError(
  nodeState: NodeState,
  failedLineage: Lineage,
  errorInfo: ErrorInfo,
  firstScope: ScopeFrame | undefined,
  onResult: (result: HandlerResult) => void,
): void {
  const { frame } = nodeState;
  const { error, origin, tokens, record, source } = errorInfo;
  let scope = firstScope;
  let handler = scope === undefined ? selectHandler(nodeState.node, error) : undefined;
  if (handler === undefined) {
    for (scope ??= frame; scope !== undefined && !scope.node.isErrorBoundary; scope = scope.parent) {
      handler = selectHandler(scope.node, error);
      if (handler !== undefined) break;
    }
  }
  if (handler === undefined) return onResult({ kind: 'unhandled', errorInfo });
  const lineage = failedLineage.extendPath(HANDLER_STEP);
  const { node } = scope ?? nodeState;
  const { handle } = handler;
  const parameters = node.model.handlers?.includes(handler) ? [error] : [error, record];
  let ctx: FiringContext;
  const id = `${nodeState.createRunId(nodeState.allocateSequence(), lineage)}.catch`;
  const invoke = (run: Run): unknown => {
    ctx = new FiringContext(run, source, tokens);
    return handle(...parameters, Object.assign(ctx, { origin: origin.name, protectedNode: node.name }));
  };
  const onEnded = ({ outcome }: Run): void => {
    if (task.isCancelled) onResult({ kind: 'outer' });
    else if (!outcome.ok) {
      const nextErrorInfo = { ...errorInfo, error: outcome.error };
      const nextScope = scope === undefined ? frame : scope.parent;
      if (nextScope === undefined) onResult({ kind: 'unhandled', errorInfo: nextErrorInfo });
      else handleError(nodeState, lineage, nextErrorInfo, nextScope, onResult);
    } else if (scope === undefined) onResult({ kind: 'own', output: FiringContext.getOutput(ctx) });
    else {
      onResult({ kind: 'outer' });
      deliverHandlerOutput(frame, scope, FiringContext.getOutput(ctx), lineage);
    }
    task.finish();
  };
  const task = new CallbackTask(nodeState, lineage, id, invoke, onEnded, errorInfo);
  task.step();
}

/** The handler with the most derived class that `error` is an instance of. A fork's `onError` matches any value. */
function selectHandler({ model, options }: Vertex, error: unknown): HandlerModel | undefined {
  let best: HandlerModel | undefined;
  for (const handler of model.handlers ?? []) {
    const errorClass = handler.error;
    if (errorClass !== undefined && !(error instanceof errorClass)) continue;
    if (best?.error === undefined || errorClass?.prototype instanceof best.error) best = handler;
  }
  return best?.error === undefined && options.onError ? { handle: options.onError } : best;
}
