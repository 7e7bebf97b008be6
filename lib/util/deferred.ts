import { noop } from './noop.ts';

/** A promise that is settled from outside, once. If that happens before `promise` is read, it needs no resolvers. */
export class Deferred<T> {
  private cachedPromise: Promise<T> | undefined = undefined;
  private onValue: ((value: T) => void) | undefined = undefined;
  private onError: ((error: unknown) => void) | undefined = undefined;

  get promise(): Promise<T> {
    return (this.cachedPromise ??= new Promise<T>((resolve, reject) => {
      this.onValue = resolve;
      this.onError = reject;
    }));
  }

  resolve(value: T): void {
    if (this.cachedPromise === undefined) this.cachedPromise = Promise.resolve(value);
    else this.onValue?.(value);
  }

  reject(error: unknown, suppressUnhandledRejection: boolean): void {
    const { promise } = this;
    if (suppressUnhandledRejection) promise.catch(noop);
    this.onError?.(error);
  }
}

export function createRejectedPromise(error: unknown, suppressUnhandledRejection: boolean): Promise<never> {
  const deferred = new Deferred<never>();
  deferred.reject(error, suppressUnhandledRejection);
  return deferred.promise;
}
