import { DefinitionError, formatValue } from '../../core/errors.ts';
import { getModel, type Graph } from '../graph.ts';
import { FLAGS, type GraphModel, type NodeModel } from '../model.ts';
import {
  formatPath,
  loadedNames,
  mapDefinition,
  type Path,
  type ReferenceMapper,
  type Registry,
} from './references.ts';
import { FORMAT_VERSION, type GraphJSON, type NodeJSON } from './schema.ts';

/**
 * Serializes a graph to JSON data. Each callback appears under its name in `registry`, which must contain them all.
 * With no registry, the names are those of {@link registryOf}.
 */
export function toJSON(graph: Graph<never>, registry: Registry = registryOf(graph)): GraphJSON {
  const model = getModel(graph);
  const names = new Map(Object.entries(registry).map(([name, value]) => [value, name]));
  const missingPaths: string[] = [];
  const json = serializeModel(model, (value, path, ownerName) => {
    // One function may be registered under several names.
    const loadedName = getLoadedName(model, path);
    if (loadedName !== undefined && registry[loadedName] === value) return loadedName;
    if (!names.has(value)) missingPaths.push(`\n- ${formatPath(path)} (in ${formatValue(ownerName)})`);
    return names.get(value);
  });
  if (missingPaths.length > 0)
    throw new DefinitionError(
      `toJSON: the registry has no entry for the values at these paths:${missingPaths.join('')}`,
    );
  return json;
}

/**
 * Returns the graph's callbacks by name: the name from `fromJSON`, else the function's name, else its location,
 * such as `resize.body`. Distinct functions with the same name get a numeric suffix.
 */
export function registryOf(graph: Graph<never>): Registry {
  const model = getModel(graph);
  const registry = new Map<string, unknown>();
  const baseNames = new Map<unknown, string>();
  serializeModel(model, (value, path, ownerName) => {
    const loadedName = getLoadedName(model, path);
    if (loadedName !== undefined) registry.set(loadedName, value);
    else if (!baseNames.has(value)) baseNames.set(value, getBaseName(value, String(path.at(-1)), ownerName));
  });
  const lastSuffixes = new Map<string, number>();
  for (const [value, baseName] of baseNames) {
    let name = baseName;
    let suffix = lastSuffixes.get(baseName) ?? 1;
    while (registry.has(name)) name = `${baseName}#${++suffix}`;
    lastSuffixes.set(baseName, suffix);
    registry.set(name, value);
  }
  return Object.fromEntries(registry);
}

const getLoadedName = (model: GraphModel, path: Path): string | undefined =>
  loadedNames.get(model)?.get(formatPath(path));

function getBaseName(value: unknown, property: string, ownerName: string): string {
  // An inline function gets its name from the property that it is assigned to.
  const isNamed = typeof value === 'function' && value.name !== '' && value.name !== property;
  return isNamed ? value.name : `${ownerName}.${property}`;
}

function serializeModel(
  { name, options, handlers, nodes }: GraphModel,
  mapReference: ReferenceMapper['mapReference'],
): GraphJSON {
  const settings = { version: FORMAT_VERSION, name, ...options, handlers: omitIfEmpty(handlers) } as const;
  const mapLimit = (value: unknown): unknown => (value === Infinity ? 'Infinity' : value);
  return mapDefinition({ ...settings, nodes: nodes.map(flattenNode) }, { mapReference, mapLimit });
}

/** In JSON, `options` lists the enabled flags, and the other options are properties of the node. */
function flattenNode(node: NodeModel & { readonly nodes?: readonly NodeModel[] }): NodeJSON {
  const { options = {}, handlers, nodes, flows, ...properties } = node;
  const settings = Object.entries(options).filter(([option]) => !FLAGS.some((flag) => flag === option));
  return {
    ...properties,
    options: omitIfEmpty(FLAGS.filter((flag) => options[flag])),
    ...Object.fromEntries(settings),
    handlers: omitIfEmpty(handlers),
    nodes: nodes?.map(flattenNode),
    flows: omitIfEmpty(flows),
  };
}

const omitIfEmpty = <List extends readonly unknown[]>(list: List | undefined): List | undefined =>
  list?.length ? list : undefined;
