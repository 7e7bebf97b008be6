import { activity, outputPin, type ActionContext, type ContainerBuilder } from 'rx-activity/graph';
import { beforeEach, describe, expect, it } from 'vitest';
import {
  collectStranded,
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
} from './graph-recorder.ts';

let recorder: GraphRecorder;
beforeEach(() => void (recorder = new GraphRecorder()));

describe('a crossing into a structured node', () => {
  it('does not start it, and is delivered once it is active', async () => {
    await subscribeToGraph(
      activity('job', (a) =>
        a
          .initial((n) => n.controlFlow('produce'))
          .action('produce', createEmitBody(42), (n) => n.flow(Int, 'consume').controlFlow('activate'))
          .action('activate', recorder.createWait('activate'), (n) => n.controlFlow('box'))
          .structured('box', (b) => b.action('consume', recorder.recordFiring), recorder.hooks),
      ),
    );
    expect([recorder.firingOrder, recorder.hookCounts]).toEqual([[], '0/0']);
    await recorder.release('activate');
    expect([recorder.getInts('consume'), recorder.hookCounts]).toEqual([[[42]], '1/1']);
  });

  it('does not keep the instance open if that node never starts', async () => {
    const graph = activity('job', (a) =>
      a
        .inputPin(Int, (n) => n.flow('consume'))
        .inputPin(Text, (n) => n.flow('box'))
        .structured('box', (b) => b.inputPin(Text).action('consume', recorder.recordFiring), recorder.hooks),
    );
    expect(await collectStranded(graph, [1])).toEqual([1]);
    expect([recorder.firingOrder, recorder.hookCounts]).toEqual([[], '0/0']);
  });

  it('is buffered for the next invocation when it arrives between two', async () => {
    const graph = activity('job', (a) =>
      a
        .inputPin(Int, (n) => n.flow('consume'))
        .inputPin(Text, (n) => n.flow('box'))
        .structured('box', (b) => b.inputPin(Text).action('consume', recorder.recordFiring), recorder.hooks),
    );
    await runToCompletion(graph, ['go'], [1], ['go'], ['go']);
    expect([recorder.getInts('consume'), recorder.hookCounts]).toEqual([[[1]], '3/3']);
  });

  it('is accepted while that node is running', async () => {
    await subscribeToGraph(
      activity('job', (a) =>
        a
          .initial((n) => n.controlFlow('box').controlFlow('produce'))
          .structured('box', (b) =>
            b
              .initial((n) => n.controlFlow('busy'))
              .action('busy', recorder.createRecordingBody(recorder.createWait('never')))
              .action('consume', recorder.recordFiring),
          )
          .action(
            'produce',
            recorder.createRecordingBody(recorder.createWait('produce'), createEmitBody(7)),
            (n) => n.flow(Int, 'consume'),
          ),
      ),
    );
    expect(recorder.countFirings('busy')).toBe(1);
    await recorder.release('produce');
    expect(recorder.getInts('consume')).toEqual([[7]]);
  });

  it('is delivered to an idle node, which then finalizes and emits its output', async () => {
    const run = await subscribeToGraph(
      activity('job', (a) =>
        a
          .initial((n) => n.controlFlow('box'))
          .structured(
            'box',
            (b) =>
              b
                .acceptEvent('wait', Ping)
                .action('consume', forwardInts, (n) => connectOutputPin(n).controlFlow('end'))
                .final('end')
                .outputPin(Int)
                .flow(Int, 'result'),
            recorder.hooks,
          )
          .action('result', recorder.recordFiring)
          .inputPin(Int, (n) => n.flow('produce'))
          .action('produce', forwardInts, (n) => n.flow(Int, 'consume')),
      ),
    );
    expect(recorder.hookCounts).toBe('1/0');
    await run.sendValues(17);
    expect([recorder.getInts('result'), recorder.hookCounts]).toEqual([[[17]], '1/1']);
  });

  it('shares the invocation with interleaved arrivals', async () => {
    const run = await subscribeToGraph(
      activity('job', (a) =>
        a
          .inputPin(Int, (n) =>
            n
              .flow('crossed', { guard: (value) => value === 3 })
              .flow('box', { guard: (value) => value !== 3 }),
          )
          .structured(
            'box',
            (b) =>
              b
                .interleave()
                .inputPin(Int, (n) => n.flow('work'))
                .action('work', recorder.createBlockingBody(1))
                .action('crossed', recorder.recordFiring),
            recorder.hooks,
          ),
      ),
    );
    for (const value of [1, 2, 3]) await run.sendValues(value);
    await recorder.release(1);
    expect([recorder.getInts('work'), recorder.getInts('crossed'), recorder.hookCounts]).toEqual([
      [[1], [2]],
      [[3]],
      '1/1',
    ]);
  });

  it('accumulates below a weight, and joins other crossings', async () => {
    const run = await subscribeToGraph(
      activity('job', (a) =>
        a
          .initial((n) => n.controlFlow('box'))
          .inputPin(Int, (n) =>
            n
              .flow('consume', { guard: (value) => value === 1, weight: 2 })
              .flow('consume', { guard: (value) => value === 2 }),
          )
          .structured('box', (b) => b.acceptEvent('wait', Ping).action('consume', recorder.recordFiring)),
      ),
    );
    await run.sendValues(1);
    await run.sendValues(1);
    expect(recorder.firingOrder).toEqual([]);
    await run.sendValues(2);
    expect(recorder.getInts('consume')).toEqual([[1, 1, 2]]);
  });

  it('from a sibling keeps it open until the crossed work is done', async () => {
    await subscribeToGraph(
      activity('job', (a) =>
        a
          .initial((n) => n.controlFlow('to').controlFlow('from'))
          .structured(
            'to',
            (b) =>
              b
                .initial((n) => n.controlFlow('own'))
                .action('own', recorder.createWait('own'))
                .action('consume', recorder.createBlockingBody(19)),
            recorder.hooks,
          )
          .structured('from', (b) =>
            b
              .initial((n) => n.controlFlow('produce'))
              .action('produce', createEmitBody(19), (n) => n.flow(Int, 'consume')),
          ),
      ),
    );
    await recorder.release('own');
    expect([recorder.getInts('consume'), recorder.hookCounts]).toEqual([[[19]], '1/0']);
    await recorder.release(19);
    expect(recorder.hookCounts).toBe('1/1');
  });

  it('within one partition stays in that partition', async () => {
    await runToCompletion(
      activity('job', (a) =>
        a
          .inputPin(Int, (n) => n.flow('each'))
          .parallel('each', Int, (b) =>
            b
              .inputPin(Int, (n) => n.flow('consume').flow('box'))
              .structured('box', (inner) =>
                inner.inputPin(Int, (n) => n.flow('consume')).action('consume', recorder.recordFiring),
              ),
          ),
      ),
      [1, 2],
    );
    expect(recorder.getInts('consume')).toEqual([[1], [2]]);
  });
});

describe.for(['structured', 'parallel', 'iterative'] as const)('a crossing out of a %s node', (kind) => {
  /** The node `produce` has a crossing to `outside`. `extendBody` must add the node `then`. */
  const createCrossingGraph = (
    outside: Parameters<GraphRecorder['createRecordingBody']>[0],
    extendBody: (body: ContainerBuilder) => unknown,
  ) =>
    activity('job', (a) => {
      const build = (b: ContainerBuilder) => {
        b.inputPin(Int, (n) => n.flow('produce'));
        b.action('produce', forwardInts, (n) => n.flow(Int, 'outside').flow(Int, 'then'));
        extendBody(b);
      };
      a.inputPin(Int, (n) => n.flow('box')).action('outside', recorder.createRecordingBody(outside));
      if (kind === 'structured') a.structured('box', build, recorder.hooks);
      else a[kind]('box', Int, build, recorder.hooks);
    });

  it('starts immediately, and is not cancelled by a final in the source', async () => {
    const run = await subscribeToGraph(
      createCrossingGraph(recorder.createWait('outside'), (b) =>
        b.action('then', recorder.createWait('then'), (n) => n.controlFlow('end')).final('end'),
      ),
    );
    await run.sendValues(9);
    await run.completeSource();
    expect([recorder.getInts('outside'), recorder.hookCounts]).toEqual([[[9]], '1/0']);
    await recorder.release('then');
    expect([recorder.getAbortStates('outside'), recorder.hookCounts, run.state]).toEqual([
      [false],
      '1/1',
      'open',
    ]);
    await recorder.release('outside');
    expect(run.state).toBe('completed');
  });

  it("fails in the destination's scope, not under the source's handler", async () => {
    const error = new Error('outside');
    const failLater = () => recorder.createWait('outside')().then(createThrower(error));
    const run = await subscribeToGraph(
      createCrossingGraph(failLater, (b) =>
        b.action('then', recorder.recordFiring).catch(() => recorder.firingOrder.push('handled')),
      ),
    );
    await run.sendValues(9);
    await recorder.release('outside');
    expect([run.error, recorder.hookCounts]).toEqual([error, '1/1']);
    expect(recorder.firingOrder).not.toContain('handled');
  });

  it("completes before the source's failure is propagated", async () => {
    const error = new Error('inside');
    const run = await subscribeToGraph(
      createCrossingGraph(recorder.createWait('outside'), (b) =>
        b.action('then', recorder.createRecordingBody(createThrower(error))),
      ),
    );
    await run.sendValues(9);
    expect([recorder.countFirings('then'), recorder.getAbortStates('outside'), run.state]).toEqual([
      1,
      [false],
      'open',
    ]);
    await recorder.release('outside');
    expect([run.error, recorder.hookCounts]).toEqual([error, '1/0']);
  });

  it('is cancelled with the destination', async () => {
    const run = await subscribeToGraph(
      createCrossingGraph(recorder.createWait('outside'), (b) => b.action('then', recorder.recordFiring)),
    );
    await run.sendValues(9);
    run.unsubscribe();
    expect(recorder.getAbortStates('outside')).toEqual([true]);
  });
});

describe('a crossing of control from an initial node', () => {
  it('fails the instance after its source has finalized', async () => {
    const error = new Error('outside');
    const run = await subscribeToGraph(
      activity('job', (a) =>
        a
          .initial((n) => n.controlFlow('box'))
          .structured('box', (b) => b.initial((n) => n.controlFlow('outside')), recorder.hooks)
          .action(
            'outside',
            recorder.createRecordingBody(recorder.createWait('outside'), createThrower(error)),
          ),
      ),
    );
    await recorder.release('outside');
    expect([run.error, recorder.hookCounts]).toEqual([error, '1/1']);
  });
});

describe('crossings out of partitions', () => {
  const createProgressGraph = (options: object) =>
    activity('job', (a) =>
      a
        .inputPin(Int, (n) => n.flow('each'))
        .iterative('each', Int, (b) =>
          b
            .inputPin(Int, (n) => n.flow('work'))
            .action('work', recorder.createBlockingBody(), (n) =>
              connectOutputPin(n).flow(Int, 'progress', options),
            )
            .outputPin(Int)
            .flow(Int, outputPin(Int)),
        )
        .action('progress', recorder.createBlockingBody(1))
        .outputPin(Int),
    );

  it('occupy no slot, and neither delay nor change the aggregate', async () => {
    const run = await subscribeToGraph(createProgressGraph({}));
    await run.sendValues(1, 2, 3);
    expect([run.getOutputs(), recorder.getInts('progress')]).toEqual([[1, 2, 3], [[1]]]);
    await recorder.release(1);
    expect(recorder.getInts('progress')).toEqual([[1], [2], [3]]);
  });

  it("accumulate in the destination's marking", async () => {
    await runToCompletion(createProgressGraph({ weight: 2 }), [2, 3, 4], [5]);
    expect(recorder.getInts('progress')).toEqual([
      [2, 3],
      [4, 5],
    ]);
  });
});

describe('a crossing from a nested scope of a partition', () => {
  it("is delivered in the container's parent scope, with the partition's provenance", async () => {
    const graph = activity('job', (a) =>
      a
        .inputPin(Int, (n) => n.flow('each'))
        .iterative('each', Int, (b) =>
          b
            .inputPin(Int, (n) => n.flow('box'))
            .structured('box', (inner) =>
              inner.inputPin(Int, (n) => n.flow('outside').flow('end')).final('end'),
            ),
        )
        .action('outside', recorder.recordFiring),
    );
    await runToCompletion(graph, [5, 6], [7]);
    expect(recorder.getInts('outside')).toEqual([[5], [6], [7]]);
    expect(
      recorder.getContexts('outside').map(({ provenance }) => [provenance.arrival, provenance.partition]),
    ).toEqual([
      [0, 0],
      [0, 1],
      [1, 0],
    ]);
  });

  it('to an outer final ends the enclosing scope, and drops the queued chunks', async () => {
    const run = await subscribeToGraph(
      activity('job', (a) =>
        a
          .inputPin(Int, (n) => n.flow('each'))
          .iterative('each', Int, (b) =>
            b
              .inputPin(Int, (n) => n.flow('work'))
              .action('work', recorder.createBlockingBody(), (n) =>
                n.flow(Int, 'end', { guard: (value) => value === 2 }),
              ),
          )
          .final('end'),
      ),
    );
    await run.sendValues(1, 2, 3);
    expect([recorder.getInts('work'), run.state]).toEqual([[[1], [2]], 'completed']);
  });

  it('can target its own container, and joins the same interleaved invocation', async () => {
    const emitChildren = (c: ActionContext) =>
      c.outputRange(
        Int,
        c.tokens(Int).flatMap((value) => (value < 4 ? [value * 2, value * 2 + 1] : [])),
      );
    const graph = activity('crawl', (a) =>
      a
        .inputPin(Int, (n) => n.flow('queue'))
        .merge('queue', (n) => n.flow(Int, 'each'))
        .parallel(
          'each',
          Int,
          (b) =>
            b
              .interleave()
              .inputPin(Int, (n) => n.flow('visit'))
              .action('visit', recorder.createRecordingBody(emitChildren), (n) => n.flow(Int, 'queue')),
          { maxConcurrency: 1, ...recorder.hooks },
        ),
    );
    await runToCompletion(graph, [1]);
    expect([recorder.getInts('visit').flat(), recorder.hookCounts]).toEqual([[1, 2, 3, 4, 5, 6, 7], '1/1']);
  });
});
