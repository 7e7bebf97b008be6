// The child process in which contenders run. It measures the jobs that it receives, in order.
import { deepStrictEqual } from 'node:assert';
import { once } from 'node:events';
import { setImmediate } from 'node:timers/promises';
import { measure, type Measurement, type Settings } from './measure.ts';
import './resolve-package.ts';
import type { Suite } from './row.ts';

export interface Job {
  /** The URL of the case file. */
  readonly module: string;
  readonly row: string;
  readonly contender: string;
  readonly settings: Settings;
}

const [jobs] = (await once(process, 'message')) as [Job[]];
const measurements: Measurement[] = [];
for (const job of jobs) {
  const { rows } = ((await import(job.module)) as { default: Suite }).default;
  const row = rows.find(({ name }) => name === job.row)!;
  measurements.push(
    await measure(row, job.contender, job.settings, { nextTurn: setImmediate, check: deepStrictEqual }),
  );
}
// Some peers leave active timers, which would keep the process alive.
process.send!(measurements, () => process.exit(0));
