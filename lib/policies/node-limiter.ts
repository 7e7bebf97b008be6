import type { Definition, NodeIdentity, NodeInstance } from '../core/definition.ts';
import { formatValue, InputError } from '../core/errors.ts';
import { Flow } from '../core/flow.ts';
import type { Limiter } from '../scheduling/limiter.ts';
import { PermitRequest, type PermitQueue, type WaitTarget } from '../scheduling/permit-queue.ts';
import { Permit } from '../scheduling/permit.ts';
import type { RateLimiter, RateOptions } from '../scheduling/rate-limiter.ts';
import { RequestMap } from '../scheduling/request-map.ts';
import { CallerSet } from './caller-set.ts';

export const LIMITER: unique symbol = /* @__PURE__ */ Symbol.for('rx-activity.limiter');

export interface WeightedRateOptions<In = unknown> extends RateOptions {
  /** The input's share of `limit`, such as its tokens or bytes. Default: 1 for each attempt. */
  readonly cost?: ((input: In) => number) | undefined;
}

/** A limiter, as an option of a node whose runs take `In`. */
export interface LimiterRef<In = unknown> {
  readonly [LIMITER]: { readonly rates: readonly WeightedRateOptions<In>[] };
}

/** The runtime's side of a {@link LimiterRef}. */
export interface LimiterState {
  readonly rates: readonly WeightedRateOptions[];
  readonly queue: PermitQueue;
}

/** What `tryAcquire` has reserved for the attempt that starts next: a permit, or the error of its `cost`. */
export type Reservation = Permit | { readonly error: unknown };

/** A request, with the input that its costs were computed for. */
class InputRequest extends PermitRequest {
  input: unknown = undefined;
}

/** The use of a shared limiter by one node in one flow. */
export class NodeLimiter implements Limiter {
  readonly queue: PermitQueue;
  private readonly waitingRequests = new RequestMap<InputRequest>();
  /** A stack, since a listener may start another run between `tryAcquire` and `takeReservation`. */
  private readonly reservations: Reservation[] = [];
  /** The costs of every input, if no rate has a `cost`. */
  private readonly fixedCosts: readonly number[] | undefined;
  private readonly callers: CallerSet;
  private readonly waitTargets = new WeakMap<Definition | Flow, WaitTarget>();
  /** Whatever keeps an output waiting. It may need any permit, except one for a new input of this node. */
  private readonly outputTarget: WaitTarget = {
    dependsOn: ({ client, costs }) => client !== this || costs === undefined || this.hasRetries,
  };
  private isSweepScheduled = false;

  constructor(
    private readonly identity: NodeIdentity,
    private readonly limiter: LimiterState,
    private readonly rateLimiter: RateLimiter | undefined,
    private readonly hasRetries: boolean,
  ) {
    const { queue, rates } = limiter;
    this.queue = queue;
    this.callers = new CallerSet(identity, queue.scheduleNotification.bind(queue));
    this.fixedCosts = rates.some(({ cost }) => cost !== undefined) ? undefined : rates.map(() => 1);
  }

  /** After a result of true, the caller must start the attempt synchronously, or end its run. */
  tryAcquire(waiter: () => void, _activeCount: number, input?: unknown): boolean {
    const { queue, waitingRequests } = this;
    const waitingRequest = waitingRequests.get(waiter);
    const request = waitingRequest ?? new InputRequest(this, waiter, undefined);
    if (waitingRequest === undefined || !Object.is(request.input, input)) {
      try {
        request.costs = this.fixedCosts ?? this.computeCosts(input);
        request.input = input;
      } catch (error) {
        this.removeWaiter(waiter);
        return this.reserve({ error });
      }
      // `cost` is user code, and may have stopped the flow.
      if (this.identity.flow.isStopped) return false;
    }
    const isGranted =
      this.rateLimiter === undefined
        ? queue.canAcquire(request)
        : this.tryAcquireRate(this.rateLimiter, request);
    if (!isGranted) {
      if (waitingRequest === undefined) this.addRequest(request);
      return false;
    }
    if (waitingRequest !== undefined) this.deleteRequest(request);
    queue.acquire(request);
    return this.reserve(new Permit(queue, this));
  }

  removeWaiter(waiter: () => void): void {
    const request = this.waitingRequests.get(waiter);
    if (request === undefined) return;
    this.deleteRequest(request);
    this.queue.cancel(request);
    this.rateLimiter?.removeWaiter(waiter);
  }

  takeReservation(): Reservation {
    return this.reservations.pop()!;
  }

  /** Notes the nodes around each call to `instance`. An attempt that waits for one of them may be waiting for this node. */
  recordCallersOf(instance: NodeInstance): void {
    const submit = instance.submit.bind(instance);
    instance.submit = (call) => {
      this.callers.recordCall(call.environment);
      submit(call);
    };
  }

  /** What an attempt of this node waits for: a node of its flow, a separate flow, or else the receiver of its output. */
  getWaitTarget(target: Definition | Flow | undefined): WaitTarget {
    if (target === undefined) return this.outputTarget;
    return this.waitTargets.getOrInsertComputed(target, () => ({
      dependsOn: ({ client }) =>
        client instanceof NodeLimiter &&
        (target instanceof Flow
          ? client.identity.flow === target
          : client.identity.flow === this.identity.flow && client.callers.has(target)),
    }));
  }

  /** Acquires the node's own rate only if the shared limiter would grant `request` too. */
  private tryAcquireRate(rateLimiter: RateLimiter, request: InputRequest): boolean {
    return rateLimiter.tryAcquireIf(request.waiter, () => this.queue.canAcquire(request));
  }

  private addRequest(request: InputRequest): void {
    this.waitingRequests.add(request);
    if (this.waitingRequests.size === 1) this.callers.setBlocked(true);
  }

  private deleteRequest(request: InputRequest): void {
    this.waitingRequests.delete(request);
    if (this.waitingRequests.size === 0) this.callers.setBlocked(false);
  }

  private computeCosts(input: unknown): number[] {
    return this.limiter.rates.map(({ limit, cost: getCost }, index) => {
      const cost: unknown = getCost === undefined ? 1 : getCost(input);
      if (typeof cost === 'number' && cost >= 0 && cost <= limit) return cost;
      throw new InputError(
        `${this.identity.definition.name}: the limiter's rates[${index}].cost must return a number from 0 to its limit of ${limit}, but it returned ${formatValue(cost)}`,
      );
    });
  }

  private reserve(reservation: Reservation): true {
    this.reservations.push(reservation);
    if (!this.isSweepScheduled) void Promise.resolve().then(this.sweepReservations.bind(this));
    return (this.isSweepScheduled = true);
  }

  /** Releases the permits of runs that a listener cancelled before their attempts could start. */
  private sweepReservations(): void {
    this.isSweepScheduled = false;
    if (this.reservations.length === 0) return;
    for (const reservation of this.reservations.splice(0))
      if (reservation instanceof Permit) reservation.release();
    this.queue.notifyWaiters();
  }
}
