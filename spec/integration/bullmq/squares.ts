import type { ChildProcessHandle } from '../../../examples/support/processes.ts';

export const listNumbers = (count: number) => Array.from({ length: count }, (_, index) => index);

export const listSquares = (count: number) => listNumbers(count).map((number) => number ** 2);

/** Kills `workers`, and returns the inputs of the jobs that they started, in ascending order. */
export async function collectProcessed(workers: readonly ChildProcessHandle[]): Promise<number[]> {
  const exits = await Promise.all(workers.map((worker) => worker.kill('SIGKILL')));
  const matches = exits.flatMap(({ stdout }) => [...stdout.matchAll(/processing (\d+)/g)]);
  return matches.map(([, number]) => Number(number)).sort((first, second) => first - second);
}
