// Each fixture contains every write of every job, made by a build of that format. See capture.ts.
import { readFileSync } from 'node:fs';
import { gunzipSync } from 'node:zlib';
import { describe, expect, it } from 'vitest';
import { JOBS } from './jobs.ts';
import { runJob, type Capture } from './run-job.ts';

const FORMATS = [1, 2];

function readFixture(format: number): Record<string, Capture> {
  const bytes = readFileSync(new URL(`format-${format}.json.gz`, import.meta.url));
  return JSON.parse(gunzipSync(bytes).toString()) as Record<string, Capture>;
}

const getFormat = ({ writes }: Pick<Capture, 'writes'>) => parseInt(writes[0]!.changes.header!);
const toSortedTexts = (values: unknown[]) => values.map((value) => JSON.stringify(value)).sort();
const listDistinctRuns = (runs: string[]) => Array.from(new Set(runs), (run) => run.split(' @')[0]).sort();

it('has a fixture of the format that this build writes', async () => {
  expect(FORMATS).toContain(getFormat(await runJob(JOBS.values().next().value!)));
});

describe.each(FORMATS)('a checkpoint of format %i', (format) => {
  it.each(Object.entries(readFixture(format)))('resumes after every write: %s', async (name, capture) => {
    const job = JOBS.get(name)!;
    const normalize = (outputs: unknown[]) => (job.isOrdered ? outputs : toSortedTexts(outputs));
    expect(getFormat(capture)).toBe(format);
    expect(capture.resumeLogs.length).toBeGreaterThan(2);

    for (const [index, expected] of capture.resumeLogs.entries()) {
      const { runCount, outputCount } = capture.writes[index]!;
      const { log, remainingRecords } = await runJob(job, capture.writes.slice(0, index + 1));
      const message = `after write ${index}`;

      // The two processes together make the runs and outputs of the uninterrupted job. A repeated run has the same id.
      const allRuns = [...capture.log.runs.slice(0, runCount), ...log.runs];
      const allOutputs = [...capture.log.outputs.slice(0, outputCount), ...log.outputs];
      expect(listDistinctRuns(allRuns), message).toEqual(listDistinctRuns(capture.log.runs));
      expect(new Set(toSortedTexts(allOutputs)), message).toEqual(
        new Set(toSortedTexts(capture.log.outputs)),
      );

      // It repeats exactly what the build that wrote the checkpoint repeated.
      expect(log.runs.toSorted(), message).toEqual(expected.runs.toSorted());
      expect(normalize(log.outputs), message).toEqual(normalize(expected.outputs));
      expect(remainingRecords.size, message).toBe(0);
    }
  });
});
