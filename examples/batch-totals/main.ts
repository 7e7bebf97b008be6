// node examples/batch-totals/main.ts [--interleave]
import { parseArgs } from 'node:util';
import { bufferCount, EMPTY, from, lastValueFrom, map } from 'rxjs';
import { createBatchTotalsGraph, createInterleavedBatchTotalsGraph, Payment } from './activities.ts';

const { values } = parseArgs({ options: { interleave: { type: 'boolean' } } });

const payments = Array.from({ length: 120 }, (_, index) => ({ id: index + 1, cents: (index + 1) * 100 }));

function report(totals: number[]): void {
  console.log(`${totals.length} batches: ${totals.map((cents) => (cents / 100).toFixed(2)).join(', ')}`);
}

// Each page is chunked separately, so two pages of 60 produce batches of 25, 25, 10, 25, 25 and 10.
const job$ = values.interleave
  ? from(payments).pipe(map(Payment.of), bufferCount(60), createInterleavedBatchTotalsGraph({ report }))
  : EMPTY.pipe(createBatchTotalsGraph({ load: () => Promise.resolve(payments), report }));

await lastValueFrom(job$, { defaultValue: undefined });
