import { assertSynchronousResult } from '../core/assert-synchronous-result.ts';
import { InputError } from '../core/errors.ts';
import { getNodeLabel, validateValue } from '../options/validate-options.ts';
import { functionValidator, stepOrNodeValidator } from '../options/validators.ts';
import { validateSource, type Source } from '../sources/cursor.ts';

/** Returns the tokens of an arrival. */
export type Select<Arrival, Token> = (arrival: Arrival) => Source<Token>;

export interface Selection {
  /** A collection is copied, because its sender may reuse it before it is processed. */
  readonly tokens: Source<unknown>;
  readonly common: readonly unknown[];
}

type AnySelect = ((arrival: unknown) => unknown) & { [SPLIT]?: (arrival: unknown) => Selection };

const SPLIT = /* @__PURE__ */ Symbol.for('rx-activity.split');
export const NO_COMMON: readonly unknown[] = /* @__PURE__ */ Object.freeze([]);

type Class<T> = abstract new (...parameters: never[]) => T;

/**
 * A `select` that picks the tokens of one type from a mixed arrival, and leaves the rest in `ctx.common`.
 *
 * @example
 * parallel(ofType(Photo), ([photo], { common }) => resize(photo, common));
 */
export function ofType(type: StringConstructor): Select<Iterable<unknown>, string>;
export function ofType(type: NumberConstructor): Select<Iterable<unknown>, number>;
export function ofType(type: BooleanConstructor): Select<Iterable<unknown>, boolean>;
export function ofType<Token>(type: Class<Token>): Select<Iterable<unknown>, Token>;
export function ofType<Item, Token extends Item>(
  guard: (item: Item) => item is Token,
): Select<Iterable<Item>, Token>;
export function ofType<Item>(test: (item: Item) => boolean): Select<Iterable<Item>, Item>;
export function ofType(
  type: Class<unknown> | ((item: unknown) => unknown),
): Select<Iterable<unknown>, unknown> {
  validateValue('ofType', 'the argument', type, {
    ...functionValidator,
    expected: 'a class or a type guard',
  });
  const matches = isClass(type)
    ? (item: unknown): boolean => item != null && Object(item) instanceof type
    : type;
  const splitArrival = (arrival: unknown): Selection => {
    validateSource(arrival, 'ofType: the arrival');
    if (!(Symbol.iterator in arrival)) {
      throw new InputError(
        'ofType: the arrival is asynchronous, so its common input is unknown. Collect it first.',
      );
    }
    const tokens: unknown[] = [];
    const common: unknown[] = [];
    for (const item of arrival)
      (assertSynchronousResult(matches(item), 'ofType', 'the guard') ? tokens : common).push(item);
    return { tokens, common: Object.freeze(common) };
  };
  return Object.assign((arrival: unknown) => splitArrival(arrival).tokens, { [SPLIT]: splitArrival });
}

// A guard written with `function` has a prototype too, but a writable one that is empty and inherits from `Object.prototype`.
function isClass(candidate: object): candidate is Class<unknown> {
  const descriptor = Object.getOwnPropertyDescriptor(candidate, 'prototype');
  if (descriptor === undefined) return false;
  const prototype = descriptor.value as object;
  return (
    !descriptor.writable ||
    Reflect.ownKeys(prototype).length > 1 ||
    Object.getPrototypeOf(Object.getPrototypeOf(prototype) ?? prototype) !== null
  );
}

/** The arguments of a node that takes `(select?, body, options?)`. */
export interface SelectingArguments<Options> {
  readonly label: string;
  readonly body: unknown;
  readonly options: Options;
  readonly select: (arrival: unknown) => Selection;
}

export function readArguments<Options>(
  kind: string,
  values: readonly unknown[],
): SelectingArguments<Options> {
  const hasSelect = typeof values[1] === 'function' || values[2] !== undefined;
  const select = hasSelect ? (values[0] as AnySelect) : undefined;
  const [body, options = {}] = hasSelect ? values.slice(1) : values;
  const label = getNodeLabel(kind, options);
  if (hasSelect) validateValue(label, 'select', select, functionValidator);
  validateValue(label, 'the body', body, stepOrNodeValidator);
  const description = `${label}: ${hasSelect ? 'the result of select' : 'an arrival'}`;
  const selectTokens = (arrival: unknown): Selection => {
    const tokens = select === undefined ? arrival : select(arrival);
    validateSource(tokens, description);
    return { tokens: copyCollection(tokens), common: NO_COMMON };
  };
  return { label, body, options: options as Options, select: select?.[SPLIT] ?? selectTokens };
}

function copyCollection(tokens: Source<unknown>): Source<unknown> {
  if (Array.isArray(tokens)) return tokens.slice() as unknown[];
  // Not as an array, which a checkpoint hashes and stores in another way.
  if (tokens instanceof Set || tokens instanceof Map) return [...tokens].values();
  // A Buffer's own `slice` shares its bytes.
  return ArrayBuffer.isView(tokens) ? Uint8Array.prototype.slice.call(tokens) : tokens;
}
