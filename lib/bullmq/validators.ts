import { DefinitionError } from '../core/errors.ts';
import { validateValue } from '../options/validate-options.ts';
import {
  createValidator,
  isObject,
  createRequiredValidator,
  nonEmptyStringValidator,
  type Validator,
} from '../options/validators.ts';

/** Validates the `queue` name, and returns the prefix for error messages. */
export function createLabel(owner: string, queue: string): string {
  const nameValidator = createValidator(
    'a name with no colon',
    (name) => nonEmptyStringValidator.accepts(name) && !queue.includes(':'),
  );
  validateValue(owner, 'the queue', queue, nameValidator);
  return `${owner} ${JSON.stringify(queue)}`;
}

// BullMQ would ignore a string, and connect to its default server.
export const connectionValidator: Validator = createRequiredValidator(
  createValidator(
    "options such as { url: 'redis://…' }, or a client made with maxRetriesPerRequest: null",
    (value) =>
      isObject(value) &&
      !(value instanceof URL) &&
      !(isObject(value.options) && value.options.maxRetriesPerRequest),
  ),
);

/** BullMQ's scripts use several keys of a queue, which a Redis Cluster allows only within one hash slot. */
export function validateHashTag(
  label: string,
  queue: string,
  { connection, prefix = '' }: { readonly connection: object; readonly prefix?: string | undefined },
): void {
  // Redis hashes the text between the first "{" and the next "}", unless that is empty.
  if (!Reflect.get(connection, 'isCluster') || /^[^{]*\{[^}]+\}/.test(`${prefix}:${queue}`)) return;
  throw new DefinitionError(
    `${label}: on a Redis Cluster, prefix or the queue name must contain a hash tag, such as prefix: "{${queue}}"`,
  );
}
