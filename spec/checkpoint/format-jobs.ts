import { iterative, ofType, parallel, type Node } from 'rx-activity';
import type { CheckpointStore } from 'rx-activity/checkpoint';
import { durable } from 'rx-activity/checkpoint';
import { concat, EMPTY, NEVER, of, type Observable } from 'rxjs';
import { createPendingPromise, throwValue } from '../support/index.ts';

export class Money {
  constructor(readonly cents: bigint) {}
}

export const RICH = [
  new Date(0),
  new Map([[1, new Set(['é'])]]),
  new Uint8Array([1]),
  undefined,
  new Money(5n),
];

/** The jobs whose checkpoints the fixtures hold. They were stopped while `isFirstRun`, and must never change. */
export const JOBS: Record<string, (store: CheckpointStore, isFirstRun: boolean) => Observable<unknown>> = {
  replayed: (store, isFirstRun) =>
    of<Iterable<number>[]>([1, 2, 3], new Set([4, 5, 6, 7, 8]), [9]).pipe(
      parallel(
        (chunk, { provenance }) => {
          if (isFirstRun && chunk.includes(6)) return createPendingPromise();
          return chunk.includes(3) ? throwValue('handled') : { chunk, isFirstRun, offset: provenance.offset };
        },
        {
          chunkSize: 2,
          maxConcurrency: 2,
          interleave: true,
          onInitialize: () => isFirstRun || throwValue('initialized twice'),
          onError: () => 'fallback',
          checkpoint: durable({ store, key: 'replayed', source: 'replayed' }),
        },
      ),
    ),

  truncated: (store, isFirstRun) =>
    of(new Set([1, 2]), new Set([3])).pipe(
      iterative(([n], { final }) => (final(), isFirstRun && n === 3 ? createPendingPromise() : n), {
        output: 'each',
        checkpoint: durable({ store, key: 'truncated', source: 'replayed' }),
      }),
    ),

  live: (store, isFirstRun) => {
    const node: Node<unknown[], unknown[], unknown[]> = iterative(
      ofType(Number),
      async ([n], { common, meta, provenance, send }) => {
        if (n === 2) await send(node, [3]);
        if (n === 2 && isFirstRun) await createPendingPromise();
        return { n, common, meta, sender: provenance.parent?.partition };
      },
      {
        interleave: true,
        meta: () => ({ isFirstRun }),
        checkpoint: durable({
          store,
          key: 'live',
          source: 'live',
          classes: { Money },
          acknowledge: 'onEmit',
        }),
      },
    );
    return (isFirstRun ? concat(of([1, 2, ...RICH]), NEVER) : EMPTY).pipe(node);
  },
};
