import { createMonitor, parallel } from 'rx-activity';
import { inspect } from 'rx-activity/inspector';
import { map, of, timer, VirtualTimeScheduler } from 'rxjs';
import { expect, it } from 'vitest';
import { throwValue } from '../support/index.ts';

it('writes runs as slices on a thread per slot, invocations as async slices, and the queue as a counter', () => {
  const monitor = createMonitor();
  const { toChromeTrace } = inspect(monitor);
  const scheduler = new VirtualTimeScheduler();
  const name = 'a "quoted"\nname';
  const step = ([ms]: number[]) =>
    timer(ms!, scheduler).pipe(map(() => ms === 4 && throwValue(new Error('four'))));
  of([3, 1, 4])
    .pipe(parallel(step, { name, maxConcurrency: 2, onError: () => undefined, monitor, scheduler }))
    .subscribe();
  scheduler.flush();

  const { traceEvents } = JSON.parse(toChromeTrace()) as { traceEvents: { ph: string; tid?: number }[] };
  const filterByPhase = (phases: string) => traceEvents.filter(({ ph }) => phases.includes(ph));
  const [, second, first] = filterByPhase('M');
  expect(filterByPhase('M')).toMatchObject([
    { name: 'process_name', pid: 1, args: { name } },
    { name: 'thread_name', pid: 1, args: { name: 'slot 1' } },
    { name: 'thread_name', pid: 1, args: { name: 'slot 0' } },
  ]);
  expect(first!.tid).not.toBe(second!.tid);
  expect(filterByPhase('X')).toMatchObject([
    { name, tid: second!.tid, ts: 0, dur: 1000, args: { partition: 1 } },
    { name, tid: first!.tid, ts: 0, dur: 3000, args: { partition: 0 } },
    { name: `${name} (failed)`, tid: second!.tid, ts: 1000, dur: 4000, args: { error: 'Error: four' } },
  ]);
  expect(filterByPhase('be')).toMatchObject([
    { ph: 'b', ts: 0, id2: { local: '0x0' }, args: { runs: 3, failed: 1 } },
    { ph: 'e', ts: 5000, id2: { local: '0x0' } },
  ]);
  expect(filterByPhase('C')).toMatchObject([3, 1, 0].map((count) => ({ name: 'waiting', args: { count } })));
});
