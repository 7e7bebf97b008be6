// Counts the primes below a limit, on every core.
//
//   node examples/count-primes/on-threads.ts [limit]
import { parallel } from 'rx-activity';
import { threads } from 'rx-activity/threads';
import { lastValueFrom, of, reduce } from 'rxjs';
import { generateRanges, type default as countPrimes } from './count-primes.ts';
import { readLimit } from './read-limit.ts';

const limit = readLimit();
const count = threads<typeof countPrimes>(new URL('count-primes.ts', import.meta.url));

const total$ = of(generateRanges(limit)).pipe(
  parallel(count, { maxConcurrency: 64, output: 'each' }),
  reduce((total, primes) => total + primes, 0),
);
console.log(`${await lastValueFrom(total$)} primes below ${limit}`);
