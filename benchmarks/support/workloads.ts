// The workloads that all contenders share, and the functions that reduce their results.
import { of, type Observable } from 'rxjs';

export const CONCURRENCY = 8;

export const createIntegers = (size: number): number[] => Array.from({ length: size }, (_, index) => index);

export async function* generateIntegers(size: number): AsyncGenerator<number> {
  for (let index = 0; index < size; index++) yield index;
}

export const double = (value: number): number => value * 2;
export const doubleAsync = (value: number): Promise<number> => Promise.resolve(value * 2);
export const doubleFirst = (chunk: number[]): Promise<number> => doubleAsync(chunk[0]!);
export const doubleObservable = (value: number): Observable<number> => of(value * 2);

export const FAILURE = new Error('expected');
export const failEveryTenth = (value: number): Promise<number> =>
  value % 10 > 0 ? doubleAsync(value) : Promise.reject(FAILURE);

export const add = (total: number, value: number): number => total + value;
export const sum = (values: readonly number[]): number => values.reduce(add, 0);

/** An order-sensitive reducer. */
export const hashInOrder = (hash: number, value: number): number => (Math.imul(hash, 31) + value) | 0;

/** The `setUp` and `expected` of a row that doubles each of `size` integers and sums the results. */
export const doublingWorkload = {
  setUp: createIntegers,
  expected: (size: number): number => size * (size - 1),
};

export const formatCount = (size: number): string => size.toLocaleString('en-US');

export function fold(source$: Observable<number>, combine = add): Promise<number> {
  return new Promise((resolve, reject) => {
    let total = 0;
    source$.subscribe({
      next: (value) => (total = combine(total, value)),
      error: reject,
      complete: () => resolve(total),
    });
  });
}

export async function foldIterable(source: AsyncIterable<number>, combine = add): Promise<number> {
  let total = 0;
  for await (const value of source) total = combine(total, value);
  return total;
}

export function splitIntoChunks<T>(items: readonly T[], size: number): T[][] {
  return createIntegers(Math.ceil(items.length / size)).map((index) =>
    items.slice(index * size, (index + 1) * size),
  );
}

/** Creates a body that occupies its slot until `open` is called. */
export function createGatedBody(): { body: (value: number) => Promise<number>; open: () => void } {
  const { promise: gate, resolve: open } = Promise.withResolvers<void>();
  return { body: (value) => gate.then(() => double(value)), open };
}

/** Creates a body that returns NaN if more than `limit` of its calls overlap. */
export function createBoundedBody(limit: number): (value: number) => Promise<number> {
  let runningCount = 0;
  const finishCall = (result: number): number => (runningCount--, result);
  return (value) => doubleAsync(++runningCount <= limit ? value : NaN).then(finishCall);
}
