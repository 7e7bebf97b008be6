import type { Context } from './context.ts';
import { printError } from './errors.ts';
import type { Flow } from './flow.ts';
import { invokeAndAwait } from './observe-result.ts';
import { getRun } from './run-context.ts';

/**
 * Gives a step a resource that lives as long as its flow, such as a pool. It is opened on first use, and closed when
 * the flow stops or has drained. A drain waits for `close`.
 */
export function createFlowResource<T>(open: () => T, close: (resource: T) => unknown): (ctx: Context) => T {
  const resources = new WeakMap<Flow, T>();
  const openForFlow = (flow: Flow): T => {
    const resource = open();
    flow.addTeardown(() => {
      resources.delete(flow);
      flow.retain();
      const onError = (error: unknown): void => {
        printError(error);
        flow.release();
      };
      invokeAndAwait(
        () => close(resource),
        () => flow.release(),
        onError,
      );
    });
    return resource;
  };
  return (ctx) => {
    const { flow } = getRun(ctx);
    if (flow.abortState !== undefined) throw flow.abortState.reason;
    return resources.getOrInsertComputed(flow, openForFlow);
  };
}
