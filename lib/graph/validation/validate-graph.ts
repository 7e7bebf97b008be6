import { isExpansion, type Edge, type GraphIndex, type Vertex } from '../graph-index.ts';
import { MAX_DEPTH, type ActivityOptions } from '../model.ts';
import { checkNames } from './check-names.ts';
import { checkSettings } from './check-settings.ts';
import { checkTypes } from './check-types.ts';
import {
  formatNodeLabel,
  GraphDefinitionError,
  MAX_REPORTED_PROBLEMS,
  type Problem,
  type ReportProblem,
} from './problems.ts';

/** Appends the graph's problems to `problems`, and throws a `GraphDefinitionError` unless that is empty. */
export function validateGraph(graphIndex: GraphIndex, problems: Problem[]): void {
  const { root, vertices, edges } = graphIndex;
  const report: ReportProblem = (vertex, message, labelPrefix = '') => {
    // One problem over the limit is enough to mark the error as truncated.
    if (problems.length > MAX_REPORTED_PROBLEMS) return;
    const path = [vertex, ...vertex.ancestors()].reverse().slice(1);
    problems.push({
      node: labelPrefix + getVertexLabel(vertex),
      message,
      at: path.map(({ index }) => index),
    });
  };
  const tooDeepVertex = vertices.find(({ pins, depth }) => depth > MAX_DEPTH && pins !== undefined);
  if (tooDeepVertex !== undefined) {
    report(tooDeepVertex, `the container is nested more than ${MAX_DEPTH} deep; flatten the graph`);
  } else {
    if ('flows' in root.model) report(root, 'only nodes have flows; use an output pin');
    checkNames(graphIndex, report);
    for (const vertex of vertices) {
      checkSettings(vertex, report);
      if (vertex !== root) checkTypes(vertex, report);
      checkEventNode(vertex, report);
    }
    for (const edge of edges) checkCrossing(edge, report);
    checkReachability(graphIndex, report);
  }
  if (problems.length > 0) throw new GraphDefinitionError(getVertexLabel(root), problems);
}

function getVertexLabel({ name, model, parent }: Vertex): string {
  if (parent === undefined) return formatNodeLabel({ name });
  return 'name' in model ? formatNodeLabel(model) : `${formatNodeLabel(model)} of ${getVertexLabel(parent)}`;
}

function checkEventNode(vertex: Vertex, report: ReportProblem): void {
  const { model } = vertex;
  if (model.kind !== 'acceptEvent' && model.kind !== 'timeEvent') return;
  const ancestors = [...vertex.ancestors()];
  const expansion = ancestors.find(isExpansion);
  if (expansion !== undefined) {
    report(
      vertex,
      `a partition of ${getVertexLabel(expansion)} may not wait for events; move it out of that body`,
    );
  }
  const fork = ancestors.find((container) => container.model.kind === 'fork');
  if (model.kind === 'acceptEvent' && fork && (ancestors.at(-1)!.options as ActivityOptions).checkpoint) {
    report(
      vertex,
      `after a restart a branch of ${getVertexLabel(fork)} runs again, but the events that it consumed are not replayed; ` +
        'move it out of the fork, or use a reentrant structured node',
    );
  }
  if (model.kind === 'timeEvent' && model.delayMs === 0 && vertex.isPersistent) {
    report(vertex, 'with no incoming flow it repeats, so delayMs must be greater than 0');
  }
}

function checkReachability({ vertices }: GraphIndex, report: ReportProblem): void {
  const reachable = findReachable(vertices.filter(isEntryPoint));
  const unreachable = vertices.filter((vertex) => !reachable.has(vertex));
  // Omit the successors of a node with no incoming flow, because that node is the root cause.
  const orphans = unreachable.filter(({ incoming }) => incoming.length === 0);
  const reachableFromOrphans = findReachable(orphans);
  for (const vertex of orphans) report(vertex, 'it has no incoming flow; add one, or remove the node');
  for (const vertex of unreachable) {
    if (reachableFromOrphans.has(vertex)) continue;
    report(
      vertex,
      'it is reachable only from a cycle with no entry; add a flow into the cycle, or remove the node',
    );
  }
}

function findReachable(sources: readonly Vertex[]): Set<Vertex> {
  const reachable = new Set(sources);
  for (const vertex of reachable) for (const { target } of vertex.outgoing) reachable.add(target);
  return reachable;
}

function isEntryPoint({ kind, parent, isPersistent }: Vertex): boolean {
  if (parent === undefined || kind === 'initial' || kind === 'inputPin') return true;
  if (kind !== 'outputPin') return isPersistent;
  // The output of a container's handlers passes through its pins too.
  return Boolean(parent.model.handlers?.length) || parent.options.onError !== undefined;
}

/** Checks that a flow between scopes has exactly one destination, for any number of partitions or invocations. */
function checkCrossing(edge: Edge, report: ReportProblem): void {
  const { source, target, exitedContainers, enteredContainers } = edge;
  if (source.parent === target.parent) return;
  const flowLabel = `its flow to ${formatNodeLabel(target.model)}`;
  const invalidEntry = enteredContainers.find(
    ({ kind, options }) => kind !== 'structured' || options.reentrant,
  );
  if (invalidEntry !== undefined) {
    const container = `${invalidEntry.kind === 'structured' ? 'reentrant ' : ''}${formatNodeLabel(invalidEntry.model)}`;
    report(source, `${flowLabel} crosses into ${container}; target that container, and add an input pin`);
  }
  const invalidExit = exitedContainers.find((scope) => isExpansion(scope) && scope.parent !== target.parent);
  if (invalidExit !== undefined) {
    report(
      source,
      `${flowLabel} crosses out of ${formatNodeLabel(invalidExit.model)}, so its target must be in the parent scope of that container; ` +
        'target a node in that scope, such as a merge',
    );
  }
}
