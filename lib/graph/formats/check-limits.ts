import { DefinitionError, formatValue } from '../../core/errors.ts';
import { isObject } from '../../options/validators.ts';
import { MAX_DEPTH } from '../model.ts';

const MAX_NODE_COUNT = 20_000;
const MAX_ITEM_COUNT = 100_000;

/** Every array in the schema other than `nodes`. Their items count towards `MAX_ITEM_COUNT`. */
const ITEM_ARRAYS = ['flows', 'handlers', 'events', 'options'];

/**
 * Bounds the work and the memory of schema validation, which recurses and visits every item.
 * Traverses `definition` breadth-first, and counts an array before it reads the items.
 */
export function checkLimits(definition: unknown): void {
  const visitedContainers = new Set<unknown>();
  let nodeCount = 0;
  let itemCount = 0;
  let level = [definition].filter(isObject);
  for (let depth = 0; level.length > 0; depth++) {
    for (const node of level) {
      for (const key of ITEM_ARRAYS) itemCount += getArray(node, key).length;
      checkCount(itemCount, MAX_ITEM_COUNT, 'flows, handlers, events and options');
      if (!Array.isArray(node.nodes)) continue;

      const subject = `fromJSON: the container ${formatValue(node.name)}`;
      if (depth > MAX_DEPTH) {
        throw new DefinitionError(`${subject} is nested more than ${MAX_DEPTH} deep; flatten the graph`);
      }
      // Data that was not parsed from JSON can contain cycles.
      if (visitedContainers.has(node)) {
        throw new DefinitionError(`${subject} appears twice; use a separate object for each container`);
      }
      visitedContainers.add(node);
      nodeCount += node.nodes.length;
      checkCount(nodeCount, MAX_NODE_COUNT, 'nodes');
    }
    level = level.flatMap((node) => getArray(node, 'nodes')).filter(isObject);
  }
}

function getArray(node: Record<string, unknown>, key: string): readonly unknown[] {
  const value = node[key];
  return Array.isArray(value) ? value : [];
}

function checkCount(count: number, limit: number, unit: string): void {
  if (count > limit) {
    throw new DefinitionError(`fromJSON: the definition has more than ${limit} ${unit}; split the graph`);
  }
}
