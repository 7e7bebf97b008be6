/** The integers from `first` to `last`, both included. */
export function createRange(first: number, last: number): number[] {
  return Array.from({ length: last - first + 1 }, (_, index) => first + index);
}

/** `throw` as an expression. */
export function throwValue(error: unknown): never {
  throw error;
}

export interface Counter extends Iterable<number> {
  reads: number;
  closes: number;
}

/** Creates an iterable of the integers from 1 to `last` that counts its reads and closes. */
export function createCounter(last = Infinity): Counter {
  return {
    reads: 0,
    closes: 0,
    *[Symbol.iterator]() {
      try {
        while (this.reads < last) yield ++this.reads;
      } finally {
        this.closes++;
      }
    },
  };
}
