import { nodeProcess } from '../../util/node-process.ts';
import { isNative } from './classes.ts';
import { getTemporalTag } from './temporal.ts';

/** How a built-in is traversed. `bytes` and `leaf` contain no other values. */
export type Kind = 'object' | 'array' | 'map' | 'set' | 'leaf' | 'bytes';

const KINDS = new Map<string, Kind>([
  ['Object', 'object'],
  ['Array', 'array'],
  ['Map', 'map'],
  ['Set', 'set'],
]);
const LEAVES = ['Date', 'RegExp', 'URL', 'URLSearchParams', 'ArrayBuffer', 'DataView'];
const TYPED_ARRAY = /^(Buffer|(Big)?(Int|Uint|Float)\d+(Clamped)?Array)$/;

/** The kind of a storable built-in's own prototype, from any realm. A subclass has none. */
export function getKind(prototype: object | null): Kind | undefined {
  if (prototype === Object.prototype || prototype === null) return 'object';
  if (prototype === Array.prototype) return 'array';
  const type: unknown = prototype.constructor;
  if (typeof type !== 'function' || type.prototype !== prototype) return undefined;
  // Decoding needs the global `Temporal`, which may be a polyfill.
  if (Object.hasOwn(prototype, Symbol.toStringTag) && getTemporalTag(prototype) !== undefined)
    return typeof Temporal === 'object' ? 'leaf' : undefined;
  if (type !== Reflect.get(globalThis, type.name) && !isNative(type)) return undefined;
  if (LEAVES.includes(type.name)) return 'leaf';
  return KINDS.get(type.name) ?? (TYPED_ARRAY.test(type.name) ? 'bytes' : undefined);
}

/** Fake timers create instances of a subclass, each with the real `Date` as its own `constructor` property. */
export function isFakeDate(value: object): boolean {
  const parent: unknown = Object.getPrototypeOf(Object.getPrototypeOf(value));
  return (
    value instanceof Date && Object.hasOwn(value, 'constructor') && value.constructor.prototype === parent
  );
}

const nodeUtil = /* @__PURE__ */ (() => nodeProcess?.getBuiltinModule?.('node:util'))();

/** Enumerating more elements than this would use too much memory. */
const MAX_ENUMERATED_LENGTH = 2 ** 24;

/** `Object.values` enumerates every element before any other property. Node's comparison avoids that. */
export function hasExtraProperty(array: Uint8Array): boolean {
  if (nodeUtil) return !nodeUtil.isDeepStrictEqual(array, array.subarray());
  return array.length <= MAX_ENUMERATED_LENGTH && Object.values(array).length > array.length;
}

export function getBytes(view: ArrayBufferView): Uint8Array {
  return new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
}
