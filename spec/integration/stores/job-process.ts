// Runs a job on a SQLite file or a PostgreSQL URL, and prints one entry per line.
// With a fourth argument it pauses halfway until stdin ends.
import { once } from 'node:events';
import { writeSync } from 'node:fs';
import { postgresStore } from 'rx-activity/postgres';
import { sqliteStore } from 'rx-activity/sqlite';
import { runJob, type JobName } from './jobs.ts';

const [name, address, firstPage, gated] = process.argv.slice(2) as [JobName, string, string, string?];
const pool = address.startsWith('postgres:')
  ? new (await import('pg')).default.Pool({ connectionString: address, max: 1 })
  : undefined;

await runJob(name, {
  store: pool ? postgresStore(pool) : sqliteStore(address),
  log: (entry) => writeSync(1, `${JSON.stringify(entry)}\n`),
  firstPage: Number(firstPage),
  gate: gated === undefined ? undefined : once(process.stdin.resume(), 'end'),
});
await pool?.end();
