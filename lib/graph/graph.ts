import { DefinitionError, formatValue } from '../core/errors.ts';
import type { Node } from '../core/node-types.ts';
import { createOperator } from '../core/pipe.ts';
import { GraphIndex } from './graph-index.ts';
import type { GraphModel } from './model.ts';
import { defineGraph } from './runtime/define-graph.ts';
import type { GraphEvent, Token } from './tokens.ts';
import type { Problem } from './validation/problems.ts';
import { validateGraph } from './validation/validate-graph.ts';

/** One emission into a graph: a batch of tokens for its input pins, a single token, or an event. */
export type GraphInput<In = unknown> = Iterable<Token<In>> | Token<In> | GraphEvent;

/** In the global symbol registry, so that all copies of the library use the same key. */
const MODEL: unique symbol = /* @__PURE__ */ Symbol.for('rx-activity.graph');

/** A node that runs a graph. `In` and `Out` are the value types of its input and output pins. */
export interface Graph<In = unknown, Out = unknown> extends Node<GraphInput<In>, Token<Out>> {
  readonly [MODEL]: unknown;
}

/** Validates `model` and creates its operator. `model` must not be mutated afterwards. */
export function createGraph<In = unknown, Out = unknown>(
  model: GraphModel,
  problems: Problem[] = [],
): Graph<In, Out> {
  const graphIndex = new GraphIndex(model);
  validateGraph(graphIndex, problems);
  return Object.assign(createOperator(defineGraph(graphIndex)), { [MODEL]: model });
}

export function getModel(graph: Graph<never>): GraphModel {
  const model = typeof graph === 'function' ? graph[MODEL] : undefined;
  if (model === undefined) {
    throw new DefinitionError(
      `expected a graph from activity() or fromJSON(), but got ${formatValue(graph)}`,
    );
  }
  return model as GraphModel;
}
