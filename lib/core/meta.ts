import { enableMapSet, freeze, Immer, type Draft } from 'immer';
import { formatValue, InputError } from './errors.ts';

/** A run's metadata. Add your own keys by augmenting this interface. */
export interface Meta {
  [key: string]: unknown;
}

export type MetaRecipe = (draft: Draft<Meta>) => Meta | void;

export const NO_META: Readonly<Meta> = /* @__PURE__ */ Object.freeze({});

/** A frozen copy, which any number of runs can share. Parts that `previous` already has are reused. */
export function snapshotMeta(meta: unknown, previous: Readonly<Meta> = NO_META): Readonly<Meta> {
  if (!isPlainObject(meta)) {
    throw new InputError(`metadata must be a plain object, but it is ${formatValue(meta)}`);
  }
  return meta === previous ? previous : copyProperties(meta, { ...meta }, previous, undefined);
}

/** A snapshot with the keys of both. Those of `winner` win. */
export function mergeMeta(meta: Readonly<Meta>, winner: Readonly<Meta>): Readonly<Meta> {
  return winner === NO_META ? meta : Object.freeze({ ...meta, ...winner });
}

let immer: Immer | undefined;

export function applyRecipe(meta: Readonly<Meta>, recipe: MetaRecipe): Readonly<Meta> {
  if (immer === undefined) {
    enableMapSet();
    // immer would freeze what a recipe assigns, and that belongs to the caller. The snapshot copies it instead.
    immer = new Immer({ autoFreeze: false });
  }
  return snapshotMeta(immer.produce(meta as Meta, recipe), meta);
}

export function isPlainObject(value: unknown): value is Record<PropertyKey, unknown> {
  if (typeof value !== 'object' || value === null) return false;
  const prototype = Object.getPrototypeOf(value) as object | null;
  // The last test also passes objects from another realm, such as a test runner's sandbox.
  return prototype === Object.prototype || prototype === null || Object.getPrototypeOf(prototype) === null;
}

type Copies = Map<object, object>;

function copy(value: unknown, previous: unknown, copies: Copies | undefined): unknown {
  if (typeof value !== 'object' || value === null || value === previous) return value;
  const known = copies?.get(value);
  if (known !== undefined) return known;
  if (isPlainObject(value)) return copyProperties(value, { ...value }, previous, copies);
  if (Array.isArray(value)) return copyProperties(value, value.slice(), previous, copies);
  if (value instanceof Map && value.constructor === Map) {
    const result = new Map<unknown, unknown>();
    copies?.set(value, result);
    const before = previous instanceof Map ? previous : undefined;
    for (const [key, item] of value) result.set(key, copy(item, before?.get(key), copies));
    return freeze(result);
  }
  if (value instanceof Set && value.constructor === Set) {
    const result = new Set<unknown>();
    copies?.set(value, result);
    const before = previous instanceof Set ? previous : undefined;
    for (const item of value) result.add(before?.has(item) ? item : copy(item, undefined, copies));
    return freeze(result);
  }
  return value;
}

function copyProperties(
  original: object,
  shallow: object,
  previous: unknown,
  copies: Copies | undefined,
): Meta {
  const result = shallow as Record<PropertyKey, unknown>;
  copies?.set(original, result);
  // Together, these take a third as long as `Reflect.ownKeys`.
  const keys: PropertyKey[] = Object.keys(result);
  for (const symbol of Object.getOwnPropertySymbols(result)) keys.push(symbol);
  for (const key of keys) {
    const item = result[key];
    if (typeof item !== 'object' || item === null) continue;
    // Flat metadata, the usual kind, can hold no cycle and never pays for this map.
    copies ??= new Map([[original, result]]);
    result[key] = copy(item, (previous as Record<PropertyKey, unknown> | undefined)?.[key], copies);
  }
  return Object.freeze(result);
}
