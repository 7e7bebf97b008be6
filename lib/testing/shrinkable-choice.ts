import { Arbitrary, Value, type Random } from 'fast-check';

/**
 * One of `values`. Shrinks linearly, because fast-check's bisection misses a failure at 1 if 2 passes and 3 fails.
 * Only shrinking reaches the values before `minIndex`.
 */
export function createChoice<T>(values: readonly T[], minIndex = 0): Arbitrary<T> {
  return new ShrinkableChoice(values, minIndex);
}

/** A multiple of `step` from 0 to `max`. */
export function createRangeChoice(max: number, step = 1): Arbitrary<number> {
  return createChoice(Array.from({ length: max / step + 1 }, (_, index) => index * step));
}

class ShrinkableChoice<T> extends Arbitrary<T> {
  constructor(
    private readonly values: readonly T[],
    private readonly minIndex: number,
  ) {
    super();
  }

  generate(random: Random): Value<T> {
    return new Value(this.values[random.nextInt(this.minIndex, this.values.length - 1)]!, undefined);
  }

  canShrinkWithoutContext(value: unknown): value is T {
    return this.values.includes(value as T);
  }

  shrink(value: T): IteratorObject<Value<T>> {
    const earlierValues = new Set(this.values.slice(0, this.values.indexOf(value)));
    return earlierValues.values().map((smaller) => new Value(smaller, undefined));
  }
}
