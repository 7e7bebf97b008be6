// Minimal implementations that do less than any library, as lower bounds on the cost.
import { mergeMap, Observable, range } from 'rxjs';
import type { Contender } from '../harness/row.ts';
import { doubleAsync, fold, CONCURRENCY, sum } from './workloads.ts';

export async function runBareLoop(items: number[]): Promise<number> {
  let next = 0;
  let total = 0;
  const worker = async (): Promise<void> => {
    while (next < items.length) {
      const value = await doubleAsync(items[next++]!);
      total += value;
    }
  };
  await Promise.all(Array.from({ length: CONCURRENCY }, worker));
  return total;
}

/**
 * The lower bound for a queue of concurrent senders: it creates a promise for each, and resolves it later.
 */
export const barePromises: Contender<number[]> = {
  isLowerBound: true,
  async run(items) {
    const resolvers: ((result: number) => void)[] = [];
    const results = Promise.all(items.map(() => new Promise<number>((resolve) => resolvers.push(resolve))));
    for (let index = 0; index < items.length; index++) resolvers[index]!(await doubleAsync(items[index]!));
    return sum(await results);
  },
};

/**
 * The lower bound for a `fork` on `mergeMap`: it merges its workers, and restores async context for each
 * body.
 */
export function runBareWorkerPool(items: number[]): Promise<number> {
  const context = new (process.getBuiltinModule('node:async_hooks').AsyncResource)('worker-pool');
  let next = 0;
  const worker$ = new Observable<number>((subscriber) => {
    const run = (): void => void doubleAsync(items[next++]!).then(emit);
    const proceed = (): void => (next < items.length ? context.runInAsyncScope(run) : subscriber.complete());
    const emit = (value: number): void => {
      subscriber.next(value);
      proceed();
    };
    proceed();
  });
  return fold(range(0, CONCURRENCY).pipe(mergeMap(() => worker$, CONCURRENCY)));
}
