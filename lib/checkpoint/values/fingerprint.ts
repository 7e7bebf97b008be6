import CRC32 from 'crc-32';
import { getBytes } from './kinds.ts';

/** The seed for each type. Checkpoints store fingerprints, so no number in this file may change. */
const TYPE = {
  integer: 1,
  float: 2,
  string: 3,
  other: 4,
  opaque: 5,
  bytes: 6,
  list: 7,
  record: 8,
  set: 9,
  map: 10,
  state: 11,
};

/** The built-ins, apart from arrays and views, whose whole state `createFrame` reads. */
export const READABLE_TAGS: readonly string[] = [
  '[object Map]',
  '[object Set]',
  '[object ArrayBuffer]',
  '[object SharedArrayBuffer]',
  '[object Date]',
  '[object RegExp]',
  '[object URL]',
  '[object URLSearchParams]',
];

/** Returns the values to hash in place of `object`, or `undefined` to hash it as version 1 does. */
export type StateReader = (object: object) => readonly unknown[] | undefined;

/** An object whose parts are being hashed. */
class HashFrame {
  nextIndex = 0;

  constructor(
    readonly object: object,
    public hash: number,
    readonly parts: readonly unknown[],
    readonly isOrdered = true,
  ) {}
}

const float = new DataView(new ArrayBuffer(8));

/**
 * A 32-bit hash of the data in `value`, stable across processes and releases. It ignores functions, and the order of
 * properties and of Map and Set entries. `seed` chains it to an earlier hash. Without `readState` this is version 1,
 * which ignores classes and hidden state and never throws. With it, this is version 2.
 */
export function computeFingerprint(value: unknown, seed = 0, readState?: StateReader): number {
  return mixHash(seed, isObject(value) ? hashObject(value, readState) : hashPrimitive(value)) >>> 0;
}

/** Iterative, so depth is unlimited. An object with several references is hashed once. */
function hashObject(root: object, readState: StateReader | undefined): number {
  const stack: HashFrame[] = [];
  let hashes: Map<object, number> | undefined;
  let frame = createFrame(root, readState);
  for (;;) {
    let hash: number | undefined;
    if (frame.nextIndex < frame.parts.length) {
      const part = frame.parts[frame.nextIndex++];
      if (!isObject(part)) hash = hashPrimitive(part);
      else if ((hash = (hashes ??= new Map([[root, TYPE.opaque]])).get(part)) === undefined) {
        hashes.set(part, TYPE.opaque);
        stack.push(frame);
        frame = createFrame(part, readState);
        continue;
      }
    } else {
      hash = mixHash(frame.hash, frame.parts.length);
      const parent = stack.pop();
      if (!parent) return hash;
      hashes?.set(frame.object, hash);
      frame = parent;
    }
    frame.hash = frame.isOrdered ? mixHash(frame.hash, hash) : (frame.hash + hash) | 0;
  }
}

function createFrame(object: object, readState: StateReader | undefined): HashFrame {
  const state = readState?.(object);
  if (state !== undefined) return new HashFrame(object, TYPE.state, state);
  try {
    if (Array.isArray(object)) return new HashFrame(object, TYPE.list, Array.from(object));
    if (ArrayBuffer.isView(object))
      return new HashFrame(object, TYPE.bytes, [CRC32.buf(getBytes(object)), object.byteLength]);
    const tag = Object.prototype.toString.call(object);
    switch (tag) {
      case '[object Map]':
        return new HashFrame(object, TYPE.map, [...(object as Map<unknown, unknown>)], false);
      case '[object Set]':
        return new HashFrame(object, TYPE.set, [...(object as Set<unknown>)], false);
      case '[object ArrayBuffer]':
      case '[object SharedArrayBuffer]':
        return new HashFrame(object, TYPE.bytes, [new Uint8Array(object as ArrayBuffer)]);
      case '[object Date]':
        return new HashFrame(object, TYPE.other, [tag, (object as Date).getTime()]);
      case '[object RegExp]':
      case '[object URL]':
      case '[object URLSearchParams]':
        return new HashFrame(object, TYPE.other, [tag, (object as URL).toString()]);
      case '[object Blob]':
      case '[object File]':
        return new HashFrame(object, TYPE.other, [tag, (object as File).name, (object as File).size]);
      default:
        return new HashFrame(object, TYPE.record, getFields(object));
    }
  } catch {
    return new HashFrame(object, TYPE.opaque, []);
  }
}

/** Alternating names and values, sorted by name. */
function getFields(object: object): unknown[] {
  const fields: unknown[] = [];
  for (const key of Object.keys(object).sort()) {
    try {
      const value = (object as Record<string, unknown>)[key];
      if (typeof value !== 'function') fields.push(key, value);
    } catch {
      // Skip a getter that throws, and hash the remaining properties.
    }
  }
  return fields;
}

function hashPrimitive(value: unknown): number {
  if (typeof value === 'string') return CRC32.str(value, TYPE.string);
  if (typeof value === 'function') return TYPE.opaque;
  // NaN has many bit patterns, so it is hashed as a string.
  if (typeof value !== 'number' || Number.isNaN(value))
    return CRC32.str(`${typeof value} ${String(value)}`, TYPE.other);
  if ((value | 0) === value) return mixHash(TYPE.integer, value);
  float.setFloat64(0, value);
  return mixHash(mixHash(TYPE.float, float.getInt32(0)), float.getInt32(4));
}

/** Injective in each argument, so a change to a single part always changes the result. */
function mixHash(hash: number, word: number): number {
  let mixed = Math.imul(hash, 0x9e3779b1) + word + 0x7f4a7c15;
  mixed = Math.imul(mixed ^ (mixed >>> 16), 0x85ebca6b);
  mixed = Math.imul(mixed ^ (mixed >>> 13), 0xc2b2ae35);
  return mixed ^ (mixed >>> 16);
}

function isObject(value: unknown): value is object {
  return typeof value === 'object' && value !== null;
}
