import { onTestFinished, vi } from 'vitest';
import { flushTasks } from './async.ts';

/** Installs fake timers that start at time 0, until the test ends. */
export function useVirtualClock() {
  vi.useFakeTimers({
    now: 0,
    toFake: ['setTimeout', 'clearTimeout', 'setInterval', 'clearInterval', 'Date'],
  });
  onTestFinished(() => void vi.useRealTimers());
  return {
    now: () => Date.now(),
    timers: () => vi.getTimerCount(),
    after: <T = void>(ms: number, value?: T) =>
      new Promise<T>((resolve) => setTimeout(() => resolve(value as T), ms)),
    async advance(ms: number) {
      await flushTasks();
      await vi.advanceTimersByTimeAsync(ms);
      await flushTasks();
    },
  };
}
