/** A node was built, or an entry point called, with a wrong argument or option. */
export class DefinitionError extends Error {
  override readonly name = 'DefinitionError';
  readonly code = 'INVALID_DEFINITION';
}

/** A value that reached a running flow cannot be used, such as an arrival that is not iterable. */
export class InputError extends TypeError {
  override readonly name = 'InputError';
  readonly code = 'INVALID_INPUT';
}

/** The record never started, so it is safe to send again. */
abstract class OverloadError extends Error {
  readonly code = 503;
  readonly statusCode = 503;
  readonly recoverable = true;

  // An overload creates many of these. A stack trace would show only this library, and is most of their cost.
  constructor(message: string) {
    const { stackTraceLimit } = Error;
    Reflect.set(Error, 'stackTraceLimit', 0);
    super(message);
    Reflect.set(Error, 'stackTraceLimit', stackTraceLimit);
  }
}

/** A record waited `maxWaitMs` for a slot. */
export class SlotTimeoutError extends OverloadError {
  override readonly name = 'SlotTimeoutError';

  constructor(node: string, maxWaitMs: number) {
    super(`${node}: no slot became free within ${maxWaitMs} ms`);
  }
}

/** A record did not fit in `maxQueued`. */
export class QueueFullError extends OverloadError {
  override readonly name = 'QueueFullError';

  constructor(node: string, maxQueued: number, optionName = 'maxQueued') {
    super(`${node}: every slot is busy and the queue is full (${optionName} is ${maxQueued})`);
  }
}

/** One attempt of a run took longer than `timeoutMs`. */
export class RunTimeoutError extends Error {
  override readonly name = 'RunTimeoutError';
  readonly code = 504;
  readonly statusCode = 504;

  constructor(node: string, timeoutMs: number) {
    super(`${node}: the attempt took longer than ${timeoutMs} ms`);
  }
}

/** Runs waited for work that could not start or end before they did. That work has been cancelled. */
export class DeadlockError extends Error {
  override readonly name = 'DeadlockError';
  readonly code = 'DEADLOCK';

  constructor(waitingNode: string, queueNode: string) {
    super(
      `${waitingNode}: the run awaits an input of ${queueNode} whose slot, key or output position depends on runs ` +
        'that are waiting too. Do not await the result, or send to a separate node.',
    );
  }
}

/** PostgreSQL aborted the transaction after a failed statement, although the body returned normally. */
export class TransactionAbortedError extends Error {
  override readonly name = 'TransactionAbortedError';
  readonly code = 'TRANSACTION_ABORTED';

  constructor(cause: unknown) {
    super(
      'transaction: a statement failed and the body handled the error, but PostgreSQL cannot commit after a ' +
        'failed statement. Run that statement in a savepoint, or handle the error outside the transaction.',
      { cause },
    );
  }
}

/** The flow was stopped, is draining or has ended. */
export class FlowClosedError extends Error {
  override readonly name = 'FlowClosedError';
  readonly code = 503;
  readonly statusCode = 503;
}

/** Work was cancelled because of another error, which is its `cause`. */
export class CancelledError extends Error {
  override readonly name = 'CancelledError';
  readonly code = 'CANCELLED';
}

/** Ends a drained stream in which errors reached no handler and no `errorLog`. */
export class UnhandledErrors extends AggregateError {
  override readonly name = 'UnhandledErrors';
  readonly code = 'UNHANDLED_ERRORS';
  /** The first few of them. */
  declare readonly errors: unknown[];

  constructor(
    readonly count: number,
    errors: readonly unknown[],
  ) {
    const first = errors[0] instanceof Error ? errors[0].message : formatValue(errors[0]);
    super(
      errors,
      `${count} ${count === 1 ? 'error' : 'errors'} reached no onError, tryCatch or errorLog. The first: ${first}`,
    );
  }
}

/** A short form of any value, for messages. */
export function formatValue(value: unknown): string {
  if (typeof value === 'string') return JSON.stringify(value.length > 60 ? `${value.slice(0, 60)}…` : value);
  if (typeof value === 'function') return 'a function';
  if (typeof value === 'bigint') return `${value}n`;
  if (typeof value !== 'object' || value === null) return String(value);
  if (Array.isArray(value)) return 'an array';
  const kind = (Object.getPrototypeOf(value) as Partial<object> | null)?.constructor?.name || 'Object';
  return kind === 'Object' ? 'an object' : `an instance of ${kind}`;
}

/** Reports an error that has no receiver. */
export function printError(error: unknown): void {
  console.error(error);
}
