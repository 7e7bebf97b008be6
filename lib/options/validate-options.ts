import { getDefinition } from '../core/definition.ts';
import { DefinitionError, formatValue } from '../core/errors.ts';
import { isObject, nonEmptyStringValidator, type Validator, type Validators } from './validators.ts';

/** Names from other nodes and libraries, each with the names that have the same meaning here. */
const SYNONYMS: readonly (readonly string[])[] = [
  ['maxParallelTasks', 'maxConcurrency', 'concurrency', 'concurrent', 'limit'],
  ['maxWaitMs', 'maxWaitTime', 'maxWait'],
  ['maxQueued', 'maxQueue', 'queueSize', 'highWaterMark'],
  ['timeoutMs', 'timeout'],
  ['retry', 'retries'],
  ['delayMs', 'delay'],
  ['perMs', 'interval', 'per'],
  ['chunkSize', 'batchSize', 'size'],
  ['output', 'ordered'],
  ['meta', 'metadata'],
];

type Tagged = { [Symbol.toStringTag]?: string };

// A promise that was not awaited, or unparsed bytes, would otherwise be taken for an object with no options.
function isOptionsObject(value: unknown): value is Record<string, unknown> {
  return isObject(value) && (value as Tagged)[Symbol.toStringTag] === undefined;
}

/**
 * Copies the own and inherited members of `options` to a plain object. Getters are read once, and the methods of
 * a class are bound to `options`. A value that is not an options object is returned unchanged.
 */
export function copyOptions<Options>(options: Options): Options {
  if (!isOptionsObject(options)) return options;
  const copy: Record<string, unknown> = { ...options };
  let prototype = Object.getPrototypeOf(options) as object | null;
  while (prototype !== null && prototype !== Object.prototype) {
    for (const name of Object.getOwnPropertyNames(prototype)) {
      // This also skips `constructor`, and the members of another realm's `Object.prototype`.
      if (name in copy) continue;
      const value = options[name];
      const { enumerable, get } = Object.getOwnPropertyDescriptor(prototype, name)! as {
        enumerable: boolean;
        get?: unknown;
      };
      const isMethod = typeof value === 'function' && !enumerable && get === undefined;
      copy[name] = isMethod ? value.bind(options) : value;
    }
    prototype = Object.getPrototypeOf(prototype) as object | null;
  }
  return copy as Options;
}

/**
 * Returns a validated {@link copyOptions | copy} of `given`, in which nested options are copies too. Throws a
 * {@link DefinitionError} that names `owner`, the first wrong option, its value and the fix.
 */
export function validateOptions<Options>(
  owner: string,
  given: Options,
  validators: Validators,
  path = '',
): Options {
  if (!isOptionsObject(given)) {
    throw new DefinitionError(`${owner}: the options must be an object, but they are ${formatValue(given)}`);
  }
  const options: Record<string, unknown> = copyOptions(given);
  for (const option in options) {
    const value = options[option];
    if (value === undefined) continue;
    if (Object.hasOwn(validators, option))
      options[option] = validateValue(owner, path + option, value, validators[option]!);
    else
      throw new DefinitionError(
        `${owner}: unknown option ${path}${option} (set to ${formatValue(value)}); ${suggestOption(option, validators)}`,
      );
  }
  for (const option in validators) {
    if (validators[option]!.isRequired && options[option] === undefined)
      validateValue(owner, path + option, undefined, validators[option]!);
  }
  return options as Options;
}

/** Returns `value`, or its validated copy if the validator has `nested` validators. */
export function validateValue(
  owner: string,
  name: string,
  value: unknown,
  { accepts, expected, nested }: Validator,
): unknown {
  if (!accepts(value)) {
    const actual = getDefinition(value) ? 'a node. Make it the body, or use ctx.send' : formatValue(value);
    throw new DefinitionError(`${owner}: ${name} must be ${expected}, but it is ${actual}`);
  }
  return nested === undefined ? value : validateOptions(owner, value, nested, `${name}.`);
}

/** How errors refer to a node. */
export function getNodeLabel(kind: string, options: unknown): string {
  return isObject(options) && nonEmptyStringValidator.accepts(options.name)
    ? `${kind} ${JSON.stringify(options.name)}`
    : kind;
}

function suggestOption(option: string, validators: Validators): string {
  const knownNames = Object.keys(validators);
  const isSameName = (one: string, other: string): boolean => one.toLowerCase() === other.toLowerCase();
  const synonyms = SYNONYMS.find((names) => names.some((name) => isSameName(name, option)));
  const intendedName = knownNames.find((name) =>
    (synonyms ?? [option]).some((other) => isSameName(name, other)),
  );
  return intendedName === undefined ? `use one of ${knownNames.join(', ')}` : `use ${intendedName}`;
}
