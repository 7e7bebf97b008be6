// The peers of the checkpoint rows. Like rx-activity, they sync every commit to disk. They commit each result
// separately, whereas rx-activity groups commits and can repeat up to 64 completed items after a crash.
import { randomUUID } from 'node:crypto';
import Database from 'better-sqlite3';
import pMap from 'p-map';
import type { DurableJob } from './durable-job.ts';
import { add, doubleAsync, sum } from './workloads.ts';

const SYNC_EVERY_COMMIT = 'PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON';

/** A loop that commits each item's result as a row, and skips the items that have one. */
export function createRowPerItemJob(path: string): DurableJob {
  const db = new Database(path).exec(SYNC_EVERY_COMMIT);
  db.exec('CREATE TABLE done (item INTEGER PRIMARY KEY, result INTEGER)');
  const read = db.prepare<[], [number, number]>('SELECT item, result FROM done').raw();
  const insert = db.prepare('INSERT INTO done VALUES (?, ?)');
  return async (items, limit) => {
    const done = new Map(read.all());
    const save = (item: number, result: number): number => (insert.run(item, result), result);
    const step = async (item: number): Promise<number> =>
      done.get(item) ?? save(item, await doubleAsync(item));
    const results = await pMap(items, step, { concurrency: limit });
    db.exec('DELETE FROM done');
    return sum(results);
  };
}

/** Uses one superstep per item or, if `limit` is above 1, one `Send` per item, saved when it completes. */
export async function createLangGraphJob(path: string): Promise<DurableJob> {
  const { Annotation, END, Send, START, StateGraph } = await import('@langchain/langgraph');
  const { SqliteSaver } = await import('@langchain/langgraph-checkpoint-sqlite');
  const checkpointer = SqliteSaver.fromConnString(path);
  checkpointer.db.exec(SYNC_EVERY_COMMIT);
  const State = Annotation.Root({
    next: Annotation<number>,
    total: Annotation<number>({ reducer: add, default: () => 0 }),
  });
  return async (items, limit) => {
    // The items are not part of the state, just as they are not part of an rx-activity checkpoint.
    const graph = new StateGraph(State).addNode('step', async ({ next }) => ({
      total: await doubleAsync(items[next]!),
      ...(limit === 1 && { next: next + 1 }),
    }));
    if (limit === 1) {
      graph
        .addEdge(START, 'step')
        .addConditionalEdges('step', ({ next }) => (next < items.length ? 'step' : END));
    } else graph.addConditionalEdges(START, () => items.map((_, next) => new Send('step', { next })));
    // Its default durability saves concurrently with the next step, as rx-activity does.
    const options = { configurable: { thread_id: randomUUID() }, maxConcurrency: limit, recursionLimit: 1e6 };
    return (await graph.compile({ checkpointer }).invoke({ next: 0 }, options)).total;
  };
}

/**
 * One workflow with a step for each item. Steps must start in a deterministic order, which p-map preserves.
 */
export async function createDbosJob(url: string): Promise<DurableJob> {
  const { DBOS } = await import('@dbos-inc/dbos-sdk');
  const step = DBOS.registerStep(doubleAsync, { name: 'double' });
  const job: DurableJob = async (items, limit) =>
    sum(await pMap(items, (item) => step(item), { concurrency: limit }));
  const workflow = DBOS.registerWorkflow(job, { name: 'job' });
  DBOS.setConfig({
    name: 'benchmark',
    systemDatabaseUrl: url,
    runAdminServer: false,
    enableOTLP: false,
    logLevel: 'error',
  });
  await DBOS.launch();
  return workflow;
}

export async function stopDbos(): Promise<void> {
  await (await import('@dbos-inc/dbos-sdk')).DBOS.shutdown();
}
