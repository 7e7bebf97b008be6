import type { Call, CallObserver } from '../core/call.ts';
import type { NodeIdentity } from '../core/definition.ts';
import type { Instrumentation } from '../core/instrumentation.ts';
import type { Run, RunObserver } from '../core/run.ts';

/** A node instance in which an input can wait for the runs of other inputs. */
export interface InputQueue {
  readonly identity: NodeIdentity;
  /** The monitor whose `setConcurrency` changes which of its inputs are blocked. */
  readonly instrumentation?: Instrumentation | undefined;
  /** Whether its inputs also wait for the branches that its holders have forked, as a batch does. */
  readonly awaitsBranches?: boolean;
  /** Whether `run` occupies something that the inputs of this queue wait for. */
  isHolder(run: Run): boolean;
  /** A predicate for the calls that cannot proceed until one of `holders` ends. */
  createBlockedPredicate(holders: readonly Run[]): (call: Call) => boolean;
  /** Lets the sender of `call` continue while it stays queued. Returns false if that was done already. */
  returnEarly?(call: Call): boolean;
}

/** An edge of the wait-for graph: the runs of `observers` wait for `call`, which waits in `queue`. */
export interface Wait {
  readonly call: Call;
  readonly queue: InputQueue;
  /** Innermost first. */
  readonly observers: readonly RunObserver[];
}

function isRunObserver(observer: CallObserver): observer is RunObserver {
  return 'waitingRun' in observer;
}

/** The observers whose runs cannot end while `call` is blocked, innermost first. */
export function getWaitingObservers(call: Call): RunObserver[] {
  const observers: RunObserver[] = [];
  let observer: CallObserver | undefined = call.observer;
  while (observer !== undefined) {
    // A scope such as tryCatch has no run between its own observer and its body.
    if (!isRunObserver(observer)) observer = observer.environment.parentObserver;
    else if (observer.waitingRun === undefined) break;
    else {
      observers.push(observer);
      observer = observer.waitingRun.call.observer;
    }
  }
  return observers;
}

/** The waits that are part of a cycle in which no run can end. A wait that only depends on such a cycle is not. */
export function findDeadlockedWaits(waits: Wait[]): Wait[] {
  for (;;) {
    const runs = [
      ...new Set(waits.flatMap(({ observers }) => observers.map(({ waitingRun }) => waitingRun!))),
    ];
    const allHolders = new Set<Run>();
    const blocked = [...Map.groupBy(waits, ({ queue }) => queue)].flatMap(([queue, queueWaits]) => {
      const holders = runs.filter((run) => queue.isHolder(run));
      if (holders.length === 0) return [];
      for (const run of holders) allHolders.add(run);
      const isBlocked = queue.createBlockedPredicate(holders);
      return queueWaits.filter(({ call }) => isBlocked(call));
    });
    const remaining = blocked.filter(({ observers }) =>
      observers.some(({ waitingRun }) => allHolders.has(waitingRun!)),
    );
    if (remaining.length === waits.length) return remaining;
    waits = remaining;
  }
}

/** The `deadlocked` waits whose cycle is broken if their `send` resolves while the input stays queued. */
export function findResolvableSends(deadlocked: readonly Wait[]): Wait[] {
  const queues = [...new Set(deadlocked.map(({ queue }) => queue))].filter((queue) => queue.awaitsBranches);
  return deadlocked.filter(
    ({ observers }) =>
      isSend(observers[0]!) &&
      !observers.some(({ waitingRun }) => queues.some((queue) => queue.isHolder(waitingRun!))),
  );
}

export function isSend(observer: RunObserver): boolean {
  return observer.cancelSend !== undefined;
}
