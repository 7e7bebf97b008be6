import type { Observable } from 'rxjs';
import { BaseSubscriber } from './base-subscriber.ts';
import type { ResultObserver } from './observe-result.ts';

/** Reads the Observable that a step returned. It reports the end only after the source has been torn down. */
export class ResultSubscriber extends BaseSubscriber<unknown> {
  private failure: { readonly error: unknown } | undefined = undefined;
  private isSubscribing = true;

  constructor(private readonly observer: ResultObserver) {
    super();
  }

  override subscribeTo(source: Observable<unknown>): void {
    this.observer.setActiveSource?.(this);
    super.subscribeTo(source);
    this.isSubscribing = false;
    if (this.closed) this.reportEnd();
  }

  next(value: unknown): void {
    if (!this.closed) this.observer.emit(value);
  }

  close(): void {
    this.unsubscribe();
  }

  override unsubscribe(): void {
    if (this.closed) return;
    super.unsubscribe();
    if (this.isSubscribing) return;
    const pendingYield = this.observer.onResume(false);
    if (pendingYield === undefined) this.reportEnd();
    else void pendingYield.then(this.reportEnd.bind(this));
  }

  protected onSourceEnded(failure: { readonly error: unknown } | undefined): void {
    this.failure = failure;
  }

  private reportEnd(): void {
    if (this.failure === undefined) this.observer.resolve(undefined);
    else this.observer.fail(this.failure.error);
  }
}
