// The job format shared by a flow and its workers.
import type { Job } from 'bullmq';
import type { Codec } from '../checkpoint/values/codec.ts';
import type { Provenance } from '../core/provenance.ts';
import {
  serializeError,
  deserializeError,
  type ErrorClass,
  type SerializedError,
} from '../remote/serialize-error.ts';
import { getErrorText } from '../util/error-property.ts';

export interface JobData {
  /** Encoded by the codec, like the return value. */
  readonly input: string;
  readonly provenance: Provenance;
}

/** The log line that cancels an active job. */
export const CANCEL_LOG_LINE = 'cancelled by its flow';

export const CANCEL_POLL_MS = 500;

const ERROR_SEPARATOR = '\nrx-activity error: ';

/** BullMQ's `failedReason` for a job that exceeded `maxStalledCount`. */
const STALLED_REASON = 'job stalled more than allowable limit';
const STALLED_HINT =
  '. Its workers crashed, or a synchronous handler blocked the event loop for longer than lockDuration. ' +
  'Raise lockDuration in the options of serve, or run the computation in a worker thread';

/** BullMQ stores only `message` and `stack`, so the serialized error is appended to `stack`. */
export function toJobFailure(thrown: unknown, codec: Codec): Error {
  const message = getErrorText(thrown, 'message') ?? 'the job threw a value that is not an Error';
  const stack = getErrorText(thrown, 'stack') ?? message;
  const serialized = codec.encode(serializeError(thrown, (part) => codec.encode(part)));
  return Object.assign(new Error(message), { stack: `${stack}${ERROR_SEPARATOR}${serialized}` });
}

/** The handler's error, or else BullMQ's `failedReason`. */
export function getJobError(job: Job, codec: Codec, classes: readonly ErrorClass[] | undefined): unknown {
  const [, ...parts] = job.stacktrace?.at(-1)?.split(ERROR_SEPARATOR) ?? [];
  const serialized = parts.at(-1);
  if (serialized !== undefined) return deserializeError(codec.decode(serialized) as SerializedError, classes);
  const hint = job.failedReason === STALLED_REASON ? STALLED_HINT : '';
  return new Error(`bullmq ${JSON.stringify(job.queueName)}: ${job.failedReason}${hint}`);
}
