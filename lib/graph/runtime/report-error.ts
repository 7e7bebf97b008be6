import { createCallObserver } from '../../core/call.ts';
import type { NodeIdentity } from '../../core/definition.ts';
import { logError } from '../../core/error-propagation.ts';
import { DEFAULT_POSITION } from '../../core/provenance.ts';
import { Run } from '../../core/run.ts';
import { NULL_SINK } from '../../core/sink.ts';
import { propagateDetachedError } from '../../core/unpooled-run.ts';
import { noop } from '../../util/noop.ts';
import { StrandedTokensError } from '../errors.ts';
import type { Vertex } from '../graph-index.ts';
import type { Input } from './input.ts';
import type { Lineage } from './lineage.ts';
import { removeDuplicates, stripIds, type Tokens } from './token-list.ts';

/** Tokens that will never reach `node`, or never leave it. */
export interface StrandedTokens {
  readonly node: Vertex;
  readonly tokens: Tokens;
  readonly lineage: Lineage;
}

export function createStrandedError(scope: Vertex, stranded: readonly StrandedTokens[]): StrandedTokensError {
  const nodeNames = [...new Set(stranded.map(({ node }) => node.name))];
  const tokens = removeDuplicates(stranded.flatMap((entry) => entry.tokens));
  return new StrandedTokensError(scope.name, nodeNames, stripIds(tokens));
}

/**
 * Reports `error` like the error of a fork's branch: to the innermost `tryCatch` around `input`, else to the nearest
 * `errorLog`, else as unhandled. The flow continues. The handler receives `value` as its input.
 */
export function raiseBranchError(
  identity: NodeIdentity,
  { call, lineage }: Input,
  value: unknown,
  error: unknown,
): void {
  const environment = call.environment.copy();
  // Without a sender, `propagateDetachedError` would fail a pipe.
  environment.sender = { isWaiting: false };
  const observer = createCallObserver(environment, undefined, noop);
  const failedCall = { input: value, arrivalIndex: call.arrivalIndex, observer };
  propagateDetachedError(identity, failedCall, lineage.asyncContext, error);
}

/** Passes `error` and `value` to the nearest `errorLog`, if there is one. */
export function writeToErrorLog(
  identity: NodeIdentity,
  { call, asyncContext, meta }: Lineage,
  value: unknown,
  error: unknown,
): void {
  const owner = { identity, position: DEFAULT_POSITION, onRunEnded: noop };
  const run = new Run(owner, call, value, NULL_SINK, asyncContext, meta);
  asyncContext.run(() => logError(run, error), undefined);
}
