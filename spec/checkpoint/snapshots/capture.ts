// Captures the fixture of a checkpoint format, with the build that `rx-activity` resolves to. Run it once, before the
// release that first writes the format:
//
//   npm run build && node spec/checkpoint/snapshots/capture.ts spec/checkpoint/snapshots/format-3.json.gz
import { writeFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { JOBS } from './jobs.ts';
import { runJob, type Capture } from './run-job.ts';

const [outputPath] = process.argv.slice(2);
if (outputPath === undefined) throw new Error('usage: node capture.ts <output path>');

const captures: Record<string, Capture> = {};
for (const [name, job] of JOBS) {
  const { log, writes } = await runJob(job);
  const resumeLogs = [];
  for (let writeCount = 1; writeCount < writes.length; writeCount++)
    resumeLogs.push((await runJob(job, writes.slice(0, writeCount))).log);
  captures[name] = { log, writes, resumeLogs };
}
// The flag 'wx' prevents overwriting the fixture of a released format.
writeFileSync(outputPath, gzipSync(JSON.stringify(captures), { level: 9 }), { flag: 'wx' });
