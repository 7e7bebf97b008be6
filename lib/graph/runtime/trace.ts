import type { NodeIdentity } from '../../core/definition.ts';
import type { GraphTraceEvent, Instrumentation } from '../../core/instrumentation.ts';
import type { Vertex } from '../graph-index.ts';
import type { Deposit } from './deposit.ts';
import type { Marking } from './marking.ts';
import { NO_TOKENS, type Tokens } from './token-list.ts';

export interface TraceSource {
  readonly identity: NodeIdentity;
  readonly instrumentation: Instrumentation | undefined;
}

export function isTracing({ instrumentation }: TraceSource): boolean {
  return instrumentation?.hasSubscribers === true;
}

export function traceEvent({ instrumentation, identity }: TraceSource, event: GraphTraceEvent): void {
  instrumentation?.onGraphEvent(identity, event);
}

export function traceMarking(source: TraceSource, node: Vertex, marking: Marking): void {
  if (!isTracing(source)) return;
  const fires = marking.canFire;
  const flows = node.incoming.map((edge) => {
    const ready = marking.isReady(edge);
    // A firing counts only what it takes, so that a sum over firings counts each token once.
    const count = fires && !ready ? 0 : marking.tokenCounts[edge.index]!;
    return { from: edge.source.name, token: edge.outputType, count, ready };
  });
  traceEvent(source, { type: 'offered', node: node.name, fires, flows });
}

export function traceStrandedDeposits(source: TraceSource, deposits: readonly Deposit[]): void {
  if (!isTracing(source)) return;
  for (const [{ target, outputType }, group] of Map.groupBy(deposits, ({ edge }) => edge!)) {
    const tokens = group.flatMap((deposit) => deposit.tokens);
    if (tokens.length === 0) continue;
    if (outputType === undefined) traceStrandedTokens(source, target, NO_TOKENS, tokens.length);
    else traceStrandedTokens(source, target, tokens);
  }
}

export function traceStrandedTokens(source: TraceSource, node: Vertex, tokens: Tokens, control = 0): void {
  if (isTracing(source)) traceEvent(source, { type: 'stranded', node: node.name, tokens, control });
}
