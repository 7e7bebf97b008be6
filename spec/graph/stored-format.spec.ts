// Every later release must open format-1.json: a checkpoint of this graph that contains every kind of record.
import { activity, outputPin, type ActionContext } from 'rx-activity/graph';
import { expect, it } from 'vitest';
import { ON_EMIT, RecordingStore } from '../checkpoint/recording-store.ts';
import { useVirtualClock } from '../support/index.ts';
import stored from './format-1.json' with { type: 'json' };
import {
  Int,
  subscribeToGraph,
  Ping,
  GraphRecorder,
  Text,
  connectOutputPin,
} from './scenarios/graph-recorder.ts';

function createGraph(store: RecordingStore, recorder: GraphRecorder) {
  const work = recorder.createRecordingBody((c: ActionContext) => c.forward(Int));
  return activity(
    'format 1',
    (a) =>
      a
        .inputPin(Int, (n) =>
          n.flow('each').flow('box').flow('background').flow('pair').flow('timer').flow('parked'),
        )
        .inputPin(Text, (n) => n.flow('pair').flow('later'))
        .parallel('each', Int, (b) =>
          b
            .inputPin(Int, (n) => n.flow('partition').flow('crossed'))
            .action('partition', work, connectOutputPin)
            .outputPin(Int)
            .flow(Int, outputPin(Int)),
        )
        .merge('crossed', (n) => n.flow(Int, 'guarded', { guard: () => true }))
        .action('guarded', recorder.recordFiring)
        .structured('box', (b) =>
          b
            .inputPin(Int, (n) => n.flow(outputPin(Int)).flow('approval'))
            .acceptEvent('approval', Ping, recorder.recordFiring)
            .outputPin(Int)
            .flow(Int, outputPin(Int)),
        )
        .fork('background', Int, (b) => b.inputPin(Int, (n) => n.flow('branch')).action('branch', work))
        .action('pair', recorder.recordFiring)
        .timeEvent('timer', 1000, recorder.recordFiring)
        .structured('later', (b) => b.inputPin(Text).action('parked', recorder.recordFiring))
        .outputPin(Int)
        .onInitialize(({ values }) => values.set('since', new Date(0))),
    { checkpoint: store.createCheckpoint('live', ON_EMIT) },
  );
}

it('resumes from a checkpoint of format 1', async () => {
  const clock = useVirtualClock();
  const store = new RecordingStore();
  const recorder = new GraphRecorder();
  await store.overwriteRecords(stored);
  const run = await subscribeToGraph(createGraph(store, recorder));
  expect(run.error).toBeUndefined();
  expect([run.getOutputs(), recorder.getInts('partition'), recorder.getInts('branch')]).toEqual([
    [1, 2],
    [[2]],
    [[2]],
  ]);
  expect(recorder.getInts('guarded')).toEqual([[1], [2]]);

  await run.sendValues('text');
  await run.send(Ping.of());
  await clock.advance(1000);
  for (const name of ['pair', 'parked', 'approval', 'timer'])
    expect(recorder.getInts(name)).toEqual([[1, 2]]);
  expect(recorder.getContexts('timer')[0]!.values.get('since')).toEqual(new Date(0));
  expect(run.getOutputs()).toEqual([1, 2, 1, 2]);
  await run.completeSource();
  expect([run.state, store.records]).toEqual(['completed', {}]);
});
