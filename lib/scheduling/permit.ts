import type { EndWait } from '../core/limited-run.ts';
import { PermitRequest, type Lender, type PermitQueue, type WaitTarget } from './permit-queue.ts';

/**
 * Held → Lent: a request that the attempt waits for has borrowed the permit. Lent → Resuming: that wait has ended.
 * Resuming → Held: the queue has granted another permit. Any → Released: the attempt's work has ended, or it has been
 * aborted without a permit.
 */
const enum PermitState {
  Held,
  Lent,
  Resuming,
  Released,
}

/** The concurrency permit of one attempt. */
export class Permit implements Lender {
  private state = PermitState.Held;
  private waitCounts: Map<WaitTarget, number> | undefined = undefined;
  private lentTarget: WaitTarget | undefined = undefined;
  private resumption: { readonly request: PermitRequest; readonly callbacks: (() => void)[] } | undefined =
    undefined;

  constructor(
    private readonly queue: PermitQueue,
    private readonly client: object,
  ) {}

  /** The attempt is blocked on `target`, and lends its permit to any request that `target` depends on. */
  beginWait(target: WaitTarget): EndWait {
    const waitCounts = (this.waitCounts ??= new Map<WaitTarget, number>());
    waitCounts.set(target, (waitCounts.get(target) ?? 0) + 1);
    if (this.state === PermitState.Held) this.queue.addLender(target, this);
    return (onResume) => {
      const waitCount = waitCounts.get(target)! - 1;
      if (waitCount > 0) waitCounts.set(target, waitCount);
      else this.removeTarget(target);
      if (this.state !== PermitState.Resuming) return onResume();
      this.resumption!.callbacks.push(onResume);
      this.tryResume();
    };
  }

  onLent(target: WaitTarget): void {
    this.state = PermitState.Lent;
    this.lentTarget = target;
    this.stopLending();
  }

  /** The attempt has been aborted, so it must not wait for another permit. */
  cancelResumption(): void {
    if (this.state !== PermitState.Held) this.release();
  }

  /** Later calls do nothing. The caller must then call the queue's `notifyWaiters`. */
  release(): void {
    const { state } = this;
    this.state = PermitState.Released;
    if (state === PermitState.Held) {
      this.stopLending();
      this.queue.release();
    } else if (state === PermitState.Resuming) {
      this.queue.cancel(this.resumption!.request);
      this.resume();
    }
  }

  private removeTarget(target: WaitTarget): void {
    this.waitCounts!.delete(target);
    this.queue.removeLender(target, this);
    if (this.state !== PermitState.Lent || target !== this.lentTarget) return;
    this.state = PermitState.Resuming;
    const request = new PermitRequest(this.client, () => this.tryResume(), undefined);
    this.resumption = { request, callbacks: [] };
  }

  private tryResume(): void {
    const { request } = this.resumption!;
    if (!this.queue.canAcquire(request)) return;
    this.queue.acquire(request);
    this.state = PermitState.Held;
    for (const target of this.waitCounts!.keys()) this.queue.addLender(target, this);
    this.resume();
  }

  private resume(): void {
    const { callbacks } = this.resumption!;
    this.resumption = undefined;
    for (const callback of callbacks) callback();
  }

  private stopLending(): void {
    if (this.waitCounts === undefined) return;
    for (const target of this.waitCounts.keys()) this.queue.removeLender(target, this);
  }
}
