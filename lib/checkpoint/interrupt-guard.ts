import { Observable, type MonoTypeOperatorFunction, type Subscriber } from 'rxjs';
import { BaseSubscriber } from '../core/base-subscriber.ts';
import { getAck } from '../core/call.ts';
import { getCurrentEmission, withEmission } from '../core/emission.ts';
import type { Flow } from '../core/flow.ts';
import { INTERRUPTED } from '../core/outcome.ts';
import { SourceLink } from '../core/source-link.ts';

/** The operator in front of a node with a replayed checkpoint. It tells an interrupted `pull` from one that ended. */
export function createInterruptGuard(flow: Flow): MonoTypeOperatorFunction<unknown> {
  return (source) =>
    new Observable((subscriber) => {
      const guard = new InterruptGuard(flow, subscriber);
      subscriber.add(guard);
      guard.subscribeTo(source);
    });
}

/**
 * `takeUntil` completes downstream before it unsubscribes upstream, so a partial buffer and the completion both
 * arrive before the `pull` is closed. Notifications that the `pull` is not emitting therefore wait for one microtask.
 * After an interruption every value is dropped: it may stem from a partial buffer, which the next run cuts differently.
 */
class InterruptGuard extends BaseSubscriber<unknown> {
  private deferredCount = 0;

  constructor(
    private readonly flow: Flow,
    private readonly subscriber: Subscriber<unknown>,
  ) {
    super();
  }

  next(value: unknown): void {
    if (this.closed) return;
    const emission = getCurrentEmission();
    // A `pull` inside `switchMap` or `concat` subscribes later, and so is linked by its first value.
    if (emission instanceof SourceLink) emission.connect(this.flow);
    // The output of a checkpoint upstream is stored and not replayed, and must be acknowledged synchronously.
    if (getAck(emission) !== undefined || !this.mustDefer()) return this.subscriber.next(value);
    emission?.pause();
    this.defer(() => {
      if (!this.isInterrupted()) withEmission(emission, () => this.subscriber.next(value));
      emission?.resume();
    });
  }

  protected onSourceEnded(failure: { readonly error: unknown } | undefined): void {
    const end = (): void => {
      if (failure !== undefined) this.subscriber.error(failure.error);
      else if (this.isInterrupted()) this.flow.close(INTERRUPTED);
      else this.subscriber.complete();
    };
    if (this.mustDefer()) this.defer(end);
    else end();
  }

  private mustDefer(): boolean {
    if (this.deferredCount > 0) return true;
    return this.flow.pullState !== undefined && !(getCurrentEmission() instanceof SourceLink);
  }

  private isInterrupted(): boolean {
    return this.flow.pullState === 'interrupted';
  }

  private defer(notify: () => void): void {
    this.deferredCount++;
    void Promise.resolve().then(() => {
      this.deferredCount--;
      notify();
    });
  }
}
