// Squares the numbers below `count` as jobs, five at a time, and prints the results. SIGTERM stops the flow.
import { parallel } from 'rx-activity';
import { bullmq } from 'rx-activity/bullmq';
import { durable } from 'rx-activity/checkpoint';
import { sqliteStore } from 'rx-activity/sqlite';
import { of } from 'rxjs';

const [url, queue, count, file] = process.argv.slice(2);

const square = bullmq<number[], number>(queue!, {
  connection: { url },
  onConnectionError: () => console.log('disconnected'),
});
const checkpoint = file
  ? durable({ store: sqliteStore(file), key: 'squares', source: 'replayed' })
  : undefined;

const flow = of(Array.from({ length: Number(count) }, (_, index) => index))
  .pipe(parallel(square, { maxConcurrency: 5, checkpoint }))
  .subscribe((squares) => console.log(JSON.stringify(squares)));

process.on('SIGTERM', () => flow.unsubscribe());
