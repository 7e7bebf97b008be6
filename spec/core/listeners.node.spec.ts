import { getEventListeners } from 'node:events';
import { fork, start } from 'rx-activity';
import { from } from 'rxjs';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { collectValues, createDeferred, yieldToEventLoop, createRange } from '../support/index.ts';

describe('listeners', () => {
  function captureWarnings() {
    const spy = vi.spyOn(process, 'emitWarning');
    onTestFinished(() => spy.mockRestore());
    return spy.mock.calls;
  }

  it('cause no warning at 1,024 slots', async () => {
    const warnings = captureWarnings();
    const step = (n: number, { signal }: { signal: AbortSignal }) => {
      signal.addEventListener('abort', () => {});
      return yieldToEventLoop().then(() => n);
    };
    expect(
      await collectValues(from(createRange(1, 3000)).pipe(fork(step, { maxParallelTasks: 1024 }))),
    ).toHaveLength(3000);
    expect(warnings).toEqual([]);
  });

  it.each(['drain', 'stop'] as const)(
    'are shared by all sends with the same signal, and removed after %s',
    async (stopMethod) => {
      const warnings = captureWarnings();
      const { signal } = new AbortController();
      const done = createDeferred();
      const flow = start(fork(() => done.promise));
      for (const n of createRange(1, 1000)) void flow.send(n, { signal });
      expect(getEventListeners(signal, 'abort')).toHaveLength(1);
      done.resolve();
      await flow[stopMethod]();
      expect([getEventListeners(signal, 'abort'), warnings]).toEqual([[], []]);
    },
  );
});
