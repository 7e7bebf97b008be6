import { fork, pull, start, tryCatch } from 'rx-activity';
import type { DurableOptions } from 'rx-activity/checkpoint';
import { activity, only, outputPin, token } from 'rx-activity/graph';
import { concat, count, firstValueFrom, from, map, NEVER, of, Subject, takeUntil, toArray } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { RecordingStore, stopWhenIdle } from '../checkpoint/recording-store.ts';
import { collectValues, createPendingPromise, flushTasks, recordNotifications } from '../support/index.ts';

const Int = token<number>('Int');
const createInputs = (...values: number[]) => values.map((value) => Int.of(value));

/** Emits ten times each input, after awaiting `step`. */
function createGraph(
  store: RecordingStore,
  source: DurableOptions['source'],
  step: (value: number) => unknown = () => {},
  options: Partial<DurableOptions> = {},
) {
  return activity(
    'g',
    (a) =>
      a
        .inputPin(Int, (n) => n.flow('scale'))
        .action(
          'scale',
          async (c) => {
            await step(c.tokens(Int)[0]!);
            c.output(Int, c.tokens(Int)[0]! * 10);
          },
          (n) => n.flow(Int, outputPin(Int)),
          { reentrant: true },
        )
        .outputPin(Int),
    { checkpoint: store.createCheckpoint(source, options) },
  );
}

const stallAt = (stalled: number) => (value: number) => value === stalled && createPendingPromise();

describe('a graph output that no node receives', () => {
  const inputs = createInputs(1, 2, 3);

  it('is emitted again first by a replayed job, without repeating its action', async () => {
    const store = new RecordingStore();
    await stopWhenIdle(
      recordNotifications(from(inputs).pipe(createGraph(store, 'replayed', stallAt(2)), count())),
    );
    const repeated: number[] = [];
    const graph = createGraph(store, 'replayed', (value) => repeated.push(value));
    expect(await collectValues(from(inputs).pipe(graph, only(Int)))).toEqual([10, 30, 20]);
    expect([repeated, store.records]).toEqual([[2], {}]);
  });

  it('fails a live pipe, and stays stored', async () => {
    const store = new RecordingStore();
    await expect(collectValues(of(Int.of(1)).pipe(createGraph(store, 'live')))).rejects.toMatchObject({
      code: 'CHECKPOINT_UNACKNOWLEDGED',
    });
    const saved: number[] = [];
    const save = fork((value: number) => void saved.push(value));
    await collectValues(of().pipe(createGraph(store, 'live'), only(Int), save));
    expect([saved, store.records]).toEqual([[10], {}]);
  });

  it.each(['live', 'replayed'] as const)("is released under 'onEmit' and %s", async (source) => {
    const store = new RecordingStore();
    const options = { acknowledge: 'onEmit' } as const;
    await stopWhenIdle(
      recordNotifications(from(inputs).pipe(createGraph(store, source, stallAt(2), options))),
    );
    const resumed = from(source === 'live' ? [] : inputs).pipe(
      createGraph(store, source, undefined, options),
    );
    expect(await collectValues(resumed.pipe(only(Int)))).toEqual([20]);
  });

  it('is emitted again if it came from an error handler', async () => {
    const store = new RecordingStore();
    const runJob = (step: (value: number) => unknown) =>
      from(createInputs(1, 2)).pipe(
        tryCatch(createGraph(store, 'replayed', step), () => Int.of(-1)),
        only(Int),
      );
    await stopWhenIdle(
      recordNotifications(
        runJob((value) => (value === 1 ? Promise.reject(new Error()) : createPendingPromise())),
      ),
    );
    expect(await collectValues(runJob(() => {}))).toEqual([-1, 20]);
    expect(store.records).toEqual({});
  });
});

it("keeps only the outputs of resumed work for output$'s first subscriber", async () => {
  const store = new RecordingStore();
  const first = start(createGraph(store, 'live', stallAt(1)));
  first.send(Int.of(1)).catch(() => {});
  await stopWhenIdle({ unsubscribe: first.stop });
  const second = start(createGraph(store, 'live'));
  await second.send(Int.of(2));
  await flushTasks();
  const outputs = collectValues(second.output$.pipe(only(Int)));
  await second.drain();
  expect([await outputs, store.records]).toEqual([[10], {}]);
});

it('gives each output one id downstream, after a crash at any write', async () => {
  const runJob = async (store: RecordingStore, slowValue: number) => {
    const saves: { value: number; id: string; writeCount: number }[] = [];
    const graph = createGraph(store, 'replayed', (value) => value === slowValue && flushTasks());
    const save = fork((value: number, { provenance: { id } }) => {
      saves.push({ value, id, writeCount: store.writes.length });
    });
    await collectValues(from(createInputs(1, 2, 3)).pipe(graph, only(Int), save));
    return saves;
  };
  const store = new RecordingStore();
  const saves = await runJob(store, 1);
  let repeatCount = 0;
  for (let writeCount = 1; writeCount < store.writes.length; writeCount++) {
    const copy = new RecordingStore();
    for (const changes of store.writes.slice(0, writeCount))
      await copy.overwriteRecords(Object.fromEntries(changes));
    const all = [...saves.filter((save) => save.writeCount <= writeCount), ...(await runJob(copy, 3))];
    repeatCount += all.length - 3;
    const countDistinct = (keys: unknown[]) => new Set(keys).size;
    expect(countDistinct(all.map(({ id }) => id))).toBe(3);
    expect(countDistinct(all.map(({ value }) => value))).toBe(3);
    expect(countDistinct(all.map(({ id, value }) => `${id} ${value}`))).toBe(3);
  }
  expect(repeatCount).toBeGreaterThan(0);
});

describe('the end of a replayed job', () => {
  it('is not an interrupted pull', async () => {
    const store = new RecordingStore();
    const steps: number[] = [];
    async function runJob(pauseAfter: number) {
      async function* readRows() {
        for (const row of [1, 2, 3]) yield row > pauseAfter ? await createPendingPromise() : row;
      }
      const shutdown$ = new Subject<void>();
      const graph = createGraph(store, 'replayed', (value) => steps.push(value));
      const rows$ = pull(readRows()).pipe(
        takeUntil(shutdown$),
        map((row) => Int.of(row)),
      );
      const result = collectValues(rows$.pipe(graph, only(Int)));
      await flushTasks();
      shutdown$.next();
      return result;
    }
    expect([await runJob(2), await runJob(3)]).toEqual([
      [10, 20],
      [10, 20, 30],
    ]);
    expect([steps, store.records]).toEqual([[1, 2, 3], {}]);
  });

  it('is firstValueFrom at the last output', async () => {
    const store = new RecordingStore();
    for (const value of [1, 2]) {
      const output$ = of(Int.of(value)).pipe(createGraph(store, 'replayed'), only(Int));
      expect(await firstValueFrom(output$)).toBe(value * 10);
      await flushTasks();
      expect(store.records).toEqual({});
    }
  });

  it('is firstValueFrom at the output before a final, while the source is open', async () => {
    const store = new RecordingStore();
    const graph = activity(
      'g',
      (a) =>
        a
          .inputPin(Int, (n) => n.flow('pass'))
          .action(
            'pass',
            (c) => c.forward(Int),
            (n) => n.flow(Int, outputPin(Int)).controlFlow('end'),
          )
          .final('end')
          .outputPin(Int),
      { checkpoint: store.createCheckpoint() },
    );
    expect(await firstValueFrom(concat(of(Int.of(1)), NEVER).pipe(graph, only(Int)))).toBe(1);
    await flushTasks();
    expect(store.records).toEqual({});
  });

  it('is not firstValueFrom at an earlier output', async () => {
    const store = new RecordingStore();
    const inputs$ = from(createInputs(1, 2));
    await firstValueFrom(inputs$.pipe(createGraph(store, 'replayed', stallAt(2))));
    await flushTasks();
    const steps: number[] = [];
    const graph = createGraph(store, 'replayed', (value) => steps.push(value));
    expect(await firstValueFrom(inputs$.pipe(graph, only(Int), toArray()))).toEqual([10, 20]);
    expect(steps).toEqual([2]);
  });
});
