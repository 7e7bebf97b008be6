import type { Kit, Work } from 'rx-activity/testing';
import { concat, concatMap, defer, filter, ignoreElements, mergeMap, type OperatorFunction } from 'rxjs';

export type CursorFault =
  'saves before it emits' | 'saves the cursor past an active run' | 'skips an id on resume';

/** A resumable job over ascending ids that persists the next id. Correct unless `fault` is set. */
export function createCursorJob(
  work: Work,
  { store }: Kit<number>,
  fault?: CursorFault,
): OperatorFunction<number, number> {
  return (ids) =>
    defer(() => store.open('job')).pipe(
      concatMap((session) => {
        const saved = session.records.get('next');
        const first = saved === undefined ? 0 : Number(saved) + (fault === 'skips an id on resume' ? 1 : 0);
        const save = (id: number) =>
          defer(() => session.write(new Map([['next', String(id + 1)]]))).pipe(ignoreElements());
        const handle = (id: number) => {
          const result = defer(() => work(id));
          return fault === 'saves before it emits' ? concat(save(id), result) : concat(result, save(id));
        };
        return ids.pipe(
          filter((id) => id >= first),
          mergeMap(handle, fault === 'saves the cursor past an active run' ? 2 : 1),
        );
      }),
    );
}
