import type { GraphModel } from '../model.ts';

/** Maps the names in a JSON definition to functions, error classes, and runtime objects such as monitors. */
export type Registry = Readonly<Record<string, unknown>>;

/** The keys and indexes from the root of a definition to a value. */
export type Path = readonly PropertyKey[];

/** The properties that refer to something other than a function. */
export const OBJECT_REFERENCE_KEYS = ['monitor', 'scheduler', 'errorLog', 'notify', 'checkpoint'];

/** The properties whose values are not JSON-serializable. `delayMs` may also be a number. */
const REFERENCE_KEYS = /* @__PURE__ */ (() =>
  new Set([
    ...['body', 'guard', 'map', 'handle', 'error', 'when', 'delayMs', 'key', 'priority', 'meta'],
    ...['onInitialize', 'onFinalize', 'onError', ...OBJECT_REFERENCE_KEYS],
  ]))();

/** The properties that may be `Infinity`, which JSON encodes as a string. */
const LIMIT_KEYS = /* @__PURE__ */ new Set([
  'maxConcurrency',
  'maxWaitMs',
  'maxQueued',
  'window',
  'timeoutMs',
  'abortTimeoutMs',
  'count',
]);

/** The registry name that `fromJSON` read at each path of a model, so that `toJSON` preserves it. */
export const loadedNames = /* @__PURE__ */ new WeakMap<GraphModel, ReadonlyMap<string, string>>();

export interface ReferenceMapper {
  /** `ownerName` is the name of the nearest named node. `path` is only valid during the call. */
  mapReference(value: unknown, path: Path, ownerName: string): unknown;
  mapLimit(value: unknown): unknown;
}

/** Deep-copies `definition` without undefined properties, and converts references and limits with `mapper`. */
export function mapDefinition<Definition>(definition: Definition, mapper: ReferenceMapper): Definition {
  const path: PropertyKey[] = [];
  function mapProperty(value: unknown, key: PropertyKey, ownerName: string): unknown {
    path.push(key);
    const result =
      REFERENCE_KEYS.has(key as string) && typeof value !== 'number'
        ? mapper.mapReference(value, path, ownerName)
        : LIMIT_KEYS.has(key as string)
          ? mapper.mapLimit(value)
          : copyValue(value, ownerName);
    path.pop();
    return result;
  }
  function copyValue(value: unknown, ownerName: string): unknown {
    if (typeof value !== 'object' || value === null) return value;
    if (Array.isArray(value)) return value.map((item, index) => mapProperty(item, index, ownerName));
    const source = value as { name?: string; [key: string]: unknown };
    const result: Record<string, unknown> = {};
    for (const key of Object.keys(source)) {
      if (source[key] !== undefined) result[key] = mapProperty(source[key], key, source.name ?? ownerName);
    }
    return result;
  }
  return copyValue(definition, '') as Definition;
}

export function formatPath(path: Path): string {
  const segments = path.map((key) => (typeof key === 'number' ? `[${key}]` : `.${String(key)}`));
  return `$${segments.join('')}`;
}
