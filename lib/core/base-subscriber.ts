import { Subscription, type Observable, type Observer } from 'rxjs';
import { printError } from './errors.ts';

/**
 * An observer that is its own subscription, which RxJS subscribes without a wrapper. It can therefore unsubscribe
 * from a synchronous source before `subscribe` has returned.
 */
export abstract class BaseSubscriber<T> extends Subscription implements Observer<T> {
  abstract next(value: T): void;

  subscribeTo(source: Observable<T>): void {
    try {
      // Another library's Observable may return a subscription of its own.
      if (!this.closed) this.add(source.subscribe(this));
    } catch (error) {
      if (this.closed) printError(error);
      else this.error(error);
    }
  }

  /** A teardown that throws must not keep a flow from ending. */
  override unsubscribe(): void {
    try {
      super.unsubscribe();
    } catch (teardownError) {
      printError(teardownError);
    }
  }

  error(error: unknown): void {
    this.end({ error });
  }

  complete(): void {
    this.end(undefined);
  }

  /** The source has completed or failed. It is torn down afterwards. */
  protected abstract onSourceEnded(failure: { readonly error: unknown } | undefined): void;

  private end(failure: { readonly error: unknown } | undefined): void {
    if (this.closed) return;
    this.onSourceEnded(failure);
    this.unsubscribe();
  }
}
