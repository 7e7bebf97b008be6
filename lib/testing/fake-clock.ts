import { install, type Clock } from '@sinonjs/fake-timers';
import { DefinitionError } from '../core/errors.ts';
import { isDateFaked, isFakeTimerFunction } from '../util/fake-timers.ts';
import { nodeProcess } from '../util/node-process.ts';
import { noop } from '../util/noop.ts';

export interface FakeClock {
  readonly clock: Clock;
  /** Resolves in the next iteration of the real event loop. */
  readonly flushMicrotasks: () => Promise<void>;
}

let previousUse: Promise<unknown> = Promise.resolve();

/** Runs `callback` with fake timers and `Date`. They are global, so concurrent calls are serialized. */
export function withFakeClock<T>(callback: (fake: FakeClock) => Promise<T>): Promise<T> {
  const result = previousUse.then(() => runWithFakeClock(callback));
  previousUse = result.catch(noop);
  return result;
}

async function runWithFakeClock<T>(callback: (fake: FakeClock) => Promise<T>): Promise<T> {
  const scheduleTask = (globalThis.setImmediate as typeof setImmediate | undefined) ?? setTimeout;
  if (isDateFaked() || [setTimeout, setInterval, scheduleTask].some(isFakeTimerFunction)) {
    throw new DefinitionError(
      "checkFlow: the timers are faked already. Disable the test runner's fake timers: checkFlow installs its own.",
    );
  }
  const clock = install({
    toFake: [
      'setTimeout',
      'clearTimeout',
      'setInterval',
      'clearInterval',
      'setImmediate',
      'clearImmediate',
      'Date',
      'performance',
    ],
    ignoreMissingTimers: true,
    shouldClearNativeTimers: true,
  });
  syncNamedImports();
  try {
    return await callback({ clock, flushMicrotasks: () => new Promise((resolve) => scheduleTask(resolve)) });
  } finally {
    clock.uninstall();
    syncNamedImports();
  }
}

// Without this, `import { setTimeout } from 'node:timers/promises'` would keep the function it was bound to.
function syncNamedImports(): void {
  nodeProcess?.getBuiltinModule?.('node:module').syncBuiltinESMExports();
}

/** Redirects `console.error` and unhandled rejections until the returned function is called. */
export function captureUnhandledErrors(
  onConsoleError: (value: unknown) => void,
  onRejection: (error: unknown) => void,
): () => void {
  const { error } = console;
  console.error = onConsoleError;
  nodeProcess?.on?.('unhandledRejection', onRejection);
  return () => {
    console.error = error;
    nodeProcess?.off?.('unhandledRejection', onRejection);
  };
}
