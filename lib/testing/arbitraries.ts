import * as fc from 'fast-check';
import { createChoice, createRangeChoice } from './shrinkable-choice.ts';

/** An input factory. `nextId` keeps the ids unique and ascending while a scenario shrinks. */
export type Numbered<In> = (nextId: () => number) => In;

/** The flow's input type for an `input` arbitrary of `Drawn`. */
export type InputOf<Drawn> = Drawn extends Numbered<infer In> ? In : Drawn;

/** Arbitraries for the options of `checkFlow` and for custom properties. */
export const arbitraries = {
  /** 0, 1, 2 and so on. The default `input`. */
  ids: (): fc.Arbitrary<Numbered<number>> => fc.constant((nextId: () => number) => nextId()),

  /** Records such as `{ id: 0, key: 'a' }`. */
  keyed: (keys: readonly string[] = ['a', 'b', 'c']): fc.Arbitrary<Numbered<{ id: number; key: string }>> =>
    createChoice(keys).map((key) => (nextId) => ({ id: nextId(), key })),

  /** Possibly empty arrays of ids: arrivals for `parallel`, `iterative` and `batch`. */
  pages: (maxLength = 5): fc.Arbitrary<Numbered<number[]>> =>
    createRangeChoice(maxLength).map((length) => (nextId) => Array.from({ length }, nextId)),

  /** The default `gapMs`: mostly bursts and short pauses. */
  gaps: (): fc.Arbitrary<number> => createChoice([0, 0, 0, 0, 10, 10, 20, 30, 50, 200]),

  /** The default `durationMs`: round numbers up to a minute, so that events often coincide. */
  durations: (): fc.Arbitrary<number> =>
    createChoice([0, 10, 10, 10, 20, 20, 30, 30, 40, 50, 100, 1000, 60_000]),
};
