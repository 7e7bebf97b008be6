import { formatValue } from '../../core/errors.ts';
import type { GraphIndex, Vertex } from '../graph-index.ts';
import { quoteName, type ReportProblem } from './problems.ts';

// Each suggestion scans all names, so the limit prevents quadratic time.
const MAX_SUGGESTIONS = 10;

/** Checks that names are unique, that pins are unique in their scope, and that every flow target exists. */
export function checkNames(graphIndex: GraphIndex, report: ReportProblem): void {
  for (const vertex of graphIndex.vertices.slice(1)) {
    const { model } = vertex;
    if ('name' in model) {
      if (graphIndex.verticesByName.get(model.name) === vertex) continue;
      report(vertex, 'another node has this name, and names are global to the graph; rename one');
    } else if (model.kind !== 'initial' && vertex.parent!.pins![model.kind].get(model.type) !== vertex) {
      report(vertex, 'its scope has another pin for this type; move the flows to one pin');
    }
  }
  graphIndex.unresolvedEdges.forEach(({ source, model: { target } }, index) =>
    report(
      source,
      describeMissingTarget(target, index < MAX_SUGGESTIONS ? graphIndex.verticesByName : new Map()),
    ),
  );
}

function describeMissingTarget(target: unknown, verticesByName: ReadonlyMap<string, Vertex>): string {
  if (typeof target === 'string') {
    const suggestion = [...verticesByName.keys()].find((name) => isSimilarName(String(name), target));
    const hint =
      suggestion === undefined ? 'add it, or correct the name' : `did you mean ${quoteName(suggestion)}?`;
    return `a flow targets ${quoteName(target)}, but no node has that name; ${hint}`;
  }
  const type = (target as { outputPin?: unknown } | undefined)?.outputPin;
  return typeof type === 'string'
    ? `a flow targets the output pin for ${quoteName(type)}, but its scope has none; add .outputPin(${type}) there`
    : `the target of a flow must be a node's name or outputPin(Type), but it is ${formatValue(target)}`;
}

/** Whether the names are equal, ignoring case and one substring of at most two characters. */
function isSimilarName(firstName: string, secondName: string): boolean {
  const [a, b] = [firstName.toLowerCase(), secondName.toLowerCase()];
  const minLength = Math.min(a.length, b.length);
  let matchCount = 0;
  while (matchCount < minLength && a[matchCount] === b[matchCount]) matchCount++;
  for (let offset = 1; matchCount < minLength && a.at(-offset) === b.at(-offset); offset++) matchCount++;
  return Math.max(a.length, b.length) - matchCount <= Math.min(2, matchCount);
}
