import { openDB } from 'idb';
import pMap from 'p-map';
import { indexedDbStore } from 'rx-activity/indexeddb';
import { OURS, defineRow, defineSuite } from '../harness/row.ts';
import { createCheckpointedJob } from '../support/durable-job.ts';
import { doubleAsync, doublingWorkload, CONCURRENCY, sum } from '../support/workloads.ts';

/** A loop that commits each item's result as a record, and skips the items that have one. */
async function storeRecordPerItem(items: number[]): Promise<number> {
  const db = await openDB('records', 1, { upgrade: (created) => void created.createObjectStore('done') });
  const done = new Map((await db.getAll('done')) as [number, number][]);
  const save = async (item: number, result: number): Promise<number> => {
    const tx = db.transaction('done', 'readwrite', { durability: 'strict' });
    await Promise.all([tx.store.put([item, result], item), tx.done]);
    return result;
  };
  const step = async (item: number): Promise<number> => done.get(item) ?? save(item, await doubleAsync(item));
  const results = await pMap(items, step, { concurrency: CONCURRENCY });
  await db.clear('done');
  db.close();
  return sum(results);
}

export default defineSuite('IndexedDB', [
  defineRow({
    name: String(CONCURRENCY),
    title: '2,000 stored results on IndexedDB, 8 at a time',
    size: 2000,
    needsBrowser: true,
    ...doublingWorkload,
    contenders: {
      [OURS]: (items) => createCheckpointedJob(indexedDbStore('jobs'))(items, CONCURRENCY),
      'a record per item': storeRecordPerItem,
    },
  }),
]);
