import { iterative, parallel } from 'rx-activity';
import { durable, type CheckpointStore } from 'rx-activity/checkpoint';
import { map, of } from 'rxjs';
import { doubleFirst, fold, sum } from './workloads.ts';

/** Doubles `items` with concurrency `limit` in a new resumable job, and returns the sum. */
export type DurableJob = (items: number[], limit: number) => Promise<number>;

/** Every item is a partition, and every result is stored, as with the peers. */
export const createCheckpointedJob =
  (store: CheckpointStore): DurableJob =>
  (items, limit) => {
    const checkpoint = durable({ store, key: 'job', source: 'replayed' });
    const node =
      limit === 1
        ? iterative(doubleFirst, { checkpoint })
        : parallel(doubleFirst, { maxConcurrency: limit, checkpoint });
    return fold(of(items).pipe(node, map(sum)));
  };
