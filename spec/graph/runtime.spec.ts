// Cases outside scenarios/: retries, self-sends, event nodes at the end of the source, and errors with no caller.
import { iterative, start, transaction, tryCatch } from 'rx-activity';
import {
  activity,
  only,
  outputPin,
  type ActionContext,
  type ActivityBuilder,
  type ContainerBuilder,
  type Graph,
  type HandlerContext,
} from 'rx-activity/graph';
import { EMPTY, of, throwError } from 'rxjs';
import { describe, expect, it } from 'vitest';
import {
  collectValues,
  recordNotifications,
  flushTasks,
  createDeferred,
  ManualStep,
  RecordingDatabase,
  waitUntilAborted,
  useVirtualClock,
} from '../support/index.ts';
import {
  createTokens,
  runToCompletion,
  createEmitBody,
  createThrower,
  forwardInts,
  Int,
  subscribeToGraph,
  Ping,
  GraphRecorder,
  Text,
  connectOutputPin,
  createTracer,
} from './scenarios/graph-recorder.ts';

const error = new Error('boom');

describe.each(['parallel', 'fork'] as const)('a %s with retries', (kind) => {
  const createGraph = (
    recorder: GraphRecorder,
    failureCount: number,
    handler: (error: unknown, c: HandlerContext) => unknown,
  ) =>
    activity('g', (a) => {
      a.inputPin(Int, (n) => n.flow('box'))
        .action('outside', recorder.recordFiring)
        .outputPin(Int);
      a[kind](
        'box',
        Int,
        (b) =>
          void b
            .inputPin(Int, (n) => n.flow('outside').flow('try'))
            .action(
              'try',
              recorder.createRecordingBody((c) =>
                recorder.countFirings('try') > failureCount ? forwardInts(c) : createThrower(error)(),
              ),
              connectOutputPin,
            )
            .outputPin(Int)
            .flow(Int, outputPin(Int))
            .catch(handler),
        { retry: { count: 2 } },
      );
    });

  it('retries the body with the same ids before any handler, and does not repeat a crossing', async () => {
    const recorder = new GraphRecorder();
    expect(
      await runToCompletion(createGraph(recorder, 2, (_, c) => createEmitBody(-1)(c)) as Graph<never>, [7]),
    ).toEqual([7]);
    expect([recorder.countFirings('try'), recorder.getInts('outside')]).toEqual([3, [[7]]]);
    expect(new Set(recorder.getContexts('try').map(({ provenance }) => provenance.id)).size).toBe(1);
  });

  it("emits the handler's output after the last retry, with ctx.origin set to the failed action", async () => {
    const origins: string[] = [];
    const graph = createGraph(new GraphRecorder(), 3, (_, c) => [origins.push(c.origin), c.output(Int, -1)]);
    expect([await runToCompletion(graph as Graph<never>, [7]), origins]).toEqual([[-1], ['try']]);
  });
});

it("a partition's timeout aborts its actions, and invokes the container's handler", async () => {
  const clock = useVirtualClock();
  const run = await subscribeToGraph(
    activity('g', (a) =>
      a
        .inputPin(Int, (n) => n.flow('box'))
        .parallel(
          'box',
          Int,
          (b) =>
            b
              .inputPin(Int, (n) => n.flow('a'))
              .action(
                'a',
                (c) => (c.tokens(Int)[0] === 1 ? waitUntilAborted(c.signal) : forwardInts(c)),
                connectOutputPin,
              )
              .outputPin(Int)
              .flow(Int, outputPin(Int))
              .catch((_, c) => c.output(Int, -c.tokens(Int)[0]!)),
          { timeoutMs: 50 },
        )
        .outputPin(Int),
    ),
  );
  await run.sendValues(1, 2);
  await clock.advance(50);
  expect(run.getOutputs()).toEqual([-1, 2]);
});

it.each(['onInitialize', 'onFinalize'])(
  "a container completes with its handler's output when %s fails",
  async (hook) => {
    const graph = activity('g', (a) =>
      a
        .inputPin(Int, (n) => n.flow('box'))
        .structured(
          'box',
          (b) =>
            b
              .inputPin(Int, (n) => n.flow(outputPin(Int)))
              .outputPin(Int)
              .flow(Int, outputPin(Int))
              .catch((_, c) => c.output(Int, -1)),
          { [hook]: createThrower(error) },
        )
        .outputPin(Int),
    );
    expect(await runToCompletion(graph, [1], [2])).toEqual([-1, -1]);
  },
);

it('an action can send to its own graph, even after the source has completed', async () => {
  const increment = (c: ActionContext) => {
    const value = c.tokens(Int)[0]!;
    if (value < 3) void c.send(graph, Int.of(value + 1));
    forwardInts(c);
  };
  const graph: Graph<number, number> = activity('g', (a) =>
    a
      .inputPin(Int, (n) => n.flow('pause'))
      .action(
        'pause',
        async (c) => forwardInts(c),
        (n) => n.flow(Int, 'count'),
      )
      .action('count', increment, connectOutputPin)
      .outputPin(Int),
  );
  expect(await collectValues(of(Int.of(0)).pipe(graph, only(Int)))).toEqual([0, 1, 2, 3]);
});

it('assigns each firing a unique id, and the position of its partition', async () => {
  const recorder = new GraphRecorder();
  const graph = activity('g', (a) =>
    a
      .inputPin(Int, (n) => n.flow('box'))
      .iterative(
        'box',
        Int,
        (b) => b.inputPin(Int, (n) => n.flow('in').flow('out')).action('in', recorder.recordFiring),
        {
          chunkSize: 2,
        },
      )
      .action('out', recorder.recordFiring),
  );
  await runToCompletion(graph, [1, 2, 3], [4]);
  await runToCompletion(graph, [1]);
  const getPositions = (name: string) =>
    recorder
      .getContexts(name)
      .map(({ provenance: { arrival, partition, offset } }) => [arrival, partition, offset].join());
  expect(getPositions('in')).toEqual(['0,0,0', '0,1,2', '1,0,0', '0,0,0']);
  expect(getPositions('out')).toEqual(getPositions('in'));
  expect(
    new Set(
      [...recorder.getContexts('in'), ...recorder.getContexts('out')].map(({ provenance }) => provenance.id),
    ).size,
  ).toBe(8);
});

describe('after the source has ended', () => {
  const createWaitingGraph = (recorder: GraphRecorder, isArmedByFlow: boolean, options = {}) =>
    activity(
      'g',
      (a) =>
        a
          .initial((n) => n.controlFlow('outer'))
          .structured('outer', (b) =>
            b
              .initial((n) => n.controlFlow('inner'))
              .structured(
                'inner',
                (inner) => {
                  if (isArmedByFlow) inner.initial((n) => n.controlFlow('approval'));
                  inner.acceptEvent('approval', Ping);
                },
                recorder.hooks,
              )
              .controlFlow('ship'),
          )
          .action('ship', recorder.recordFiring),
      options,
    );

  it('a container with an unfired, flow-armed event node is cancelled without output', async () => {
    const recorder = new GraphRecorder();
    const { monitor, getEvents } = createTracer();
    await collectValues(EMPTY.pipe(createWaitingGraph(recorder, true, { monitor })));
    expect([recorder.hookCounts, recorder.firingOrder, getEvents('disarmed').length]).toEqual(['1/0', [], 1]);
  });

  it('a container with only a persistent event node completes', async () => {
    const recorder = new GraphRecorder();
    await collectValues(EMPTY.pipe(createWaitingGraph(recorder, false)));
    expect([recorder.hookCounts, recorder.firingOrder]).toEqual(['1/1', ['ship']]);
  });

  it("a repeating timer does not delay the source's error", async () => {
    const clock = useVirtualClock();
    const graph = activity('g', (a) => a.timeEvent('tick', 10));
    await expect(collectValues(throwError(() => error).pipe(graph))).rejects.toBe(error);
    expect(clock.timers()).toBe(0);
  });
});

describe('an error after the send has resolved', () => {
  const graph = activity('g', (a) =>
    a
      .inputPin(Int, (n) => n.flow('f'))
      .fork('f', Int, (b) =>
        b
          .inputPin(Int, (n) => n.flow(outputPin(Int)))
          .outputPin(Int)
          .flow(Int, 'late'),
      )
      .action('late', createThrower(error)),
  );

  it('is reported to errorLog, and the flow continues', async () => {
    const logged: unknown[] = [];
    const flow = start(graph, { errorLog: (cause) => logged.push(cause) });
    for (const value of [1, 2]) {
      await flow.send(Int.of(value));
      await flushTasks();
    }
    expect(logged).toEqual([error, error]);
    await flow.drain();
  });

  it('is caught by the enclosing tryCatch', async () => {
    const flow = start(tryCatch(graph, (cause) => ({ cause })));
    const outputs = recordNotifications(flow.output$);
    await flow.send(Int.of(1));
    await flow.drain();
    expect(outputs.values).toEqual([{ cause: error }]);
  });

  it('ends a pipe', () => expect(collectValues(of(Int.of(1)).pipe(graph))).rejects.toBe(error));

  it('fails the run whose body is the graph', () =>
    expect(collectValues(of([Int.of(1)]).pipe(iterative(graph)))).rejects.toBe(error));
});

it('a transaction propagates to the actions, but neither propagates to nor awaits a branch', async () => {
  const db = new RecordingDatabase();
  const manualStep = new ManualStep<number, ActionContext>();
  const recorder = new GraphRecorder();
  const graph = activity('g', (a) =>
    a
      .inputPin(Int, (n) => n.flow('insert'))
      .action('insert', recorder.createRecordingBody(forwardInts), (n) => n.flow(Int, 'f'))
      .fork('f', Int, (b) =>
        b.inputPin(Int, (n) => n.flow('mail')).action('mail', (c) => manualStep.step(1, c)),
      ),
  );
  const run = recordNotifications(of(Int.of(1)).pipe(transaction(db, graph)));
  await flushTasks();
  expect([db.log, run.state]).toEqual([['begin 1', 'commit 1'], 'open']);
  expect([recorder.getContexts('insert')[0]!.transaction, manualStep.ctx(1).transaction]).toEqual([
    { id: 1 },
    undefined,
  ]);
  await manualStep.finishAll();
  expect(run.state).toBe('completed');
});

it('a data store offers all its tokens to each invocation of a container that it crosses into', async () => {
  const recorder = new GraphRecorder();
  const graph = activity('g', (a) =>
    a
      .inputPin(Text, (n) => n.flow('store'))
      .inputPin(Int, (n) => n.flow('box'))
      .dataStore('store', (n) => n.flow(Text, 'use'))
      .structured('box', (b) => b.inputPin(Int, (n) => n.flow('use')).action('use', recorder.recordFiring)),
  );
  await runToCompletion(graph, ['a'], ['b'], [1], ['c'], [2]);
  expect([recorder.getInts('use'), recorder.getTexts('use')]).toEqual([
    [[1], [2]],
    [
      ['a', 'b'],
      ['a', 'b', 'c'],
    ],
  ]);
});

it.each([
  [5, 'but it is 5. Make a token with Type.of(value)'],
  [[5], 'but it holds 5'],
  [[Ping.of()], 'or one event, but it holds an object'],
  [createTokens(1, 'a'), 'no input pin takes "Text", so the whole batch is refused. Its pins take "Int"'],
])('rejects the invalid input %j with its cause', async (input, message) => {
  const flow = start(activity('g', (a) => a.inputPin(Int)));
  await expect(flow.send(input as never)).rejects.toThrow(message);
  await flow.drain();
});

describe('thousands of concurrent actions', () => {
  const values = Array.from({ length: 3000 }, (_, index) => index);
  const createMapGraph = (body: (c: ActionContext) => unknown) =>
    activity('g', (a) =>
      a
        .inputPin(Int, (n) => n.flow('each'))
        .parallel('each', Int, (b) =>
          b
            .inputPin(Int, (n) => n.flow('work'))
            .action('work', body, connectOutputPin)
            .outputPin(Int)
            .flow(Int, outputPin(Int)),
        )
        .outputPin(Int),
    );

  it('stay synchronous if their bodies are', () => {
    expect(
      recordNotifications(of(values.map(Int.of)).pipe(createMapGraph(forwardInts), only(Int))).values,
    ).toEqual(values);
  });

  it('all start before any ends, and preserve their order', async () => {
    const allStarted = createDeferred();
    const started: number[] = [];
    const work = async (c: ActionContext) => {
      if (started.push(c.tokens(Int)[0]!) === values.length) allStarted.resolve();
      await allStarted.promise;
      forwardInts(c);
    };
    expect(await collectValues(of(values.map(Int.of)).pipe(createMapGraph(work), only(Int)))).toEqual(values);
    expect(started).toEqual(values);
  });
});

describe('a cancelled send does not cancel work that has tokens of another send', () => {
  type AddMergeNode = (a: ActivityBuilder, recorder: GraphRecorder) => unknown;
  const createInterleavedMerge =
    (kind: 'structured' | 'parallel'): AddMergeNode =>
    (a, recorder) => {
      const body = (b: ContainerBuilder) =>
        void b
          .interleave()
          .inputPin(Int, (n) => n.flow('c'))
          .action('c', recorder.createBlockingBody(1), connectOutputPin)
          .outputPin(Int)
          .flow(Int, 'last');
      return kind === 'structured' ? a.structured('meet', body) : a.parallel('meet', Int, body);
    };

  it.each<[string, AddMergeNode]>([
    ['by a weight', (a) => a.merge('meet', (n) => n.flow(Int, 'last', { weight: 2 }))],
    ['in a structured node', createInterleavedMerge('structured')],
    ['in a parallel', createInterleavedMerge('parallel')],
  ])('after their tokens were merged %s', async (_, addMergeNode) => {
    for (const cancelledValue of [1, 2]) {
      const recorder = new GraphRecorder();
      const graph = activity('g', (a) => {
        a.inputPin(Int, (n) => n.flow('meet')).outputPin(Int);
        a.action('last', recorder.createBlockingBody(2), connectOutputPin);
        addMergeNode(a, recorder);
      });
      const flow = start(graph);
      const outputs = recordNotifications(flow.output$.pipe(only(Int)));
      const controller = new AbortController();
      const sends = [1, 2].map((value) =>
        flow.send(Int.of(value), value === cancelledValue ? { signal: controller.signal } : {}),
      );
      await recorder.release(1);
      controller.abort();
      await recorder.release(2);
      await Promise.all([Promise.allSettled(sends), flow.drain()]);
      expect(outputs.values).toEqual([1, 2]);
    }
  });
});

it('a partition that is retried after a timeout does not repeat a crossing', async () => {
  const clock = useVirtualClock();
  const recorder = new GraphRecorder();
  const slow = recorder.createRecordingBody(
    (c) => recorder.countFirings('slow') === 1 && waitUntilAborted(c.signal),
  );
  const body = (b: ContainerBuilder) =>
    b.inputPin(Int, (n) => n.flow('outside').flow('slow')).action('slow', slow);
  const run = await subscribeToGraph(
    activity('g', (a) =>
      a
        .inputPin(Int, (n) => n.flow('box'))
        .parallel('box', Int, body, { timeoutMs: 50, retry: { count: 1 } })
        .action('outside', recorder.recordFiring),
    ),
  );
  await run.sendValues(1);
  await clock.advance(50);
  expect([recorder.countFirings('slow'), recorder.countFirings('outside')]).toEqual([2, 1]);
});

it('counts a send as dropped when a final reached by another send cancels it', async () => {
  const flow = start(
    activity('g', (a) =>
      a
        .inputPin(Int, (n) => n.flow('slow'))
        .inputPin(Text, (n) => n.flow('end'))
        .action('slow', (c) => waitUntilAborted(c.signal))
        .final('end'),
    ),
  );
  await Promise.all([flow.send(Int.of(1)), flow.send(Text.of('stop'))]);
  expect(await flow.drain()).toEqual({ completed: 1, failed: 0, dropped: 1 });
});

it.each(['text', (async function* () {})()])('outputRange rejects %s', async (values) => {
  const graph = activity('g', (a) =>
    a.initial((n) => n.controlFlow('a')).action('a', (c) => c.outputRange(Text, values as string)),
  );
  await expect(collectValues(EMPTY.pipe(graph))).rejects.toThrow('a: outputRange takes an array');
});

it.each(['iterative', 'structured'] as const)(
  'every send into an interleaved %s waits for the work downstream of the aggregate',
  async (kind) => {
    const recorder = new GraphRecorder();
    const body = (b: ContainerBuilder) =>
      void b
        .interleave()
        .inputPin(Int, (n) => n.flow('c'))
        .action('c', recorder.createBlockingBody(1), connectOutputPin)
        .outputPin(Int)
        .flow(Int, 'save');
    const flow = start(
      activity('g', (a) => {
        a.inputPin(Int, (n) => n.flow('box')).action(
          'save',
          recorder.createRecordingBody(recorder.createWait('save'), createThrower(error)),
        );
        if (kind === 'structured') a.structured('box', body);
        else a.iterative('box', Int, body);
      }),
    );
    const sends = Promise.allSettled([1, 2, 3].map((value) => flow.send(Int.of(value))));
    await recorder.release(1, 'save');
    expect(await sends).toEqual(Array(3).fill({ status: 'rejected', reason: error }));
    expect([recorder.getInts('save'), await flow.drain()]).toEqual([
      [[1, 2, 3]],
      { completed: 0, failed: 3, dropped: 0 },
    ]);
  },
);
