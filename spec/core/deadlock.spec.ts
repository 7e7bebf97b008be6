import {
  batch,
  parallel,
  createMonitor,
  DeadlockError,
  fork,
  iterative,
  mapBatches,
  QueueFullError,
  SlotTimeoutError,
  start,
  transaction,
  tryCatch,
  type Context,
  type ForkNode,
  type ForkOptions,
  type NodeRef,
} from 'rx-activity';
import { defer, mergeMap, of, range } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import {
  collectValues,
  recordNotifications,
  flushTasks,
  createDeferred,
  throwValue,
  RecordingDatabase,
  useVirtualClock,
} from '../support/index.ts';

type Options = ForkOptions<boolean, unknown>;
type Target = NodeRef<boolean, unknown>;

const sleep = (delayMs: number) => new Promise((resolve) => setTimeout(resolve, delayMs));

/** Two forks, each of which sends one input to the other for each input of `true`. */
function createMutualForks(options: Options, wrap = (node: Target) => node) {
  const state = { finishedCount: 0, activeCounts: [0, 0], peakCount: 0 };
  const nodes: Target[] = [0, 1].map((index) =>
    wrap(
      fork(async (isRoot: boolean, { send }) => {
        state.peakCount = Math.max(state.peakCount, ++state.activeCounts[index]!);
        await Promise.resolve();
        if (isRoot) await send(nodes[1 - index]!, false);
        state.activeCounts[index]!--;
        state.finishedCount++;
      }, options),
    ),
  );
  const root = fork(async (index: number, { send }) => void (await send(nodes[index % 2]!, true)), {
    maxParallelTasks: 1024,
  });
  return { root, state };
}

describe('forks that send to each other', () => {
  it.each<[Options, number]>([
    [{}, 8],
    [{ maxParallelTasks: 1 }, 1],
    [{ key: () => 'same' }, 1],
    [{ output: 'ordered', window: 2 }, 2],
    [{ retry: { count: 1 }, timeoutMs: 60_000 }, 8],
    [{ maxWaitMs: 60_000 }, 8],
    [{ maxParallelTasks: 300 }, 300],
  ])('finish within their limit with %o', async (options, limit) => {
    const { root, state } = createMutualForks(options);
    await collectValues(range(700).pipe(root));
    expect(state).toMatchObject({ finishedCount: 1400, peakCount: limit });
  });

  it.each<[string, (node: Target) => Target]>([
    ['tryCatch', (node) => tryCatch(node, throwValue)],
    ['transaction', (node) => transaction(new RecordingDatabase(), node)],
    [
      'a fork that forwards its input',
      (node) => fork(async (input: boolean, { send }) => void (await send(node, input))),
    ],
  ])('finish through %s', async (_, wrap) => {
    const { root, state } = createMutualForks({ maxParallelTasks: 2 }, wrap);
    await collectValues(range(100).pipe(root));
    expect(state.finishedCount).toBe(200);
  });

  it("finish under a monitor's lower limit", async () => {
    const monitor = createMonitor();
    const { root, state } = createMutualForks({ monitor });
    monitor.setConcurrency(2);
    await collectValues(range(40).pipe(root));
    expect(state).toMatchObject({ finishedCount: 80, peakCount: 2 });
  });

  it('resolve only the sends of the cycle early, and only when no run can free a slot', async () => {
    const [started, blocker, finished] = [createDeferred(), createDeferred(), createDeferred()];
    const resolved: string[] = [];
    const sendAndRecord = async (name: string, target: NodeRef<string, unknown>, ctx: Context) => {
      await ctx.send(target, 'leaf');
      resolved.push(name);
    };
    const step = async (name: string, ctx: Context): Promise<void> => {
      await (name === 'late' ? blocker : started).promise;
      if (name !== 'leaf') await sendAndRecord(name, name === 'right' ? left : right, ctx);
      await finished.promise;
    };
    const left = fork(step, { maxParallelTasks: 2 });
    const right = fork(step, { maxParallelTasks: 1 });
    const root = fork((name: string, ctx) =>
      name === 'outside'
        ? sendAndRecord(name, left, ctx)
        : void ctx.send(name === 'right' ? right : left, name),
    );
    const output = recordNotifications(of('early', 'late', 'right', 'outside').pipe(root));
    await flushTasks();
    started.resolve();
    await flushTasks();
    expect(resolved).toEqual([]);
    blocker.resolve();
    await flushTasks();
    expect(resolved.toSorted()).toEqual(['early', 'late', 'right']);
    finished.resolve();
    await flushTasks();
    expect([resolved.length, output.state]).toEqual([4, 'completed']);
  });

  it('report an input that is evicted after its send has resolved', async () => {
    const errors: unknown[] = [];
    const [started, finished] = [createDeferred(), createDeferred()];
    const nodes: Target[] = [0, 1].map((index) =>
      fork(
        async (isRoot: boolean, { send }) => {
          await started.promise;
          for (let count = 0; isRoot && count < 2; count++) await send(nodes[1 - index]!, false);
          await finished.promise;
        },
        {
          maxParallelTasks: 1,
          maxQueued: 1,
          overflow: 'dropOldest',
          errorLog: (error) => errors.push(error),
        },
      ),
    );
    const output = recordNotifications(
      of(0, 1).pipe(fork((index, { send }) => void send(nodes[index]!, true))),
    );
    await flushTasks();
    started.resolve();
    await flushTasks();
    await flushTasks();
    finished.resolve();
    await flushTasks();
    expect(errors).toEqual([expect.any(QueueFullError), expect.any(QueueFullError)]);
    expect(output.state).toBe('completed');
  });
});

describe('a run that sends to its own fork', () => {
  type UseResult = (result: Promise<unknown[]>) => unknown;

  /** Returns the errors by input, and the inputs that have started. */
  function startRecursion(useResult: UseResult, options: Options = { maxParallelTasks: 1 }, rootCount = 1) {
    const errors: [boolean, unknown][] = [];
    const started: boolean[] = [];
    const node: ForkNode<boolean, unknown> = fork(
      async (isRoot: boolean, { send }) => {
        started.push(isRoot);
        return isRoot ? useResult((await send(node, false)).result) : 'leaf';
      },
      { ...options, errorLog: (error, input) => errors.push([input as boolean, error]) },
    );
    return {
      errors,
      started,
      output: recordNotifications(of(...Array<boolean>(rootCount).fill(true)).pipe(node)),
    };
  }

  it.each<[string, UseResult]>([
    ['awaits', async (result) => void (await result)],
    ['returns', (result) => result],
    ['awaits a promise derived from', async (result) => void (await result.then(String).finally(String))],
    ['awaits Promise.all of', (result) => Promise.all([result])],
    ['returns an Observable of', (result) => defer(() => result).pipe(mergeMap((outputs) => outputs))],
  ])('fails with DeadlockError if it %s the result in the only slot', async (_, useResult) => {
    const clock = useVirtualClock();
    const { errors, started, output } = startRecursion(useResult);
    await clock.advance(999);
    expect(errors).toEqual([]);
    await clock.advance(1);
    expect(errors).toEqual([[true, expect.any(DeadlockError)]]);
    expect([started, output.state, vi.getTimerCount()]).toEqual([[true], 'completed', 0]);
  });

  it.each<Options>([{ key: () => 'same' }, { output: 'ordered' }])(
    'fails with DeadlockError despite free slots with %o',
    async (options) => {
      const clock = useVirtualClock();
      const { errors, output } = startRecursion((result) => result, options);
      await clock.advance(1000);
      expect([errors, output.state]).toEqual([[[true, expect.any(DeadlockError)]], 'completed']);
    },
  );

  it.each(['fork', 'mapBatches'])(
    'fails with DeadlockError if the ordered output of %s holds a result that had to wait for a slot',
    async (kind) => {
      const clock = useVirtualClock();
      const blocker = createDeferred();
      const step = async (input: string | string[], { send }: Context) => {
        await (String(input) === 'parent' ? (await send(node, 'child')).result : blocker.promise);
        return input as string[];
      };
      const options = {
        maxParallelTasks: 2,
        maxWaitMs: 50,
        output: 'ordered',
        onError: (error: unknown) => error,
      } as const;
      const node: ForkNode<string, unknown> =
        kind === 'fork' ? fork(step, options) : mapBatches(step, { ...options, maxSize: 1 });
      const output = recordNotifications(of('other', 'parent').pipe(node));
      await clock.advance(10);
      blocker.resolve();
      await clock.advance(2000);
      expect([output.values, output.state]).toEqual([
        ['other', expect.any(DeadlockError), 'child'],
        'completed',
      ]);
    },
  );

  it('fails a backlog of such runs after one confirmation delay', async () => {
    const clock = useVirtualClock();
    const { errors, output } = startRecursion((result) => result, {}, 80);
    await clock.advance(1000);
    expect([errors.length, output.state]).toEqual([80, 'completed']);
  });

  it.each<[string, UseResult]>([
    ['reads the result', () => sleep(5000)],
    [
      'attaches callbacks to the result',
      (result) => (void result.then(String, String).finally(String), sleep(5000)),
    ],
    ['races the result against a short timeout', (result) => Promise.race([result, sleep(500)])],
  ])('does not fail if it only %s', async (_, useResult) => {
    const clock = useVirtualClock();
    const { errors, output } = startRecursion(useResult);
    await clock.advance(5000);
    expect([errors, output.values, output.state]).toEqual([[], ['leaf'], 'completed']);
  });

  it('does not fail while another run can free a slot', async () => {
    const clock = useVirtualClock();
    let callCount = 0;
    const useResult: UseResult = (result) => (callCount++ === 0 ? result : sleep(5000));
    const { errors, output } = startRecursion(useResult, { maxParallelTasks: 2 }, 2);
    await clock.advance(5000);
    expect([errors, output.values.flat(), output.state]).toEqual([[], ['leaf', 'leaf', 'leaf'], 'completed']);
  });

  it('does not fail while the monitor is paused', async () => {
    const clock = useVirtualClock();
    const monitor = createMonitor();
    const node: ForkNode<boolean, unknown> = fork(
      async (isRoot: boolean, { send }) => isRoot && (monitor.pause(), (await send(node, false)).result),
      { monitor },
    );
    const service = start(node);
    const { result } = await service.send(true);
    await clock.advance(5000);
    monitor.resume();
    expect(await result).toEqual([[false]]);
  });

  it('gets SlotTimeoutError instead with maxWaitMs', async () => {
    const clock = useVirtualClock();
    const { errors } = startRecursion((result) => result, { maxParallelTasks: 1, maxWaitMs: 3000 });
    await clock.advance(3000);
    expect(errors).toEqual([false, true].map((input) => [input, expect.any(SlotTimeoutError) as unknown]));
  });

  it('frees its slot although timeoutMs has aborted it first', async () => {
    const clock = useVirtualClock();
    const { errors, output } = startRecursion((result) => result, { maxParallelTasks: 1, timeoutMs: 100 }, 2);
    await clock.advance(2000);
    expect([errors.map(([isRoot]) => isRoot), output.state]).toEqual([[true, true], 'completed']);
  });

  it('leaves no timer after a stop', async () => {
    const clock = useVirtualClock();
    const { output } = startRecursion((result) => result);
    await clock.advance(1);
    expect(vi.getTimerCount()).toBe(1);
    output.unsubscribe();
    expect(vi.getTimerCount()).toBe(0);
  });
});

describe('DeadlockError', () => {
  it('ends a cycle that setConcurrency has closed', async () => {
    const clock = useVirtualClock();
    const monitor = createMonitor();
    const blocker = createDeferred();
    const node: ForkNode<string, unknown> = fork(
      async (name: string, { send }) =>
        name === 'parent' ? (await send(node, 'child')).result : blocker.promise,
      { maxParallelTasks: 2, monitor, onError: (error) => error },
    );
    const output = recordNotifications(of('other', 'parent').pipe(node));
    await clock.advance(10);
    monitor.setConcurrency(1);
    blocker.resolve();
    await clock.advance(2000);
    expect([output.values, output.state]).toEqual([[expect.any(DeadlockError)], 'completed']);
  });

  it.each([
    [3, { values: [0, 1, 2], state: 'completed' }],
    [4, { values: [], error: { errors: [expect.any(DeadlockError)] } }],
  ])('depends on the depth of a recursion in three slots: %i', async (depth, expected) => {
    const clock = useVirtualClock();
    vi.spyOn(console, 'error').mockImplementation(() => {});
    const node: ForkNode<number, number> = fork(
      async (level: number, { send }) => (level > 0 && (await (await send(node, level - 1)).result), level),
      { maxParallelTasks: 3 },
    );
    const output = recordNotifications(of(depth - 1).pipe(node));
    await clock.advance(1000);
    expect(output).toMatchObject(expected);
  });

  it('ends a cycle that passes through iterative', async () => {
    const clock = useVirtualClock();
    const inner = iterative(async (_: number[], { send }) => (await send(outer, false)).result);
    const outer: ForkNode<boolean, unknown> = fork(
      (isRoot: boolean, { send }) => isRoot && send(inner, [1]),
      {
        maxParallelTasks: 1,
        onError: (error) => error,
      },
    );
    const output = recordNotifications(of(true).pipe(outer));
    await clock.advance(1000);
    expect(output).toMatchObject({ values: [expect.any(DeadlockError)], state: 'completed' });
  });
});

describe.each<[string, (step: (input: unknown, ctx: Context) => unknown) => NodeRef<number[], unknown>]>([
  ['iterative', (step) => iterative(step)],
  ['parallel', (step) => parallel(step)],
  ['an interleaved parallel', (step) => parallel(step, { interleave: true })],
  [
    'an interleaved iterative with streamed output',
    (step) => iterative(step, { interleave: true, output: 'each' }),
  ],
  ['batch', (step) => batch(step, { commit: () => {} })],
])('a fork and %s that send to each other', (name, createNode) => {
  function startCycle(awaitsResult: boolean) {
    const started = createDeferred();
    const errorLog = vi.fn();
    const node = createNode(async (input, { send }) => {
      if (String(input) !== '1') return;
      await started.promise;
      const branch = await send(branches, false);
      if (awaitsResult) await branch.result;
    });
    const branches = fork((isRoot: boolean, { send }): unknown => isRoot && send(node, [2]), {
      maxParallelTasks: 1,
    });
    const root = fork((index: number, { send }) => (index === 0 ? send(node, [1]) : send(branches, true)), {
      errorLog,
    });
    const output = recordNotifications(of(0, 1).pipe(root));
    void flushTasks().then(() => started.resolve());
    return { output, errorLog };
  }

  // A batch waits for its branches, whether or not a step awaits their result.
  const isBatch = name === 'batch';

  if (!isBatch)
    it('finish', async () => {
      const { output, errorLog } = startCycle(false);
      await flushTasks();
      await flushTasks();
      await flushTasks();
      expect([output.state, errorLog.mock.calls]).toEqual(['completed', []]);
    });

  it('fail with DeadlockError if the result is awaited', async () => {
    const clock = useVirtualClock();
    const { output, errorLog } = startCycle(!isBatch);
    await flushTasks();
    await clock.advance(1000);
    expect(output.state).not.toBe('open');
    expect(errorLog.mock.calls[0]?.[0] ?? output.error).toBeInstanceOf(DeadlockError);
  });
});
