import { fork, iterative, parallel, pull, start, tryCatch } from 'rx-activity';
import {
  bufferCount,
  concat,
  concatMap,
  EMPTY,
  firstValueFrom,
  from,
  identity,
  map,
  NEVER,
  of,
  Subject,
  switchMap,
  take,
  takeUntil,
  zip,
  type MonoTypeOperatorFunction,
  type Observable,
} from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import {
  collectValues,
  toAsyncGenerator,
  recordNotifications,
  flushTasks,
  ManualStep,
  createPendingPromise,
  throwValue,
  createRange,
  trackPromise,
} from '../support/index.ts';
import { stopWhenIdle, RecordingStore } from './recording-store.ts';

const error = new Error('failed');
const getFirst = ([n]: number[]) => n!;

describe('a pull that is closed from outside', () => {
  /** Rows 1 to 25 in arrivals of 10. Reading pauses after `pauseAfter`, where the shutdown signal is emitted. */
  async function runImport(
    store: RecordingStore,
    pauseAfter: number,
    options: {
      createSource?: (rows: AsyncIterable<number>) => Observable<number>;
      before?: MonoTypeOperatorFunction<number>;
      after?: MonoTypeOperatorFunction<number[]>;
    } = {},
  ) {
    const { createSource: open = pull, before = identity, after = identity } = options;
    const shutdown$ = new Subject<void>();
    const saved: [string, number[]][] = [];
    async function* readRows() {
      for (const row of createRange(1, 25)) yield row > pauseAfter ? await createPendingPromise() : row;
    }
    const result = recordNotifications(
      open(readRows()).pipe(
        takeUntil(shutdown$),
        before,
        bufferCount(10),
        after,
        iterative((rows, { provenance }) => void saved.push([provenance.id, rows]), {
          chunkSize: 10,
          checkpoint: store.createCheckpoint(),
        }),
      ),
    );
    await flushTasks();
    shutdown$.next();
    await flushTasks();
    expect(result).toMatchObject({ state: 'completed' });
    return {
      rows: saved.flatMap(([, rows]) => rows),
      jobIds: saved.map(([id]) => id.replace(/-\d+\.0$/, '')),
    };
  }

  it.each<[string, Parameters<typeof runImport>[2]]>([
    ['directly before the node', {}],
    ['before another node', { before: fork((row: number) => row, { output: 'ordered' }) }],
    ['with the buffer before another node', { after: fork((rows: number[]) => rows, { output: 'ordered' }) }],
  ])('keeps the progress and leaves the partial buffer for the next run: %s', async (_, options) => {
    const store = new RecordingStore();
    const runs = [
      await runImport(store, 15, options),
      await runImport(store, 4, options),
      await runImport(store, 25, options),
    ];
    expect(runs.map(({ rows }) => rows)).toEqual([createRange(1, 10), [], createRange(11, 25)]);
    expect(new Set(runs.flatMap(({ jobIds }) => jobIds)).size).toBe(1);
    expect(store.records).toEqual({});
  });

  it('keeps the progress if it was subscribed asynchronously', async () => {
    const store = new RecordingStore();
    const createSource = (rows: AsyncIterable<number>) =>
      from(Promise.resolve()).pipe(switchMap(() => pull(rows)));
    expect((await runImport(store, 15, { createSource })).rows).toEqual(createRange(1, 10));
    expect((await runImport(store, 25, { createSource })).rows).toEqual(createRange(11, 25));
  });

  it('keeps the progress if a synchronous step raises the signal', async () => {
    const store = new RecordingStore();
    const run = async (lastRow: number) => {
      const shutdown$ = new Subject<void>();
      const step = vi.fn(([row]: number[]) => void (row === lastRow && shutdown$.next()));
      await collectValues(
        pull(createRange(1, 6)).pipe(
          takeUntil(shutdown$),
          map((row) => [row]),
          iterative(step, { checkpoint: store.createCheckpoint() }),
        ),
      );
      return step.mock.calls.map(([[row]]) => row);
    };
    expect([...(await run(3)), ...(await run(0))]).toEqual(createRange(1, 6));
  });

  it.each<[string, (rows: number[]) => Observable<number>]>([
    ['concat', (rows) => concat(pull(rows.slice(0, 2)), pull(toAsyncGenerator(rows.slice(2))))],
    [
      'concatMap',
      (rows) =>
        pull([rows.slice(0, 2), rows.slice(2)]).pipe(concatMap((page) => pull(toAsyncGenerator(page)))),
    ],
  ])('keeps the progress of a composed source: %s', async (_, createSource) => {
    const store = new RecordingStore();
    const run = async (lastRow: number) => {
      const shutdown$ = new Subject<void>();
      const step = vi.fn(([row]: number[]) => void (row === lastRow && shutdown$.next()));
      await collectValues(
        createSource(createRange(1, 50)).pipe(
          takeUntil(shutdown$),
          map((row) => [row]),
          iterative(step, { checkpoint: store.createCheckpoint() }),
        ),
      );
      return step.mock.calls.map(([[row]]) => row);
    };
    expect([...(await run(4)), ...(await run(0))]).toEqual(createRange(1, 50));
  });

  it.each<[string, () => Observable<number>]>([
    ['take', () => pull(createRange(1, 100)).pipe(take(15))],
    [
      'zip with a shorter pull',
      () =>
        zip(pull(toAsyncGenerator(createRange(1, 100))), pull(toAsyncGenerator(createRange(1, 15)))).pipe(
          map(getFirst),
        ),
    ],
  ])('is the end of the job if its own values close it: %s', async (_, createSource) => {
    const store = new RecordingStore();
    const outputs = await collectValues(
      createSource().pipe(bufferCount(10), iterative(getFirst, { checkpoint: store.createCheckpoint() })),
    );
    expect([outputs.flat(), store.records]).toEqual([createRange(1, 15), {}]);
  });
});

describe.each(['replayed', 'live'] as const)('firstValueFrom with a %s source', (source) => {
  it.each<[string, MonoTypeOperatorFunction<number[]>]>([
    ['the node', identity],
    ['a node downstream', fork((amounts: number[]) => amounts)],
  ])('finishes the job when it takes the last aggregate from %s', async (_, next) => {
    const store = new RecordingStore();
    const run = (rate: number) =>
      firstValueFrom(
        of([1, 2]).pipe(
          parallel(async ([n]) => n! * rate, { checkpoint: store.createCheckpoint(source) }),
          next,
        ),
      );
    expect([await run(1), await run(10)]).toEqual([
      [1, 2],
      [10, 20],
    ]);
    await flushTasks();
    expect(store.records).toEqual({});
  });

  it.each<[string, Observable<number[]>, (chunk: number[]) => unknown]>([
    ['another arrival waits', of([1], [2]), getFirst],
    ['the source has not completed', concat(of([1]), NEVER), getFirst],
  ])('keeps the work if %s', async (_, arrivals$, step) => {
    const store = new RecordingStore();
    await firstValueFrom(arrivals$.pipe(iterative(step, { checkpoint: store.createCheckpoint(source) })));
    await flushTasks();
    expect(store.records).toHaveProperty(['/arrivals/0']);
  });

  it.runIf(source === 'replayed')(
    'finishes the job when it takes an aggregate that an earlier run retained',
    async () => {
      const store = new RecordingStore();
      const node = iterative(getFirst, { checkpoint: store.createCheckpoint() });
      await stopWhenIdle(recordNotifications(concat(of([1]), NEVER).pipe(node)));
      expect(await firstValueFrom(of([1]).pipe(node))).toEqual([1]);
      await flushTasks();
      expect(store.records).toEqual({});
    },
  );

  it('keeps the work if a forked branch is running', async () => {
    const store = new RecordingStore();
    const branch = fork(createPendingPromise);
    await firstValueFrom(
      of([1]).pipe(
        iterative((_, { send }) => send(branch, 0).then(() => 1), {
          checkpoint: store.createCheckpoint(source),
        }),
      ),
    );
    await flushTasks();
    expect(store.records).toHaveProperty(['/open/0/0']);
  });
});

describe('a live input that fails', () => {
  it('is deleted when its send has rejected', async () => {
    const store = new RecordingStore();
    const flow = start(parallel(() => throwValue(error), { checkpoint: store.createCheckpoint('live') }));
    await expect(flow.send([1])).rejects.toBe(error);
    await flow.drain();
    expect(store.records).toEqual({});
  });

  it('does not abort, fail or repeat the inputs that share its invocation', async () => {
    const store = new RecordingStore();
    const step = new ManualStep<number[]>();
    const handler = vi.fn();
    const flow = start(
      tryCatch(
        parallel(step.step, {
          interleave: true,
          maxConcurrency: 2,
          checkpoint: store.createCheckpoint('live'),
        }),
        handler,
      ),
    );
    const replies = [1, 2, 3].map((n) => trackPromise(flow.send([n])));
    await step.fail([2], error);
    expect(step.ctx([1]).signal.aborted).toBe(false);
    await step.finishAll();
    expect(replies.map(({ value }) => value)).toEqual([[[1]], [], [[3]]]);
    expect(handler.mock.calls).toEqual([[error, [2], expect.anything()]]);
    expect([step.started, await flow.drain(), store.records]).toEqual([
      [[1], [2], [3]],
      { completed: 2, failed: 1, dropped: 0 },
      {},
    ]);
  });

  it.each([{}, { interleave: true }, { reentrant: true }])(
    'does not keep later stored inputs of a pipe from finishing, with %o',
    async (mode) => {
      const checkpoint = new RecordingStore().createCheckpoint('live');
      await stopWhenIdle(
        recordNotifications(of([1], [2], [3]).pipe(iterative(createPendingPromise, { ...mode, checkpoint }))),
      );
      const step = vi.fn(async ([n]: number[]) => (n === 1 ? throwValue(error) : undefined));
      for (const _restart of [1, 2])
        await expect(collectValues(EMPTY.pipe(iterative(step, { ...mode, checkpoint })))).rejects.toBe(error);
      expect(step.mock.calls.map(([[n]]) => n)).toEqual([1, 2, 3, 1]);
    },
  );
});
