import { getDefinition } from '../core/definition.ts';
import { formatValue } from '../core/errors.ts';

/** What an option must be. `expected` completes the sentence "it must be…". */
export interface Validator {
  readonly expected: string;
  readonly accepts: (value: unknown) => boolean;
  readonly isRequired?: boolean;
  /** The validators of the value's own properties. */
  readonly nested?: Validators;
}

export type Validators = Readonly<Record<string, Validator>>;

export const createValidator = (expected: string, accepts: (value: unknown) => boolean): Validator => ({
  expected,
  accepts,
});

export const createRequiredValidator = (inner: Validator): Validator => ({ ...inner, isRequired: true });

export const createObjectValidator = (expected: string, nested: Validators): Validator => ({
  expected,
  accepts: isObject,
  nested,
});

export const createEnumValidator = (...values: readonly unknown[]): Validator =>
  createValidator(values.map(formatValue).join(' or '), (value) => values.includes(value));

export const createIntegerValidator = (min: number, max = Infinity): Validator =>
  createValidator(
    max === Infinity ? `an integer of ${min} or more` : `an integer from ${min} to ${max}`,
    (value) => Number.isInteger(value) && (value as number) >= min && (value as number) <= max,
  );

export const allowInfinity = ({ expected, accepts }: Validator): Validator =>
  createValidator(`${expected}, or Infinity`, (value) => value === Infinity || accepts(value));

export const createDurationValidator = (min: number, max = Infinity): Validator =>
  createValidator(
    max === Infinity
      ? `a number of milliseconds, ${min} or more`
      : `a number of milliseconds from ${min} to ${max}`,
    (value) => Number.isFinite(value) && (value as number) >= min && (value as number) <= max,
  );

export const createMethodValidator = (expected: string, ...names: string[]): Validator =>
  createValidator(
    expected,
    (value) => isObject(value) && names.every((name) => typeof value[name] === 'function'),
  );

export const createArrayValidator = (expected: string, accepts: (item: unknown) => boolean): Validator =>
  createValidator(expected, (value) => Array.isArray(value) && value.every(accepts));

export const booleanValidator = /* @__PURE__ */ createEnumValidator(true, false);
export const anyValidator = /* @__PURE__ */ createValidator('anything', () => true);
export const objectValidator = /* @__PURE__ */ createValidator('an object', isObject);
export const arrayValidator = /* @__PURE__ */ createValidator('an array', (value) => Array.isArray(value));
export const nonEmptyStringValidator = /* @__PURE__ */ createValidator(
  'a string that is not empty',
  (value) => typeof value === 'string' && value !== '',
);
export const priorityValidator = /* @__PURE__ */ createValidator(
  'a number',
  (value) => typeof value === 'number' && !Number.isNaN(value),
);
export const schedulerValidator = /* @__PURE__ */ createMethodValidator(
  'an RxJS scheduler',
  'schedule',
  'now',
);
export const signalValidator = /* @__PURE__ */ createValidator(
  'an AbortSignal',
  (value) => isObject(value) && typeof value.aborted === 'boolean',
);
export const stepOrNodeValidator = /* @__PURE__ */ createValidator(
  'a function or a node',
  (value) => typeof value === 'function',
);

// A node is a function too, but called as a hook it would silently do nothing.
export const functionValidator = /* @__PURE__ */ createValidator(
  'a function',
  (value) => typeof value === 'function' && getDefinition(value) === undefined,
);

export const listenerValidator = /* @__PURE__ */ createValidator(
  'a function or an observer',
  (value) => functionValidator.accepts(value) || (isObject(value) && typeof value.next === 'function'),
);

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}
