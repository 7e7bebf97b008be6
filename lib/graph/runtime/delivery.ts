import type { Edge } from '../graph-index.ts';
import type { ContainerBoundary } from './container-boundary.ts';
import type { Lineage } from './lineage.ts';
import type { NodeState } from './node-state.ts';
import type { ScopeFrame } from './scope-frame.ts';
import { CONTROL_TOKENS, filterByType, type Tokens } from './token-list.ts';

/** The tokens that an edge takes from a node's output, before its guard. */
export function selectTokens({ inputType }: Edge, output: Tokens): Tokens {
  return inputType === undefined ? CONTROL_TOKENS : filterByType(output, inputType);
}

/**
 * Puts `output` on all `edges` before any target fires, so that a target with two of them sees both.
 * `guardedTokens` replaces `output`, by edge, after guards have run.
 */
export function deliverOutput(
  frame: ScopeFrame,
  edges: readonly Edge[],
  output: Tokens,
  guardedTokens: readonly Tokens[] | undefined,
  sourceLineage: Lineage,
): void {
  if (!frame.isOpen) return;
  let targets: [NodeState, Lineage][] | undefined;
  for (let index = 0; index < edges.length; index++) {
    const edge = edges[index]!;
    let tokens = guardedTokens === undefined ? selectTokens(edge, output) : guardedTokens[index]!;
    if (tokens.length === 0 && edge.weight > 0) continue;
    let scope = frame;
    let lineage = sourceLineage.extendPath(edge.id);
    if (edge.exitedContainers.length > 0) {
      const outermostExited = frame.getAncestor(edge.exitedContainers.length - 1);
      scope = outermostExited.parent!;
      const uncrossed = filterUncrossedTokens(frame, scope, lineage, edge.id, tokens);
      if (uncrossed.length === 0 && tokens.length > 0) continue;
      // A later attempt can send more tokens on the same path, and the remainder needs ids of its own.
      lineage = addCrossedBoundary(lineage.extendPath(tokens.length), outermostExited.container!.boundary);
      tokens = uncrossed;
      if (outermostExited.node.options.interleave) outermostExited.retainUntilDrained(sourceLineage);
    }
    const target = enterScopes(scope, edge, tokens, lineage);
    if (target === undefined) continue;
    if (edges.length === 1) target.tryFire(lineage);
    else (targets ??= []).push([target, lineage]);
  }
  if (targets !== undefined) for (const [target, lineage] of targets) target.tryFire(lineage);
}

/**
 * Moves `tokens` from `frame` into the scope of the edge's target, or buffers them before an inactive container.
 * Returns the target if the caller must call its `tryFire`.
 */
export function enterScopes(
  frame: ScopeFrame,
  edge: Edge,
  tokens: Tokens,
  lineage: Lineage,
): NodeState | undefined {
  let scope = frame;
  for (const container of edge.enteredContainers) {
    if (container.depth <= scope.node.depth) continue;
    const { boundary } = scope.getNodeState(container);
    const { openBody } = boundary;
    // The tokens of a data store are buffered for later invocations too.
    if (openBody === undefined || edge.retainsTokens) boundary.bufferCrossing(edge, tokens, lineage);
    if (openBody === undefined) return undefined;
    scope = openBody;
  }
  return scope.isOpen ? scope.offerTokens(edge, tokens, lineage) : undefined;
}

/** The innermost open scope among those that `edge` enters. */
export function findDestination(frame: ScopeFrame, edge: Edge): ScopeFrame | undefined {
  let destination: ScopeFrame | undefined;
  for (const container of edge.enteredContainers) {
    const scope = destination ?? frame.getAncestor(edge.exitedContainers.length);
    const { openBody } = scope.getNodeState(container).boundary;
    if (openBody === undefined) break;
    destination = openBody;
  }
  return destination;
}

/** Adds the output of a container's handler, which ran in `frame`, to the output of that container's `scope`. */
export function deliverHandlerOutput(
  frame: ScopeFrame,
  scope: ScopeFrame,
  output: Tokens,
  handlerLineage: Lineage,
): void {
  const { pins, depth } = scope.node;
  const step = -depth - 1;
  const lineage = handlerLineage.extendPath(step);
  const pinTokens = output.filter(({ type }) => pins!.outputPin.has(type));
  const tokens = filterUncrossedTokens(frame, scope, lineage, step, pinTokens);
  if (tokens.length > 0) scope.addOutput(tokens, lineage);
}

/** Removes the tokens that an earlier attempt of any scope between `frame` and `ancestor` has sent. */
function filterUncrossedTokens(
  frame: ScopeFrame,
  ancestor: ScopeFrame,
  { pathHash }: Lineage,
  step: number,
  tokens: Tokens,
): Tokens {
  let uncrossed = tokens;
  for (let scope = frame; scope !== ancestor; scope = scope.parent!)
    uncrossed = scope.filterUncrossedTokens(pathHash?.digest ?? step, uncrossed);
  return uncrossed;
}

function addCrossedBoundary(lineage: Lineage, boundary: ContainerBoundary): Lineage {
  if (lineage.crossedBoundaries.includes(boundary)) return lineage;
  // In a cycle, the boundaries of earlier iterations would accumulate.
  const openBoundaries = lineage.crossedBoundaries.filter(({ frame }) => frame.isOpen);
  return lineage.withCrossedBoundaries([...openBoundaries, boundary]);
}
