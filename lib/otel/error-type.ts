import { getErrorProperty, getErrorText } from '../util/error-property.ts';

/** The fallback value of the semantic conventions. */
const OTHER = '_OTHER';

/**
 * The value of `error.type`: the name of the error's class. A direct instance of `Error` gives its `name` instead,
 * which is how an error from a thread or a job identifies its class. Primitives and plain objects have no class.
 */
export function getErrorType(error: unknown): string {
  if (typeof error !== 'object') return OTHER;
  const className = getErrorText(getErrorProperty(error, 'constructor'), 'name');
  if (className === 'Object') return OTHER;
  return (className !== 'Error' && className) || getErrorText(error, 'name') || OTHER;
}
