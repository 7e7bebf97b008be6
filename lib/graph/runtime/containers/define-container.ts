import type { Context } from '../../../core/context.ts';
import { getDefinition, type Definition } from '../../../core/definition.ts';
import { getRun } from '../../../core/run-context.ts';
import { RunDelegate, type Run } from '../../../core/run.ts';
import { defineExpansion } from '../../../nodes/expansion/define-expansion.ts';
import { fork } from '../../../nodes/fork/fork.ts';
import { ofType } from '../../../nodes/selection.ts';
import type { Vertex } from '../../graph-index.ts';
import type { Hooks, PartitionedModel } from '../../model.ts';
import type { Token } from '../../tokens.ts';
import type { ContainerCall } from './container-call.ts';

const getContainerCall = (run: Run): ContainerCall => run.call.observer as ContainerCall;

const OPEN_BODY = /* @__PURE__ */ new RunDelegate((run) => getContainerCall(run).openBody(run));
const openBody = (): RunDelegate => OPEN_BODY;

const createHook = (name: keyof Hooks) => (): RunDelegate =>
  new RunDelegate((run) => getContainerCall(run).runHook(name, run));

function runFallback(error: unknown, _input: unknown, ctx: Context): RunDelegate {
  return new RunDelegate((run) => getContainerCall(getRun(ctx)).runFallback(error, run));
}

/** Creates a container's operator. Each of its runs opens the body as a scope, and resolves with the body's output. */
export function defineContainer(node: Vertex, inherited: Definition): Definition {
  const { onInitialize, onFinalize, errorLog, notify, scheduler, timeoutMs } = node.options;
  const options = {
    ...node.options,
    waitForAny: undefined,
    name: node.name,
    errorLog: errorLog ?? inherited.errorLog,
    notify: notify ?? inherited.notify,
    scheduler: scheduler ?? inherited.scheduler,
    onInitialize: onInitialize && createHook('onInitialize'),
    onFinalize: onFinalize && createHook('onFinalize'),
    onError: node.isErrorBoundary || timeoutMs !== undefined ? runFallback : undefined,
  };
  if (node.kind === 'fork') return getDefinition(fork(openBody, options as object))!;
  // The whole arrival of a structured node is one chunk. Interleaved chunks run concurrently, in one scope.
  if (node.kind === 'structured') return getDefinition(defineExpansion('parallel', [openBody, options]))!;
  const { kind, type } = node.model as PartitionedModel & { kind: 'parallel' | 'iterative' };
  const selector = ofType((token: Token) => token.type === type);
  return getDefinition(defineExpansion(kind, [selector, openBody, options]))!;
}
