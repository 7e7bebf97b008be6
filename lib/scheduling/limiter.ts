import type { Flow } from '../core/flow.ts';
import type { Instrumentation } from '../core/instrumentation.ts';
import type { QueueNode } from '../util/queue.ts';

/** Admission control that is checked before each run starts, such as a rate limit. */
export interface Limiter {
  /**
   * Whether a run for `input` may start beside `activeCount` others. If not, `waiter` is called when that may have
   * changed. Waiters are called first in, first out.
   */
  tryAcquire(waiter: () => void, activeCount: number, input?: unknown): boolean;
  removeWaiter(waiter: () => void): void;
}

/** The pause and the concurrency of a monitor, for one flow. It listens to the monitor only while it has waiters. */
export function createMonitorLimiter(instrumentation: Instrumentation, flow: Flow): Limiter {
  const listeners = new Map<() => void, QueueNode<() => void>>();
  const removeWaiter = (waiter: () => void): void => {
    listeners.get(waiter)?.remove();
    listeners.delete(waiter);
  };
  const addWaiter = (waiter: () => void): QueueNode<() => void> =>
    instrumentation.addLimitListener(() => {
      removeWaiter(waiter);
      waiter();
    });
  return {
    removeWaiter,
    tryAcquire(waiter, activeCount) {
      if (activeCount < instrumentation.getLimit(flow)) return true;
      listeners.getOrInsertComputed(waiter, addWaiter);
      return false;
    },
  };
}
