// Captured at import, so that fake timers do not replace them.
const immediate = globalThis.setImmediate as typeof setImmediate | undefined;
const now = performance.now.bind(performance);

/** Resolves in the next turn of the event loop, in Node or in a browser. */
export function yieldToEventLoop(): Promise<void> {
  return new Promise((resolve) => {
    if (immediate !== undefined) return void immediate(() => resolve());
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = () => resolve(port1.close());
    port2.postMessage(undefined);
  });
}

/** Waits until pending microtasks and immediate callbacks have run. Fake timers do not affect it. */
export async function flushTasks(): Promise<void> {
  // A flow yields after a time slice, so a slow machine needs more turns for the same work.
  for (let turn = 0, idleTurnCount = 0; idleTurnCount < 4 && turn < 100; turn++) {
    const start = now();
    await yieldToEventLoop();
    idleTurnCount = now() - start < 2 ? idleTurnCount + 1 : 0;
  }
}

export interface Deferred<T> {
  readonly promise: Promise<T>;
  readonly resolve: (value: T) => void;
  readonly reject: (error: unknown) => void;
}

/** Creates a promise that the test settles. */
export function createDeferred<T = void>(): Deferred<T> {
  const { promise, resolve, reject } = Promise.withResolvers<T>();
  return { promise, resolve: resolve, reject: reject };
}

export interface TrackedPromise<T> {
  state: 'pending' | 'resolved' | 'rejected';
  value?: T;
  error?: unknown;
}

/** Exposes the state of `promise` synchronously. */
export function trackPromise<T>(promise: Promise<T>): TrackedPromise<T> {
  const tracked: TrackedPromise<T> = { state: 'pending' };
  promise.then(
    (value) => Object.assign(tracked, { state: 'resolved', value }),
    (error: unknown) => Object.assign(tracked, { state: 'rejected', error }),
  );
  return tracked;
}

export function createPendingPromise(): Promise<never> {
  return new Promise(() => {});
}

/** Rejects with the signal's reason when it aborts, as `fetch` does. */
export function waitUntilAborted(signal: AbortSignal): Promise<never> {
  return new Promise((_, reject) => signal.addEventListener('abort', () => reject(signal.reason as Error)));
}
