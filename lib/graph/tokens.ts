import { filter, map, pipe, type OperatorFunction } from 'rxjs';
import { validateOptions, validateValue } from '../options/validate-options.ts';
import {
  createEnumValidator,
  isObject,
  nonEmptyStringValidator,
  type Validator,
} from '../options/validators.ts';

/** A value, with the name of its type. It is plain data. */
export interface Token<T = unknown> {
  readonly type: string;
  readonly value: T;
}

/** An input for the accept-event nodes that are armed for its type. It is plain data. */
export interface GraphEvent<T = unknown> {
  readonly event: string;
  readonly value: T;
  /** Copied from the event's type, unless it is the default. */
  readonly whenUnmatched?: EventOptions['whenUnmatched'];
}

export interface EventOptions {
  /** Whether an event that no armed node accepts is an `UnmatchedEventError` or is discarded. Default `'reject'`. */
  readonly whenUnmatched?: 'reject' | 'ignore' | undefined;
}

/** A kind of token. Two with the same name are the same type. */
export interface TokenType<T> {
  readonly kind: 'token';
  readonly name: string;
  /** Creates a token, as in `rows.map(Row.of)`. */
  readonly of: (value: T) => Token<T>;
}

/** A kind of event. Two with the same name are the same type. */
export interface EventType<T> {
  readonly kind: 'event';
  readonly name: string;
  readonly of: (value: T) => GraphEvent<T>;
}

/** The output pin of one type, as the target of a flow. */
export interface OutputPin<T> {
  readonly outputPin: TokenType<T>;
}

const createTypeValidator = (kind: string): Validator => ({
  expected: `the result of ${kind}(name)`,
  accepts: (value) => isObject(value) && value.kind === kind && typeof value.name === 'string',
});

export const tokenTypeValidator = /* @__PURE__ */ createTypeValidator('token');
export const eventTypeValidator = /* @__PURE__ */ createTypeValidator('event');

/**
 * Declares a type of token.
 *
 * @example
 * const Row = token<Row>('Row');
 */
export function token<T>(name: string): TokenType<T> {
  validateValue('token', 'the name', name, nonEmptyStringValidator);
  return { kind: 'token', name, of: (value) => ({ type: name, value }) };
}

/**
 * Declares a type of event.
 *
 * @example
 * const Approved = event<{ by: string }>('Approved');
 * const Heartbeat = event('Heartbeat', { whenUnmatched: 'ignore' });
 */
export function event<T = void>(name: string, options: EventOptions = {}): EventType<T> {
  validateValue('event', 'the name', name, nonEmptyStringValidator);
  validateOptions('event', options, { whenUnmatched: createEnumValidator('reject', 'ignore') });
  const { whenUnmatched = 'reject' } = options;
  const settings = whenUnmatched === 'reject' ? undefined : { whenUnmatched };
  return { kind: 'event', name, of: (value) => ({ event: name, value, ...settings }) };
}

/** Refers to the output pin for `type` in the scope of the flow's source. */
export function outputPin<T>(type: TokenType<T>): OutputPin<T> {
  validateValue('outputPin', 'the type', type, tokenTypeValidator);
  return { outputPin: type };
}

/** Filters a graph's output by token type, and emits the values. */
export function only<T>(type: TokenType<T>): OperatorFunction<Token, T> {
  validateValue('only', 'the type', type, tokenTypeValidator);
  return pipe(
    filter((item: Token) => item.type === type.name),
    map((item) => item.value as T),
  );
}
