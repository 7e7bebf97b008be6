import { activity, type ActionContext } from 'rx-activity/graph';
import { beforeEach, describe, expect, it } from 'vitest';
import { createRange } from '../../support/index.ts';
import {
  collectStranded,
  runToCompletion,
  createEmitBody,
  Int,
  isEven,
  GraphRecorder,
  Text,
  createTracer,
} from './graph-recorder.ts';

let recorder: GraphRecorder;
beforeEach(() => void (recorder = new GraphRecorder()));

describe('a decision', () => {
  it('routes each token to one flow', async () => {
    await runToCompletion(
      activity('job', (a) =>
        a
          .initial((n) => n.controlFlow('gen'))
          .action('gen', createEmitBody(...createRange(0, 9)), (n) => n.flow(Int, 'parity'))
          .decision('parity', Int, (n) => n.flow('even', { guard: isEven }).elseFlow('odd'))
          .action('even', recorder.recordFiring)
          .action('odd', recorder.recordFiring),
      ),
    );
    expect([recorder.getInts('even'), recorder.getInts('odd')]).toEqual([
      [[0, 2, 4, 6, 8]],
      [[1, 3, 5, 7, 9]],
    ]);
  });

  it('evaluates guards in order until one passes, regardless of the position of the else flow', async () => {
    const guardCalls: number[] = [];
    const isLarge = (value: number) => (guardCalls.push(value), value > 2);
    await runToCompletion(
      activity('job', (a) =>
        a
          .inputPin(Int, (n) => n.flow('sort'))
          .decision('sort', Int, (n) =>
            n
              .elseFlow('rest')
              .flow('even', { guard: async (value) => isEven(value) })
              .flow('large', { guard: isLarge }),
          )
          .action('even', recorder.recordFiring)
          .action('large', recorder.recordFiring)
          .action('rest', recorder.recordFiring),
      ),
      [1, 2, 3, 4],
    );
    expect(['even', 'large', 'rest'].map((name) => recorder.getInts(name))).toEqual([[[2, 4]], [[3]], [[1]]]);
    expect(guardCalls).toEqual([1, 3]);
  });

  it('with no else flow discards a token that no guard accepts', async () => {
    await runToCompletion(
      activity('job', (a) =>
        a
          .inputPin(Int, (n) => n.flow('parity'))
          .decision('parity', Int, (n) => n.flow('even', { guard: isEven }))
          .action('even', recorder.recordFiring),
      ),
      [1],
      [2],
    );
    expect(recorder.getInts('even')).toEqual([[2]]);
  });

  it.for([
    [true, 'yes'],
    [false, 'no'],
  ])('on control routes by an entry of ctx.values: %s', async ([value, expectedTarget]) => {
    const setUp = (c: ActionContext) => c.values.set('v', value);
    await runToCompletion(
      activity('job', (a) =>
        a
          .initial((n) => n.controlFlow('set up'))
          .action('set up', setUp, (n) => n.controlFlow('ask'))
          .decision('ask', (n) =>
            n.controlFlow('yes', { guard: (c) => c.values.get('v') === true }).elseFlow('no'),
          )
          .action('yes', recorder.recordFiring)
          .action('no', recorder.recordFiring),
      ),
    );
    expect(recorder.firingOrder).toEqual([expectedTarget]);
  });

  it('forms a loop with a merge', async () => {
    await runToCompletion(
      activity('job', (a) =>
        a
          .initial((n) => n.controlFlow('again'))
          .merge('again', (n) => n.controlFlow('work'))
          .action('work', recorder.recordFiring, (n) => n.controlFlow('enough?'))
          .decision('enough?', (n) =>
            n.controlFlow('last', { guard: () => recorder.countFirings('work') === 3 }).elseFlow('again'),
          )
          .action('last', recorder.recordFiring),
      ),
    );
    expect(recorder.firingOrder).toEqual(['work', 'work', 'work', 'last']);
  });
});

describe('a split', () => {
  it('routes every token to each of its flows', async () => {
    await runToCompletion(
      activity('job', (a) =>
        a
          .initial((n) => n.controlFlow('gen'))
          .action('gen', createEmitBody(...createRange(0, 9)), (n) => n.flow(Int, 'copy'))
          .split('copy', (n) => n.flow(Int, 'a').flow(Int, 'b'))
          .action('a', recorder.recordFiring)
          .action('b', recorder.recordFiring),
      ),
    );
    expect([recorder.getInts('a'), recorder.getInts('b')]).toEqual([
      [createRange(0, 9)],
      [createRange(0, 9)],
    ]);
  });

  it('followed by a join does not duplicate tokens', async () => {
    await runToCompletion(
      activity('job', (a) =>
        a
          .inputPin(Int, (n) => n.flow('copy'))
          .split('copy', (n) => n.flow(Int, 'meet').flow(Int, 'meet'))
          .join('meet', (n) => n.flow(Int, 'last'))
          .action('last', recorder.recordFiring),
      ),
      createRange(0, 9),
    );
    expect(recorder.getInts('last')).toEqual([createRange(0, 9)]);
  });
});

describe('two sources of ten tokens', () => {
  it.for([
    ['join', [[...createRange(0, 9), ...createRange(0, 9)]]],
    ['merge', [createRange(0, 9), createRange(0, 9)]],
  ] as const)('are combined by a %s', async ([kind, firings]) => {
    await runToCompletion(
      activity('job', (a) => {
        a.initial((n) => n.controlFlow('one').controlFlow('two'));
        for (const name of ['one', 'two'])
          a.action(name, createEmitBody(...createRange(0, 9)), (n) => n.flow(Int, 'meet'));
        a[kind]('meet', (n) => n.flow(Int, 'last')).action('last', recorder.recordFiring);
      }),
    );
    expect(recorder.getInts('last')).toEqual(firings);
  });
});

describe('a join', () => {
  it('traces unmatched tokens as stranded, and does not keep the instance open', async () => {
    const { monitor, getEvents } = createTracer();
    const stranded = await collectStranded(
      activity(
        'job',
        (a) =>
          a
            .inputPin(Int, (n) => n.flow('meet'))
            .inputPin(Text, (n) => n.flow('meet'))
            .join('meet', (n) => n.flow(Int, 'last').flow(Text, 'last'))
            .action('last', recorder.recordFiring),
        { monitor },
      ),
      [1],
      ['a'],
      [2],
    );
    expect([recorder.getInts('last'), recorder.getTexts('last')]).toEqual([[[1]], [['a']]]);
    expect(stranded).toEqual([2]);
    expect(getEvents('stranded')).toMatchObject([{ node: 'meet', tokens: [{ type: 'Int', value: 2 }] }]);
  });
});

describe('a data store', () => {
  it('offers all its retained tokens at each firing of its target', async () => {
    await runToCompletion(
      activity('job', (a) =>
        a
          .inputPin(Int, (n) => n.flow('store'))
          .inputPin(Text, (n) => n.flow('read'))
          .dataStore('store', (n) => n.flow(Int, 'read'))
          .action('read', recorder.recordFiring),
      ),
      [1],
      [2],
      ['a'],
      ['b'],
      [3],
      ['c'],
    );
    expect(recorder.getInts('read')).toEqual([
      [1, 2],
      [1, 2],
      [1, 2, 3],
    ]);
  });

  it('fires a target that has no other flow once for each delivery', async () => {
    await runToCompletion(
      activity('job', (a) =>
        a
          .inputPin(Int, (n) => n.flow('store'))
          .dataStore('store', (n) => n.flow(Int, 'read'))
          .action('read', recorder.recordFiring),
      ),
      [1],
      [2],
    );
    expect(recorder.getInts('read')).toEqual([[1], [1, 2]]);
  });

  it('starts empty in each partition', async () => {
    await runToCompletion(
      activity('job', (a) =>
        a
          .inputPin(Int, (n) => n.flow('each'))
          .iterative('each', Int, (b) =>
            b
              .inputPin(Int, (n) => n.flow('store'))
              .dataStore('store', (n) => n.flow(Int, 'read'))
              .action('read', recorder.recordFiring),
          ),
      ),
      [1, 2],
    );
    expect(recorder.getInts('read')).toEqual([[1], [2]]);
  });
});
