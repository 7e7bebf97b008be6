import type { SchedulerLike } from 'rxjs';

/** Why the next attempt cannot start. `'connection'`: a remote store is unreachable. */
export type LimiterBlocker = 'pause' | 'concurrency' | 'rate' | 'connection';

/** What one attempt asks of a store. */
export interface PermitDemand {
  /** One cost for each rate. `undefined` for an attempt that has started before, to which no rate or pause applies. */
  readonly costs: readonly number[] | undefined;
}

/** The side of a limiter that its store calls. */
export interface PermitStoreOwner {
  readonly scheduler: SchedulerLike | undefined;
  /** The result of `check` may have changed. */
  notifyWaiters(): void;
}

/**
 * The counters of a limiter, in memory or on a server. `isBorrowing`: the attempt takes over the concurrency permit of
 * another one, so only the rates and the pause apply.
 */
export interface PermitStore {
  readonly maxConcurrency: number;
  /**
   * What blocks `demand`, or `undefined` if `take` may follow. `'pending'`: the server has not replied yet. Unless only
   * a `release` can unblock it, the store later calls `notifyWaiters`.
   */
  check(demand: PermitDemand, isBorrowing: boolean): LimiterBlocker | 'pending' | undefined;
  take(demand: PermitDemand, isBorrowing: boolean): void;
  /** `demand` no longer waits. */
  cancel(demand: PermitDemand): void;
  /** Returns one concurrency permit. */
  release(): void;
  pauseFor(durationMs: number): void;
  setConcurrency(maxConcurrency: number): void;
}
