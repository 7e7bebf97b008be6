// The entry point of a pool thread. Bundled separately, so keep its imports small.
import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { isMarkedAsUntransferable } from 'node:worker_threads';
import { createFailure, type Request, type ThreadContext } from './messages.ts';
import { getTransferables, isMovable, unwrapMovable } from './movable.ts';
import { endRun, isolateEndedRuns, startRun } from './uncaught-errors.ts';

type Task = (input: unknown, ctx: ThreadContext) => unknown;

let task: Task | undefined;

isolateEndedRuns();

export default async function handleRequest({ moduleUrl, input, provenance }: Request): Promise<unknown> {
  try {
    task ??= await loadTask(moduleUrl);
    const result = await startRun(provenance, () => task!(input, { provenance }));
    // Small Buffers share one untransferable ArrayBuffer, so they are copied.
    const mustCopy = isMovable(result) && getTransferables(result).some(isMarkedAsUntransferable);
    return mustCopy ? unwrapMovable(result) : result;
  } catch (error) {
    // eslint-disable-next-line @typescript-eslint/only-throw-error -- a cloned Error would lose its properties
    throw createFailure(error);
  } finally {
    // Wait one event loop iteration, so that an unhandled rejection fails the run that caused it.
    await yieldToEventLoop();
    // The thread may be terminated after it replies, which would discard buffered output.
    for (const output of [process.stdout, process.stderr])
      if (output.writableLength > 0) await new Promise((resolve) => output.write('', resolve));
    endRun();
  }
}

async function loadTask(moduleUrl: string): Promise<Task> {
  const exported = ((await import(moduleUrl)) as { default?: { default?: unknown } }).default;
  // In a module compiled to CommonJS, the default export is `default.default`.
  const found = typeof exported === 'function' ? exported : exported?.default;
  if (typeof found === 'function') return found as Task;
  throw new TypeError(`threads: the default export of ${moduleUrl} must be a function`);
}
