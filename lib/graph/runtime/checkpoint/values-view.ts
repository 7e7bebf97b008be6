import type { ValuesTransaction } from './values-transaction.ts';

type Values = Map<string, unknown>;

/**
 * A `Map` with the entries of `map`, whose methods go through `transaction`. It is a proxy and not a subclass, so that
 * a built-in that would bypass these methods throws instead of changing entries undetected.
 */
export function createValuesView(map: Values, transaction: ValuesTransaction, runId: string): Values {
  const methods = {
    get: (key: string): unknown => transaction.read(runId, key).value,
    has: (key: string): boolean => transaction.read(runId, key).isPresent,
    set(key: string, value: unknown): Values {
      transaction.write(runId, key, true, value);
      return view;
    },
    getOrInsert: (key: string, defaultValue: unknown): unknown =>
      view.getOrInsertComputed(key, () => defaultValue),
    getOrInsertComputed(key: string, compute: (key: string) => unknown): unknown {
      const entry = transaction.read(runId, key);
      if (entry.isPresent) return entry.value;
      const value = compute(key);
      view.set(key, value);
      return value;
    },
    delete(key: string): boolean {
      const isPresent = view.has(key);
      if (isPresent) transaction.write(runId, key, false, undefined);
      return isPresent;
    },
    clear: (): void => map.keys().forEach((key) => view.delete(key)),
    keys: (): Iterator<string> => map.keys(),
    values: (): Iterator<unknown> => map.keys().map((key) => view.get(key)),
    entries: (): Iterator<[string, unknown]> => map.keys().map((key) => [key, view.get(key)]),
    [Symbol.iterator]: (): Iterator<[string, unknown]> => view.entries(),
    forEach(callback: (value: unknown, key: string, values: Values) => void, thisArgument?: unknown): void {
      for (const [key, value] of view) callback.call(thisArgument, value, key, view);
    },
  };
  const view: Values = new Proxy(map, {
    get: (_, name) =>
      name === 'size'
        ? map.size
        : (Reflect.get(Object.hasOwn(methods, name) ? methods : map, name) as unknown),
  });
  return view;
}
