// Serves a limited number of requests at once. A request for `/start` starts the schedule of capacities.
import { setTimeout } from 'node:timers/promises';
import fastq from 'fastq';
import { serve } from './server-process.ts';

export const CAPACITIES = [4, 64, 16, 4, 32];
export const SERVICE_MS = 25;

/** What the server does with a request above its capacity. */
export type OverloadPolicy = 'reject' | 'queue';

/** Calls `setCapacity` with each of `CAPACITIES`, at equal intervals within `durationMs`. */
export async function followSchedule(
  durationMs: number,
  setCapacity: (capacity: number) => void,
): Promise<void> {
  const phaseMs = durationMs / CAPACITIES.length;
  await Promise.all([
    ...CAPACITIES.map((capacity, index) => setTimeout(index * phaseMs, capacity).then(setCapacity)),
    setTimeout(durationMs),
  ]);
}

if (import.meta.main) {
  const queue = fastq.promise(() => setTimeout(SERVICE_MS), CAPACITIES[0]!);
  let successCount = 0;
  await serve(({ pathname, searchParams }, respond) => {
    if (pathname === '/start') {
      void followSchedule(
        Number(searchParams.get('durationMs')),
        (capacity) => (queue.concurrency = capacity),
      );
      respond(200);
    } else if (pathname === '/success-count') respond(200, successCount);
    else if (pathname === '/reject' && queue.running() >= queue.concurrency) respond(503);
    else void queue.push(undefined).then(() => (successCount++, respond(200)));
  });
}
