export async function* toAsyncGenerator<T>(source: Iterable<T>): AsyncGenerator<T> {
  for (const item of source) yield item;
}

/** Creates a web stream without read-ahead. */
export function toWebStream<T>(source: Iterable<T>): ReadableStream<T> {
  const iterator = source[Symbol.iterator]();
  const underlying: UnderlyingDefaultSource<T> = {
    pull(controller) {
      const next = iterator.next();
      if (next.done) controller.close();
      else controller.enqueue(next.value);
    },
    cancel: () => void iterator.return?.(),
  };
  return new ReadableStream(underlying, { highWaterMark: 0 });
}

function createReuseCase<C extends Iterable<unknown>>(
  createCollection: () => C,
  reuse: (collection: C) => unknown,
) {
  return () => {
    const collection = createCollection();
    return { collection, items: [...collection], reuse: () => reuse(collection) };
  };
}

/** Factories of collections that a sender overwrites after sending them. */
export const reusedCollections = Object.entries({
  array: createReuseCase(
    () => [1, 2, 3],
    (array) => array.fill(0),
  ),
  Set: createReuseCase(
    () => new Set([1, 2, 3]),
    (set) => set.clear(),
  ),
  Map: createReuseCase(
    () => new Map(Object.entries({ a: 1, b: 2, c: 3 })),
    (map) => map.clear(),
  ),
  'typed array': createReuseCase(
    () => Float64Array.of(0.5, 1.5, 2.5),
    (numbers) => numbers.fill(0),
  ),
  // Browsers have no Buffer.
  ...(typeof Buffer === 'function' && {
    Buffer: createReuseCase(
      () => Buffer.from('abc'),
      (bytes) => bytes.fill(0),
    ),
  }),
});
