// ioredis applies `commandTimeout` and `socketTimeout` to blocking commands too, which fail on an idle queue.
import { createIORedisClient, isRedisInstance, type ConnectionOptions } from 'bullmq';

interface TimeoutOptions {
  readonly commandTimeout?: number | undefined;
  readonly socketTimeout?: number | undefined;
}

interface IORedisClient {
  /** A `Cluster` has the options of its connections in `redisOptions`. */
  readonly options?: TimeoutOptions & { readonly redisOptions?: TimeoutOptions };
}

const NO_TIMEOUTS: TimeoutOptions = { commandTimeout: undefined, socketTimeout: undefined };

/** BullMQ's default for how long an idle worker blocks. */
const DEFAULT_DRAIN_DELAY_SECONDS = 5;

/** The `connection` for `QueueEvents`, which blocks indefinitely. It needs no closing. */
export function removeTimeouts(connection: ConnectionOptions): ConnectionOptions {
  if (getShortestTimeoutMs(connection) === Infinity) return connection;
  if (!isRedisInstance(connection)) return { ...connection, ...NO_TIMEOUTS };
  // QueueEvents only duplicates the client that it is given.
  const template = createIORedisClient(connection).duplicate(NO_TIMEOUTS);
  template.disconnect();
  return template;
}

/** The `drainDelay` with which a worker's blocking command returns well before a timeout of `connection`. */
export function getDrainDelaySeconds(connection: ConnectionOptions): number {
  return Math.min(DEFAULT_DRAIN_DELAY_SECONDS, getShortestTimeoutMs(connection) / 1000 / 4);
}

function getShortestTimeoutMs(connection: ConnectionOptions): number {
  const { options } = connection as IORedisClient;
  const { commandTimeout, socketTimeout } =
    options?.redisOptions ?? options ?? (connection as TimeoutOptions);
  return Math.min(commandTimeout ?? Infinity, socketTimeout ?? Infinity);
}
