import { fork, iterative } from 'rx-activity';

import { activity, outputPin, token, type Token } from 'rx-activity/graph';
import { map, of } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { RecordingStore, stopWhenIdle } from '../checkpoint/recording-store.ts';
import { createPendingPromise, flushTasks, recordNotifications } from '../support/index.ts';

const Int = token<number>('Int');

/** The id of each output, if the graph's two actions end in `order`. The job stays unfinished in `store`. */
async function getOutputIds(store: RecordingStore, order: number[], options: object) {
  const gates = [0, 1].map(() => Promise.withResolvers<void>());
  let startedCount = 0;
  const graph = activity('pair', (a) => {
    a.inputPin(Int, (n) => n.flow('emit 0').flow('emit 1')).outputPin(Int);
    for (const [index, gate] of gates.entries()) {
      a.action(
        `emit ${index}`,
        async (c) => {
          startedCount++;
          await gate.promise;
          c.output(Int, index);
        },
        (n) => n.flow(Int, outputPin(Int)),
      );
    }
  });
  const ids = new Map<unknown, string>();
  const flow = recordNotifications(
    of([0]).pipe(
      iterative(() => 0, { output: 'each', checkpoint: store.createCheckpoint() }),
      map(Int.of),
      fork(graph, options),
      fork(({ value }: Token, { provenance }) => {
        ids.set(value, provenance.id);
        return createPendingPromise();
      }),
    ),
  );
  while (startedCount < gates.length) await flushTasks();
  for (const index of order) {
    gates[index]!.resolve();
    await flushTasks();
  }
  await stopWhenIdle(flow);
  return ids;
}

describe('the id of an output of a graph that is a branch, downstream of a checkpoint', () => {
  it.each([
    {},
    { timeoutMs: 60_000 },
    { timeoutMs: 60_000, retry: { count: 1 } },
    { timeoutMs: 60_000, output: 'ordered' },
  ])('is the same after a resume in which its actions end in another order, with %j', async (options) => {
    const store = new RecordingStore();
    const expected = await getOutputIds(store, [0, 1], options);
    expect(new Set(expected.values()).size).toBe(2);
    expect(await getOutputIds(store, [1, 0], options)).toEqual(expected);
  });
});
