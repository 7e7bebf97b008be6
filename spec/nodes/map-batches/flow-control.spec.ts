import {
  batch,
  CancelledError,
  createLimiter,
  createMonitor,
  fork,
  mapBatches,
  parallel,
  pull,
  start,
  transaction,
  type BatchContext,
} from 'rx-activity';
import { durable, memoryStore } from 'rx-activity/checkpoint';
import { of, range } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import {
  collectValues,
  createCounter,
  createRange,
  flushTasks,
  ManualStep,
  RecordingDatabase,
  recordNotifications,
  useVirtualClock,
} from '../../support/index.ts';

const boom = new Error('boom');
const key = (record: string) => record[0];

describe('mapBatches with a rate or a limiter', () => {
  it('counts batches, and fills the one that waits for its start', async () => {
    const clock = useVirtualClock();
    const manualStep = new ManualStep<number[]>();
    const { send } = start(mapBatches(manualStep.step, { maxSize: 10, rate: { limit: 1, perMs: 100 } }));
    for (const record of [1, 2, 3, 4]) {
      await send(record);
      await clock.advance(25);
    }
    expect(manualStep.started).toEqual([[1], [2, 3, 4]]);
  });

  it('charges the cost of a batch as it starts, and not as it first asked for its permit', async () => {
    const clock = useVirtualClock();
    const starts: string[] = [];
    const limiter = createLimiter({
      rates: [{ limit: 3, perMs: 100, cost: (records: number[]) => records.length }],
    });
    const { send } = start(
      mapBatches((records: number[]) => void starts.push(`${records.join()}@${clock.now()}`), {
        maxSize: 3,
        limiter,
      }),
    );
    await Promise.all([send(1), send(2), send(3)]);
    for (const record of [4, 5, 6, 7]) {
      await send(record);
      await clock.advance(10);
    }
    await clock.advance(200);
    expect(starts).toEqual(['1,2,3@0', '4,5,6@100', '7@200']);
  });

  it('does not hang a sender that holds the only permit', async () => {
    const limiter = createLimiter({ maxConcurrency: 1 });
    const loader = mapBatches((records: number[]) => records, { maxSize: 2, limiter });
    const node = fork(async (record: number, { send }) => (await (await send(loader, record)).result)[0], {
      limiter,
    });
    expect((await collectValues(range(1, 3).pipe(node))).toSorted()).toEqual([1, 2, 3]);
  });

  it('starts nothing while its monitor is paused, and fills the open batch', async () => {
    const monitor = createMonitor();
    const manualStep = new ManualStep<number[]>();
    const source = createCounter();
    monitor.pause();
    recordNotifications(
      pull(source).pipe(mapBatches(manualStep.step, { maxSize: 3, maxParallelTasks: 1, monitor })),
    );
    await flushTasks();
    expect([manualStep.started, source.reads]).toEqual([[], 3]);
    monitor.resume();
    await flushTasks();
    expect([manualStep.started, source.reads]).toEqual([[[1, 2, 3]], 6]);
  });
});

describe('mapBatches with perKey', () => {
  it('runs perKey.maxParallelTasks batches of a key at once', async () => {
    const manualStep = new ManualStep<string[]>();
    recordNotifications(
      of('a1', 'a2', 'a3').pipe(
        mapBatches(manualStep.step, { maxSize: 1, key, perKey: { maxParallelTasks: 2 } }),
      ),
    );
    await flushTasks();
    expect(manualStep.running).toEqual([['a1'], ['a2']]);
  });

  it.each<[string, (records: string[]) => unknown[] | Promise<never>, unknown]>([
    [
      'an Error among the results',
      (records: string[]) => records.map((record) => (record === 'a2' ? boom : record)),
      'a1',
    ],
    ['a throw', (records: string[]) => (records.includes('a2') ? Promise.reject(boom) : records), boom],
  ])('stops a key after %s, until resetKey', async (_, step, firstResult) => {
    const flow = start(mapBatches(step, { maxSize: 2, key, perKey: { stopOnError: true } }));
    const request = (record: string) => flow.sendRequest(record).catch((error: unknown) => error);
    const stopped: unknown = expect.objectContaining({ constructor: CancelledError, cause: boom });
    expect(await Promise.all(['a1', 'a2', 'a3', 'b1'].map(request))).toEqual([
      firstResult,
      boom,
      stopped,
      'b1',
    ]);
    expect(await request('a4')).toEqual(stopped);
    flow.resetKey('a');
    expect(await request('a5')).toBe('a5');
    expect((await flow.drain()).completed).toBe(firstResult === boom ? 2 : 3);
  });
});

describe('mapBatches with priorities', () => {
  it('starts the batch with the highest priority of any record first', async () => {
    const manualStep = new ManualStep<number[]>();
    const { send } = start(
      mapBatches(manualStep.step, { maxSize: 2, maxParallelTasks: 1, priority: (record) => record }),
    );
    await Promise.all([send(0), send(0)]);
    await flushTasks();
    for (const record of [1, 2, 0, 5, 1]) void send(record);
    await flushTasks();
    void send(9);
    await manualStep.finishAll();
    expect(manualStep.started).toEqual([
      [0, 0],
      [1, 9],
      [0, 5],
      [1, 2],
    ]);
  });

  it("takes send's priority and setPriority", async () => {
    const manualStep = new ManualStep<string[]>();
    const flow = start(mapBatches(manualStep.step, { maxSize: 1, maxParallelTasks: 1 }));
    await flow.send('a');
    await flushTasks();
    void flow.send('b');
    void flow.send('c', { priority: 1 });
    void flow.send('d', { id: 'd' });
    flow.setPriority('d', 2);
    await manualStep.finishAll();
    expect(manualStep.started.flat()).toEqual(['a', 'd', 'c', 'b']);
  });
});

describe('mapBatches with ids', () => {
  it('puts an id in a batch once, and shares its result', async () => {
    const step = vi.fn((records: string[], ctx: BatchContext) =>
      ctx.records.map(({ provenance }) => `${provenance.inputId}!`),
    );
    const { sendRequest } = start(mapBatches(step, { maxSize: 10, id: (record) => record }));
    expect(await Promise.all(['a', 'b', 'a'].map((record) => sendRequest(record)))).toEqual([
      'a!',
      'b!',
      'a!',
    ]);
    expect(step.mock.calls.map(([records]) => records)).toEqual([['a', 'b']]);
  });

  it('lists each record with the status and the progress of its batch', async () => {
    const manualStep = new ManualStep<string[], BatchContext>();
    const flow = start(mapBatches(manualStep.step, { maxSize: 2, maxParallelTasks: 1 }));
    for (const id of ['a', 'b', 'c']) void flow.send(id, { id });
    await flushTasks();
    manualStep.ctx(['a', 'b']).publish(0.5);
    expect(flow.listInputs()).toMatchObject([
      { id: 'a', status: 'running', progress: 0.5 },
      { id: 'b', status: 'running', progress: 0.5 },
      { id: 'c', status: 'waiting', progress: undefined },
    ]);
  });
});

describe('mapBatches in a scope', () => {
  it('lets the records of two batch scopes share a batch, and commits both after it', async () => {
    const manualStep = new ManualStep<number[]>();
    const commit = vi.fn<(records: number[], outputs: number[]) => void>();
    recordNotifications(
      of([1, 2], [3]).pipe(batch(mapBatches(manualStep.step, { maxSize: 10 }), { commit })),
    );
    await flushTasks();
    expect(commit).not.toHaveBeenCalled();
    await manualStep.finish([1, 2, 3]);
    expect(commit.mock.calls.map(([, outputs]) => outputs)).toEqual([[1, 2], [3]]);
  });

  it('rolls back only from the scope whose record has failed', async () => {
    const [commit, rollback] = [vi.fn(), vi.fn()];
    const node = mapBatches((records: number[]) => records.map((record) => (record === 3 ? boom : record)), {
      maxSize: 10,
      errorLog() {},
    });
    await expect(collectValues(of([1, 2], [3, 4]).pipe(batch(node, { commit, rollback })))).rejects.toBe(
      boom,
    );
    expect([commit.mock.calls[0]![0], rollback.mock.calls[0]![0]]).toEqual([
      [1, 2],
      [3, 4],
    ]);
  });

  it('delays the commit of each scope until what the step has forked has ended', async () => {
    const manualStep = new ManualStep<string>();
    const audit = fork(manualStep.step);
    const commit = vi.fn();
    const node = mapBatches(async (_: number[], { send }) => void (await send(audit, 'audit')), {
      maxSize: 2,
    });
    recordNotifications(of([1], [2]).pipe(batch(node, { commit })));
    await flushTasks();
    expect(commit).not.toHaveBeenCalled();
    await manualStep.finish('audit');
    expect(commit).toHaveBeenCalledTimes(2);
  });

  it('flushes after maxDelayMs when the open scopes cannot fill a batch', async () => {
    const clock = useVirtualClock();
    const commit = vi.fn();
    const node = batch(
      mapBatches((_: number[]) => {}, { maxSize: 100, maxDelayMs: 10 }),
      { commit, maxOpen: 1 },
    );
    const result = recordNotifications(pull([[1], [2], [3]]).pipe(node));
    await clock.advance(30);
    expect([commit.mock.calls.length, result.state]).toEqual([3, 'completed']);
  });

  it('runs the records of several transactions in one batch, outside all of them', async () => {
    const db = new RecordingDatabase();
    const step = vi.fn((records: number[], ctx: BatchContext) =>
      records.map(() => ctx.transaction ?? 'none'),
    );
    expect(
      await collectValues(
        of(1, 2).pipe(transaction(db, mapBatches(step, { maxSize: 2, maxDelayMs: 60_000 }))),
      ),
    ).toEqual(['none', 'none']);
    expect(db.log.filter((entry) => entry.startsWith('commit'))).toHaveLength(2);
  });

  it('acknowledges each record to a checkpoint with its batch, under an id that a resume keeps', async () => {
    const checkpoint = durable({ store: memoryStore(), key: 'job', source: 'replayed' });
    const createJob = ({ step }: ManualStep<number[], BatchContext>) =>
      of(createRange(1, 4)).pipe(
        parallel((chunk: number[]) => chunk[0]!, { checkpoint, output: 'each' }),
        mapBatches(step, { maxSize: 2 }),
      );
    const [before, after] = [
      new ManualStep<number[], BatchContext>(),
      new ManualStep<number[], BatchContext>(),
    ];
    const interrupted = recordNotifications(createJob(before));
    await before.finish([1, 2]);
    interrupted.unsubscribe();
    await before.finishAll();
    recordNotifications(createJob(after));
    await after.finishAll();
    const getIds = (manualStep: typeof before) =>
      manualStep.ctx([3, 4]).records.map(({ provenance }) => provenance.id);
    expect(after.started).toEqual([[3, 4]]);
    expect(getIds(after)).toEqual(getIds(before));
  });
});
