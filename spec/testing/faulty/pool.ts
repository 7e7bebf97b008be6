import { AsyncResource } from 'node:async_hooks';
import type { Kit, Work } from 'rx-activity/testing';
import { Observable, type OperatorFunction } from 'rxjs';

export type PoolFault =
  | 'starts one too many'
  | 'starts one too few'
  | 'takes the newest first'
  | 'keeps the slot of a failed run'
  | 'frees the slot of a failed run twice'
  | 'refills only when all have ended'
  | 'overwrites the waiting input'
  | 'completes with the source'
  | 'misses a source that completes when idle'
  | 'swallows errors'
  | 'runs an input twice'
  | 'emits before the work is done'
  | 'does not abort on a stop'
  | 'drains the queue after a stop'
  | 'leaves its interval running'
  | 'stays subscribed to the source'
  | 'starts in the async context of the last run';

/** A concurrency-limited pool. Correct unless `fault` is set. */
export function createPool(
  work: Work,
  kit: Kit<number>,
  limit: number,
  fault?: PoolFault,
): OperatorFunction<number, number> {
  const slots = limit + (fault === 'starts one too many' ? 1 : fault === 'starts one too few' ? -1 : 0);
  return (source) =>
    new Observable((subscriber) => {
      const controller = new AbortController();
      const heartbeat = setInterval(() => {}, 3_600_000);
      const rootResource = new AsyncResource('pool');
      let queue: number[] = [];
      let running = 0;
      let isClosed = false;

      async function run(id: number) {
        running++;
        try {
          if (fault === 'emits before the work is done') subscriber.next(id);
          if (fault === 'runs an input twice' && queue.length > 0) await work(id, controller);
          await work(id, controller);
          if (fault !== 'emits before the work is done') subscriber.next(id);
        } catch (error) {
          if (fault !== 'swallows errors') kit.report(error, id);
          if (fault === 'keeps the slot of a failed run') running++;
          if (fault === 'frees the slot of a failed run twice' && queue.length > 1) running--;
        }
        running--;
        if (fault !== 'refills only when all have ended' || running === 0) dispatch();
      }

      function dispatch() {
        while (running < slots && queue.length > 0) {
          const id = fault === 'takes the newest first' ? queue.pop()! : queue.shift()!;
          if (fault === 'starts in the async context of the last run') void run(id);
          else
            void rootResource.runInAsyncScope(() =>
              new AsyncResource('run').runInAsyncScope(run, undefined, id),
            );
        }
        if (isClosed && running <= 0) subscriber.complete();
      }

      const input = source.subscribe({
        next(id) {
          if (fault === 'overwrites the waiting input') queue = [id];
          else queue.push(id);
          dispatch();
        },
        complete() {
          isClosed = true;
          if (fault === 'completes with the source') subscriber.complete();
          else if (fault !== 'misses a source that completes when idle') dispatch();
        },
      });

      return () => {
        if (fault !== 'stays subscribed to the source') input.unsubscribe();
        if (fault !== 'drains the queue after a stop') queue = [];
        if (fault !== 'leaves its interval running') clearInterval(heartbeat);
        if (fault !== 'does not abort on a stop') controller.abort();
      };
    });
}
