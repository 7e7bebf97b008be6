import { fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import type { Job } from './child.ts';
import type { Measurement } from './measure.ts';

const JOB_TIMEOUT_MS = 120_000;

export interface ProcessOptions {
  readonly nodeOptions?: readonly string[];
  /** The directory of the built package to measure. Default: this project. */
  readonly packageDirectory?: string;
}

/** Runs `jobs` in one new process. It rejects if a result is wrong, or if the process fails or hangs. */
export async function runJobs(
  jobs: readonly Job[],
  { nodeOptions = [], packageDirectory }: ProcessOptions = {},
): Promise<Measurement[]> {
  const child = fork(join(import.meta.dirname, 'child.ts'), {
    execArgv: ['--expose-gc', ...nodeOptions],
    env: {
      ...process.env,
      NODE_ENV: 'production',
      // Caches the stripped TypeScript, so that a measured process does not load and optimize the type stripper.
      NODE_COMPILE_CACHE: join(import.meta.dirname, '../.cache/compile-cache'),
      BENCHMARK_PACKAGE_DIRECTORY: packageDirectory,
    },
    timeout: JOB_TIMEOUT_MS * jobs.length,
  });
  let measurements: Measurement[] | undefined;
  child.on('message', (message) => (measurements = message as Measurement[]));
  child.send(jobs);
  const [code, signal] = (await once(child, 'close')) as [number | null, string | null];
  if (measurements === undefined) throw new Error(`its process ended with ${signal ?? `code ${code}`}`);
  return measurements;
}
