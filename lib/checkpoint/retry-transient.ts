import { EMPTY, firstValueFrom, fromEvent, merge, timer } from 'rxjs';

export interface RetryPolicy {
  isTransient(error: unknown): boolean;
  /** Measured from the first failure. */
  readonly timeoutMs: number;
  readonly maxDelayMs: number;
  readonly signal: AbortSignal | undefined;
  /** How long retries continue after `signal` is aborted. The default is 0. */
  readonly abortTimeoutMs?: number;
}

const INITIAL_DELAY_MS = 4;

/**
 * Calls the idempotent `operation` until it succeeds, with exponential backoff and jitter. Rejects with the last
 * error if that is not transient or the timeout has expired.
 */
export async function retryTransient<T>(operation: () => T | Promise<T>, policy: RetryPolicy): Promise<T> {
  const { timeoutMs, maxDelayMs, signal, abortTimeoutMs = 0 } = policy;
  let deadline = Infinity;
  for (let delayMs = INITIAL_DELAY_MS; ; delayMs = Math.min(2 * delayMs, maxDelayMs)) {
    try {
      return await operation();
    } catch (error) {
      const now = performance.now();
      deadline = Math.min(deadline, now + timeoutMs, signal?.aborted ? now + abortTimeoutMs : Infinity);
      if (now >= deadline || !policy.isTransient(error)) throw error;
      const delay$ = timer(Math.min(delayMs * (0.5 + Math.random() / 2), deadline - now));
      await firstValueFrom(merge(delay$, signal === undefined ? EMPTY : fromEvent(signal, 'abort')));
    }
  }
}
