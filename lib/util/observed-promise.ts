import { noop } from './noop.ts';

export interface PromiseListener {
  /** `isAwait` is true if the engine consumes the promise, as for `await`, `return` and `Promise.all`. */
  onConsumed(isAwait: boolean, hasBothCallbacks: boolean): void;
}

/** The engine's resolving functions are anonymous and native. A bound function is native too, but has a name. */
function isResolvingFunction(callback: unknown): boolean {
  return (
    typeof callback === 'function' &&
    callback.name === '' &&
    /\{\s*\[native code\]\s*\}$/.test(Function.prototype.toString.call(callback))
  );
}

let isInsideThen = false;

/** A promise that reports its consumers, and those of the promises derived from it. */
export class ObservedPromise<T> extends Promise<T> {
  listener: PromiseListener | undefined;

  // `await` and `Promise.resolve` read this. If it is `Promise`, they use the promise directly, without `then`.
  override get ['constructor'](): PromiseConstructor {
    if (isInsideThen) return ObservedPromise;
    this.listener?.onConsumed(true, true);
    return Promise;
  }

  override then<Value = T, Fallback = never>(
    onValue?: ((value: T) => Value | PromiseLike<Value>) | null,
    onError?: ((error: unknown) => Fallback | PromiseLike<Fallback>) | null,
  ): Promise<Value | Fallback> {
    isInsideThen = true;
    const derived = super.then(onValue, onError) as ObservedPromise<Value | Fallback>;
    isInsideThen = false;
    derived.listener = this.listener;
    this.listener?.onConsumed(isResolvingFunction(onValue), Boolean(onValue && onError));
    return derived;
  }

  // The inherited method passes anonymous native functions to `then`, which would count as an `await`.
  override finally(callback?: (() => unknown) | null): Promise<T> {
    const invoke = (): Promise<unknown> => Promise.resolve(callback?.());
    return this.then(
      (value) => invoke().then(() => value),
      (error) =>
        invoke().then(() => {
          throw error;
        }),
    );
  }

  /** Keeps a rejection from being reported as unhandled, without counting as a consumer. */
  suppressUnhandledRejection(): void {
    const { listener } = this;
    this.listener = undefined;
    this.catch(noop);
    this.listener = listener;
  }
}
