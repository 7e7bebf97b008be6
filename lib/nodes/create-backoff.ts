import { DefinitionError } from '../core/errors.ts';
import { validateOptions } from '../options/validate-options.ts';
import { createDurationValidator } from '../options/validators.ts';

export interface BackoffOptions {
  /** The longest first delay. Default 500, or `maxMs` if that is less. */
  readonly baseMs?: number | undefined;
  /** The longest delay. Default 30,000, or `baseMs` if that is more. */
  readonly maxMs?: number | undefined;
}

/**
 * Creates a `retry.delayMs` whose upper bound doubles with each attempt, from `baseMs` to `maxMs`. Each delay is
 * random between half of that bound and the bound, so that inputs which failed together do not retry together.
 *
 * @example
 * fork(callApi, { retry: { count: 5, delayMs: createBackoff() } });
 */
export function createBackoff(options: BackoffOptions = {}): (attempt: number) => number {
  const duration = createDurationValidator(1);
  const valid = validateOptions('createBackoff', options, { baseMs: duration, maxMs: duration });
  const { baseMs = Math.min(500, valid.maxMs ?? Infinity), maxMs = Math.max(30_000, baseMs) } = valid;
  if (maxMs < baseMs)
    throw new DefinitionError(`createBackoff: maxMs must be baseMs (${baseMs}) or more, but it is ${maxMs}`);
  return (attempt) => Math.min(maxMs, baseMs * 2 ** (attempt - 1)) * (0.5 + Math.random() / 2);
}
