import { DefinitionError, formatValue } from '../../core/errors.ts';

/** Any class, even an abstract one or one with a private constructor. */
interface Class<T extends object = object> {
  readonly name: string;
  readonly prototype: T;
}

/** A class with functions that convert its instances to and from storable values. */
export interface CodedClass<T extends object = object> {
  readonly class: Class<T>;
  encode(instance: T): unknown;
  decode(stored: unknown): T;
}

/**
 * The classes whose instances may be stored, each under a name that must not change between runs. A bare class is
 * stored as its own fields, and is decoded without a call of its constructor.
 */
export type Classes = Readonly<Record<string, Class | CodedClass>>;

export interface Registration {
  readonly name: string;
  /** Identifies the class in the encoded text. */
  readonly tag: string;
  readonly prototype: object;
  readonly coded: CodedClass | undefined;
  /** Describes the state that is not in an instance's fields, if there is any. */
  readonly hiddenState: string | undefined;
}

/** Keyed by prototype, so a registration does not cover subclasses. */
export type Registry = ReadonlyMap<object, Registration>;

export function createRegistry(classes: Classes): Registry {
  const registry = new Map<object, Registration>();
  for (const [name, entry] of Object.entries(classes)) {
    const coded = isCoded(entry) ? entry : undefined;
    const type: unknown = coded?.class ?? entry;
    if (typeof type !== 'function' || !type.prototype) {
      throw new DefinitionError(
        `classes.${name} must be a class or { class, encode, decode }, but is ${formatValue(entry)}`,
      );
    }
    const prototype = type.prototype as object;
    const tag = `${coded ? 'coded' : 'class'}:${encodeURIComponent(name)}`;
    const hiddenState = coded ? undefined : findHiddenState(prototype);
    registry.set(prototype, { name, tag, prototype, coded, hiddenState });
  }
  return registry;
}

/** The error for a stored `tag` without a registration, or `undefined` if `tag` is not a class tag. */
export function createUnregisteredError(tag: string): Error | undefined {
  const [, form, name = ''] = /^(class|coded):(.*)$/.exec(tag) ?? [];
  if (!form) return undefined;
  const entry = form === 'class' ? 'a bare class' : '{ class, encode, decode }';
  return new Error(
    `it contains an instance of the class registered as ${JSON.stringify(decodeURIComponent(name))}. ` +
      `Register that name in \`classes\` as ${entry}`,
  );
}

export function isNative(type: unknown): boolean {
  return /\{\s*\[native code\]\s*\}\s*$/.test(getSource(type));
}

function isCoded(entry: unknown): entry is CodedClass {
  const { encode, decode } = (typeof entry === 'object' && entry ? entry : {}) as Partial<CodedClass>;
  return typeof encode === 'function' && typeof decode === 'function';
}

function findHiddenState(prototype: object): string | undefined {
  const parent = Object.getPrototypeOf(prototype) as object | null;
  if (!parent) return undefined;
  const type = prototype.constructor;
  if (isNative(type)) return `the internal state of the built-in ${type.name}`;
  return hasPrivateMembers(type) ? '#private members' : findHiddenState(parent);
}

/** Searches the source text for #private members, native or as lowered by esbuild, TypeScript, Babel or SWC. */
export function hasPrivateMembers(type: unknown): boolean {
  const source = getSource(type);
  const findNamesAfter = (prefix: string): (string | undefined)[] =>
    Array.from(source.matchAll(new RegExp(`${prefix}#([\\p{ID_Continue}$]+)`, 'gu')), (match) => match[1]);
  const staticNames = findNamesAfter('static\\s*(?:async|get|set)?[\\s*]*');
  return (
    findNamesAfter('[\\p{ID_Continue}$)\\]?]\\s*\\.').some((name) => !staticNames.includes(name)) ||
    /__private(Add|Get)|_class_?private_?(field|method)/i.test(source)
  );
}

function getSource(type: unknown): string {
  return typeof type === 'function' ? Function.prototype.toString.call(type) : '';
}
