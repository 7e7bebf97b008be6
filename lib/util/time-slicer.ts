import { isFakeTimerFunction } from './fake-timers.ts';

const HALF_SLICE_MS = 4;
const FIRST_CHECK_INTERVAL = 16;
const MAX_CHECK_INTERVAL = 64;

/** Under fake timers, a real yield would make a test's schedule vary. */
const isTimeFaked = (): boolean => isFakeTimerFunction(setTimeout);

const getWholeMilliseconds = (): number => Math.ceil(performance.now());

/**
 * Detects that a flow is blocking the event loop, as a backlog of settled promises does. After half a time slice it
 * posts a task. If that task has not run by the end of the slice, the flow must wait for it.
 */
export class TimeSlicer {
  /** Whether a node of the flow has a scheduler. */
  hasScheduler = false;
  private countdown = FIRST_CHECK_INTERVAL;
  private checkInterval = 1;
  private lastCheckTime = 0;
  private sliceStartTime = 0;
  private postedTask: Promise<void> | undefined = undefined;
  /** The posted task after which a microtask has run. */
  private taskAfterMicrotask: Promise<void> | undefined = undefined;

  /**
   * The event loop's next turn, if the slice has ended. Work that is not known to be asynchronous may be running in
   * virtual time, so it yields only if there is no scheduler and microtasks are seen to run.
   */
  getPendingYield(isAsync = true): Promise<void> | undefined {
    if (--this.countdown > 0) return undefined;
    const pendingYield = this.checkDeadline();
    return isAsync || (pendingYield === this.taskAfterMicrotask && !this.hasScheduler)
      ? pendingYield
      : undefined;
  }

  /** Resolves after every microtask that is pending or follows from one. */
  yieldToEventLoop(): Promise<void> {
    if (isTimeFaked()) return Promise.resolve();
    return (this.postedTask ??= new Promise((resolve) => {
      void Promise.resolve().then(() => (this.taskAfterMicrotask = this.postedTask));
      postTask(() => {
        this.postedTask = undefined;
        this.sliceStartTime = getWholeMilliseconds();
        resolve();
      });
    }));
  }

  /** Like {@link getPendingYield}, but always reads the clock, which costs as much as a short run. */
  checkDeadline(): Promise<void> | undefined {
    if (isTimeFaked()) return undefined;
    const now = getWholeMilliseconds();
    if (this.lastCheckTime === 0) this.sliceStartTime = now;
    this.checkInterval =
      now === this.lastCheckTime ? Math.min(this.checkInterval * 2, MAX_CHECK_INTERVAL) : 1;
    this.lastCheckTime = now;
    if (Math.abs(now - this.sliceStartTime) >= HALF_SLICE_MS) {
      if (this.postedTask !== undefined) return this.postedTask;
      this.sliceStartTime = now;
      void this.yieldToEventLoop();
    }
    this.countdown = this.checkInterval;
    return undefined;
  }
}

// A timer is the last resort, because browsers throttle timers to one per second in a background tab.
function postTask(task: () => void): void {
  if (typeof setImmediate === 'function' && !isFakeTimerFunction(setImmediate)) setImmediate(task);
  else if (typeof MessageChannel === 'function') {
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = (): void => {
      port1.close();
      task();
    };
    port2.postMessage(undefined);
  } else setTimeout(task);
}
