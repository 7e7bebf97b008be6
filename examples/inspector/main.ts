// Imports pages of products through a simulated, unreliable price service, and writes a report and a trace.
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { createMonitor, fork, parallel } from 'rx-activity';
import { inspect } from 'rx-activity/inspector';
import { bufferCount, interval, lastValueFrom, mergeMap, range, take } from 'rxjs';

const PAGE_COUNT = 4;
const PAGE_SIZE = 90;

async function fetchPrice(product: number, attempt: number): Promise<number> {
  await sleep(product % 61 === 30 ? 190 : 12 + ((product * 37) % 41));
  if (product % 29 === 11 && attempt === 1) throw new Error('502 Bad Gateway');
  if (product % 97 === 50) throw new RangeError('The product has no price');
  return product;
}

const monitor = createMonitor();
const inspector = inspect(monitor);

await lastValueFrom(
  interval(480).pipe(
    take(PAGE_COUNT),
    mergeMap((page) => range(page * PAGE_SIZE, PAGE_SIZE)),
    fork((product, { provenance }) => fetchPrice(product, provenance.attempt), {
      name: 'fetch price',
      retry: { count: 2, delayMs: 20, when: (error) => !(error instanceof RangeError) },
      onError: () => undefined,
      monitor,
    }),
    bufferCount(40),
    parallel((rows) => sleep(40 + ((rows[0]! * 13) % 50), rows.length), {
      name: 'save',
      chunkSize: 5,
      maxConcurrency: 3,
      interleave: true,
      monitor,
    }),
  ),
);

const outputDirectory = process.argv[2] ?? '.cache';
const [report, trace] = [join(outputDirectory, 'report.html'), join(outputDirectory, 'trace.json')];
await mkdir(outputDirectory, { recursive: true });
await writeFile(report, inspector.toHtml({ title: 'Product import' }));
await writeFile(trace, inspector.toChromeTrace());
console.log(`Open ${report} in a browser, and ${trace} in Perfetto.`);
