import type { PermitRequest } from './permit-queue.ts';

/** The waiting requests of one client, by waiter. Usually there is one, which then costs no `Map` operation. */
export class RequestMap<Request extends PermitRequest> {
  size = 0;
  private inlineRequest: Request | undefined = undefined;
  private otherRequests: Map<() => void, Request> | undefined = undefined;

  get(waiter: () => void): Request | undefined {
    if (this.size === 0) return undefined;
    return this.inlineRequest?.waiter === waiter ? this.inlineRequest : this.otherRequests?.get(waiter);
  }

  /** `request` must not be in the map. */
  add(request: Request): void {
    this.size++;
    if (this.inlineRequest === undefined) this.inlineRequest = request;
    else (this.otherRequests ??= new Map()).set(request.waiter, request);
  }

  /** `request` must be in the map. */
  delete(request: Request): void {
    this.size--;
    if (this.inlineRequest === request) this.inlineRequest = undefined;
    else this.otherRequests!.delete(request.waiter);
  }
}
