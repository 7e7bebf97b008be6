import { DefinitionError } from './errors.ts';

/** Returns the result of a user function that is never awaited. A promise would be truthy, or a key of its own. */
export function assertSynchronousResult<T>(
  result: T,
  nodeName: string,
  functionName: string,
  options?: ErrorOptions,
): T {
  if (!(result instanceof Promise)) return result;
  throw new DefinitionError(
    `${nodeName}: ${functionName} must return synchronously, but returned a Promise`,
    options,
  );
}
