import { formatValue } from '../../core/errors.ts';
import { hasPrivateMembers, isNative, type Registry } from './classes.ts';
import { READABLE_TAGS, type StateReader } from './fingerprint.ts';
import { getTemporalFields, getTemporalTag } from './temporal.ts';

/** What the classes in a prototype chain declare. */
interface ClassTraits {
  readonly hasPrivateMembers: boolean;
  readonly extendsBuiltIn: boolean;
  /** Whether it has a method or an accessor. */
  readonly hasMembers: boolean;
}

const NO_TRAITS: ClassTraits = { hasPrivateMembers: false, extendsBuiltIn: false, hasMembers: false };
const traitsByPrototype = /* @__PURE__ */ new WeakMap<object, ClassTraits>();

/**
 * Reads the state that an object's enumerable fields do not show, and throws for an object whose state cannot be
 * read. `initialTags` are the registrations that the checkpoint started with. A later registration applies only
 * to objects that would be rejected without it, so that it changes no stored fingerprint.
 */
export function createStateReader(registry: Registry, initialTags: readonly string[]): StateReader {
  return (object) => {
    if (Array.isArray(object) && Object.getPrototypeOf(object) === Array.prototype) return undefined;
    const prototype = Object.getPrototypeOf(object) as object | null;
    const registration = prototype === null ? undefined : registry.get(prototype);
    const isInitial = registration !== undefined && initialTags.includes(registration.tag);
    if (registration?.coded && isInitial) return [registration.tag, registration.coded.encode(object)];

    const state = readBuiltInState(object);
    const traits = getTraits(prototype);
    const hiddenState = findHiddenState(object, traits, state !== undefined);
    const representation =
      hiddenState && !isInitial && !traits.extendsBuiltIn ? readRepresentation(object) : undefined;
    if (representation !== undefined) return representation;
    if (hiddenState === undefined && !isInitial) return state;
    if (registration?.coded) return [registration.tag, registration.coded.encode(object)];
    // The registration of a bare class declares that its fields are its whole state.
    if (registration && !registration.hiddenState) return [registration.tag, { ...object }];
    if (hiddenState === undefined) return state;
    throw new TypeError(
      `${formatValue(object)} has ${hiddenState}, so a change to it cannot be detected. ` +
        'Register its class in `classes` as { class, encode, decode }, or pass plain data such as an id',
    );
  };
}

function readBuiltInState(object: object): unknown[] | undefined {
  const temporalTag = getTemporalTag(object);
  if (temporalTag !== undefined) return [temporalTag, getTemporalFields(object, temporalTag), { ...object }];
  if (!(object instanceof Error)) return undefined;
  return ['Error', object.name, object.message, object.cause, { ...object }];
}

/** A value object such as an id or an amount states its private value through `toJSON` or `toString`. */
function readRepresentation(object: { toJSON?(): unknown; toString?(): unknown }): unknown[] | undefined {
  if (typeof object.toJSON === 'function') return ['toJSON', object.toJSON(), { ...object }];
  const text = object.toString?.();
  if (typeof text !== 'string' || text.startsWith('[object ')) return undefined;
  return ['toString', text, { ...object }];
}

function findHiddenState(object: object, traits: ClassTraits, isStateRead: boolean): string | undefined {
  if (traits.hasPrivateMembers) return '#private members';
  if (isStateRead) return undefined;
  if (traits !== NO_TRAITS) {
    const tag = Object.prototype.toString.call(object);
    if (tag === '[object Blob]' || tag === '[object File]')
      return 'contents that cannot be read synchronously';
    if (Array.isArray(object) || ArrayBuffer.isView(object) || READABLE_TAGS.includes(tag)) return undefined;
    if (traits.extendsBuiltIn) return 'the internal state of a built-in class';
  }
  const keys = Object.keys(object);
  if (keys.some((key) => typeof Object.getOwnPropertyDescriptor(object, key)!.value !== 'function'))
    return undefined;
  return traits.hasMembers || Reflect.ownKeys(object).length > keys.length ? 'no enumerable data' : undefined;
}

function getTraits(prototype: object | null): ClassTraits {
  // `Object.prototype`, of any realm, is the end of the chain.
  const parent = prototype && (Object.getPrototypeOf(prototype) as object | null);
  if (prototype === null || parent === null) return NO_TRAITS;
  return traitsByPrototype.getOrInsertComputed(prototype, () => {
    const inherited = getTraits(parent);
    const type: unknown = Object.getOwnPropertyDescriptor(prototype, 'constructor')?.value;
    // Node implements URL and URLSearchParams with #private fields, and a polyfill may do so for Temporal.
    const ownTag: unknown = Object.getOwnPropertyDescriptor(prototype, Symbol.toStringTag)?.value;
    const isReadable =
      typeof ownTag === 'string' &&
      (READABLE_TAGS.includes(`[object ${ownTag}]`) || ownTag.startsWith('Temporal.'));
    return {
      hasPrivateMembers: inherited.hasPrivateMembers || (!isReadable && hasPrivateMembers(type)),
      extendsBuiltIn: inherited.extendsBuiltIn || isNative(type),
      hasMembers: inherited.hasMembers || Reflect.ownKeys(prototype).some((key) => key !== 'constructor'),
    };
  });
}
