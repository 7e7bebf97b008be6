import { fork, iterative, pull } from 'rx-activity';
import {
  activity,
  only,
  outputPin,
  type ActionContext,
  type ActivityBuilder,
  type ContainerBuilder,
  type GraphInput,
  type Graph,
} from 'rx-activity/graph';
import { concat, from, map, NEVER, of, Subject, takeUntil } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { stopWhenIdle, RecordingStore } from '../checkpoint/recording-store.ts';
import {
  collectValues,
  recordNotifications,
  flushTasks,
  createPendingPromise,
  captureConsoleErrors,
  useVirtualClock,
} from '../support/index.ts';
import {
  createTokens,
  forwardInts,
  Int,
  Ping,
  GraphRecorder,
  Text,
  connectOutputPin,
} from './scenarios/graph-recorder.ts';

type Build = (a: ActivityBuilder) => unknown;

/** Positive numbers become Int tokens, negative ones Text tokens, and 0 the event Ping. */
const toInput = (value: number): GraphInput =>
  value > 0 ? Int.of(value) : value < 0 ? Text.of('text') : Ping.of();

/** Sends `values` through a live checkpoint, so that the next run emits exactly those that were not acknowledged. */
function createPipeline(store: RecordingStore, values: number[], graph: Graph, isOpen = false) {
  const upstream = iterative(([value]: number[]) => value!, {
    output: 'each',
    checkpoint: store.createCheckpoint('live'),
  });
  return concat(from(values.map((value) => [value])), isOpen ? NEVER : of()).pipe(
    upstream,
    map(toInput),
    graph,
    only(Int),
  );
}

const buildGraph = (build: Build): Graph => activity('g', (a) => void build(a.outputPin(Int)));

describe('a checkpoint upstream keeps the input whose tokens wait', () => {
  it.each<[string, Build, number[], number, number[]]>([
    [
      'under a weight',
      (a) => a.inputPin(Int, (n) => n.flow(outputPin(Int), { weight: 3 })),
      [1, 2],
      3,
      [1, 2, 3],
    ],
    [
      'at a join',
      (a) =>
        a
          .inputPin(Int, (n) => n.flow('join'))
          .inputPin(Text, (n) => n.flow('join'))
          .join('join', (n) => n.flow(Int, outputPin(Int))),
      [1],
      -1,
      [1],
    ],
    [
      'for an event',
      (a) => a.inputPin(Int, (n) => n.flow('wait')).acceptEvent('wait', Ping, undefined, connectOutputPin),
      [1],
      0,
      [1],
    ],
    [
      'again, after they have met others',
      (a) =>
        a
          .inputPin(Int, (n) => n.flow('pair', { weight: 2 }))
          .action('pair', forwardInts, (n) => n.flow(Int, 'wait'))
          .acceptEvent('wait', Ping, undefined, connectOutputPin),
      [1, 2],
      0,
      [1, 2],
    ],
    [
      'before an inactive container',
      (a) =>
        a
          .inputPin(Int, (n) => n.flow('inner'))
          .inputPin(Text, (n) => n.flow('box'))
          .structured('box', (b) =>
            b
              .inputPin(Text)
              .action('inner', forwardInts, connectOutputPin)
              .outputPin(Int)
              .flow(Int, outputPin(Int)),
          ),
      [1],
      -1,
      [1],
    ],
    [
      'at the output pin of a container with an event node',
      (a) =>
        a
          .inputPin(Int, (n) => n.flow('box'))
          .structured('box', (b) =>
            b
              .interleave()
              .inputPin(Int, (n) => n.flow(outputPin(Int)))
              .acceptEvent('wait', Ping, undefined, (n) => n.controlFlow('end'))
              .final('end')
              .outputPin(Int)
              .flow(Int, outputPin(Int)),
          ),
      [1, 2, 3],
      0,
      [1, 2, 3],
    ],
  ])('%s', async (_, build, before, after, expected) => {
    const store = new RecordingStore();
    await stopWhenIdle(recordNotifications(createPipeline(store, before, buildGraph(build), true)));
    const outputs = await collectValues(createPipeline(store, [after], buildGraph(build)));
    await flushTasks();
    expect([outputs, store.records]).toEqual([expected, {}]);
  });

  it('at the output pin of a container with a fork', async () => {
    const store = new RecordingStore();
    const createGraph = (blockedValue: number) =>
      buildGraph((a) =>
        a
          .inputPin(Int, (n) => n.flow('box'))
          .structured('box', (b) =>
            b
              .interleave()
              .inputPin(Int, (n) => n.flow('background'))
              .fork('background', Int, (f) =>
                f
                  .inputPin(Int, (n) => n.flow('work'))
                  .action(
                    'work',
                    (c) => (c.tokens(Int)[0] === blockedValue ? createPendingPromise() : c.forward(Int)),
                    connectOutputPin,
                  )
                  .outputPin(Int)
                  .flow(Int, outputPin(Int)),
              )
              .outputPin(Int)
              .flow(Int, outputPin(Int)),
          ),
      );
    await stopWhenIdle(recordNotifications(createPipeline(store, [1, 2, 3], createGraph(1), true)));
    expect((await collectValues(createPipeline(store, [], createGraph(0)))).toSorted()).toEqual([1, 2, 3]);
  });

  it('for a timer, until the next node has processed the output', async () => {
    const clock = useVirtualClock();
    const store = new RecordingStore();
    const graph = buildGraph((a) =>
      a
        .inputPin(Int, (n) => n.flow('timer', { weight: 2 }))
        .timeEvent('timer', 10, undefined, connectOutputPin),
    );
    const first = recordNotifications(
      createPipeline(store, [1, 2], graph, true).pipe(fork(createPendingPromise)),
    );
    await clock.advance(10);
    await stopWhenIdle(first);
    const second = recordNotifications(createPipeline(store, [], graph));
    await clock.advance(10);
    expect([second.values, second.state, store.records]).toEqual([[1, 2], 'completed', {}]);
  });

  it('when they are stranded and no handler takes the error', async () => {
    captureConsoleErrors();
    const store = new RecordingStore();
    const graph = buildGraph((a) => a.inputPin(Int, (n) => n.flow(outputPin(Int), { weight: 2 })));
    await expect(collectValues(createPipeline(store, [1], graph))).rejects.toMatchObject({
      code: 'UNHANDLED_ERRORS',
    });
    expect(await collectValues(createPipeline(store, [2], graph))).toEqual([1, 2]);
  });

  it('and still completes, so that the events after it arrive', async () => {
    const store = new RecordingStore();
    const upstream = iterative(([value]: number[]) => Int.of(value!), {
      output: 'each',
      checkpoint: store.createCheckpoint(),
    });
    const events$ = new Subject<GraphInput>();
    const graph = buildGraph((a) =>
      a.inputPin(Int, (n) => n.flow('wait')).acceptEvent('wait', Ping, undefined, connectOutputPin),
    );
    const run = () =>
      recordNotifications(
        concat(of([1, 2]).pipe(upstream), events$).pipe(
          graph,
          only(Int),
          fork((value: number) => value),
        ),
      );
    const [first] = [run(), await flushTasks()];
    events$.next(Ping.of());
    await stopWhenIdle(first);
    const [second] = [run(), await flushTasks()];
    events$.next(Ping.of());
    events$.complete();
    await flushTasks();
    expect([first.values, second.values, second.state, store.records]).toEqual([[1], [2], 'completed', {}]);
  });

  it('when that checkpoint is on a graph that keeps its own state', async () => {
    const store = new RecordingStore();
    const errors: unknown[] = [];
    const upstream = activity(
      'upstream',
      (a) =>
        a
          .inputPin(Int, (n) => n.flow(outputPin(Int)).flow('wait'))
          .acceptEvent('wait', Ping)
          .outputPin(Int),
      { checkpoint: store.createCheckpoint('live') },
    );
    const graph = activity(
      'g',
      (a) => a.inputPin(Int, (n) => n.flow(outputPin(Int), { weight: 2 })).outputPin(Int),
      { errorLog: (error) => errors.push(error) },
    );
    await stopWhenIdle(recordNotifications(concat(of(Int.of(1)), NEVER).pipe(upstream, graph)));
    expect(await collectValues(of(Int.of(2), Int.of(3)).pipe(upstream, graph, only(Int)))).toEqual([1, 2]);
    expect(errors).toMatchObject([{ tokens: [Int.of(3)] }]);
  });

  it('when a pull is interrupted, and reports nothing', async () => {
    const store = new RecordingStore();
    const stop$ = new Subject<void>();
    const upstream = iterative(([value]: number[]) => Int.of(value!), {
      output: 'each',
      checkpoint: store.createCheckpoint(),
    });
    const graph = buildGraph((a) => a.inputPin(Int, (n) => n.flow(outputPin(Int), { weight: 2 })));
    async function* readPages(isBlocked: boolean) {
      yield [1];
      if (isBlocked) await createPendingPromise();
      yield [2];
    }
    const run = (isBlocked: boolean) =>
      recordNotifications(pull(readPages(isBlocked)).pipe(takeUntil(stop$), upstream, graph, only(Int)));
    const [first] = [run(true), await flushTasks()];
    stop$.next();
    await flushTasks();
    const [second] = [run(false), await flushTasks()];
    expect([first.state, second.values, store.records]).toEqual(['completed', [1, 2], {}]);
  });

  it('and releases the inputs that have passed', async () => {
    const store = new RecordingStore();
    const graph = buildGraph((a) => a.inputPin(Int, (n) => n.flow(outputPin(Int), { weight: 2 })));
    await stopWhenIdle(recordNotifications(createPipeline(store, [1, 2, 3], graph, true)));
    expect(await collectValues(createPipeline(store, [4], graph))).toEqual([3, 4]);
  });
});

describe('after a resume, provenance.id', () => {
  const getIds = (recorder: GraphRecorder, name: string) =>
    recorder.getContexts(name).map((c) => [c.tokens(Int).join(), c.provenance.id]);

  it('is stable downstream of a checkpoint for the same tokens, and differs for others', async () => {
    const store = new RecordingStore();
    const recorder = new GraphRecorder();
    const createGraph = (minStalledValue: number) =>
      activity('g', (a) =>
        a
          .inputPin(Int, (n) => n.flow('save', { weight: 2 }))
          .action(
            'save',
            recorder.createRecordingBody(
              (c) => c.tokens(Int)[0]! >= minStalledValue && createPendingPromise(),
            ),
          ),
      ) as Graph;
    await stopWhenIdle(recordNotifications(createPipeline(store, [1, 2, 3, 4], createGraph(3), true)));
    await collectValues(createPipeline(store, [], createGraph(9)));
    const [first, second, repeated] = getIds(recorder, 'save');
    expect([repeated, repeated![1] === first![1]]).toEqual([second, false]);
  });

  it('is the same in the node after the graph for the same tokens, and differs for others', async () => {
    const store = new RecordingStore();
    const ids: string[] = [];
    const run = (values: number[], weight: number) =>
      stopWhenIdle(
        recordNotifications(
          createPipeline(
            store,
            values,
            buildGraph((a) => a.inputPin(Int, (n) => n.flow(outputPin(Int), { weight }))),
            true,
          ).pipe(
            fork(
              (value: number, { provenance }) => (
                value === 1 && ids.push(provenance.id),
                createPendingPromise()
              ),
            ),
          ),
        ),
      );
    await run([1, 2], 2);
    await run([], 2);
    await run([3], 3);
    expect([ids.length, ids[1] === ids[0], ids[2] === ids[0]]).toEqual([3, true, false]);
  });

  /** Adds two paths to `target`, of which `slowPath` completes last. */
  const addRace = (
    b: ContainerBuilder,
    recorder: GraphRecorder,
    slowPath: string,
    target: string,
    isBlocked: boolean,
  ) => {
    b.inputPin(Int, (n) => n.flow('a').flow('b').flow('stall')).action(
      'stall',
      () => isBlocked && createPendingPromise(),
    );
    for (const [value, name] of ['a', 'b'].entries()) {
      const body = async (c: ActionContext) =>
        c.output(Int, (await (name === slowPath && recorder.createWait(`${name} ${isBlocked}`)()), value));
      b.action(name, body, (n) => n.flow(Int, target));
    }
  };

  it.each(['upstream', 'on the graph'])(
    'does not depend on the order of concurrent work, with the checkpoint %s',
    async (position) => {
      const store = new RecordingStore();
      const recorder = new GraphRecorder();
      const run = (slowPath: string, isFirstRun: boolean) => {
        const graph = activity(
          'g',
          (a) =>
            a
              .inputPin(Int, (n) => n.flow('each'))
              .parallel('each', Int, (b) => {
                addRace(b, recorder, slowPath, 'save', isFirstRun);
                b.action('save', recorder.recordFiring, undefined, { waitForAny: true });
              }),
          position === 'upstream' ? {} : { checkpoint: store.createCheckpoint('live') },
        ) as Graph;
        const values = isFirstRun ? [1] : [];
        return recordNotifications(
          position === 'upstream'
            ? createPipeline(store, values, graph)
            : from(values.map(Int.of)).pipe(graph, only(Int)),
        );
      };
      const first = run('b', true);
      await flushTasks();
      await recorder.release('b true');
      await stopWhenIdle(first);
      run('a', false);
      await flushTasks();
      await recorder.release('a false');
      const [a, b, ...repeated] = getIds(recorder, 'save');
      expect([repeated, a![1] === b![1]]).toEqual([[b, a], false]);
    },
  );

  it('deduplicates the crossings of a partition by path, in any order', async () => {
    const store = new RecordingStore();
    const recorder = new GraphRecorder();
    const run = (slowPath: string, isFirstRun: boolean) =>
      recordNotifications(
        of(createTokens(1)).pipe(
          activity(
            'g',
            (a) =>
              void a
                .inputPin(Int, (n) => n.flow('each'))
                .action('outside', recorder.recordFiring)
                .parallel('each', Int, (b) => {
                  addRace(b, recorder, slowPath, 'merge', isFirstRun);
                  b.merge('merge', (n) => n.flow(Int, 'outside'));
                }),
            { checkpoint: store.createCheckpoint() },
          ),
        ),
      );
    await stopWhenIdle(run('b', true));
    const second = run('a', false);
    await flushTasks();
    await recorder.release('a false');
    expect([recorder.getInts('outside'), second.state, store.records]).toEqual([[[0], [1]], 'completed', {}]);
  });
});
