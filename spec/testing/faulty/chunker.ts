import type { Kit, Work } from 'rx-activity/testing';
import { concatMap, type OperatorFunction } from 'rxjs';

export type ChunkerFault =
  | 'drops the short last chunk'
  | 'assigns the tokens round-robin'
  | 'collects results in completion order'
  | 'does not wait for initialize'
  | 'initializes for each chunk'
  | 'finalizes after the first chunk to end'
  | 'does not wait for finalize'
  | 'keeps the results of the page before';

/** Processes each page in chunks of two, between the two hooks. Correct unless `fault` is set. */
export function createChunker(
  work: Work,
  { hooks }: Kit<number[]>,
  fault?: ChunkerFault,
): OperatorFunction<number[], number[][]> {
  let previousResults: number[][] = [];

  function splitIntoChunks(page: number[]) {
    const tokens =
      fault === 'assigns the tokens round-robin' ? page.toSorted((a, b) => (a % 2) - (b % 2)) : page;
    const chunks = tokens.flatMap((_, index) => (index % 2 === 0 ? [tokens.slice(index, index + 2)] : []));
    if (fault === 'drops the short last chunk' && tokens.length % 2 === 1) chunks.pop();
    return chunks;
  }

  return concatMap(async (page) => {
    const initialized = hooks.onInitialize();
    if (fault !== 'does not wait for initialize') await initialized;
    const unorderedResults: number[][] = [];
    const runs = splitIntoChunks(page).map(async (chunk, index) => {
      if (fault === 'initializes for each chunk' && index > 0) await hooks.onInitialize();
      unorderedResults.push(await work(chunk));
      return chunk;
    });
    if (fault === 'finalizes after the first chunk to end' && runs.length > 0) await Promise.race(runs);
    else await Promise.all(runs);
    const finalized = hooks.onFinalize();
    if (fault !== 'does not wait for finalize') await finalized;
    const results = await Promise.all(runs);
    if (fault === 'keeps the results of the page before')
      return (previousResults = [...previousResults, ...results]);
    return fault === 'collects results in completion order' ? unorderedResults : results;
  });
}
