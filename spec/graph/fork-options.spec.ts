import { createLimiter, fork } from 'rx-activity';
import {
  activity,
  fromJSON,
  GraphDefinitionError,
  only,
  outputPin,
  registryOf,
  toJSON,
  token,
  type ActionContext,
  type ActivityOptions,
  type ForkOptions,
  type Graph,
} from 'rx-activity/graph';
import { EMPTY, of } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { ON_EMIT, RecordingStore, stopWhenIdle } from '../checkpoint/recording-store.ts';
import {
  collectValues,
  createPendingPromise,
  recordNotifications,
  useVirtualClock,
} from '../support/index.ts';

const Int = token<number>('Int');
const wait = (delayMs: number) => new Promise((resolve) => setTimeout(resolve, delayMs));

const createForkGraph = (
  step: (value: number, ctx: ActionContext) => unknown,
  options: ForkOptions<number>,
  activityOptions?: ActivityOptions,
) =>
  activity(
    'job',
    (a) =>
      a
        .inputPin(Int, (n) => n.flow('each'))
        .fork(
          'each',
          Int,
          (b) =>
            b
              .inputPin(Int, (n) => n.flow('work'))
              .action(
                'work',
                async (c) => {
                  await step(c.tokens(Int)[0]!, c);
                  c.forward(Int);
                },
                (n) => n.flow(Int, outputPin(Int)),
              )
              .outputPin(Int)
              .flow(Int, outputPin(Int)),
          options,
        )
        .outputPin(Int),
    activityOptions,
  );

const reloadGraph = (graph: Graph<number, number>) =>
  fromJSON(JSON.stringify(toJSON(graph)), registryOf(graph)) as Graph<number, number>;

describe.each(['built', 'loaded from JSON', 'checkpointed'])('a fork node that is %s', (variant) => {
  /** Each attempt takes 10 ms. Returns the attempts as `value@startTime`, the sorted outputs and the errors. */
  async function runFork(values: number[], options: ForkOptions<number>, failingValue?: number) {
    const clock = useVirtualClock();
    const startTime = Date.now();
    const starts: string[] = [];
    const errors: unknown[] = [];
    const store = new RecordingStore();
    const graph = createForkGraph(
      async (value) => {
        starts.push(`${value}@${Date.now() - startTime}`);
        await wait(10);
        if (value !== failingValue) return;
        failingValue = undefined;
        throw new Error('transient');
      },
      { ...options, errorLog: (error) => errors.push(error) },
      variant === 'checkpointed' ? { checkpoint: store.createCheckpoint('replayed', ON_EMIT) } : {},
    );
    const node = variant === 'loaded from JSON' ? reloadGraph(graph) : graph;
    const outputs = collectValues(of(values.map(Int.of)).pipe(node, only(Int)));
    await clock.advance(1000);
    const result = { starts, outputs: (await outputs).sort(), errors };
    expect(store.records).toEqual({});
    return result;
  }

  it('starts waiting branches by priority', async () => {
    expect(await runFork([1, 2, 4, 3], { maxParallelTasks: 1, priority: (value) => value })).toEqual({
      starts: ['4@0', '3@10', '2@20', '1@30'],
      outputs: [1, 2, 3, 4],
      errors: [],
    });
  });

  it('applies perKey.maxParallelTasks', async () => {
    expect(
      await runFork([1, 3, 5, 2], { key: (value) => value % 2, perKey: { maxParallelTasks: 2 } }),
    ).toEqual({
      starts: ['1@0', '3@0', '2@0', '5@10'],
      outputs: [1, 2, 3, 5],
      errors: [],
    });
  });

  it('applies perKey.rate', async () => {
    expect(
      await runFork([1, 3, 2], { key: (value) => value % 2, perKey: { rate: { limit: 1, perMs: 100 } } }),
    ).toEqual({
      starts: ['1@0', '2@0', '3@100'],
      outputs: [1, 2, 3],
      errors: [],
    });
  });

  it('passes an overflow of perKey.maxQueued to onError', async () => {
    const rejected: unknown[] = [];
    const onError = (error: unknown, value: number) => rejected.push([(error as Error).name, value]);
    const result = await runFork([1, 3, 5, 2], {
      key: (value) => value % 2,
      perKey: { maxQueued: 1 },
      onError,
    });
    expect(result).toEqual({ starts: ['1@0', '2@0', '3@10'], outputs: [1, 2, 3], errors: [] });
    expect(rejected).toEqual([['QueueFullError', 5]]);
  });

  it('frees the slot during a retry delay with retry.releaseSlot', async () => {
    const retry = { count: 1, delayMs: 100, releaseSlot: true };
    expect(await runFork([1, 2], { maxParallelTasks: 1, retry }, 1)).toEqual({
      starts: ['1@0', '2@10', '1@110'],
      outputs: [1, 2],
      errors: [],
    });
  });
});

describe('a fork node after a restart', () => {
  it('resumes its waiting branches by priority, and one that had released its slot', async () => {
    const store = new RecordingStore();
    const retry = { count: 1, delayMs: 60_000, releaseSlot: true };
    const options = { maxParallelTasks: 1, priority: (value: number) => value, retry };
    const createGraph = (step: (value: number) => unknown) =>
      createForkGraph(step, options, { checkpoint: store.createCheckpoint('live', ON_EMIT) });
    const starts: number[] = [];
    const stalledGraph = createGraph((value) => {
      starts.push(value);
      return value === 4 ? Promise.reject(new Error('transient')) : createPendingPromise();
    });
    await stopWhenIdle(recordNotifications(of([1, 2, 4, 3].map(Int.of)).pipe(stalledGraph)));
    expect(starts).toEqual([4, 3]);
    expect(
      await collectValues(
        EMPTY.pipe(
          createGraph(() => {}),
          only(Int),
        ),
      ),
    ).toEqual([4, 3, 2, 1]);
    expect(store.records).toEqual({});
  });
});

describe('an operator option that a graph does not support', () => {
  const limiter = createLimiter({ maxConcurrency: 1 });
  const key = (value: number) => value;
  const buildNode = (kind: 'action' | 'parallel' | 'iterative' | 'fork', options: object) => () =>
    activity('job', (a) => {
      a.inputPin(Int, (n) => n.flow('node'));
      if (kind === 'action') a.action('node', () => {}, undefined, options);
      else (a[kind] as typeof a.parallel)('node', Int, (b) => b.inputPin(Int), options);
    });

  it.each([
    ['fork', 'id', { id: key }],
    ['fork', 'dedupeMs', { dedupeMs: 10 }],
    ['fork', 'perKey.whenBusy', { key, perKey: { whenBusy: 'switch' } }],
    ['fork', 'perKey.stopOnError', { key, perKey: { stopOnError: true } }],
    ['fork', 'limiter', { limiter }],
    ['parallel', 'limiter', { limiter }],
    ['iterative', 'limiter', { limiter }],
    ['action', 'limiter', { limiter }],
  ] as const)('is rejected on %s: %s', (kind, name, options) => {
    expect(buildNode(kind, options)).toThrow(
      `has a problem:\n- ${kind} "node": a graph does not support ${name}; set it on a fork operator, and pass that to ctx.send in an action`,
    );
  });

  it.each(['action', 'parallel', 'iterative'] as const)('is rejected on %s: retry.releaseSlot', (kind) => {
    expect(buildNode(kind, { retry: { count: 1, releaseSlot: true } })).toThrow(
      `${kind} "node": only a fork takes retry.releaseSlot; remove it`,
    );
  });

  it.each([
    [{ perKey: { maxParallelTasks: 2 } }, 'fork "node": perKey needs key'],
    [{ priority: key, output: 'ordered' }, 'fork "node": a priority changes the start order'],
  ])('is reported with its node if it contradicts another: %o', (options, message) => {
    expect(buildNode('fork', options)).toThrow(GraphDefinitionError);
    expect(buildNode('fork', options)).toThrow(message);
  });

  it('is a compile error', () => {
    const options: ForkOptions<number>[] = [
      // @ts-expect-error Not an option of a graph.
      { id: key },
      // @ts-expect-error Not an option of a graph.
      { dedupeMs: 10 },
      // @ts-expect-error Not an option of a graph.
      { limiter },
      // @ts-expect-error Not an option of a graph.
      { key, perKey: { whenBusy: 'switch' } },
    ];
    for (const invalid of options) expect(buildNode('fork', invalid)).toThrow(GraphDefinitionError);
  });

  it('is rejected by fromJSON', () => {
    const graph = createForkGraph(() => {}, {});
    const json = toJSON(graph);
    json.nodes[1]!.dedupeMs = 10;
    expect(() => fromJSON(json, registryOf(graph))).toThrow(/unknown property .dedupeMs./);
  });

  it('applies on a fork operator that an action sends to', async () => {
    const saved: number[] = [];
    const save = fork((value: number) => saved.push(value), { id: key, dedupeMs: Infinity, limiter });
    const graph = createForkGraph((value, ctx) => ctx.send(save, value), {});
    await collectValues(of([1, 2, 1].map(Int.of)).pipe(graph));
    expect(saved).toEqual([1, 2]);
  });
});
