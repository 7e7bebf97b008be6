import type { Provenance } from '../core/provenance.ts';
import { serializeError, type SerializedError } from '../remote/serialize-error.ts';

/** The second argument of the function that runs in a thread. */
export interface ThreadContext {
  readonly provenance: Provenance;
}

export interface Request extends ThreadContext {
  readonly moduleUrl: string;
  readonly input: unknown;
}

/** The rejection value when the task throws, or an uncaught exception terminates its thread. */
export interface Failure {
  readonly serializedError: SerializedError;
}

/** The message that a thread posts for an uncaught error of a run that has already ended. */
export interface LateFailure extends Failure, ThreadContext {}

export function createFailure(error: unknown): Failure {
  return { serializedError: serializeError(error, structuredClone) };
}
