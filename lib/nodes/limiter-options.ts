import { DefinitionError, RunTimeoutError } from '../core/errors.ts';
import { validateOptions, validateValue } from '../options/validate-options.ts';
import {
  allowInfinity,
  arrayValidator,
  createDurationValidator,
  createIntegerValidator,
  createObjectValidator,
  createRequiredValidator,
  functionValidator,
  isObject,
  type Validator,
  type Validators,
} from '../options/validators.ts';
import type { WeightedRateOptions } from '../policies/node-limiter.ts';

export interface AdaptiveOptions {
  /** The lowest limit, and the first. Default 1. */
  readonly min?: number | undefined;
  /** The highest limit. Default 1024, or `min` if that is more. */
  readonly max?: number | undefined;
  /** Whether an error means too many calls. Default: `RunTimeoutError`, and the HTTP statuses 429, 503 and 504. */
  readonly isOverload?: ((error: unknown) => boolean) | undefined;
}

export interface LimiterOptions<In = unknown> {
  /** The most attempts in progress. Default: no limit. */
  readonly maxConcurrency?: number | undefined;
  /** Sliding windows, all of which must have capacity for an attempt. */
  readonly rates?: readonly WeightedRateOptions<In>[] | undefined;
  /** Derives the concurrency from latency and overload errors. */
  readonly adaptive?: AdaptiveOptions | undefined;
}

/** {@link LimiterOptions}, validated and with their defaults. */
export interface LimiterSettings {
  readonly maxConcurrency: number;
  readonly rates: readonly WeightedRateOptions[];
  readonly adaptive:
    | { readonly min: number; readonly max: number; isOverload(this: void, error: unknown): boolean }
    | undefined;
}

export function createRateValidator(extraValidators?: Validators): Validator {
  return createObjectValidator('an object such as { limit: 10, perMs: 1000 }', {
    limit: createRequiredValidator(createIntegerValidator(1)),
    perMs: createRequiredValidator(createDurationValidator(1)),
    ...extraValidators,
  });
}

export function createConcurrencyValidator(): Validator {
  return allowInfinity(createIntegerValidator(1));
}

/** `extraValidators` are those of the options that `Options` adds. */
export function readLimiterOptions<Options extends LimiterOptions<never>>(
  owner: string,
  options: Options,
  extraValidators?: Validators,
): Omit<Options, keyof LimiterOptions> & LimiterSettings {
  const valid = validateOptions(owner, options, {
    ...extraValidators,
    maxConcurrency: createConcurrencyValidator(),
    rates: arrayValidator,
    adaptive: createObjectValidator('an object such as { min: 1, max: 64 }', {
      min: createIntegerValidator(1),
      max: createIntegerValidator(1),
      isOverload: functionValidator,
    }),
  });
  const rateValidator = createRateValidator({ cost: functionValidator });
  const { min = 1, max = Math.max(1024, min), isOverload = isOverloadError } = valid.adaptive ?? {};
  if (max < min)
    throw new DefinitionError(
      `${owner}: adaptive.max must be adaptive.min (${min}) or more, but it is ${max}`,
    );
  return {
    ...valid,
    maxConcurrency: valid.maxConcurrency ?? Infinity,
    rates: Array.from(
      valid.rates ?? [],
      (rate, index) => validateValue(owner, `rates[${index}]`, rate, rateValidator) as WeightedRateOptions,
    ),
    adaptive: valid.adaptive && { min, max, isOverload },
  };
}

/** HTTP clients put the status on the error or on its `response`, as `status` or `statusCode`. */
function isOverloadError(error: unknown): boolean {
  const hasOverloadStatus = (source: unknown): boolean =>
    isObject(source) &&
    [429, 503, 504].some((status) => source.status === status || source.statusCode === status);
  return (
    error instanceof RunTimeoutError ||
    hasOverloadStatus(error) ||
    (isObject(error) && hasOverloadStatus(error.response))
  );
}
