import { InputError, parallel, pull, start } from 'rx-activity';
import { activity, only, outputPin, token } from 'rx-activity/graph';
import { map, of } from 'rxjs';
import { beforeEach, describe, expect, it } from 'vitest';
import { collectValues, recordNotifications, createCounter, flushTasks } from '../../support/index.ts';
import {
  createTokens,
  runToCompletion,
  Int,
  subscribeToGraph,
  Ping,
  GraphRecorder,
  Text,
  connectOutputPin,
} from './graph-recorder.ts';

let recorder: GraphRecorder;
beforeEach(() => void (recorder = new GraphRecorder()));

const createTwoPinGraph = () =>
  activity('job', (a) =>
    a
      .inputPin(Int, (n) => n.flow('ints'))
      .inputPin(Text, (n) => n.flow('texts'))
      .action('ints', recorder.createBlockingBody(0), connectOutputPin)
      .action(
        'texts',
        recorder.createRecordingBody((c) => c.forward(Text)),
        (n) => n.flow(Text, outputPin(Text)),
      )
      .outputPin(Int)
      .outputPin(Text),
  );

describe('root pins', () => {
  it('route each type of a batch, and do not fire for absent types', async () => {
    const run = await subscribeToGraph(createTwoPinGraph());
    await run.sendValues(42);
    expect(recorder.firingOrder).toEqual(['ints']);
    await run.sendValues(43, 'hello');
    expect(run.values).toHaveLength(3);
    expect(await collectValues(of(...run.values).pipe(only(Int)))).toEqual([42, 43]);
    expect(await collectValues(of(...run.values).pipe(only(Text)))).toEqual(['hello']);
  });

  it('reject a whole batch that has a token of an unknown type, and accept the next batch', async () => {
    const mixed = [...createTokens(1), token<number>('Float').of(1.5)];
    const flow = start(createTwoPinGraph());
    await expect(flow.send(mixed)).rejects.toThrow(InputError);
    expect(recorder.firingOrder).toEqual([]);
    expect(await flow.send(createTokens(2))).toEqual([Int.of(2)]);
    await expect(flow.send(mixed)).rejects.toThrow(/"Float"/);
    expect(recorder.getInts('ints')).toEqual([[2]]);
    flow.stop();
  });

  it('are required for any input', async () => {
    const run = await subscribeToGraph(
      activity('job', (a) => a.acceptEvent('wait', Ping, recorder.recordFiring)),
    );
    await run.sendValues(1);
    expect([run.error, recorder.firingOrder]).toEqual([expect.any(InputError), []]);
  });

  it('forward tokens directly from input to output', async () => {
    const graph = activity('job', (a) => a.inputPin(Int, (n) => n.flow(outputPin(Int))).outputPin(Int));
    expect(await runToCompletion(graph, [42])).toEqual([42]);
  });

  it('emit the type that a flow transforms to', async () => {
    const transform = { to: Text, map: (value: number) => `${value}` };
    const run = await subscribeToGraph(
      activity('job', (a) => a.inputPin(Int, (n) => n.flow(outputPin(Text), { transform })).outputPin(Text)),
    );
    await run.sendValues(42);
    expect(run.values).toEqual([Text.of('42')]);
  });
});

describe('a graph used as a node', () => {
  it('can be the body of another node, with one instance per partition', async () => {
    const pairs = activity(
      'pairs',
      (a) => a.inputPin(Int, (n) => n.flow(outputPin(Int), { weight: 2 })).outputPin(Int),
      recorder.hooks,
    );
    const errors: unknown[] = [];
    const node = parallel(pairs, { chunkSize: 2, errorLog: (error) => errors.push(error) });
    const outputs = await collectValues(of([1, 2, 3].map(Int.of)).pipe(node));
    expect(errors).toMatchObject([{ code: 'STRANDED_TOKENS', tokens: [Int.of(3)] }]);
    expect([outputs, recorder.hookCounts]).toEqual([[[Int.of(1), Int.of(2)]], '2/2']);
  });

  it('can pipe its output to another graph', async () => {
    expect(
      await collectValues(of(createTokens(1, 2)).pipe(createTwoPinGraph(), createTwoPinGraph(), only(Int))),
    ).toEqual([1, 2]);
  });

  it('applies backpressure to pull while its first action is running', async () => {
    const source = createCounter(10_000);
    const run = recordNotifications(
      pull(source).pipe(
        map((value) => Int.of(value - 1)),
        createTwoPinGraph(),
      ),
    );
    await flushTasks();
    expect(source.reads).toBeLessThan(5);
    run.unsubscribe();
    expect(source.closes).toBe(1);
  });
});
