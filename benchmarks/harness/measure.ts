import { getContender, type Meter, type Row } from './row.ts';

export interface Settings {
  /** The sampling duration for one contender. Warm-up takes an additional two thirds of it. */
  readonly budgetMs: number;
  /** Runs once at a small size, as a smoke test. */
  readonly quick: boolean;
}

/** The operations that differ between Node and a browser. */
export interface Platform {
  readonly nextTurn: () => Promise<unknown>;
  /** Throws unless a run's result is the expected one. */
  readonly check: (result: unknown, expected: unknown) => void;
}

export interface Measurement {
  readonly size: number;
  readonly samples: number;
  /** The median over the samples. */
  readonly nsPerItem: number;
  readonly measures: Readonly<Record<string, number>>;
}

const QUICK_SIZE = 200;
const MIN_SAMPLES = 3;
/** Short runs are repeated to fill a sample, so that it includes its share of garbage collection. */
const SAMPLE_MS = 10;
/** If the first run takes this many times `budgetMs`, it is used as the only sample. */
const SLOW_BUDGETS = 3;

export const getRowSize = (row: Row, quick: boolean): number =>
  quick ? (row.quickSize ?? Math.min(row.size, QUICK_SIZE)) : row.size;

export async function measure(
  row: Row,
  name: string,
  { budgetMs, quick }: Settings,
  { nextTurn, check }: Platform,
): Promise<Measurement> {
  const { run, maxSize = Infinity } = getContender(row, name);
  const size = Math.min(getRowSize(row, quick), maxSize);
  const expected = row.expected(size);
  const fixture = await row.setUp(size);
  const measures: Record<string, number> = {};
  let partMs: number | undefined;
  const meter: Meter = {
    record: (measure, value) => void (measures[measure] = value),
    async time(part) {
      const startTime = performance.now();
      const result = await part();
      partMs = (partMs ?? 0) + performance.now() - startTime;
      return result;
    },
  };

  /** Repeats the run for at least `minDurationMs`, and returns its mean duration in milliseconds. */
  async function takeSample(minDurationMs: number): Promise<number> {
    await nextTurn();
    partMs = undefined;
    const results: unknown[] = [];
    const startTime = performance.now();
    let elapsed: number;
    do {
      results.push(await run(fixture, meter));
      elapsed = performance.now() - startTime;
    } while (elapsed < minDurationMs);
    for (const result of results) check(result, expected);
    return (partMs ?? elapsed) / results.length;
  }

  try {
    const startTime = performance.now();
    let samples = [await takeSample(0)];
    if (!quick && row.rankBy === undefined && performance.now() - startTime < SLOW_BUDGETS * budgetMs) {
      while (performance.now() - startTime < (budgetMs * 2) / 3) await takeSample(SAMPLE_MS);
      const deadline = performance.now() + budgetMs;
      samples = [];
      while (samples.length < MIN_SAMPLES || performance.now() < deadline)
        samples.push(await takeSample(SAMPLE_MS));
    }
    const nsPerItem = (getMedian(samples) * 1e6) / (row.operations?.(size) ?? size);
    return { size, samples: samples.length, nsPerItem, measures };
  } finally {
    await row.tearDown?.(fixture);
  }
}

function getMedian(values: number[]): number {
  const sorted = values.toSorted((one, other) => one - other);
  return (sorted[(sorted.length - 1) >> 1]! + sorted[sorted.length >> 1]!) / 2;
}
