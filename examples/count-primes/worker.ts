// Processes the jobs of on-bullmq.ts from the Redis at REDIS_URL. On SIGTERM, the active job completes first.
import { once } from 'node:events';
import { serve } from 'rx-activity/bullmq';
import countPrimes from './count-primes.ts';

const url = process.env.REDIS_URL;
if (!url) throw new Error('Set REDIS_URL');

let jobCount = 0;
const worker = serve('primes', countPrimes, { connection: { url } }).on('completed', () => jobCount++);
const signalled = once(process, 'SIGTERM');
await worker.waitUntilReady();
console.log('Ready');

await signalled;
await worker.close();
console.log(`Worker ${process.pid} did ${jobCount} jobs`);
