import { inspect, types } from 'node:util';
import { getErrorProperty } from '../util/error-property.ts';

export type ErrorClass = abstract new (...parts: never[]) => Error;

/**
 * A thrown value as plain data, with the class and properties that cloning or JSON would lose. Stored in BullMQ jobs,
 * so its field names must not change.
 */
export type SerializedError =
  | { readonly value: unknown }
  | { readonly items: readonly SerializedError[] }
  | {
      /** The class names along the prototype chain. */
      readonly lineage: readonly string[];
      readonly fields: readonly (readonly [key: string, value: SerializedError, enumerable: boolean])[];
    };

const BUILT_IN_CLASSES: readonly ErrorClass[] = [
  AggregateError,
  EvalError,
  RangeError,
  ReferenceError,
  SyntaxError,
  TypeError,
  URIError,
];

/** A part for which `encodeValue` throws is replaced by its `inspect` text. */
export function serializeError(
  thrown: unknown,
  encodeValue: (value: unknown) => unknown,
  ancestors: readonly unknown[] = [],
): SerializedError {
  if (ancestors.includes(thrown)) return { value: '[Circular]' };
  const serializePart = (part: unknown): SerializedError =>
    serializeError(part, encodeValue, [...ancestors, thrown]);
  if (Array.isArray(thrown)) return { items: Array.from(thrown, serializePart) };
  if (thrown instanceof Error || types.isNativeError(thrown)) {
    const inherited = ['name', 'message', 'code'].filter((key) => key in thrown);
    const keys = new Set([...Object.getOwnPropertyNames(thrown), ...inherited]);
    const enumerable = Object.keys(thrown);
    return {
      lineage: getClassNames(thrown),
      fields: [...keys].map((key) => [
        key,
        serializePart(getErrorProperty(thrown, key)),
        enumerable.includes(key),
      ]),
    };
  }
  try {
    encodeValue(thrown);
    return { value: thrown };
  } catch {
    return { value: inspect(thrown) };
  }
}

/** Restores an error as its nearest class that is built in or in `classes`, without calling a constructor. */
export function deserializeError(serialized: SerializedError, classes: readonly ErrorClass[] = []): unknown {
  if ('value' in serialized) return serialized.value;
  if ('items' in serialized) return serialized.items.map((item) => deserializeError(item, classes));
  const known = [...classes, ...BUILT_IN_CLASSES];
  const [type = Error] = serialized.lineage.flatMap((name) => known.filter((type) => type.name === name));
  const error = Reflect.construct(Error, [], type) as Error;
  for (const [key, part, enumerable] of serialized.fields) {
    const value = deserializeError(part, classes);
    Object.defineProperty(error, key, { value, enumerable, writable: true, configurable: true });
  }
  return error;
}

function getClassNames(object: object): string[] {
  const prototype = Object.getPrototypeOf(object) as object | null;
  return prototype === null ? [] : [prototype.constructor.name, ...getClassNames(prototype)];
}
