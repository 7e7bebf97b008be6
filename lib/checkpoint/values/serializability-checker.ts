import { formatValue } from '../../core/errors.ts';
import type { Registration, Registry } from './classes.ts';
import { hasExtraProperty, isFakeDate, getKind } from './kinds.ts';

/** Far below any engine's stack limit, so that every encoded value can be decoded. */
const MAX_DEPTH = 500;

const REGISTER_CODEC_HINT = 'Register its class in `classes` as { class, encode, decode }';

/** A property name, an index, or a function that formats any other segment. */
type PathSegment = string | number | (() => string);

/** The encoded form of an instance of a registered class. */
export interface EncodedInstance {
  readonly tag: string;
  readonly payload: object;
}

/** A value would not round-trip through a checkpoint. */
export class UnstorableError extends TypeError {
  override readonly name = 'UnstorableError';
  readonly code = 'UNSTORABLE_VALUE';

  constructor(
    /** The path within the stored value, such as `.rows[3].onDone`. Empty for the root. */
    readonly path: string,
    problem: string,
    options?: ErrorOptions,
  ) {
    super(`${path ? `the value at ${path}` : 'the value'} cannot be stored: ${problem}`, options);
  }
}

export function isJsonPrimitive(value: unknown): boolean {
  if (typeof value === 'number') return Number.isFinite(value) && !Object.is(value, -0);
  return typeof value === 'string' || typeof value === 'boolean' || value === null;
}

/** Traverses one value, and throws at the first part that would not round-trip. */
export class SerializabilityChecker {
  /** Whether JSON is lossless: the value has only JSON types, and no object with two references. */
  isJson = true;
  instances: Map<unknown, EncodedInstance> | undefined;
  private readonly visited = new Set<object>();
  private readonly path: PathSegment[] = [];
  private readonly ancestors: object[] = [];
  /** The depth of the innermost ancestor that has a `decode` function. */
  private codedDepth = 0;

  constructor(private readonly registry: Registry) {}

  visit(value: unknown): void {
    if (typeof value === 'function' || typeof value === 'symbol') {
      this.reject(`it is a ${typeof value}. Omit it, or store a lookup key`);
    }
    if (typeof value !== 'object' || value === null) {
      this.isJson &&= isJsonPrimitive(value);
    } else if (this.visited.has(value)) {
      this.isJson = false;
      if (this.codedDepth > 0 && this.ancestors.lastIndexOf(value, this.codedDepth - 1) >= 0) {
        this.reject('it closes a cycle through a class with its own encode. Omit this reference in encode');
      }
    } else {
      if (this.ancestors.push(value) > MAX_DEPTH) {
        this.path.length = 8;
        this.reject(`it is nested more than ${MAX_DEPTH} levels deep. Store it as a flat list`);
      }
      this.visited.add(value);
      this.visitObject(value);
      this.ancestors.pop();
    }
  }

  private visitChild(segment: PathSegment, value: unknown): void {
    if (isJsonPrimitive(value)) return;
    this.path.push(segment);
    this.visit(value);
    this.path.pop();
  }

  private visitObject(value: object): void {
    const prototype = Object.getPrototypeOf(value) as object | null;
    const registration = prototype && this.registry.get(prototype);
    if (registration) return this.visitInstance(value, registration);
    const kind = getKind(prototype) ?? (isFakeDate(value) ? 'leaf' : undefined);
    if (kind === 'array') return this.visitArray(value as unknown[]);
    this.isJson &&= kind === 'object' && prototype !== null;
    if (kind === 'object') return this.visitFields(value);
    if (!kind) {
      const instance = formatValue(Object.create(prototype));
      this.reject(
        `it is ${instance}, whose class is not registered. Add it to \`classes\`, or store plain data`,
      );
    }
    // Some leaves have hidden properties of their own, such as a RegExp's `lastIndex`.
    if (kind === 'leaf') return this.rejectExtraKey(Object.keys(value)[0], value);
    if (kind !== 'bytes') return this.visitCollection(value as Set<unknown>, kind);
    if (hasExtraProperty(value as Uint8Array)) this.rejectExtraProperty(value, 'an extra property');
  }

  private visitFields(value: object): void {
    const keys = Object.keys(value);
    const ownCount = Object.getOwnPropertyNames(value).length + Object.getOwnPropertySymbols(value).length;
    if (ownCount > keys.length) {
      const hidden = Reflect.ownKeys(value).find((key) => !keys.includes(key as string));
      const reason = typeof hidden === 'symbol' ? 'has a symbol as its key' : 'is not enumerable';
      this.reject(`its property ${String(hidden)} ${reason}. Store a copy that has ordinary properties only`);
    }
    for (const key of keys) this.visitChild(key, (value as Record<string, unknown>)[key]);
  }

  private visitArray(array: unknown[]): void {
    // Enumerating the keys of a long array is slow, and unnecessary for a dense one without extra properties.
    if (Object.values(array).length === array.length && !array.includes(undefined)) {
      for (let index = 0; index < array.length; index++) this.visitChild(index, array[index]);
    } else {
      this.isJson = false;
      for (const key of Object.keys(array)) {
        const index = Number(key) >>> 0;
        if (String(index) !== key || index >= array.length) this.rejectExtraKey(key, array);
        this.visitChild(index, array[index]);
      }
    }
    this.rejectExtraKey(Object.getOwnPropertySymbols(array)[0], array);
  }

  private visitCollection(collection: Map<unknown, unknown> | Set<unknown>, kind: 'map' | 'set'): void {
    this.rejectExtraKey(Reflect.ownKeys(collection)[0], collection);
    let count = 0;
    for (const [key, value] of collection.entries()) {
      const index = count++;
      this.visitChild(() => `.keys()[${index}]`, key);
      if (kind === 'map') this.visitChild(() => `.get(${formatValue(key)})`, value);
    }
  }

  private visitInstance(instance: object, { name, tag, coded, hiddenState }: Registration): void {
    this.isJson = false;
    this.instances ??= new Map();
    if (!coded) {
      if (hiddenState)
        this.reject(`${name} has ${hiddenState}, which its fields do not include. ${REGISTER_CODEC_HINT}`);
      this.instances.set(instance, { tag, payload: { ...instance } });
      return this.visitFields(instance);
    }
    let stored: unknown;
    try {
      stored = coded.encode(instance);
    } catch (cause) {
      this.reject(`the encode of ${name} threw ${String(cause)}`, { cause });
    }
    this.instances.set(instance, { tag, payload: [stored] });
    const outerDepth = this.codedDepth;
    this.codedDepth = this.ancestors.length;
    this.visit(stored);
    this.codedDepth = outerDepth;
  }

  private rejectExtraKey(key: string | symbol | undefined, owner: object): void {
    if (key !== undefined) this.rejectExtraProperty(owner, `the extra property ${String(key)}`);
  }

  private rejectExtraProperty(owner: object, label: string): never {
    this.reject(`it is ${formatValue(owner)} with ${label}. Store both as fields of a plain object`);
  }

  private reject(problem: string, options?: ErrorOptions): never {
    throw new UnstorableError(this.path.map(formatSegment).join(''), problem, options);
  }
}

function formatSegment(segment: PathSegment): string {
  if (typeof segment === 'function') return segment();
  return typeof segment === 'string' && /^[A-Za-z_$][\w$]*$/.test(segment)
    ? `.${segment}`
    : `[${JSON.stringify(segment)}]`;
}
