import { activity, outputPin, token, type ActionContext } from 'rx-activity/graph';
import { beforeEach, describe, expect, it } from 'vitest';
import { createRange } from '../../support/index.ts';
import {
  collectStranded,
  runToCompletion,
  createEmitBody,
  forwardInts,
  Int,
  isEven,
  subscribeToGraph,
  GraphRecorder,
  Text,
  connectOutputPin,
  createTracer,
} from './graph-recorder.ts';

let recorder: GraphRecorder;
beforeEach(() => void (recorder = new GraphRecorder()));

/** Creates a graph that sends `values` through one flow to `last`. */
const createFlowGraph = (values: number[], options: object) =>
  activity('job', (a) =>
    a
      .initial((n) => n.controlFlow('gen'))
      .action('gen', createEmitBody(...values), (n) => n.flow(Int, 'last', options))
      .action('last', recorder.recordFiring),
  );

describe('a flow', () => {
  it('carries only the tokens that its guard accepts', async () => {
    await runToCompletion(createFlowGraph(createRange(0, 99), { guard: isEven }));
    expect(recorder.getInts('last')).toEqual([createRange(0, 99).filter(isEven)]);
  });

  it('does not fire its target when the guard accepts none', async () => {
    await runToCompletion(createFlowGraph([1, 3], { guard: isEven }));
    expect(recorder.firingOrder).toEqual([]);
  });

  it('transforms each token into one of another type', async () => {
    await runToCompletion(
      createFlowGraph(createRange(0, 99), { transform: { to: Text, map: (value: number) => `${value}` } }),
    );
    expect([recorder.getInts('last'), recorder.getTexts('last')]).toEqual([
      [[]],
      [createRange(0, 99).map(String)],
    ]);
  });

  it('applies guard and transform to one token at a time, even when both are async', async () => {
    const calls: string[] = [];
    const guard = async (value: number) => {
      calls.push(`guard ${value}`);
      if (value === 2) await recorder.createWait('guard')();
      return isEven(value);
    };
    const map = async (value: number) => (calls.push(`map ${value}`), `#${value}`);
    await subscribeToGraph(createFlowGraph([2, 3, 4], { guard, transform: { to: Text, map } }));
    expect(calls).toEqual(['guard 2']);
    await recorder.release('guard');
    expect(calls).toEqual(['guard 2', 'map 2', 'guard 3', 'guard 4', 'map 4']);
    expect(recorder.getTexts('last')).toEqual([['#2', '#4']]);
  });

  it('carries values that are falsy, undefined or arrays as one token each', async () => {
    const Any = token<unknown>('Any');
    const values = [0, '', false, null, undefined, [], [1, 2]];
    const graph = activity('job', (a) =>
      a
        .initial((n) => n.controlFlow('gen'))
        .action(
          'gen',
          (c) => values.forEach((value) => c.output(Any, value)),
          (n) => n.flow(Any, 'each'),
        )
        .parallel('each', Any, (b) =>
          b
            .inputPin(Any, (n) => n.flow(outputPin(Any)))
            .outputPin(Any)
            .flow(Any, outputPin(Any)),
        )
        .outputPin(Any),
    );
    expect(await runToCompletion(graph)).toEqual(values);
  });

  it('receives its tokens only after the body has returned', async () => {
    await subscribeToGraph(
      activity('job', (a) =>
        a
          .initial((n) => n.controlFlow('gen'))
          .action(
            'gen',
            recorder.createRecordingBody(createEmitBody(1), recorder.createWait('gen'), createEmitBody(2)),
            (n) => n.flow(Int, 'last'),
          )
          .action('last', recorder.recordFiring),
      ),
    );
    expect(recorder.firingOrder).toEqual(['gen']);
    await recorder.release('gen');
    expect(recorder.getInts('last')).toEqual([[1, 2]]);
  });
});

describe('a weight', () => {
  const createWeightGraph = (weight: number) =>
    activity('job', (a) =>
      a.inputPin(Int, (n) => n.flow('last', { weight })).action('last', recorder.recordFiring),
    );

  it('that is not reached neither fires the target nor keeps the instance open', async () => {
    expect(await collectStranded(createFlowGraph(createRange(0, 4), { weight: 10 }))).toEqual(
      createRange(0, 4),
    );
    expect(recorder.firingOrder).toEqual([]);
  });

  it('is a minimum: tokens accumulate, and the target consumes them all', async () => {
    expect(await collectStranded(createWeightGraph(3), [1], [2], [3, 4], [5], [6, 7], [8])).toEqual([8]);
    expect(recorder.getInts('last')).toEqual([
      [1, 2, 3, 4],
      [5, 6, 7],
    ]);
  });

  it('of 0 makes the data optional, but still waits for the source', async () => {
    await subscribeToGraph(
      activity('job', (a) =>
        a
          .initial((n) => n.controlFlow('silent').controlFlow('last'))
          .action('silent', recorder.createWait('silent'), (n) => n.flow(Int, 'last', { weight: 0 }))
          .action('last', recorder.recordFiring),
      ),
    );
    expect(recorder.firingOrder).toEqual([]);
    await recorder.release('silent');
    expect(recorder.getInts('last')).toEqual([[]]);
  });

  it('does not combine the tokens of different partitions', async () => {
    const graph = activity('job', (a) =>
      a
        .inputPin(Int, (n) => n.flow('each'))
        .iterative(
          'each',
          Int,
          (b) => b.inputPin(Int, (n) => n.flow('pair', { weight: 2 })).action('pair', recorder.recordFiring),
          { chunkSize: 2 },
        ),
    );
    await runToCompletion(graph, [1, 2, 3], [4]);
    expect(recorder.getInts('pair')).toEqual([[1, 2]]);
  });
});

describe('an action', () => {
  it('does not fire while one of its flows is empty, and the monitor reports that flow', async () => {
    const { monitor, getEvents } = createTracer();
    await runToCompletion(
      activity(
        'job',
        (a) =>
          a
            .initial((n) => n.controlFlow('a').controlFlow('b'))
            .action('a', recorder.recordFiring, (n) => n.flow(Int, 'c'))
            .action('b', recorder.recordFiring, (n) => n.controlFlow('c'))
            .action('c', recorder.recordFiring),
        { monitor },
      ),
    );
    expect(recorder.firingOrder).toEqual(['a', 'b']);
    expect(getEvents('offered').findLast(({ node }) => node === 'c')).toMatchObject({
      fires: false,
      flows: [
        { from: 'a', ready: false },
        { from: 'b', ready: true },
      ],
    });
  });

  it('reads each input type, and emits control even with no output', async () => {
    await runToCompletion(
      activity('job', (a) =>
        a
          .initial((n) => n.controlFlow('box'))
          .structured('box', (b) =>
            b
              .initial((n) => n.controlFlow('gen'))
              .action('gen', createEmitBody(7, 'bar'), (n) => n.flow(Int, 'both').flow(Text, 'both'))
              .action('both', recorder.recordFiring, (n) => n.controlFlow('last').flow(Text, 'starved'))
              .action('last', recorder.recordFiring)
              .action('starved', recorder.recordFiring),
          ),
      ),
    );
    expect([recorder.getInts('both'), recorder.getTexts('both')]).toEqual([[[7]], [['bar']]]);
    expect(recorder.firingOrder).toEqual(['both', 'last']);
  });

  it('reads the values that an earlier action set, in its own instance only', async () => {
    const add = (c: ActionContext) =>
      c.values.set('x', ((c.values.get('x') as number | undefined) ?? 0) + 42);
    const read = (c: ActionContext) => c.output(Int, c.values.get('x') as number);
    const graph = activity('job', (a) =>
      a
        .initial((n) => n.controlFlow('write'))
        .action('write', add, (n) => n.controlFlow('read'))
        .action('read', read, connectOutputPin)
        .outputPin(Int),
    );
    expect([await runToCompletion(graph), await runToCompletion(graph)]).toEqual([[42], [42]]);
  });

  const createBlockingGraph = (options: object) =>
    activity('job', (a) =>
      a
        .inputPin(Int, (n) => n.flow('work'))
        .action('work', recorder.createBlockingBody(1), connectOutputPin, options)
        .outputPin(Int),
    );

  it.for([
    [{}, [1, 2]],
    [{ reentrant: true, maxConcurrency: 1 }, [1, 2]],
    [{ reentrant: true, maxConcurrency: 2 }, [2, 1]],
    [{ reentrant: true }, [2, 1]],
  ] as const)(
    'with %j completes a blocked and a later firing in the order %j',
    async ([options, outputs]) => {
      const run = await subscribeToGraph(createBlockingGraph(options));
      await run.sendValues(1);
      await run.sendValues(2);
      expect(recorder.countFirings('work')).toBe(outputs[0]);
      await recorder.release(1);
      expect(recorder.getInts('work')).toEqual([[1], [2]]);
      expect(run.getOutputs()).toEqual(outputs);
    },
  );

  it('keeps its queued firings separate and in order', async () => {
    const run = await subscribeToGraph(createBlockingGraph({}));
    for (const batch of [[1], [2, 3], [4]]) await run.sendValues(...batch);
    await recorder.release(1);
    expect(recorder.getInts('work')).toEqual([[1], [2, 3], [4]]);
  });

  it('can fire itself without a deadlock', async () => {
    const emitNext = (c: ActionContext) => c.tokens(Int)[0]! < 3 && c.output(Int, c.tokens(Int)[0]! + 1);
    await runToCompletion(
      activity('job', (a) =>
        a
          .inputPin(Int, (n) => n.flow('count'))
          .action('count', recorder.createRecordingBody(emitNext), (n) => n.waitForAny().flow(Int, 'count')),
      ),
      [1],
    );
    expect(recorder.getInts('count')).toEqual([[1], [2], [3]]);
  });

  it('consumes all tokens that have accumulated on its flows', async () => {
    const graph = activity('job', (a) =>
      a
        .inputPin(Int, (n) => n.flow('last'))
        .inputPin(Text, (n) => n.flow('last'))
        .action('last', recorder.recordFiring),
    );
    await runToCompletion(graph, [1], [2], ['a'], ['b'], [3]);
    expect(recorder.getInts('last')).toEqual([[1, 2], [3]]);
    expect(recorder.getTexts('last')).toEqual([['a'], ['b']]);
  });

  it("cannot change a sibling's tokens by mutating its own array", async () => {
    await runToCompletion(
      activity('job', (a) =>
        a
          .inputPin(Int, (n) => n.flow('vandal').flow('last'))
          .action(
            'vandal',
            (c) => c.tokens(Int).fill(0),
            (n) => n.controlFlow('last'),
          )
          .action('last', recorder.recordFiring),
      ),
      [1, 2],
    );
    expect(recorder.getInts('last')).toEqual([[1, 2]]);
  });
});

describe('tokens that split and rejoin', () => {
  const copy = (c: ActionContext) => c.outputRange(Int, c.tokens(Int));

  it.for([
    ['count once when forwarded', forwardInts, 10],
    ['count twice when emitted as new tokens', copy, 20],
  ] as const)('%s', async ([, body, count]) => {
    await runToCompletion(
      activity('job', (a) =>
        a
          .inputPin(Int, (n) => n.flow('left').flow('right'))
          .action('left', body, (n) => n.flow(Int, 'last'))
          .action('right', forwardInts, (n) => n.flow(Int, 'last'))
          .action('last', recorder.recordFiring),
      ),
      Array<number>(10).fill(1),
    );
    expect(recorder.getInts('last')).toEqual([Array(count).fill(1)]);
  });

  it('count twice when one path transforms them', async () => {
    const identity = { transform: { to: Int, map: (value: number) => value } };
    await runToCompletion(
      activity('job', (a) =>
        a.inputPin(Int, (n) => n.flow('last').flow('last', identity)).action('last', recorder.recordFiring),
      ),
      [1],
    );
    expect(recorder.getInts('last')).toEqual([[1, 1]]);
  });

  it('count once when one path passes through a container', async () => {
    await runToCompletion(
      activity('job', (a) =>
        a
          .inputPin(Int, (n) => n.flow('each').flow('last'))
          .parallel('each', Int, (b) =>
            b
              .inputPin(Int, (n) => n.flow(outputPin(Int)))
              .outputPin(Int)
              .flow(Int, 'last'),
          )
          .action('last', recorder.recordFiring),
      ),
      [1, 2],
    );
    expect(recorder.getInts('last')).toEqual([[1, 2]]);
  });
});
