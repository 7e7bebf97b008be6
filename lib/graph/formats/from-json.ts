import { formatValue } from '../../core/errors.ts';
import { parseForkConfig } from '../../nodes/fork/parse-fork-config.ts';
import { copyOptions, validateValue } from '../../options/validate-options.ts';
import { isObject } from '../../options/validators.ts';
import { createGraph, type Graph } from '../graph.ts';
import { FLAGS, type ActivityOptions, type GraphModel, type NodeModel } from '../model.ts';
import { GraphDefinitionError } from '../validation/problems.ts';
import { readDefinition } from './read-definition.ts';
import {
  formatPath,
  loadedNames,
  mapDefinition,
  OBJECT_REFERENCE_KEYS,
  type Path,
  type Registry,
} from './references.ts';
import { addJsonPaths, createSchemaError, type SchemaIssue } from './schema-issues.ts';
import type { GraphJSON, NodeJSON } from './schema.ts';

/**
 * Builds a graph from a JSON definition: data, text or a file's bytes. Its callbacks are looked up by name in
 * `registry`, and no text is evaluated. `options` override the activity options in the definition.
 *
 * @example
 * const graph = fromJSON(await readFile('totals.json'), { sum, isPositive });
 */
export function fromJSON(json: unknown, registry: Registry = {}, options: ActivityOptions = {}): Graph {
  const accepts = (value: unknown): boolean =>
    isObject(value) && !(value instanceof Map || value instanceof Promise);
  const expected = 'an object that maps names to functions';
  validateValue('fromJSON', 'the registry', registry, { expected, accepts });
  validateValue('fromJSON', 'the options', options, { expected: 'an object', accepts });
  options = copyOptions(options);
  const definition = readDefinition(json);
  const issues: SchemaIssue[] = [];
  const names = new Map<string, string>();

  const resolved = mapDefinition(definition, {
    mapLimit: (value) => (value === 'Infinity' ? Infinity : value),
    mapReference(reference, path) {
      const name = reference as string;
      const value = Object.hasOwn(registry, name) ? registry[name] : undefined;
      const reportIssue = (message: string): unknown => issues.push({ path: [...path], message });
      if (value === undefined) reportIssue(`the registry has no entry named ${formatValue(name)}`);
      else if (typeof value !== 'function' && !OBJECT_REFERENCE_KEYS.includes(path.at(-1) as string))
        reportIssue(`${formatValue(name)} must be a function, but it is ${formatValue(value)}`);
      names.set(formatPath(path), name);
      return value;
    },
  });
  const model = toModel(resolved, options, issues);
  if (issues.length > 0) throw createSchemaError(definition, issues);

  for (const option of Object.keys(options)) names.delete(formatPath([option]));
  loadedNames.set(model, names);
  try {
    return createGraph(model);
  } catch (error) {
    throw error instanceof GraphDefinitionError ? addJsonPaths(error) : error;
  }
}

function toModel(definition: GraphJSON, overrides: ActivityOptions, issues: SchemaIssue[]): GraphModel {
  const { name, nodes, handlers, ...options } = definition as GraphJSON & Pick<GraphModel, 'handlers'>;
  delete options.version;
  delete options.$schema;
  return { name, handlers, options: { ...options, ...overrides }, nodes: toNodes(nodes, [], issues) };
}

/** The properties that the model keeps on the node. All others move to `options`. */
const STRUCTURAL_KEYS = ['kind', 'name', 'type', 'body', 'events', 'delayMs', 'handlers', 'flows'];

function toNodes(nodes: readonly NodeJSON[], parent: Path, issues: SchemaIssue[]): NodeModel[] {
  return nodes.map(
    ({ nodes: children, options: flags = [], MaxParallelTasks, MaxWaitTime, ...properties }, index) => {
      const path = [...parent, 'nodes', index];
      const reportConflict = (firstKey: string, secondKey: string): unknown =>
        issues.push({ path, message: `it has both ${firstKey} and ${secondKey}; remove one` });
      const node: Record<string, unknown> = {};
      const options: Record<string, unknown> = {};
      for (const [key, value] of Object.entries(properties))
        (STRUCTURAL_KEYS.includes(key) ? node : options)[key] = value;
      for (const flag of FLAGS) if (flags.includes(flag)) options[flag] = true;
      if (options.waitForAny && flags.includes('implicitJoin')) reportConflict('implicitJoin', 'waitForAny');

      for (const [alias, value, option] of [
        ['MaxParallelTasks', MaxParallelTasks, 'maxParallelTasks'],
        ['MaxWaitTime', MaxWaitTime, 'maxWaitMs'],
      ] as const) {
        if (value === undefined) continue;
        if (option in options) reportConflict(alias, option);
        options[option] = parseForkConfig({ [alias]: value })[option];
      }

      if (Object.keys(options).length > 0) node.options = options;
      if (children !== undefined) node.nodes = toNodes(children, path, issues);
      return node as unknown as NodeModel;
    },
  );
}
