import { createBackoff, fork, pull, type Limiter } from 'rx-activity';
import { Observable, VirtualTimeScheduler, type SchedulerLike } from 'rxjs';
import { createCounter } from '../support/index.ts';

export const LATENCY_MS = 100;
export const PHASE_MS = 20_000;
export const CAPACITIES = [16, 64, 4, 32, 64, 8];

export interface ServerOptions {
  /** What the server does with a call beyond its capacity. */
  readonly excess: 'reject' | 'queue';
  readonly getCapacity: (time: number) => number;
  readonly getLatencyMs: (time: number) => number;
}

/** A seeded Lehmer generator of numbers between 0 and 1. */
export function createRandom(seed: number): () => number {
  return () => (seed = (seed * 48_271) % 2_147_483_647) / 2_147_483_647;
}

function createServer({ excess, getCapacity, getLatencyMs }: ServerOptions, scheduler: SchedulerLike) {
  const totals = { successCount: 0, rejectionCount: 0, latencySumMs: 0 };
  const backlog: (() => void)[] = [];
  let activeCount = 0;
  const isFull = () => activeCount >= getCapacity(scheduler.now());
  const call$ = new Observable<never>((subscriber) => {
    const arrivalTime = scheduler.now();
    if (excess === 'reject' && isFull()) {
      totals.rejectionCount++;
      return scheduler.schedule(() => subscriber.error({ status: 429 }), 5);
    }
    function finishCall() {
      activeCount--;
      totals.successCount++;
      totals.latencySumMs += scheduler.now() - arrivalTime;
      serveBacklog();
      subscriber.complete();
    }
    backlog.push(() => scheduler.schedule(finishCall, getLatencyMs(scheduler.now())));
    return serveBacklog();
  });
  function serveBacklog() {
    for (; backlog.length > 0 && !isFull(); activeCount++) backlog.shift()!();
  }
  return { call$, totals };
}

/** Calls a server from an endless source for all phases, in virtual time. `onPhase` is called as each begins. */
export function simulateLoad(limiter: Limiter, options: ServerOptions, onPhase?: (capacity: number) => void) {
  const scheduler = new VirtualTimeScheduler(undefined, PHASE_MS * CAPACITIES.length - 1);
  const { call$, totals } = createServer(options, scheduler);
  const retry = { count: Infinity, delayMs: createBackoff() };
  const node = fork(() => call$, { limiter, retry, scheduler, maxParallelTasks: 256 });
  CAPACITIES.forEach((capacity, index) => scheduler.schedule(() => onPhase?.(capacity), index * PHASE_MS));
  const subscription = pull(createCounter()).pipe(node).subscribe();
  scheduler.flush();
  subscription.unsubscribe();
  return { ...totals, meanLatencyMs: totals.latencySumMs / totals.successCount };
}
