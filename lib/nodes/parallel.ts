import { defineExpansion } from './expansion/define-expansion.ts';
import type { ExpansionFactory } from './expansion/options.ts';

/**
 * Cuts each arrival into chunks and runs `body` on them concurrently. By default it emits one array per
 * invocation, with the results in input order.
 *
 * ```text
 * source     a---------|      a = [1, 2, 3], chunks of two
 * [1, 2]     -----x
 * [3]        ---y
 * parallel   -----r----|      r = [x, y]
 * ```
 *
 * @example
 * pages$.pipe(parallel(totalOf, { chunkSize: 25, maxConcurrency: 4 }));
 */
export const parallel: ExpansionFactory<'parallel'> = (...values: unknown[]) =>
  defineExpansion('parallel', values);
