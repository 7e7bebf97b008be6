import type { Subscriber } from 'rxjs';
import { withEmission } from '../core/emission.ts';
import { printError } from '../core/errors.ts';
import type { Source } from './cursor.ts';
import { stopReadingLines, waitForEmitterClose } from './node-streams.ts';
import type { GracefulEnd, SourceReader } from './source-reader.ts';

/** Implements the `signal` of `pull`: completes `subscriber` once `reader` has emitted its last item and `source` has closed. */
export function endOnAbort<T>(
  signal: AbortSignal,
  source: Source<T>,
  reader: SourceReader<T>,
  subscriber: Subscriber<T>,
): void {
  const complete = (): void => {
    if (subscriber.closed) return;
    reader.backpressure.publishAbort(subscriber);
    // Without an emission, a replayed checkpoint does not take the partial buffer that the completion flushes.
    withEmission(undefined, () => subscriber.complete());
  };
  const fail = (error: unknown): void => {
    if (end.isExpectedError(error)) complete();
    else if (subscriber.closed) printError(error);
    else subscriber.error(error);
  };
  const end: GracefulEnd = {
    // Node's own AbortError has the reason as its cause.
    isExpectedError: (error) =>
      error === signal.reason || (error instanceof Error && error.cause === signal.reason),
    closeSource(cursor) {
      let closing: unknown;
      try {
        closing = cursor.startClosing();
      } catch (error) {
        return fail(error);
      }
      if (!cursor.isAsync) return complete();
      Promise.resolve(closing)
        .then(() => waitForEmitterClose(source))
        .then(complete, fail);
    },
  };
  const onAbort = (): void => {
    reader.finish(end);
    stopReadingLines(source);
  };
  if (signal.aborted) return onAbort();
  signal.addEventListener('abort', onAbort, { once: true });
  subscriber.add(() => signal.removeEventListener('abort', onAbort));
}
