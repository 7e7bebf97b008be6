import type { Call } from '../core/call.ts';
import { DeadlockError } from '../core/errors.ts';
import type { Flow } from '../core/flow.ts';
import type { Instrumentation } from '../core/instrumentation.ts';
import type { Stoppable } from '../core/task-group.ts';
import type { QueueNode } from '../util/queue.ts';
import { Timer } from '../util/timer.ts';
import {
  findDeadlockedWaits,
  findResolvableSends,
  getWaitingObservers,
  isSend,
  type InputQueue,
  type Wait,
} from './wait-graph.ts';

/** How long a cycle must last before it fails. An awaited promise may be one of several in a `Promise.race`. */
const CONFIRMATION_MS = 1000;

/** A check visits every watched call, so it is delayed by 1 ms for each this many. */
const CALLS_PER_DELAY_MS = 256;

/** Has `call` checked for a deadlock, if a run is waiting for it. */
export function watchForDeadlock(call: Call, queue: InputQueue): void {
  const { flow } = queue.identity;
  if (flow.abortState !== undefined || getWaitingObservers(call).length === 0) return;
  getDeadlockDetector(flow).watch(call, queue);
}

export function getDeadlockDetector(flow: Flow): DeadlockDetector {
  return (flow.deadlockDetector ??= new DeadlockDetector(flow)) as DeadlockDetector;
}

/** Receives the watched calls at each check. */
export interface WaitListener {
  onWaitsChecked(waits: readonly Wait[]): void;
}

/** Finds the runs of one flow that wait for each other. It resolves their sends if it can, and else fails them. */
class DeadlockDetector implements Stoppable {
  private readonly queues = new Map<Call, InputQueue>();
  private readonly listeners = new Set<WaitListener>();
  private readonly limitListeners = new Map<Instrumentation, QueueNode<() => void>>();
  private readonly checkTimer = new Timer(() => this.check(false));
  private readonly confirmationTimer = new Timer(() => this.check(true));
  /** The calls that have been deadlocked in every check since `confirmationTimer` was armed. */
  private suspects = new Set<Call>();
  private isCheckScheduled = false;
  private lastFailureTime = -Infinity;
  private tracking: QueueNode<Stoppable> | undefined = undefined;

  constructor(private readonly flow: Flow) {}

  watch(call: Call, queue: InputQueue): void {
    this.queues.set(call, queue);
    if (queue.instrumentation !== undefined)
      this.limitListeners.getOrInsertComputed(queue.instrumentation, (instrumentation) =>
        instrumentation.addLimitListener(() => this.scheduleCheck()),
      );
    this.scheduleCheck();
  }

  unwatch(call: Call): void {
    const needsCleanup = this.tracking !== undefined || this.limitListeners.size > 0;
    if (this.queues.delete(call) && this.queues.size === 0 && needsCleanup) this.stop();
  }

  /** Also schedules a check, even if `listener` has been added before. */
  addListener(listener: WaitListener): void {
    this.listeners.add(listener);
    if (this.queues.size > 0) this.scheduleCheck();
  }

  removeListener(listener: WaitListener): void {
    this.listeners.delete(listener);
  }

  stop(): void {
    this.queues.clear();
    for (const listener of this.limitListeners.values()) listener.remove();
    this.limitListeners.clear();
    this.suspects.clear();
    this.checkTimer.disarm();
    this.confirmationTimer.disarm();
    this.tracking?.remove();
    this.tracking = undefined;
  }

  private scheduleCheck(): void {
    if (this.isCheckScheduled || this.checkTimer.isArmed) return;
    if (this.queues.size > CALLS_PER_DELAY_MS)
      return this.armTimer(this.checkTimer, this.queues.size / CALLS_PER_DELAY_MS);
    this.isCheckScheduled = true;
    void this.flow.timeSlicer.yieldToEventLoop().then(() => {
      this.isCheckScheduled = false;
      this.check(false);
    });
  }

  private armTimer(timer: Timer, delayMs: number): void {
    if (this.flow.abortState !== undefined) return;
    this.tracking ??= this.flow.track(this);
    timer.arm(delayMs);
  }

  private check(isConfirmation: boolean): void {
    if (this.flow.abortState !== undefined || this.queues.size === 0) return;
    const waits = [...this.queues].map(([call, queue]) => ({
      call,
      queue,
      observers: getWaitingObservers(call),
    }));
    for (const listener of this.listeners) listener.onWaitsChecked(waits);
    const deadlocked = findDeadlockedWaits(waits);
    const returned = findResolvableSends(deadlocked).filter(({ call, queue }) => queue.returnEarly?.(call));
    const calls = new Set(deadlocked.map(({ call }) => call));
    this.suspects = this.suspects.intersection(calls);
    if (returned.length > 0) return this.scheduleCheck();
    // Otherwise a backlog in which every input deadlocks would take CONFIRMATION_MS for each set of slots.
    const isRepeated = Math.abs(this.confirmationTimer.now() - this.lastFailureTime) < CONFIRMATION_MS;
    if (isRepeated && calls.size > 0) this.fail(deadlocked);
    else if (isConfirmation && this.suspects.size > 0)
      this.fail(deadlocked.filter(({ call }) => this.suspects.has(call)));
    else if (calls.size === 0) this.confirmationTimer.disarm();
    else if (!this.confirmationTimer.isArmed) {
      this.suspects = calls;
      this.armTimer(this.confirmationTimer, CONFIRMATION_MS);
    }
  }

  private fail(waits: readonly Wait[]): void {
    this.lastFailureTime = this.confirmationTimer.now();
    for (const { queue, observers } of waits) {
      const sender = observers.find(isSend);
      // An earlier cancellation may have ended this wait.
      const waitingNode = sender?.waitingRun?.owner.identity.definition.name;
      if (waitingNode !== undefined)
        sender?.cancelSend?.(new DeadlockError(waitingNode, queue.identity.definition.name));
    }
    this.scheduleCheck();
  }
}
