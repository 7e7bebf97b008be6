import { onTestFinished, vi } from 'vitest';

/** Collects what is passed to `console.error` until the test ends. */
export function captureConsoleErrors(): unknown[] {
  const consoleErrors: unknown[] = [];
  const spy = vi.spyOn(console, 'error').mockImplementation((error) => consoleErrors.push(error));
  onTestFinished(() => spy.mockRestore());
  return consoleErrors;
}
