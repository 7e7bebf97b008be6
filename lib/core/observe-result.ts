import { isObservable, type Observable } from 'rxjs';
import { SourceReader } from '../sources/source-reader.ts';
import { captureAsyncContext } from '../util/async-context.ts';
import { noop } from '../util/noop.ts';
import type { TimeSlicer } from '../util/time-slicer.ts';
import { ResultSubscriber } from './result-subscriber.ts';

export interface Closable {
  close(): void;
}

/** The callbacks that pass the settlement of a promise to a {@link ResultObserver}. */
export interface Continuation {
  readonly onValue: (value: unknown) => void;
  readonly onError: (error: unknown) => void;
}

/** Receives the result of a user function. Exactly one of `resolve` and `fail` is called, last. */
export interface ResultObserver {
  /** It begins to wait for a promise. May return a reusable continuation. */
  onSuspend?(): Continuation | undefined;
  /** The result has ended asynchronously. Returns a turn of the event loop to wait for first, if one is due. */
  onResume(isPromise: boolean): Promise<void> | undefined;
  /** Whether to pass `result` to `resolve` unread, even if it is an Observable or an async iterable. */
  isOpaque?(result: object): boolean;
  /** One of many outputs. */
  emit(value: unknown): void;
  /** The end, with the only output or with `undefined`. */
  resolve(value: unknown): void;
  fail(error: unknown): void;
  /** `source` must be closed if the work is aborted before `resolve` or `fail`, or has been aborted. */
  setActiveSource?(source: Closable): void;
}

/** A value is one output, and an Observable or async iterable is many. The value of a promise is read in the same way. */
export function observeResult(result: unknown, observer: ResultObserver): void {
  if (typeof result !== 'object' || result === null) observer.resolve(result);
  else readObject(result, observer);
}

export function invokeAndObserve(action: () => unknown, observer: ResultObserver): void {
  let result: unknown;
  try {
    result = action();
  } catch (error) {
    return observer.fail(error);
  }
  observeResult(result, observer);
}

/**
 * Calls `action` for its effect and waits for its result. It cannot be aborted. `onDone` and `onError` run in the
 * caller's async context, whatever `action` did to it.
 */
export function invokeAndAwait(
  action: () => unknown,
  onDone: () => void,
  onError: (error: unknown) => void,
  timeSlicer?: TimeSlicer,
  asyncContext = captureAsyncContext(),
): void {
  const observer: ResultObserver = {
    onResume: (isPromise) => timeSlicer?.getPendingYield(isPromise),
    emit: noop,
    resolve: () => asyncContext.run(onDone, undefined),
    fail: (error) => asyncContext.run(onError, error),
  };
  asyncContext.run(() => invokeAndObserve(action, observer), undefined);
}

export function resumeWithValue(observer: ResultObserver, value: unknown): void {
  const pendingYield = observer.onResume(true);
  if (pendingYield === undefined) observeResult(value, observer);
  else void pendingYield.then(observeResult.bind(undefined, value, observer));
}

export function resumeWithError(observer: ResultObserver, error: unknown): void {
  const pendingYield = observer.onResume(true);
  if (pendingYield === undefined) observer.fail(error);
  else void pendingYield.then(observer.fail.bind(observer, error));
}

export function observePromise(promise: PromiseLike<unknown>, observer: ResultObserver): void {
  const { onValue, onError } = observer.onSuspend?.() ?? bindContinuation(observer);
  Promise.resolve(promise).then(onValue, onError);
}

function bindContinuation(observer: ResultObserver): Continuation {
  return {
    onValue: resumeWithValue.bind(undefined, observer),
    onError: resumeWithError.bind(undefined, observer),
  };
}

const enum ResultKind {
  Value,
  Promise,
  Observable,
  AsyncIterable,
}

function readObject(result: object, observer: ResultObserver): void {
  let kind: ResultKind;
  try {
    kind = getResultKind(result, observer);
  } catch (error) {
    // A getter or a proxy has thrown.
    return observer.fail(error);
  }
  if (kind === ResultKind.Promise) observePromise(result as PromiseLike<unknown>, observer);
  else if (kind === ResultKind.Value) observer.resolve(result);
  else if (kind === ResultKind.AsyncIterable) iterateResult(result as AsyncIterable<unknown>, observer);
  else new ResultSubscriber(observer).subscribeTo(result as Observable<unknown>);
}

function getResultKind(result: object, observer: ResultObserver): ResultKind {
  if (typeof (result as Partial<PromiseLike<unknown>>).then === 'function') return ResultKind.Promise;
  if (observer.isOpaque?.(result)) return ResultKind.Value;
  if (isObservable(result)) return ResultKind.Observable;
  return Symbol.asyncIterator in result ? ResultKind.AsyncIterable : ResultKind.Value;
}

function iterateResult(source: AsyncIterable<unknown>, observer: ResultObserver): void {
  const complete = (): void => observer.resolve(undefined);
  const error = (cause: unknown): void => observer.fail(cause);
  const reader = new SourceReader(source, { next: (value) => observer.emit(value), error, complete });
  observer.setActiveSource?.({ close: () => void reader.close().then(complete, error) });
  observer.onSuspend?.();
  reader.start();
}
