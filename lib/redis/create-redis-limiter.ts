import type { Cluster, Redis } from 'ioredis';
import { createLimiterOnStore, type SharedLimiter } from '../nodes/create-limiter.ts';
import { readLimiterOptions, type LimiterOptions } from '../nodes/limiter-options.ts';
import { validateValue } from '../options/validate-options.ts';
import {
  createDurationValidator,
  createMethodValidator,
  createRequiredValidator,
  functionValidator,
  nonEmptyStringValidator,
} from '../options/validators.ts';
import { RedisPermitStore } from './redis-permit-store.ts';

export interface RedisLimiterOptions<In = unknown> extends LimiterOptions<In> {
  /** Limiters with the same name share their limits. */
  readonly name: string;
  /** How long the permits of a process last after its last contact with Redis. Default 30,000. */
  readonly leaseMs?: number | undefined;
  /** Receives the first error of each series of failed calls to Redis. Default: `console.error`. */
  readonly errorLog?: ((error: unknown) => void) | undefined;
}

/**
 * Creates a limiter whose permits are shared by every process that uses the same Redis and `name`. While Redis is
 * unreachable, no attempt starts. The caller owns `client`, and closes it.
 *
 * @example
 * const limiter = createRedisLimiter(new Redis(url), { name: 'search', rates: [{ limit: 100, perMs: 1000 }] });
 */
export function createRedisLimiter<In = unknown>(
  client: Redis | Cluster,
  options: RedisLimiterOptions<In>,
): SharedLimiter<In> {
  const owner = 'createRedisLimiter';
  validateValue(
    owner,
    'the client',
    client,
    createMethodValidator('an ioredis client', 'eval', 'duplicate', 'defineCommand'),
  );
  const settings = readLimiterOptions(owner, options, {
    name: createRequiredValidator(nonEmptyStringValidator),
    leaseMs: createDurationValidator(100),
    errorLog: functionValidator,
  });
  const logError = (error: unknown): void =>
    console.error(
      `${owner}: no attempt of limiter ${JSON.stringify(settings.name)} starts until a call to Redis succeeds.`,
      error,
    );
  const { leaseMs = 30_000, errorLog = logError } = settings;
  return createLimiterOnStore(
    settings,
    (queue) => new RedisPermitStore(queue, client, { ...settings, leaseMs, errorLog }),
  );
}
