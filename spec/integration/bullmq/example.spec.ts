import { expect, it } from 'vitest';
import { startScript } from '../../../examples/support/processes.ts';

it('counts primes on two worker processes, and exits by itself', async () => {
  const output = await startScript('examples/count-primes/on-bullmq.ts', ['1000000']).waitForSuccess();
  const jobs = [...output.matchAll(/did (\d+) jobs/g)].map(([, count]) => Number(count));
  expect(output).toMatch(/^78498 primes below 1000000\n/);
  expect(jobs).toEqual([jobs[0], 10 - jobs[0]!]);
});
