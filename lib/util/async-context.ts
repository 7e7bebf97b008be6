import { nodeProcess } from './node-process.ts';

/** The `AsyncLocalStorage` stores that were current when it was captured. */
export interface AsyncContext {
  /** Calls `action` with those stores. Changes that it makes, `enterWith` included, do not affect a later call. */
  run<T>(action: (argument: T) => void, argument: T): void;
}

/** Stores do not depend on `triggerAsyncId`, and passing one saves the lookup of its default. */
const NO_TRIGGER_ID = 0;

/** Browsers have no async context. */
const EMPTY_CONTEXT: AsyncContext = { run: (action, argument) => action(argument) };

const ResourceContext = /* @__PURE__ */ (() => {
  const asyncHooks = nodeProcess?.getBuiltinModule?.('node:async_hooks');
  return (
    asyncHooks &&
    class extends asyncHooks.AsyncResource implements AsyncContext {
      run<T>(action: (argument: T) => void, argument: T): void {
        this.runInAsyncScope(action, undefined, argument);
      }
    }
  );
})();

export function captureAsyncContext(): AsyncContext {
  return ResourceContext === undefined ? EMPTY_CONTEXT : new ResourceContext('rx-activity', NO_TRIGGER_ID);
}
