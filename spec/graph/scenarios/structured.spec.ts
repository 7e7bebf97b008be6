import { activity } from 'rx-activity/graph';
import { beforeEach, describe, expect, it } from 'vitest';
import { createRange } from '../../support/index.ts';
import {
  runToCompletion,
  createEmitBody,
  Int,
  subscribeToGraph,
  Ping,
  GraphRecorder,
  connectOutputPin,
} from './graph-recorder.ts';

let recorder: GraphRecorder;
beforeEach(() => void (recorder = new GraphRecorder()));

describe('a structured node', () => {
  it('initializes, runs its body, finalizes and then routes', async () => {
    await runToCompletion(
      activity('job', (a) =>
        a
          .initial((n) => n.controlFlow('gen'))
          .action('gen', createEmitBody(...createRange(0, 9)), (n) => n.flow(Int, 'box'))
          .structured('box', (b) =>
            b
              .onInitialize(() => Promise.resolve().then(() => recorder.firingOrder.push('initialize')))
              .onFinalize(async () => recorder.firingOrder.push('finalize'))
              .inputPin(Int)
              .initial((n) => n.controlFlow('inside'))
              .action('inside', recorder.recordFiring)
              .controlFlow('last'),
          )
          .action('last', recorder.recordFiring),
      ),
    );
    expect(recorder.firingOrder).toEqual(['initialize', 'inside', 'finalize', 'last']);
  });

  it('that is interleaved initializes and starts once for all arrivals, and sends one control token', async () => {
    const run = await subscribeToGraph(
      activity('job', (a) =>
        a
          .inputPin(Int, (n) => n.flow('box'))
          .structured(
            'box',
            (b) =>
              b
                .interleave()
                .initial((n) => n.controlFlow('first'))
                .action('first', recorder.recordFiring)
                .inputPin(Int, (n) => n.flow('work'))
                .action('work', recorder.createBlockingBody(1), (n) => connectOutputPin(n).reentrant())
                .outputPin(Int)
                .flow(Int, 'sink')
                .controlFlow('next'),
            recorder.hooks,
          )
          .action('sink', recorder.recordFiring)
          .action('next', recorder.recordFiring),
      ),
    );
    await run.sendValues(1);
    await run.sendValues(2);
    expect([recorder.getInts('work'), recorder.countFirings('first'), recorder.hookCounts]).toEqual([
      [[1], [2]],
      1,
      '1/0',
    ]);
    await recorder.release(1);
    expect([
      recorder.getInts('sink').map((values) => values.toSorted()),
      recorder.countFirings('next'),
      recorder.hookCounts,
    ]).toEqual([[[1, 2]], 1, '1/1']);
  });

  it('that waits for an event keeps its invocation, and its output, across arrivals', async () => {
    const run = await subscribeToGraph(
      activity('job', (a) =>
        a
          .inputPin(Int, (n) => n.flow('box'))
          .structured(
            'box',
            (b) =>
              b
                .interleave()
                .initial((n) => n.controlFlow('first'))
                .action('first', recorder.recordFiring)
                .acceptEvent('wait', Ping)
                .inputPin(Int, (n) => n.flow('work'))
                .action('work', recorder.createBlockingBody(), (n) =>
                  connectOutputPin(n).controlFlow('end', { guard: () => recorder.countFirings('work') > 1 }),
                )
                .final('end')
                .outputPin(Int)
                .flow(Int, 'sink'),
            recorder.hooks,
          )
          .action('sink', recorder.recordFiring),
      ),
    );
    await run.sendValues(1);
    expect([recorder.getInts('sink'), recorder.hookCounts]).toEqual([[], '1/0']);
    await run.sendValues(2);
    expect([recorder.getInts('sink'), recorder.countFirings('first'), recorder.hookCounts]).toEqual([
      [[1, 2]],
      1,
      '1/1',
    ]);
  });

  const createPairGraph = (options: object) =>
    activity('job', (a) =>
      a
        .inputPin(Int, (n) => n.flow('box'))
        .structured(
          'box',
          (b) =>
            b
              .initial((n) => n.controlFlow('busy'))
              .action('busy', recorder.createWait('busy'))
              .inputPin(Int, (n) => n.flow('pair', { weight: 2 }))
              .action('pair', recorder.recordFiring),
          options,
        ),
    );

  it.for([
    [{ interleave: true }, [[1, 2]]],
    [{ reentrant: true }, []],
    [{}, []],
  ] as const)('with %j joins the tokens of two arrivals as %j', async ([options, pairs]) => {
    const run = await subscribeToGraph(createPairGraph(options));
    await run.sendValues(1);
    await run.sendValues(2);
    await recorder.release('busy');
    await run.completeSource();
    expect([recorder.getInts('pair'), run.state]).toEqual([pairs, 'completed']);
  });

  it('that is interleaved and idle keeps its invocation inside a non-interleaved node', async () => {
    const run = await subscribeToGraph(
      activity('job', (a) =>
        a
          .initial((n) => n.controlFlow('outer'))
          .inputPin(Int, (n) => n.flow('inner'))
          .structured('outer', (outer) =>
            outer
              .structured(
                'inner',
                (b) =>
                  b
                    .interleave()
                    .initial((n) => n.controlFlow('first'))
                    .action('first', recorder.recordFiring)
                    .acceptEvent('wait', Ping)
                    .inputPin(Int, (n) => n.flow('work'))
                    .action('work', recorder.recordFiring),
                recorder.hooks,
              )
              .acceptEvent('keep open', Ping),
          ),
      ),
    );
    await run.sendValues(1);
    await run.sendValues(2);
    expect([recorder.getInts('work'), recorder.countFirings('first'), recorder.hookCounts]).toEqual([
      [[1], [2]],
      1,
      '1/0',
    ]);
  });
});
