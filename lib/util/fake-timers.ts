import type { TimestampProvider } from 'rxjs';

/** A timer function of `@sinonjs/fake-timers`, which Jest, Vitest and Sinon install. */
interface SinonTimerFunction {
  readonly clock?: { readonly performance?: TimestampProvider };
}

/** Whether a global timer function has been replaced by `@sinonjs/fake-timers` or by `node:test`. */
export function isFakeTimerFunction(timerFunction: { readonly name: string }): boolean {
  const { name } = timerFunction;
  return 'clock' in timerFunction || name === 'bound #createTimer' || name === 'bound #setImmediate';
}

/** Whether the global `Date` has been replaced. A replacement shares or extends the native prototype. */
export function isDateFaked(): boolean {
  return Date.prototype.constructor !== Date || 'clock' in Date;
}

/** The clock that the global `setInterval` follows, if a test has replaced it or `Date`. */
export function findFakeClock(): TimestampProvider | undefined {
  // This clock is monotonic, and runs even if the global `performance` is real.
  const sinonClock = (setInterval as SinonTimerFunction).clock?.performance;
  return sinonClock ?? (isDateFaked() || isFakeTimerFunction(setInterval) ? Date : undefined);
}
