import { fork, type Limiter } from 'rx-activity';
import { from, merge } from 'rxjs';
import { CONCURRENCY, createBoundedBody, fold, splitIntoChunks } from './workloads.ts';

/** Runs each half of `items` in its own fork. The sum is NaN unless `limiter` bounds both to `CONCURRENCY`. */
export function runForksWithLimiter(items: number[], limiter: Limiter<number>): Promise<number> {
  const body = createBoundedBody(CONCURRENCY);
  const halves = splitIntoChunks(items, Math.ceil(items.length / 2));
  return fold(merge(...halves.map((half) => from(half).pipe(fork(body, { limiter })))));
}
