import { defineExpansion } from './expansion/define-expansion.ts';
import type { ExpansionFactory } from './expansion/options.ts';

/**
 * Cuts each arrival into chunks and runs `body` on them strictly one at a time. With `interleave`, later
 * arrivals join the running invocation, which finalizes once, when it drains.
 *
 * ```text
 * source      a-b-------|     a = [1, 2, 3], b = [4], chunks of two, interleaved
 * chunks      ---x--y--z
 * iterative   ---------r|     r = [x, y, z]
 * ```
 *
 * @example
 * edits$.pipe(iterative(upload, { chunkSize: 50, interleave: true, onFinalize: hideSpinner }));
 */
export const iterative: ExpansionFactory<'iterative'> = (...values: unknown[]) =>
  defineExpansion('iterative', values);
