import type { AsyncLocalStorage } from 'node:async_hooks';
import { nodeProcess } from '../util/node-process.ts';

/** Ends a wait. `onResume` is called when the attempt may continue, which may be at once. */
export type EndWait = (onResume: () => void) => void;

/** What a separate flow needs of a run that holds a limiter's permit. */
interface LimitedRun {
  readonly isWorking: boolean;
  readonly owner: { beginWait?(target: object | undefined): EndWait | undefined };
}

/** Created by the first such run. Browsers have no async context. */
let storage: AsyncLocalStorage<LimitedRun> | undefined;

/** Call in the async context of `run`, before its step. */
export function markLimitedRun(run: LimitedRun): void {
  const asyncHooks = storage ? undefined : nodeProcess?.getBuiltinModule?.('node:async_hooks');
  if (asyncHooks !== undefined) storage = new asyncHooks.AsyncLocalStorage();
  storage?.enterWith(run);
}

/** If the caller is a step that holds a permit, it lends that permit to `flow` until the returned function is called. */
export function beginWaitForFlow(flow: object): EndWait | undefined {
  const run = storage?.getStore();
  return run?.isWorking ? run.owner.beginWait?.(flow) : undefined;
}
