import { asapScheduler, auditTime, defer, distinctUntilChanged, map, merge, of, type Observable } from 'rxjs';
import { assertSynchronousResult } from '../core/assert-synchronous-result.ts';
import { validateValue } from '../options/validate-options.ts';
import { createDurationValidator } from '../options/validators.ts';
import { LIMITER, type LimiterRef, type LimiterState } from '../policies/node-limiter.ts';
import { AdaptiveLimit } from '../scheduling/adaptive-limit.ts';
import { MemoryPermitStore } from '../scheduling/memory-permit-store.ts';
import { PermitQueue } from '../scheduling/permit-queue.ts';
import type { LimiterBlocker, PermitStore, PermitStoreOwner } from '../scheduling/permit-store.ts';
import {
  createConcurrencyValidator,
  readLimiterOptions,
  type LimiterOptions,
  type LimiterSettings,
} from './limiter-options.ts';

export interface LimiterStats {
  /** The attempts that hold a concurrency permit. */
  readonly running: number;
  /** The attempts that are queued for a permit. A node queues its next input and its due retries. */
  readonly waiting: number;
  /** The concurrency limit now. */
  readonly limit: number;
  /** What the first waiting attempt waits for. */
  readonly blockedBy: LimiterBlocker | undefined;
}

/** One limit for any number of nodes and flows. `In` is the input that its `cost` functions take. */
export interface SharedLimiter<In = unknown> extends LimiterRef<In> {
  /** The current stats, and then each change. Synchronous changes are emitted as one. */
  readonly stats$: Observable<LimiterStats>;
  /** Starts no attempt for `durationMs`, as `Retry-After` asks. It never shortens a pause. */
  readonly pauseFor: (durationMs: number) => void;
  /** Replaces `maxConcurrency`. Attempts in progress continue. */
  readonly setConcurrency: (maxConcurrency: number) => void;
}

/**
 * Creates a limit on concurrency and rates that every node with this `limiter` option shares.
 *
 * @example
 * const limiter = createLimiter({ maxConcurrency: 16, rates: [{ limit: 500, perMs: 60_000 }] });
 * const embed = fork(callApi, { limiter });
 */
export function createLimiter<In = unknown>(options: LimiterOptions<In> = {}): SharedLimiter<In> {
  const settings = readLimiterOptions('createLimiter', options);
  return createLimiterOnStore(
    settings,
    (owner) => new MemoryPermitStore(owner, settings.rates, settings.maxConcurrency),
  );
}

export function createLimiterOnStore(
  { rates, adaptive }: LimiterSettings,
  createStore: (owner: PermitStoreOwner) => PermitStore,
): SharedLimiter {
  const adaptiveLimit =
    adaptive &&
    new AdaptiveLimit(adaptive.min, adaptive.max, (error) =>
      assertSynchronousResult(adaptive.isOverload(error), 'limiter', 'adaptive.isOverload', { cause: error }),
    );
  const queue = new PermitQueue(createStore, adaptiveLimit);
  const state: LimiterState = { rates, queue };
  return {
    [LIMITER]: state,
    stats$: observeStats(queue),
    pauseFor(durationMs) {
      validateValue('pauseFor', 'durationMs', durationMs, createDurationValidator(0));
      queue.store.pauseFor(durationMs);
      queue.scheduleNotification();
    },
    setConcurrency(maxConcurrency) {
      validateValue('setConcurrency', 'maxConcurrency', maxConcurrency, createConcurrencyValidator());
      queue.store.setConcurrency(maxConcurrency);
      queue.scheduleNotification();
    },
  };
}

function observeStats(queue: PermitQueue): Observable<LimiterStats> {
  return defer(() =>
    merge(queue.changes$.pipe(auditTime(0, queue.scheduler ?? asapScheduler)), of(undefined)),
  ).pipe(
    map(() => ({
      running: queue.runningCount,
      waiting: queue.waitingCount,
      limit: queue.limit,
      blockedBy: queue.blocker,
    })),
    distinctUntilChanged(
      (one, other) =>
        one.running === other.running &&
        one.waiting === other.waiting &&
        one.limit === other.limit &&
        one.blockedBy === other.blockedBy,
    ),
  );
}
