import { Observable } from 'rxjs';
import { getCurrentEmission } from '../core/emission.ts';
import { DefinitionError, formatValue, printError } from '../core/errors.ts';
import { SourceLink, withSubscribingFlow } from '../core/source-link.ts';
import { validateSource, type Source } from './cursor.ts';
import { endOnAbort } from './end-on-abort.ts';
import { attachStreamListeners } from './node-streams.ts';
import { SourceReader } from './source-reader.ts';

/** The options of {@link pull}. */
export interface PullOptions {
  /**
   * Ends the stream gracefully: no further read starts, a pending one is delivered, the source is closed, and the
   * stream completes. A replayed checkpoint downstream keeps its progress.
   */
  readonly signal?: AbortSignal | undefined;
}

/**
 * Creates an Observable from an iterable, an async iterable, a Node stream or a web stream. It reads only as fast
 * as the nodes downstream accept, and closes the source on unsubscribe.
 * A number as `options` is ignored, so that `concatMap(pull)` works.
 *
 * @example
 * pull(lines).pipe(map(parse), fork(save));
 */
export function pull<T>(source: Source<T>, options?: PullOptions | number): Observable<T> {
  const signal = getSignal(options);
  validateSource(source, 'pull: the source');
  attachStreamListeners(source);
  return new Observable<T>((subscriber) => {
    const reader = new SourceReader(source, subscriber);
    reader.backpressure.link(subscriber);
    subscriber.add(() => {
      // `take`, `takeWhile` and `zip` unsubscribe while a source emits or completes: that is the end of the input.
      const hasEnded = !signal?.aborted && (reader.isClosed || getCurrentEmission() instanceof SourceLink);
      reader.backpressure.publishState(hasEnded ? 'ended' : 'interrupted');
      reader.close().catch(printError);
    });
    withSubscribingFlow(undefined, () => {
      if (signal !== undefined) endOnAbort(signal, source, reader, subscriber);
      reader.start();
    });
  });
}

function getSignal(options: unknown): AbortSignal | undefined {
  if (options === undefined || typeof options === 'number') return undefined;
  if (typeof options !== 'object' || options === null || options instanceof AbortSignal)
    throw new DefinitionError(
      `pull: the options must be an object such as { signal }, but are ${formatValue(options)}`,
    );
  const { signal, ...unknownOptions } = options as PullOptions;
  const [unknownName] = Object.keys(unknownOptions);
  if (unknownName !== undefined)
    throw new DefinitionError(`pull: unknown option ${unknownName}. Its only option is signal.`);
  if (signal !== undefined && typeof signal?.addEventListener !== 'function')
    throw new DefinitionError(`pull: signal must be an AbortSignal, but is ${formatValue(signal)}`);
  return signal;
}
