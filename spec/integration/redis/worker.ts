// Runs inputs under a Redis limiter. Each step is one HTTP request, which the test's server answers.
import { Redis } from 'ioredis';
import { fork } from 'rx-activity';
import { createRedisLimiter, type RedisLimiterOptions } from 'rx-activity/redis';
import { from, lastValueFrom } from 'rxjs';

const { redisUrl, serverUrl, inputs, options } = JSON.parse(process.argv[2]!) as {
  redisUrl: string;
  serverUrl: string;
  inputs: string[];
  options: RedisLimiterOptions;
};
const client = new Redis(redisUrl).on('error', () => {});
const limiter = createRedisLimiter(client, { ...options, errorLog: () => {} });
limiter.stats$.subscribe(({ blockedBy }) => console.log(`blocked by ${blockedBy}`));
const callServer = async (input: string) => (await fetch(`${serverUrl}/${input}`)).text();
await lastValueFrom(from(inputs).pipe(fork(callServer, { limiter })));
await client.quit();
