import type { SchedulerLike } from 'rxjs';
import type { Limiter } from './limiter.ts';
import { MemoryPermitStore } from './memory-permit-store.ts';
import { PermitQueue, PermitRequest } from './permit-queue.ts';
import type { PermitDemand } from './permit-store.ts';
import { RequestMap } from './request-map.ts';

export interface RateOptions {
  /** The most starts in any window. */
  readonly limit: number;
  /** The window's length. */
  readonly perMs: number;
}

const UNIT_DEMAND: PermitDemand = { costs: [1] };

/** A node's `rate`: a queue that nothing else uses, and whose permits are returned at once. */
export class RateLimiter implements Limiter {
  private readonly queue: PermitQueue;
  private readonly waitingRequests = new RequestMap<PermitRequest>();

  constructor(rate: RateOptions, scheduler: SchedulerLike | undefined) {
    this.queue = new PermitQueue((owner) => new MemoryPermitStore(owner, [rate], Infinity));
    this.queue.scheduler = scheduler;
  }

  tryAcquire(waiter: () => void): boolean {
    return (
      (this.waitingRequests.size === 0 && this.queue.tryChargeRates(UNIT_DEMAND)) ||
      this.tryAcquireIf(waiter, undefined)
    );
  }

  /** `canAcquireOther` checks a second limiter, so that both are acquired or neither. */
  tryAcquireIf(waiter: () => void, canAcquireOther: (() => boolean) | undefined): boolean {
    const { queue, waitingRequests } = this;
    const waitingRequest = waitingRequests.get(waiter);
    const request = waitingRequest ?? new PermitRequest(this, waiter, UNIT_DEMAND.costs);
    if (!queue.canAcquire(request)) {
      if (waitingRequest === undefined) waitingRequests.add(request);
      return false;
    }
    if (waitingRequest !== undefined) waitingRequests.delete(request);
    if (canAcquireOther?.() === false) {
      queue.cancel(request);
      return false;
    }
    queue.acquire(request);
    queue.release();
    return true;
  }

  removeWaiter(waiter: () => void): void {
    const request = this.waitingRequests.get(waiter);
    if (request === undefined) return;
    this.waitingRequests.delete(request);
    this.queue.cancel(request);
  }
}
