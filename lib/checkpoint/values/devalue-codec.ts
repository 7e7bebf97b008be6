import { stringify, unflatten, type ParseOptions, type StringifyOptions } from 'devalue';
import { createUnregisteredError, type Registration, type Registry } from './classes.ts';
import { getBytes } from './kinds.ts';
import type { EncodedInstance } from './serializability-checker.ts';
import { TEMPORAL_REDUCERS, TEMPORAL_REVIVERS } from './temporal.ts';

// devalue rejects the key `__proto__`, which JSON.parse can produce, so it is escaped with a trailing `$`.
const escapeKey = (key: string): string => (/^__proto__\$*$/.test(key) ? `${key}$` : key);
const unescapeKey = <K>(key: K): K | string =>
  typeof key === 'string' && /^__proto__\$+$/.test(key) ? key.slice(0, -1) : key;

const STRINGIFY_OPTIONS: StringifyOptions = {
  operations: {
    shapeOf: (value: object) => ({
      kind: Object.getPrototypeOf(value) === null ? 'null-proto' : 'plain',
      keys: Object.keys(value).map(escapeKey),
    }),
    get: (value: object, key): unknown => Reflect.get(value, unescapeKey(key)),
    // Copy only the view's range: the rest of the buffer may be large or hold unrelated data.
    viewInfo: (view: Uint8Array) => ({
      buffer: new Uint8Array(getBytes(view)).buffer,
      byteOffset: 0,
      byteLength: view.byteLength,
      length: view.length,
      bufferByteLength: view.byteLength,
    }),
  },
};

const PARSE_OPTIONS: ParseOptions = {
  operations: {
    // An instance within a cycle has its prototype, and so its setters, before it has all its fields.
    set(target: object, key, value: unknown) {
      const descriptor = { value, writable: true, enumerable: true, configurable: true };
      Object.defineProperty(target, unescapeKey(key), descriptor);
    },
  },
};

/** `value` must have passed `SerializabilityChecker`, which also supplies `instances`. */
export function encodeWithDevalue(value: unknown, instances?: ReadonlyMap<unknown, EncodedInstance>): string {
  const reducers: Record<string, (part: unknown) => unknown> = {};
  for (const { tag } of instances?.values() ?? []) {
    reducers[tag] ??= (part) => {
      const instance = instances?.get(part);
      return instance?.tag === tag && instance.payload;
    };
  }
  reducers.Buffer = (part) => typeof Buffer === 'function' && Buffer.isBuffer(part) && getBytes(part);
  return stringify(value, Object.assign(reducers, TEMPORAL_REDUCERS), STRINGIFY_OPTIONS);
}

export function createDevalueDecoder(registry: Registry): (text: string) => unknown {
  const revivers: Record<string, (payload: never) => unknown> = {
    ...Object.fromEntries(Array.from(registry.values(), (entry) => [entry.tag, createReviver(entry)])),
    ...TEMPORAL_REVIVERS,
    Buffer: (bytes: Uint8Array) => (typeof Buffer === 'function' ? Buffer.from(bytes.buffer) : bytes),
  };
  return (text) => {
    const parts = JSON.parse(text) as number | unknown[];
    for (const part of Array.isArray(parts) ? parts : []) {
      const tag: unknown = Array.isArray(part) && part[0];
      const error = typeof tag === 'string' && !(tag in revivers) && createUnregisteredError(tag);
      if (error) throw error;
    }
    return unflatten(parts, revivers as Parameters<typeof unflatten>[1], PARSE_OPTIONS) as unknown;
  };
}

function createReviver({ coded, prototype }: Registration): (payload: never) => unknown {
  if (coded) return ([stored]: [unknown]) => coded.decode(stored);
  // Reuse `fields` as the instance, so that cyclic references to it stay valid.
  return (fields: object): unknown => Object.setPrototypeOf(fields, prototype);
}
