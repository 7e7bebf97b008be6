// CSV file -> validation -> price lookups -> bulk inserts into SQLite, in constant memory.
//
//   node examples/import-csv/main.ts [orders.csv] [--database orders.db]
//
// The file is UTF-8, with the columns id, sku, quantity and note. By default it is 20,000 sample rows.
// Ctrl-C stops reading, and stores the rows that were read. To continue after that or a crash, run it again.
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { DatabaseSync } from 'node:sqlite';
import { parseArgs } from 'node:util';
import { pull } from 'rx-activity';
import { count, lastValueFrom } from 'rxjs';
import { startHttpServer } from '../support/http-server.ts';
import { getErrorMessage, runMain } from '../support/run-main.ts';
import { createTempDirectory } from '../support/temp-directory.ts';
import { createImporter } from './importer.ts';
import { createOrderService } from './order-service.ts';
import { createOrderParser } from './orders.ts';
import { readCsv } from './read-csv.ts';

async function writeSampleFile(): Promise<string> {
  const path = join(createTempDirectory().path, 'orders.csv');
  const rows = Array.from(
    { length: 20_000 },
    (_, index) => `A${index},PEN,${(index % 9) + 1},"Blue, fine"\n`,
  );
  await writeFile(path, `id,sku,quantity,note\n${rows.join('')}`);
  return path;
}

await runMain(async (signal) => {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: { database: { type: 'string' } },
  });
  if (positionals.length > 1) throw new Error(`Expected one file, but got ${positionals.length}`);
  await using records = readCsv(positionals[0] ?? (await writeSampleFile()));
  const parseOrder = createOrderParser((await records.next()).value);

  const databasePath = values.database ?? join(createTempDirectory().path, 'orders.db');
  using database = new DatabaseSync(databasePath, { timeout: 10_000 });
  using service = await startHttpServer(createOrderService(database));

  let failedCount = 0;
  const importer = createImporter(service.url, parseOrder, (error, { line }) => {
    console.error(`Line ${line}: ${getErrorMessage(error)}`);
    failedCount++;
  });
  const storedCount = await lastValueFrom(pull(records, { signal }).pipe(importer, count()));
  console.log(`Stored ${storedCount} rows in ${databasePath}. ${failedCount} failed.`);
  return failedCount;
});
