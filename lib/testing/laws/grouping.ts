import { DefinitionError } from '../../core/errors.ts';
import { validateValue } from '../../options/validate-options.ts';
import { allowInfinity, createIntegerValidator } from '../../options/validators.ts';
import type { KeyLimits } from '../../scheduling/key-limiter.ts';
import type { Item } from '../trace.ts';

export interface GroupingOptions<In> {
  /** Inputs with the same key start in order, and run serially unless `perKey` allows more. */
  readonly key?: ((input: In) => unknown) | undefined;
  /** The `maxParallelTasks` and the `rate` of each key, as given to `fork`. */
  readonly perKey?: KeyLimits | undefined;
  /** Groups the items. Limits and order apply per group. */
  readonly per?: ((item: Item<In>) => unknown) | undefined;
}

/** How many runs of one key may be active at once. */
export function getKeyLimit<In>(law: string, { key, perKey }: GroupingOptions<In>): number {
  if (perKey !== undefined && key === undefined)
    throw new DefinitionError(`laws.${law}: perKey needs key; add the key function of the flow`);
  const { maxParallelTasks = 1 } = perKey ?? {};
  validateValue(
    `laws.${law}`,
    'perKey.maxParallelTasks',
    maxParallelTasks,
    allowInfinity(createIntegerValidator(1)),
  );
  return maxParallelTasks;
}

/** Compares as a `Map` compares its keys. */
const isSameValueZero = (first: unknown, other: unknown): boolean =>
  first === other || Object.is(first, other);

export function isSameGroup<In>(
  per: GroupingOptions<In>['per'],
  first?: Item<In>,
  other?: Item<In>,
): boolean {
  return (
    per === undefined || first === undefined || other === undefined || isSameValueZero(per(first), per(other))
  );
}

export function hasSameKey<In>(key: GroupingOptions<In>['key'], first?: Item<In>, other?: Item<In>): boolean {
  if (key === undefined || first === undefined || other === undefined) return false;
  return isSameValueZero(key(first.arrival.input), key(other.arrival.input));
}
