// Prints and squares the input of each job. With `stuck`, it starts two jobs and completes neither.
import { serve } from 'rx-activity/bullmq';

const [url, queue, mode] = process.argv.slice(2);

function square([number]: number[]): number | Promise<never> {
  console.log(`processing ${number}`);
  return mode === 'stuck' ? new Promise(() => {}) : number! ** 2;
}

serve(queue!, square, {
  connection: { url, retryStrategy: () => 50 },
  concurrency: 2,
  drainDelay: 0.5,
  stalledInterval: 200,
  lockDuration: mode === 'stuck' ? 500 : 2000,
  runRetryDelay: 100,
})
  .on('error', () => {})
  .on('ready', () => console.log('ready'));
