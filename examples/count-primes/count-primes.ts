export interface Range {
  readonly from: number;
  readonly to: number;
}

/** Splits the integers below `limit` into ranges of `width`. */
export function* generateRanges(limit: number, width = 100_000): Generator<Range> {
  for (let from = 0; from < limit; from += width) yield { from, to: Math.min(from + width, limit) };
}

/** Uses trial division, which is deliberately CPU-intensive. */
export default function countPrimes(ranges: readonly Range[]): number {
  let count = 0;
  for (const { from, to } of ranges) {
    for (let number = from; number < to; number++) if (isPrime(number)) count++;
  }
  return count;
}

function isPrime(number: number): boolean {
  for (let divisor = 2; divisor * divisor <= number; divisor++) if (number % divisor === 0) return false;
  return number > 1;
}
