import { createMonitor, fork, parallel, pull, start } from 'rx-activity';
import {
  activity,
  only,
  outputPin,
  type ActionContext,
  type ActivityBuilder,
  type ActivityOptions,
  type ContainerBuilder,
} from 'rx-activity/graph';
import { concat, from, of, throwError } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { ON_EMIT, stopWhenIdle, RecordingStore } from '../checkpoint/recording-store.ts';
import {
  collectValues,
  recordNotifications,
  flushTasks,
  ManualStep,
  createPendingPromise,
  captureConsoleErrors,
  useVirtualClock,
  trackPromise,
} from '../support/index.ts';
import {
  createTokens,
  createEmitBody,
  createThrower,
  forwardInts,
  Int,
  subscribeToGraph,
  Ping,
  Pong,
  getProblems,
  GraphRecorder,
  Text,
  connectOutputPin,
} from './scenarios/graph-recorder.ts';

type Build = (a: ActivityBuilder, recorder: GraphRecorder, isFirstRun: boolean) => unknown;

/** Runs a graph repeatedly on one store, with one recorder for all runs. */
class RestartableGraph {
  readonly recorder = new GraphRecorder();
  readonly store = new RecordingStore();
  private runCount = 0;
  private currentRun: Awaited<ReturnType<typeof subscribeToGraph>> | undefined;

  constructor(
    private readonly build: Build,
    private readonly options: ActivityOptions = {},
  ) {}

  createGraph(source: 'live' | 'replayed' = 'live') {
    const options = { ...this.options, checkpoint: this.store.createCheckpoint(source, ON_EMIT) };
    return activity('g', (a) => void this.build(a, this.recorder, this.runCount++ === 0), options);
  }

  /** Stops the current run, if any, and starts the next. */
  async startRun() {
    if (this.currentRun !== undefined) await stopWhenIdle(this.currentRun);
    return (this.currentRun = await subscribeToGraph(this.createGraph()));
  }
}

/** Creates a body that never settles in the first run. */
const createStallingBody = (
  recorder: GraphRecorder,
  isFirstRun: boolean,
  body: (c: ActionContext) => unknown = forwardInts,
) => recorder.createRecordingBody(isFirstRun ? createPendingPromise : body);

type Kind = 'structured' | 'parallel' | 'iterative';

function addContainer(
  a: ActivityBuilder,
  kind: Kind,
  build: (b: ContainerBuilder) => unknown,
  options: object,
) {
  const body = (b: ContainerBuilder) => void build(b);
  if (kind === 'structured') a.structured('box', body, options);
  else a[kind]('box', Int, body, { ...options, ...(kind === 'parallel' && { maxConcurrency: 1 }) });
}

const KINDS = ['structured', 'parallel', 'iterative'] as const;

describe('after a restart', () => {
  it.each(KINDS)(
    'an interleaved %s node restores its arrivals, and does not initialize again',
    async (kind) => {
      const restartable = new RestartableGraph((a, recorder, isFirstRun) => {
        a.inputPin(Int, (n) => n.flow('box')).inputPin(Text, (n) => n.flow('box'));
        const forwardBoth = (c: ActionContext) => [c.forward(Int), c.forward(Text)];
        addContainer(
          a,
          kind,
          (b) =>
            b
              .inputPin(Int, (n) => n.flow('first'))
              .inputPin(Text, (n) => n.flow('first'))
              .action('first', createStallingBody(recorder, isFirstRun, forwardBoth), (n) =>
                n.flow(Int, 'second').flow(Text, 'second'),
              )
              .action('second', recorder.recordFiring),
          { interleave: true, ...recorder.hooks },
        );
      });
      const { recorder } = restartable;
      const run = await restartable.startRun();
      await run.sendValues(1, 'old');
      await run.sendValues(2, 'new');
      expect(recorder.hookCounts).toBe('1/0');

      await restartable.startRun();
      expect(recorder.hookCounts).toBe('1/1');
      expect([recorder.getInts('second'), recorder.getTexts('second')]).toEqual([
        [[1], [2]],
        [['old'], ['new']],
      ]);
      const [interrupted, repeated, other] = recorder
        .getContexts('first')
        .map(({ provenance }) => provenance);
      expect(repeated).toEqual(interrupted);
      expect([repeated!.arrival, other!.arrival, other!.invocation]).toEqual([0, 1, 0]);
      expect(other!.id).not.toBe(repeated!.id);
    },
  );

  it('a structured node still waits for its event, in the same invocation', async () => {
    const restartable = new RestartableGraph((a, recorder) =>
      a
        .inputPin(Int, (n) => n.flow('box'))
        .structured(
          'box',
          (b) =>
            b
              .initial((n) => n.controlFlow('i'))
              .action('i', recorder.recordFiring)
              .acceptEvent('wait', Ping, undefined, (n) => n.controlFlow('end'))
              .final('end')
              .inputPin(Int, (n) => n.flow('c'))
              .action('c', recorder.createRecordingBody(forwardInts), connectOutputPin)
              .outputPin(Int)
              .flow(Int, outputPin(Int)),
          { interleave: true, ...recorder.hooks },
        )
        .outputPin(Int),
    );
    await (await restartable.startRun()).sendValues(1);
    await (await restartable.startRun()).sendValues(2);
    const run = await restartable.startRun();
    expect([restartable.recorder.hookCounts, run.getOutputs()]).toEqual(['1/0', []]);
    await run.send(Ping.of());
    expect([
      restartable.recorder.hookCounts,
      restartable.recorder.countFirings('i'),
      run.getOutputs(),
    ]).toEqual(['1/1', 1, [1, 2]]);
    await run.completeSource();
    expect([run.state, restartable.store.records]).toEqual(['completed', {}]);
  });

  it('a bounded parallel resumes its queued partitions', async () => {
    const restartable = new RestartableGraph((a, recorder, isFirstRun) => {
      a.inputPin(Int, (n) => n.flow('box'));
      addContainer(
        a,
        'parallel',
        (b) =>
          b
            .inputPin(Int, (n) => n.flow('first'))
            .action('first', createStallingBody(recorder, isFirstRun), (n) => n.flow(Int, 'second'))
            .action('second', recorder.recordFiring),
        recorder.hooks,
      );
    });
    await (await restartable.startRun()).sendValues(1, 2, 3);
    expect(restartable.recorder.countFirings('second')).toBe(0);
    await restartable.startRun();
    expect([restartable.recorder.getInts('second'), restartable.recorder.hookCounts]).toEqual([
      [[1], [2], [3]],
      '1/1',
    ]);
  });

  it('a structured node that was initializing restores its queued arrivals', async () => {
    const restartable = new RestartableGraph((a, recorder, isFirstRun) =>
      a
        .inputPin(Int, (n) => n.flow('box'))
        .structured(
          'box',
          (b) =>
            b
              .initial((n) => n.controlFlow('i'))
              .action('i', recorder.recordFiring)
              .inputPin(Int, (n) => n.flow('c'))
              .action('c', recorder.recordFiring),
          { interleave: true, ...recorder.hooks, ...(isFirstRun && { onInitialize: createPendingPromise }) },
        ),
    );
    const run = await restartable.startRun();
    await run.sendValues(7);
    await run.sendValues(2);
    expect(restartable.recorder.firingOrder).toEqual([]);
    await restartable.startRun();
    expect([
      restartable.recorder.hookCounts,
      restartable.recorder.countFirings('i'),
      restartable.recorder.getInts('c'),
    ]).toEqual(['1/1', 1, [[7], [2]]]);
  });

  it('an idle interleaved node in a non-interleaved container keeps its invocation', async () => {
    const restartable = new RestartableGraph((a, recorder) =>
      a
        .initial((n) => n.controlFlow('outer'))
        .inputPin(Int, (n) => n.flow('w'))
        .structured('outer', (b) =>
          b.acceptEvent('stay', Pong).structured(
            'w',
            (w) =>
              w
                .initial((n) => n.controlFlow('i'))
                .action('i', recorder.recordFiring)
                .acceptEvent('wait', Ping)
                .inputPin(Int, (n) => n.flow('c'))
                .action('c', recorder.recordFiring),
            { interleave: true, ...recorder.hooks },
          ),
        ),
    );
    await (await restartable.startRun()).sendValues(1);
    await (await restartable.startRun()).sendValues(2);
    expect([
      restartable.recorder.hookCounts,
      restartable.recorder.countFirings('i'),
      restartable.recorder.getInts('c'),
    ]).toEqual(['1/0', 1, [[1], [2]]]);
  });

  it.each(['parallel', 'iterative'] as const)(
    '%s stores and repeats only the unfinished arrivals',
    async (kind) => {
      const manualStep = new ManualStep<number, unknown>();
      const restartable = new RestartableGraph((a, recorder) => {
        a.inputPin(Int, (n) => n.flow('box')).outputPin(Int);
        const echo = async (c: ActionContext) => c.output(Int, await manualStep.step(c.tokens(Int)[0]!, c));
        addContainer(
          a,
          kind,
          (b) =>
            b
              .inputPin(Int, (n) => n.flow('c'))
              .action('c', recorder.createRecordingBody(echo), connectOutputPin)
              .outputPin(Int)
              .flow(Int, outputPin(Int)),
          { interleave: true, ...recorder.hooks },
        );
      });
      let run = await restartable.startRun();
      await run.sendValues(0);
      for (let value = 1; value <= 64; value++) {
        await run.sendValues(value);
        await manualStep.finish(value - 1);
        if (value !== 40) continue;
        run = await restartable.startRun();
        await manualStep.finish(40);
      }
      expect(Object.keys(restartable.store.records).filter((name) => name.includes('/open/'))).toHaveLength(
        1,
      );
      expect(run.getOutputs()).toEqual([]);
      await manualStep.finish(64);
      expect(run.getOutputs()).toEqual(Array.from({ length: 65 }, (_, index) => index));
      expect([restartable.recorder.hookCounts, restartable.recorder.countFirings('c')]).toEqual(['1/1', 66]);
      expect(
        new Set(restartable.recorder.getContexts('c').map(({ provenance }) => provenance.invocation)).size,
      ).toBe(1);
    },
  );

  it('a crossing still waits for its container to become active', async () => {
    const restartable = new RestartableGraph((a, recorder, isFirstRun) =>
      a
        .initial((n) => n.controlFlow('p'))
        .action('p', recorder.createRecordingBody(createEmitBody(42)), (n) =>
          n.flow(Int, 'c').controlFlow('act'),
        )
        .action('act', createStallingBody(recorder, isFirstRun), (n) => n.controlFlow('box'))
        .structured('box', (b) => b.action('c', recorder.recordFiring), recorder.hooks),
    );
    await restartable.startRun();
    expect(restartable.recorder.hookCounts).toBe('0/0');
    await restartable.startRun();
    expect([restartable.recorder.firingOrder, restartable.recorder.getInts('c')]).toEqual([
      ['p', 'act', 'act', 'c'],
      [[42]],
    ]);
  });

  it('a crossing into an idle container can complete it', async () => {
    const restartable = new RestartableGraph((a, recorder) =>
      a
        .initial((n) => n.controlFlow('box'))
        .inputPin(Int, (n) => n.flow('c'))
        .structured(
          'box',
          (b) =>
            b
              .acceptEvent('wait', Ping)
              .action('c', forwardInts, (n) => connectOutputPin(n).controlFlow('end'))
              .final('end')
              .outputPin(Int)
              .flow(Int, 'r'),
          recorder.hooks,
        )
        .action('r', recorder.recordFiring),
    );
    await restartable.startRun();
    await (await restartable.startRun()).sendValues(17);
    expect([restartable.recorder.hookCounts, restartable.recorder.getInts('r')]).toEqual(['1/1', [[17]]]);
  });

  it('tokens below a weight or at a join are restored', async () => {
    const restartable = new RestartableGraph((a, recorder) =>
      a
        .initial((n) => n.controlFlow('box'))
        .inputPin(Int, (n) =>
          n
            .flow('c', { guard: (value) => value === 1, weight: 2 })
            .flow('c', { guard: (value) => value === 2 }),
        )
        .structured('box', (b) => b.acceptEvent('wait', Ping).action('c', recorder.recordFiring)),
    );
    const run = await restartable.startRun();
    await run.sendValues(1);
    await run.sendValues(1);
    expect(restartable.recorder.firingOrder).toEqual([]);
    await (await restartable.startRun()).sendValues(2);
    expect(restartable.recorder.getInts('c')).toEqual([[1, 1, 2]]);
  });

  it.each([...KINDS, 'fork'] as const)(
    'work that crossed out of a %s runs once, in the outer scope',
    async (kind) => {
      const monitor = createMonitor();
      const restartable = new RestartableGraph(
        (a, recorder, isFirstRun) => {
          const body = (b: ContainerBuilder) =>
            void b
              .inputPin(Int, (n) => n.flow('inner'))
              .action(
                'inner',
                recorder.createRecordingBody(createEmitBody(13), () => isFirstRun && monitor.pause()),
                (n) => n.flow(Int, 'target').controlFlow('rest'),
              )
              .action('rest', recorder.recordFiring);
          a.inputPin(Int, (n) => n.flow('box')).action('target', recorder.recordFiring);
          if (kind === 'fork') a.fork('box', Int, body);
          else addContainer(a, kind, body, recorder.hooks);
        },
        { monitor },
      );
      const { recorder } = restartable;
      await (await restartable.startRun()).sendValues(1);
      await restartable.startRun();
      expect(recorder.firingOrder).toEqual(['inner']);
      monitor.resume();
      await flushTasks();
      expect([
        recorder.getInts('target'),
        recorder.countFirings('inner'),
        recorder.countFirings('rest'),
      ]).toEqual([[[13]], kind === 'structured' ? 1 : 2, 1]);
      expect(recorder.hookCounts).toBe(kind === 'fork' ? '0/0' : '1/1');
    },
  );

  it('an idle sibling stays open for a pending crossing', async () => {
    const restartable = new RestartableGraph((a, recorder, isFirstRun) =>
      a
        .initial((n) => n.controlFlow('sibling').controlFlow('source'))
        .structured(
          'sibling',
          (b) =>
            b
              .initial((n) => n.controlFlow('busy'))
              .action('busy', recorder.createWait('busy'))
              .action('c', recorder.recordFiring),
          recorder.hooks,
        )
        .structured('source', (b) =>
          b
            .initial((n) => n.controlFlow('e'))
            .action('e', createEmitBody(19), (n) => n.flow(Int, 'relay'))
            .merge('relay', (n) => n.flow(Int, 'c', { guard: () => !isFirstRun || createPendingPromise() })),
        ),
    );
    await restartable.startRun();
    await restartable.recorder.release('busy');
    expect(restartable.recorder.hookCounts).toBe('1/0');
    await restartable.startRun();
    expect([restartable.recorder.hookCounts, restartable.recorder.getInts('c')]).toEqual(['1/1', [[19]]]);
  });

  it.each(['final', 'activityFinal'] as const)(
    'a scope that had reached its %s completes without repeating its actions',
    async (kind) => {
      const restartable = new RestartableGraph((a, recorder, isFirstRun) =>
        a
          .inputPin(Int, (n) => n.flow('box'))
          .structured(
            'box',
            (b) =>
              b[kind]('end')
                .inputPin(Int, (n) => n.flow('deaf').flow('quick'))
                .action('deaf', createStallingBody(recorder, isFirstRun), connectOutputPin)
                .action('quick', recorder.createRecordingBody(forwardInts), (n) =>
                  connectOutputPin(n).controlFlow('end'),
                )
                .outputPin(Int)
                .flow(Int, outputPin(Int)),
            recorder.hooks,
          )
          .outputPin(Int),
      );
      await (await restartable.startRun()).sendValues(6);
      const run = await restartable.startRun();
      expect(restartable.recorder.firingOrder).toEqual(['deaf', 'quick']);
      expect([run.getOutputs(), run.state, restartable.recorder.hookCounts]).toEqual(
        kind === 'final' ? [[6], 'open', '1/1'] : [[], 'completed', '1/0'],
      );
    },
  );

  it('values contain only the changes of completed actions', async () => {
    const snapshots: unknown[] = [];
    const restartable = new RestartableGraph((a, _, isFirstRun) =>
      a
        .initial((n) => n.controlFlow('set'))
        .action(
          'set',
          ({ values }) =>
            values
              .set('z', [new Date(5)])
              .set('gone', 1)
              .set('a', 1),
          (n) => n.controlFlow('change'),
        )
        .action(
          'change',
          ({ values }) => [(values.get('z') as unknown[]).push(7n), values.delete('gone')],
          (n) => n.controlFlow('count'),
        )
        .action('count', ({ values }) => {
          snapshots.push([...values.set('a', (values.get('a') as number) + 1)]);
          return isFirstRun && createPendingPromise();
        }),
    );
    await restartable.startRun();
    await restartable.startRun();
    const expected = [
      ['z', [new Date(5), 7n]],
      ['a', 2],
    ];
    expect(snapshots).toEqual([expected, expected]);
  });

  it('a timer fires at its original deadline', async () => {
    const clock = useVirtualClock();
    const restartable = new RestartableGraph((a, recorder) =>
      a.inputPin(Int, (n) => n.flow('t')).timeEvent('t', 1000, recorder.recordFiring),
    );
    await (await restartable.startRun()).sendValues(5);
    await clock.advance(600);
    await restartable.startRun();
    await clock.advance(399);
    expect(restartable.recorder.firingOrder).toEqual([]);
    await clock.advance(1);
    expect([restartable.recorder.getInts('t'), clock.timers()]).toEqual([[[5]], 0]);
  });

  it('tokens that had split are deduplicated when they rejoin', async () => {
    const restartable = new RestartableGraph((a, recorder, isFirstRun) =>
      a
        .inputPin(Int, (n) => n.flow('slow').flow('last'))
        .action('slow', createStallingBody(recorder, isFirstRun), (n) => n.flow(Int, 'last'))
        .action('last', recorder.createRecordingBody(forwardInts), connectOutputPin)
        .outputPin(Int),
    );
    await (await restartable.startRun()).sendValues(4, 4, 5);
    expect((await restartable.startRun()).values).toEqual(createTokens(4, 4, 5));
  });

  it('an action runs again if a branch that it forked had not ended', async () => {
    const manualStep = new ManualStep();
    const background = fork(manualStep.step);
    const restartable = new RestartableGraph((a, recorder) =>
      a
        .inputPin(Int, (n) => n.flow('a'))
        .action(
          'a',
          recorder.createRecordingBody((c) => c.send(background, 3)),
        ),
    );
    await (await restartable.startRun()).sendValues(1);
    await restartable.startRun();
    await manualStep.finish(3, 3);
    await restartable.startRun();
    expect(manualStep.started).toEqual([3, 3]);
  });

  it('output that had not settled in the next node is emitted again', async () => {
    const restartable = new RestartableGraph((a, recorder) =>
      a
        .inputPin(Int, (n) => n.flow('a'))
        .action('a', recorder.createRecordingBody(forwardInts), connectOutputPin)
        .outputPin(Int),
    );
    const manualStep = new ManualStep();
    const startPipe = () =>
      recordNotifications(
        of(createTokens(1), createTokens(2)).pipe(
          restartable.createGraph('replayed'),
          only(Int),
          fork(manualStep.step),
        ),
      );
    const first = startPipe();
    await manualStep.finish(1);
    await stopWhenIdle(first);
    const second = startPipe();
    await manualStep.finishAll();
    expect([manualStep.started, restartable.recorder.countFirings('a')]).toEqual([[1, 2, 2], 2]);
    expect([second.state, restartable.store.records]).toEqual(['completed', {}]);
  });
});

describe('a graph with a checkpoint', () => {
  const echo: Build = (a, recorder) =>
    a
      .inputPin(Int, (n) => n.flow('a'))
      .action('a', recorder.createBlockingBody(2), connectOutputPin)
      .outputPin(Int);
  const createSource = (...values: number[]) => from(values.map((value) => createTokens(value)));

  it('accepts a live input only when it is stored', async () => {
    const restartable = new RestartableGraph((a, recorder) =>
      a.inputPin(Int, (n) => n.flow('a', { weight: 2 })).action('a', recorder.recordFiring),
    );
    const flow = start(restartable.createGraph());
    await flushTasks();
    restartable.store.blockWrites();
    const sent = trackPromise(flow.send(createTokens(1)));
    await flushTasks();
    expect(sent.state).toBe('pending');
    await restartable.store.unblockWrites();
    expect(sent.state).toBe('resolved');
    flow.stop();
  });

  it('stops reading the source while store writes are blocked', async () => {
    const restartable = new RestartableGraph(echo);
    let readCount = 0;
    function* source() {
      for (;;) yield createTokens(10 + readCount++);
    }
    restartable.store.blockWrites();
    const run = recordNotifications(pull(source()).pipe(restartable.createGraph('replayed')));
    await flushTasks();
    expect([readCount, restartable.recorder.firingOrder]).toEqual([1, []]);
    run.unsubscribe();
    await restartable.store.unblockWrites();
  });

  it('rejects an unserializable live input, and continues', async () => {
    const flow = start(new RestartableGraph(echo).createGraph());
    await expect(flow.send([{ type: 'Int', value: () => 1 }])).rejects.toMatchObject({
      code: 'CHECKPOINT_UNSTORABLE',
    });
    expect(await flow.send(createTokens(1))).toEqual(createTokens(1));
    await flow.drain();
  });

  it('fails with the key of an unserializable value', async () => {
    const restartable = new RestartableGraph((a) =>
      a.initial((n) => n.controlFlow('a')).action('a', (c) => c.values.set('socket', Symbol())),
    );
    expect((await restartable.startRun()).error).toMatchObject({
      code: 'CHECKPOINT_UNSTORABLE',
      message: expect.stringContaining('the value "socket"') as string,
    });
  });

  it('skips the replayed inputs that it has already processed', async () => {
    const restartable = new RestartableGraph(echo);
    await stopWhenIdle(recordNotifications(createSource(1, 2, 3).pipe(restartable.createGraph('replayed'))));
    await restartable.recorder.release(2);
    expect(
      await collectValues(createSource(1, 2, 3, 4).pipe(restartable.createGraph('replayed'), only(Int))),
    ).toEqual([2, 3, 4]);
    expect(restartable.store.records).toEqual({});
  });

  it.each([
    ['changed input', [1, 9, 3], 'have other tokens'],
    ['truncated input', [1], 'ended after 1 of the 3'],
  ])('rejects %s, and leaves the store unchanged', async (_, values, cause) => {
    const restartable = new RestartableGraph(echo);
    await stopWhenIdle(recordNotifications(createSource(1, 2, 3).pipe(restartable.createGraph('replayed'))));
    const { records } = restartable.store;
    await expect(
      collectValues(createSource(...values).pipe(restartable.createGraph('replayed'))),
    ).rejects.toThrow(cause);
    expect([restartable.store.records, restartable.recorder.countFirings('a')]).toEqual([records, 2]);
  });

  it('rejects a changed graph, and reports the difference', async () => {
    const restartable = new RestartableGraph((a, recorder, isFirstRun) => {
      const name: string = isFirstRun ? 'a' : 'b';
      a.inputPin(Int, (n) => n.flow(name)).action(name, createStallingBody(recorder, true));
    });
    await (await restartable.startRun()).sendValues(1);
    expect((await restartable.startRun()).error).toMatchObject({
      code: 'CHECKPOINT_DEFINITION_CHANGED',
      message: expect.stringMatching(/node 2 was .*action \\"a.* and is now .*action \\"b/) as string,
    });
  });

  it('ends at an unhandled error, and repeats the failed action after a restart', async () => {
    const error = new Error('down');
    const restartable = new RestartableGraph((a, recorder, isFirstRun) =>
      a
        .inputPin(Int, (n) => n.flow('a'))
        .action('a', recorder.createRecordingBody(forwardInts), (n) => n.flow(Int, 'b'))
        .action('b', (c) => (isFirstRun ? Promise.reject(error) : forwardInts(c)), connectOutputPin)
        .outputPin(Int),
    );
    const first = await restartable.startRun();
    await first.sendValues(1);
    expect(first.error).toBe(error);
    expect([(await restartable.startRun()).getOutputs(), restartable.recorder.countFirings('a')]).toEqual([
      [1],
      1,
    ]);
  });

  it('recovers from an action that always fails after a handler is added', async () => {
    const restartable = new RestartableGraph((a, _, isFirstRun) => {
      a.inputPin(Int, (n) => n.flow('a'))
        .action('a', createThrower(new Error('always')), connectOutputPin)
        .outputPin(Int);
      if (!isFirstRun) a.catch((__, c) => c.forward(Int));
    });
    await (await restartable.startRun()).sendValues(1);
    const run = await restartable.startRun();
    expect([run.getOutputs(), run.state]).toEqual([[1], 'open']);
  });

  it.each(['the activity', 'structured', 'parallel'] as const)(
    'keeps a branch in %s stored if its error is unhandled',
    async (scope) => {
      captureConsoleErrors();
      const restartable = new RestartableGraph((a, _, isFirstRun) => {
        const save = (c: ActionContext) =>
          isFirstRun && c.tokens(Int)[0] === 2 ? createThrower(new Error('down'))() : forwardInts(c);
        const branch = (b: ContainerBuilder) =>
          void b
            .inputPin(Int, (n) => n.flow('save'))
            .action('save', save, connectOutputPin)
            .outputPin(Int)
            .flow(Int, outputPin(Int));
        a.inputPin(Int, (n) => n.flow('box')).outputPin(Int);
        if (scope === 'the activity') return a.fork('box', Int, branch);
        const body = (b: ContainerBuilder) =>
          b
            .inputPin(Int, (n) => n.flow('f'))
            .fork('f', Int, branch)
            .outputPin(Int)
            .flow(Int, outputPin(Int));
        return addContainer(a, scope, body, {});
      });
      const startPipe = () =>
        recordNotifications(of(createTokens(1, 2, 3)).pipe(restartable.createGraph('replayed'), only(Int)));
      const first = startPipe();
      await flushTasks();
      const second = startPipe();
      await flushTasks();
      expect([first.state, second.state, restartable.store.records]).toEqual(['errored', 'completed', {}]);
      expect([...first.values, ...second.values].sort()).toEqual([1, 2, 3]);
    },
  );

  it('keeps its state when the source fails', async () => {
    const error = new Error('source');
    const restartable = new RestartableGraph((a) =>
      a.inputPin(Int, (n) => n.flow(outputPin(Int), { weight: 2 })).outputPin(Int),
    );
    const source = concat(
      createSource(1),
      throwError(() => error),
    );
    await expect(collectValues(source.pipe(restartable.createGraph()))).rejects.toBe(error);
    expect(await collectValues(createSource(2).pipe(restartable.createGraph(), only(Int)))).toEqual([1, 2]);
  });

  it('keeps an armed event node stored after a drain', async () => {
    const restartable = new RestartableGraph((a) =>
      a
        .inputPin(Int, (n) => n.flow('approval'))
        .acceptEvent('approval', Ping, undefined, connectOutputPin)
        .outputPin(Int),
    );
    const first = start(restartable.createGraph());
    await first.send(createTokens(8));
    expect(await first.drain()).toEqual({ completed: 1, failed: 0, dropped: 0 });
    const second = start(restartable.createGraph());
    expect(await second.send(Ping.of())).toEqual(createTokens(8));
    await second.drain();
    expect(restartable.store.records).toEqual({});
  });

  it('deletes an input whose send was cancelled', async () => {
    const restartable = new RestartableGraph(echo);
    const flow = start(restartable.createGraph());
    const controller = new AbortController();
    const sent = trackPromise(flow.send(createTokens(2), { signal: controller.signal }));
    await flushTasks();
    controller.abort();
    await stopWhenIdle({ unsubscribe: flow.stop });
    await restartable.startRun();
    expect([sent.state, restartable.recorder.countFirings('a')]).toEqual(['rejected', 1]);
  });

  it('cannot be the body of another node', async () => {
    const node = parallel(new RestartableGraph(echo).createGraph());
    await expect(collectValues(of(createTokens(1)).pipe(node))).rejects.toThrow('must be piped or started');
  });

  it('cannot wait for an event in a branch', () => {
    const restartable = new RestartableGraph((a) =>
      a.inputPin(Int, (n) => n.flow('f')).fork('f', Int, (b) => b.inputPin(Int).acceptEvent('e', Ping)),
    );
    expect(getProblems(() => restartable.createGraph())).toEqual([
      expect.stringContaining('move it out of the fork'),
    ]);
  });
});
