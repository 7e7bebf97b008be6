import { fork, iterative, parallel, start, type IterativeOptions } from 'rx-activity';
import { clearCheckpoint, durable, memoryStore } from 'rx-activity/checkpoint';
import { EMPTY, from, of } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import {
  collectValues,
  toAsyncGenerator,
  recordNotifications,
  flushTasks,
  ManualStep,
  createPendingPromise,
} from '../support/index.ts';
import { stopWhenIdle, RecordingStore, ON_EMIT } from './recording-store.ts';

type Arrival = Iterable<number> | AsyncIterable<number>;
const createInput = (): Arrival[] => [[1, 2], toAsyncGenerator([3]), toAsyncGenerator([4, 5, 6]), [7]];

async function createInterruptedJob() {
  const store = new RecordingStore();
  const node = iterative(([n]: number[]) => (n === 5 ? createPendingPromise() : n), {
    checkpoint: store.createCheckpoint(),
  });
  await stopWhenIdle(recordNotifications(from(createInput()).pipe(node)));
  return store;
}

async function expectRejection(
  store: RecordingStore,
  code: string,
  message: string,
  { arrivals = createInput(), options = {} as IterativeOptions<Arrival, number> } = {},
) {
  const before = store.records;
  const step = vi.fn();
  const run = () =>
    collectValues(from(arrivals).pipe(iterative(step, { checkpoint: store.createCheckpoint(), ...options })));
  const error = (await run().catch((cause: unknown) => cause)) as Error;
  expect(error).toMatchObject({ name: 'CheckpointError', code });
  expect(error.message).toContain(message);
  expect(error.message).toContain('clearCheckpoint');
  expect([step.mock.calls, store.records]).toEqual([[], before]);
}

describe('a checkpoint is rejected and not modified', () => {
  it.each<[string, Arrival[], string]>([
    ['a finished array', createInput().with(0, [2, 1]), 'a finished arrival'],
    ['a finished iterable', createInput().with(1, toAsyncGenerator([3, 3])), 'a finished arrival'],
    ['a finished partition', createInput().with(2, toAsyncGenerator([0, 5, 6])), 'arrival 2'],
    ['the length of an arrival', createInput().with(2, toAsyncGenerator([4])), 'arrival 2'],
    ['a waiting array', createInput().with(3, [8]), 'arrival 3'],
    ['the number of arrivals', createInput().slice(0, 3), 'after 3 of the 4'],
  ])('when the input has changed in %s', async (_, arrivals, message) => {
    await expectRejection(await createInterruptedJob(), 'CHECKPOINT_INPUT_CHANGED', message, { arrivals });
  });

  it.each<[IterativeOptions<Arrival, number>, string]>([
    [{ chunkSize: 2 }, 'chunkSize was 1 and is now 2'],
    [{ name: 'import' }, 'name was "iterative" and is now "import"'],
    [{ interleave: true }, 'interleave was false'],
    [{ output: 'each' }, 'output was "aggregate"'],
  ])('when the node now has %o', async (options, message) => {
    await expectRejection(await createInterruptedJob(), 'CHECKPOINT_DEFINITION_CHANGED', message, {
      options,
    });
  });

  it('when its source is of the other kind', async () => {
    const store = await createInterruptedJob();
    const options = { checkpoint: store.createCheckpoint('live') };
    await expectRejection(store, 'CHECKPOINT_DEFINITION_CHANGED', 'source was "replayed"', {
      arrivals: [],
      options,
    });
  });

  it('when a newer release wrote it', async () => {
    const store = await createInterruptedJob();
    await store.overwriteRecords({ header: '3:anything' });
    await expectRejection(store, 'CHECKPOINT_NEWER_FORMAT', 'format 3');
  });

  it('when any one record is altered or missing', async () => {
    const store = await createInterruptedJob();
    const records = Object.entries(store.records);
    expect(records.length).toBeGreaterThan(5);
    for (const [name, text] of records) {
      for (const corruptText of [undefined, '', text.slice(0, -1), `${text}0`]) {
        await store.overwriteRecords({ [name]: corruptText });
        await expectRejection(store, 'CHECKPOINT_DAMAGED', 'damaged');
      }
      await store.overwriteRecords({ [name]: text });
    }
  });

  it('when it holds a class that is no longer registered', async () => {
    class Point {}
    const store = new RecordingStore();
    const checkpoint = store.createCheckpoint('live', { classes: { Point } });
    await stopWhenIdle(
      recordNotifications(of([new Point()]).pipe(iterative(createPendingPromise, { checkpoint }))),
    );
    const options = { checkpoint: store.createCheckpoint('live') };
    await expectRejection(store, 'CHECKPOINT_DEFINITION_CHANGED', 'Point', { arrivals: [], options });
  });
});

describe('clearCheckpoint', () => {
  it('deletes a corrupt checkpoint, so that the next flow starts from the beginning', async () => {
    const store = await createInterruptedJob();
    await store.overwriteRecords({ header: 'nonsense' });
    await clearCheckpoint(store, 'job');
    expect(
      await collectValues(of([9]).pipe(iterative(([n]) => n, { checkpoint: store.createCheckpoint() }))),
    ).toEqual([[9]]);
  });
});

describe('a value that cannot be stored', () => {
  it('fails its own send, with its path', async () => {
    const flow = start(
      iterative(() => 'done', { checkpoint: new RecordingStore().createCheckpoint('live') }),
    );
    await expect(flow.send([{ onDone: () => {} }])).rejects.toThrow(/\.input\[0\]\.onDone/);
    expect(await flow.send([{}])).toEqual(['done']);
  });

  it('fails the flow if it is an output, and its partition stays unfinished', async () => {
    const checkpoint = new RecordingStore().createCheckpoint('live', ON_EMIT);
    const result = collectValues(of([1]).pipe(iterative(() => ({ id: Symbol() }), { checkpoint })));
    await expect(result).rejects.toMatchObject({ code: 'CHECKPOINT_UNSTORABLE' });
    expect(await collectValues(EMPTY.pipe(iterative(([n]) => n, { checkpoint })))).toEqual([[1]]);
  });
});

describe('a second flow on one key', () => {
  it('does not fence off the owner if it is stopped before it opens', async () => {
    const manualStep = new ManualStep<number[]>();
    const node = parallel(manualStep.step, { checkpoint: new RecordingStore().createCheckpoint() });
    const owner = recordNotifications(of([1]).pipe(node));
    await flushTasks();
    recordNotifications(of([1]).pipe(node)).unsubscribe();
    await manualStep.finishAll();
    expect(owner).toMatchObject({ values: [[[1]]], state: 'completed' });
  });

  it('fences off the first flow, which fails at its next write', async () => {
    const manualStep = new ManualStep<number[]>();
    const node = parallel(manualStep.step, {
      maxConcurrency: 1,
      checkpoint: new RecordingStore().createCheckpoint(),
    });
    const replaced = recordNotifications(of([1, 2]).pipe(node));
    await flushTasks();
    const owner = recordNotifications(of([1, 2]).pipe(node));
    await manualStep.finishAll();
    expect([replaced.error, owner.values]).toMatchObject([{ code: 'CHECKPOINT_NOT_OWNER' }, [[[1], [2]]]]);
  });
});

describe('an invalid definition', () => {
  const store = memoryStore();

  it.each([
    [{ store, key: 'job' }, 'source must be "replayed" or "live"'],
    [{ store, key: '', source: 'live' }, 'key must be'],
    [{ store: 'jobs.db', key: 'job', source: 'live' }, 'store must be a store'],
  ])('throws an error that names the option: %o', (options, message) => {
    expect(() => durable(options as never)).toThrow(message);
  });

  it('includes a checkpoint that durable() did not create', () => {
    expect(() => iterative(createPendingPromise, { checkpoint: { store } as never })).toThrow(
      'the result of durable()',
    );
  });

  it('includes a checkpoint inside another node', async () => {
    const inner = iterative(createPendingPromise, {
      checkpoint: durable({ store, key: 'job', source: 'live' }),
    });
    const [error] = await collectValues(of([1]).pipe(fork(inner, { onError: (cause) => cause })));
    expect(String(error)).toContain('must be piped or started');
  });
});
