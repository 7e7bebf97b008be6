// Counts the primes below a limit, as BullMQ jobs. Starts a temporary Redis and two worker processes.
//
//   node examples/count-primes/on-bullmq.ts [limit]
import { parallel } from 'rx-activity';
import { bullmq } from 'rx-activity/bullmq';
import { lastValueFrom, of, reduce } from 'rxjs';
import { startScript } from '../support/processes.ts';
import { startRedis } from '../support/redis.ts';
import { generateRanges, type default as countPrimes } from './count-primes.ts';
import { readLimit } from './read-limit.ts';

const limit = readLimit();
const redis = await startRedis();
const env = { ...process.env, REDIS_URL: redis.url };
const workers = [1, 2].map(() => startScript('examples/count-primes/worker.ts', [], { env }));

try {
  await Promise.all(workers.map((worker) => worker.waitFor(/Ready/)));
  const count = bullmq<typeof countPrimes>('primes', { connection: { url: redis.url } });
  const total$ = of(generateRanges(limit)).pipe(
    parallel(count, { maxConcurrency: 8, output: 'each' }),
    reduce((total, primes) => total + primes, 0),
  );
  console.log(`${await lastValueFrom(total$)} primes below ${limit}`);
} finally {
  for (const { stdout } of await Promise.all(workers.map((worker) => worker.kill())))
    console.log(stdout.trim().split('\n').at(-1));
  await redis.stop();
}
