/** The name of the rx-activity contender, and the prefix of variants such as `rx-activity, interleaved`. */
export const OURS = 'rx-activity';

/** Lets a contender time part of a run, or record other measures. */
export interface Meter {
  /** Times `part` instead of the whole run, which excludes setup and teardown. */
  readonly time: <T>(part: () => T | Promise<T>) => Promise<T>;
  /** Records another measure, such as bytes written, in the column `measure`. Lower is better. */
  readonly record: (measure: string, value: number) => void;
}

/** Runs the workload once. The result must equal `expected(size)` of the row. */
export type Work<Fixture> = (fixture: Fixture, meter: Meter) => unknown;

export interface Contender<Fixture> {
  readonly run: Work<Fixture>;
  /** A smaller size for a slow peer. The report notes it, and compares the cost per item. */
  readonly maxSize?: number;
  /** A lower bound that does less work than the others, so it never counts as the fastest peer. */
  readonly isLowerBound?: boolean;
  /** Skipped in a browser. */
  readonly needsNode?: boolean;
}

export type Contenders<Fixture> = Readonly<Record<string, Work<Fixture> | Contender<Fixture>>>;

export type Target =
  /** At least this many times as fast as `than`, or as the fastest peer. */
  | { readonly times: number; readonly than?: string }
  /** At most this many times the cost of the contender `of`. */
  | { readonly within: number; readonly of: string }
  /** At most this many times our own cost per item in another row of the same file. */
  | { readonly within: number; readonly ofRow: string }
  /** An upper bound on a recorded measure. Default: the row's `rankBy`. */
  | { readonly atMost: number; readonly measure?: string };

export interface Row<Fixture = unknown> {
  /** The row's id is the file name followed by this name: `fork/pipe/promise/100`. */
  readonly name: string;
  readonly title: string;
  readonly size: number;
  /** The size under `--quick`. Default: at most 200. */
  readonly quickSize?: number;
  /** How many operations one run times, if not `size`. */
  readonly operations?: (size: number) => number;
  /** Compares this recorded measure instead of time. Each contender then runs once. */
  readonly rankBy?: string;
  /** Shows the row in the chart. */
  readonly headline?: boolean;
  /** Runs in Chromium only. */
  readonly needsBrowser?: boolean;
  /** Runs untimed, once in each contender's process. */
  setUp(size: number): Fixture | Promise<Fixture>;
  tearDown?(fixture: Fixture): unknown;
  /** Every run's result must deeply equal this. */
  expected(size: number): unknown;
  readonly contenders: Contenders<Fixture>;
  /** Default: twice as fast as the fastest peer. */
  readonly targets?: readonly Target[];
}

/** The default export of a file in `cases/`. */
export interface Suite {
  readonly title: string;
  readonly rows: readonly Row[];
}

/** Infers the fixture's type from `setUp`. */
export const defineRow = <Fixture>(definition: Row<Fixture>): Row => definition as Row;

export const defineSuite = (title: string, rows: readonly Row[]): Suite => ({ title, rows });

export const isOurs = (contender: string): boolean => contender.startsWith(OURS);

export function getContender({ contenders }: Row, name: string): Contender<unknown> {
  const contender = contenders[name]!;
  return typeof contender === 'function' ? { run: contender } : contender;
}
