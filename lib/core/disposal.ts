import type { AsyncContext } from '../util/async-context.ts';
import { noop } from '../util/noop.ts';
import { Trampoline } from '../util/trampoline.ts';
import { invokeAndObserve, type ResultObserver } from './observe-result.ts';

/** What {@link runDisposers} needs of a run. */
interface DisposingRun extends Pick<ResultObserver, 'onResume'> {
  readonly asyncContext: AsyncContext;
  isAsyncCompletion: boolean;
}

/** Calls `disposers` newest first, waiting for each, and then `onDone` with their errors. */
export function runDisposers(
  run: DisposingRun,
  disposers: (() => unknown)[],
  onDone: (errors: unknown[]) => void,
): void {
  const errors: unknown[] = [];
  let isWaiting = false;
  const trampoline = new Trampoline(() => {
    if (isWaiting) return false;
    isWaiting = true;
    if (disposers.length === 0) onDone(errors);
    else {
      run.asyncContext.run(() => invokeAndObserve(disposers.pop()!, observer), undefined);
      if (isWaiting) run.isAsyncCompletion = false;
    }
    return true;
  });
  const observer: ResultObserver = {
    onResume: (isPromise) => run.onResume(isPromise),
    // `stream.destroy()` returns the stream, and reading it would fail with `ERR_STREAM_PREMATURE_CLOSE`.
    isOpaque: (result) => 'destroyed' in result && result.destroyed === true,
    emit: noop,
    resolve() {
      isWaiting = false;
      trampoline.run();
    },
    fail(error) {
      errors.push(error);
      observer.resolve(undefined);
    },
  };
  trampoline.run();
}
