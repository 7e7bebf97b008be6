import { iterative } from 'rx-activity';
import { activity, only, outputPin, token } from 'rx-activity/graph';
import { EMPTY, map, of } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { ON_EMIT, stopWhenIdle, RecordingStore } from '../checkpoint/recording-store.ts';
import { collectValues, recordNotifications, createPendingPromise } from '../support/index.ts';

const Int = token<number>('Int');

describe.each(['live', 'replayed'] as const)(
  'a graph with a %s checkpoint, downstream of another checkpoint',
  (source) => {
    it('persists its input and acknowledges it to the upstream checkpoint', async () => {
      const [upstreamStore, graphStore] = [new RecordingStore(), new RecordingStore()];
      const createGraph = (stalledValue: number) =>
        activity(
          'saving',
          (a) =>
            a
              .inputPin(Int, (n) => n.flow('save'))
              .action(
                'save',
                (c) => (c.tokens(Int).includes(stalledValue) ? createPendingPromise() : c.forward(Int)),
                (n) => n.flow(Int, outputPin(Int)),
              )
              .outputPin(Int),
          { checkpoint: graphStore.createCheckpoint(source, ON_EMIT) },
        );
      const upstreamNode = iterative(([n]: number[]) => n!, {
        output: 'each',
        checkpoint: upstreamStore.createCheckpoint(),
      });
      const firstRun = recordNotifications(
        of([1, 2]).pipe(upstreamNode, map(Int.of), createGraph(2), only(Int)),
      );
      await stopWhenIdle(firstRun);
      expect([firstRun.values, upstreamStore.records]).toEqual([[1], {}]);
      expect([await collectValues(EMPTY.pipe(createGraph(0), only(Int))), graphStore.records]).toEqual([
        [2],
        {},
      ]);
    });
  },
);
