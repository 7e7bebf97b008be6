// Law 9 for graphs. A run is resumed from a snapshot after each write, and one resumed run from each of its own.
import * as fc from 'fast-check';
import { durable, type CheckpointStore } from 'rx-activity/checkpoint';
import { only, type ActionContext, type GraphContext } from 'rx-activity/graph';
import { from, tap } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { collectValues } from '../support/index.ts';
import {
  createBatchArbitrary,
  Int,
  scheduleArbitrary,
  waitUntilSettled,
  createShapeArbitraries,
  GraphGenerator,
  type Shape,
} from './graph-generator.ts';
import { sampling } from './settings.ts';

/** The state at a crash: the stored records, and the side effects observed before that write. */
interface Snapshot {
  readonly records: ReadonlyMap<string, string>;
  readonly outputs: readonly number[];
  /** Each token that the last action has received, with the id of that firing. */
  readonly deliveries: readonly (readonly [number, string])[];
  /** The total in `values`, as read by `onFinalize`. */
  readonly total?: number | undefined;
}

/** Read-modify-write strategies for one key. */
const ACCUMULATORS = {
  primitive: {
    add: ({ values }: GraphContext, amount: number) =>
      values.set('total', (values.getOrInsert('total', 0) as number) + amount),
    read: ({ values }: GraphContext) => (values.get('total') ?? 0) as number,
  },
  replacedObject: {
    add: (c: GraphContext, amount: number): unknown =>
      c.values.set('total', { sum: ACCUMULATORS.replacedObject.read(c) + amount }),
    read: ({ values }: GraphContext) => (values.get('total') as { sum: number } | undefined)?.sum ?? 0,
  },
  mutatedObject: {
    add: ({ values }: GraphContext, amount: number) =>
      ((values.getOrInsertComputed('total', () => ({ sum: 0 })) as { sum: number }).sum += amount),
    read: ({ values }: GraphContext) => (values.get('total') as { sum: number } | undefined)?.sum ?? 0,
  },
};

interface Scenario {
  readonly shape: Shape;
  readonly pages: number[][];
  readonly source: 'live' | 'replayed';
  readonly accumulatorKind: keyof typeof ACCUMULATORS;
}

/** Runs the job to completion from `snapshot`. Returns a snapshot for each write, and the final state. */
async function runFromSnapshot(
  { shape, pages, source, accumulatorKind }: Scenario,
  snapshot: Snapshot,
  schedule: number[],
) {
  const generator = new GraphGenerator(schedule);
  const records = new Map(snapshot.records);
  const outputs = [...snapshot.outputs];
  const deliveries = [...snapshot.deliveries];
  const snapshots: Snapshot[] = [];
  let { total } = snapshot;
  generator.onUserCode = ACCUMULATORS[accumulatorKind].add;
  const write = async (changes: ReadonlyMap<string, string | undefined>) => {
    for (const [name, text] of changes) {
      if (text === undefined) records.delete(name);
      else records.set(name, text);
    }
    snapshots.push({
      records: new Map(records),
      outputs: [...outputs],
      deliveries: [...deliveries],
      total,
    });
    await generator.defer(() => {});
  };
  const store: CheckpointStore = {
    open: async () => ({ records: snapshot.records, write, close: async () => {} }),
  };
  const recordDelivery = (c: ActionContext) => {
    for (const value of c.tokens(Int)) deliveries.push([value, c.provenance.id]);
    c.forward(Int);
  };
  const graph = generator.createGraph(
    (scope, end) =>
      generator.addShape(
        scope.action('last', recordDelivery, (n) => n.flow(Int, end)),
        shape,
        'last',
      ),
    {
      checkpoint: durable({
        store,
        key: 'job',
        source,
        acknowledge: source === 'live' ? 'onEmit' : 'onSettle',
      }),
      onFinalize: (c) => (total = ACCUMULATORS[accumulatorKind].read(c)),
    },
  );
  // A live sender continues with the first batch that is not stored.
  const storedCount =
    source === 'live' ? Number(/"arrivals":(\d+)/.exec(records.get('/head') ?? '')?.[1] ?? 0) : 0;
  const batches$ = from(pages.slice(storedCount).map((page) => page.map(Int.of)));
  await waitUntilSettled(
    collectValues(
      batches$.pipe(
        graph,
        only(Int),
        tap((value) => outputs.push(value)),
      ),
    ),
  );
  return {
    snapshots: snapshots.filter((candidate) => candidate.records.size > 0),
    end: { records, outputs, deliveries, total },
  };
}

function expectComplete(
  { records, outputs, deliveries, total }: Snapshot,
  pages: number[][],
  expectedTotal: number | undefined,
) {
  expect(total).toBe(expectedTotal);
  expect([...new Set(outputs)].sort((a, b) => a - b)).toEqual(pages.flat());
  // The last action may receive a token again, but only with the same firing id: no token was duplicated.
  expect(new Set(deliveries.map(String)).size).toBe(pages.flat().length);
  expect([...records.keys()]).toEqual([]);
}

describe.each(['replayed', 'live'] as const)('a generated graph with a %s source', (source) => {
  it('delivers every token once and computes the same values, after a crash at any write', () =>
    fc.assert(
      fc.property(
        createShapeArbitraries(false).any,
        createBatchArbitrary(3),
        scheduleArbitrary,
        scheduleArbitrary,
        fc.nat(),
        fc.constantFrom('primitive', 'replacedObject', 'mutatedObject'),
        async (shape, pages, firstSchedule, resumeSchedule, selector, accumulatorKind) => {
          const scenario = { shape, pages, source, accumulatorKind };
          const baseline = await runFromSnapshot(
            scenario,
            { records: new Map(), outputs: [], deliveries: [] },
            firstSchedule,
          );
          const { total } = baseline.end;
          expect(total).toBeTypeOf('number');
          expectComplete(baseline.end, pages, total);
          expect(baseline.snapshots.length).toBeGreaterThan(1);
          for (const [index, snapshot] of baseline.snapshots.entries()) {
            const resumed = await runFromSnapshot(scenario, snapshot, resumeSchedule);
            expectComplete(resumed.end, pages, total);
            if (index !== selector % baseline.snapshots.length) continue;
            for (const nestedSnapshot of resumed.snapshots)
              expectComplete(
                (await runFromSnapshot(scenario, nestedSnapshot, firstSchedule)).end,
                pages,
                total,
              );
          }
        },
      ),
      { seed: sampling.seed, numRuns: Math.ceil(sampling.runs / 3) },
    ));
});
