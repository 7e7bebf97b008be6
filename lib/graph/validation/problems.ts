import { DefinitionError } from '../../core/errors.ts';
import type { Vertex } from '../graph-index.ts';

/** One validation failure of a graph. */
export interface Problem {
  /** The node that it concerns, such as `action "sum"`. */
  readonly node: string;
  /** The cause and the fix. */
  readonly message: string;
  /** The node's path: its index in each nested list of nodes, outermost first. */
  readonly at?: readonly number[];
}

export const MAX_REPORTED_PROBLEMS = 100;

/** The {@link DefinitionError} of a graph, which lists its problems. */
export class GraphDefinitionError extends DefinitionError {
  /** The first 100 problems. */
  readonly problems: readonly Problem[];
  /** Whether the graph has more problems than those in `problems`. */
  readonly isTruncated: boolean;

  constructor(
    graph: string,
    problems: readonly Problem[],
    isTruncated = problems.length > MAX_REPORTED_PROBLEMS,
  ) {
    const reported = problems.slice(0, MAX_REPORTED_PROBLEMS);
    const count = reported.length === 1 ? 'a problem' : `${reported.length} problems`;
    const summary = isTruncated ? `more than ${count}; these are the first` : count;
    super(
      `${graph} has ${summary}:${reported.map(({ node, message }) => `\n- ${node}: ${message}`).join('')}`,
    );
    this.problems = reported;
    this.isTruncated = isTruncated;
  }
}

/** Records a problem of `vertex`. `labelPrefix` narrows `Problem.node` to a part of that vertex. */
export type ReportProblem = (vertex: Vertex, message: string, labelPrefix?: string) => void;

export const quoteName = (name: unknown): string => JSON.stringify(String(name));

/** Formats a node, or the activity, for messages. */
export function formatNodeLabel(node: { kind?: unknown; name?: unknown; type?: unknown }): string {
  const { kind = 'activity', name = node.type } = node;
  const words = String(kind).replace(/[A-Z]/g, (capital) => ` ${capital.toLowerCase()}`);
  return kind === 'initial' ? 'initial node' : `${words} ${quoteName(name)}`;
}
