import { availableParallelism } from 'node:os';
import { fileURLToPath } from 'node:url';
import { Piscina } from 'piscina';
import { parallel, start } from 'rx-activity';
import { threads } from 'rx-activity/threads';
import { OURS, defineRow, defineSuite, type Row, type Target } from '../harness/row.ts';
import spin, { type Task } from '../support/spin.ts';
import { createIntegers, sum } from '../support/workloads.ts';

const MODULE = fileURLToPath(import.meta.resolve('../support/spin.ts'));
const maxThreads = Math.min(2, availableParallelism());

/** Both pools stay warm between samples, and start their threads lazily. */
function createThreadRow(name: string, title: string, size: number, rounds: number, targets: Target[]): Row {
  const createTasks = (count: number): Task[] => createIntegers(count).map((seed) => ({ seed, rounds }));
  return defineRow({
    name,
    title,
    size,
    quickSize: 8,
    targets,
    setUp(count) {
      const step = threads<Task, number>(MODULE, { maxThreads });
      return {
        tasks: createTasks(count),
        flow: start(parallel(([task]: Task[], ctx) => step(task!, ctx))),
        pool: new Piscina<Task, number>({
          filename: MODULE,
          minThreads: 0,
          maxThreads,
          idleTimeout: 30_000,
          recordTiming: false,
        }),
      };
    },
    tearDown: ({ flow, pool }) => Promise.all([flow.drain(), pool.destroy()]),
    expected: (count) => sum(createTasks(count).map(spin)),
    contenders: {
      [OURS]: async ({ tasks, flow }) => sum(await flow.send(tasks)),
      piscina: async ({ tasks, pool }) => sum(await Promise.all(tasks.map((task) => pool.run(task)))),
      'piscina, cancellable': async ({ tasks, pool }) =>
        sum(await Promise.all(tasks.map((task) => pool.run(task, { signal: new AbortController().signal })))),
      'main thread': { run: ({ tasks }) => sum(tasks.map(spin)), isLowerBound: rounds === 0 },
    },
  });
}

const NEAR_PISCINA = { within: 1.1, of: 'piscina' };

export default defineSuite('Threads', [
  createThreadRow('cpu', 'CPU-bound partitions on two threads', 40, 2_000_000, [
    { times: 1.7, than: 'main thread' },
    NEAR_PISCINA,
  ]),
  createThreadRow('empty', 'Partitions that do nothing, to show the cost of one', 2000, 0, [NEAR_PISCINA]),
]);
