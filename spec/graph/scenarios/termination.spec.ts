import { activity, outputPin } from 'rx-activity/graph';
import { beforeEach, describe, expect, it } from 'vitest';
import {
  runToCompletion,
  createEmitBody,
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

describe('an instance ends at a root final', () => {
  it('directly from its initial node', async () => {
    const run = await subscribeToGraph(
      activity('job', (a) => a.initial((n) => n.controlFlow('end')).final('end'), recorder.hooks),
    );
    expect([run.state, recorder.hookCounts]).toEqual(['completed', '1/1']);
  });

  it('after an action, while its source is still open', async () => {
    const run = await subscribeToGraph(
      activity(
        'job',
        (a) =>
          a
            .initial((n) => n.controlFlow('main'))
            .action('main', recorder.recordFiring, (n) => n.controlFlow('end'))
            .final('end'),
        recorder.hooks,
      ),
    );
    expect([recorder.firingOrder, run.state, recorder.hookCounts]).toEqual([['main'], 'completed', '1/1']);
  });

  it.for(['before', 'after'])(
    'with the output whose flow is declared %s the flow to the final',
    async (position) => {
      const run = await subscribeToGraph(
        activity('job', (a) =>
          a
            .initial((n) => n.controlFlow('main'))
            .action('main', createEmitBody(42), (n) =>
              position === 'before'
                ? connectOutputPin(n).controlFlow('end')
                : connectOutputPin(n.controlFlow('end')),
            )
            .outputPin(Int)
            .final('end'),
        ),
      );
      expect([run.getOutputs(), run.state]).toEqual([[42], 'completed']);
    },
  );
});

describe('an instance stays open', () => {
  it('while an action waits for both an event and the initial node', async () => {
    const run = await subscribeToGraph(
      activity('job', (a) =>
        a
          .initial((n) => n.controlFlow('main'))
          .acceptEvent('wait', Ping, undefined, (n) => n.controlFlow('main'))
          .action('main', recorder.recordFiring, (n) => n.controlFlow('end'))
          .final('end'),
      ),
    );
    expect([recorder.firingOrder, run.state]).toEqual([[], 'open']);
    await run.send(Ping.of());
    expect([recorder.firingOrder, run.state]).toEqual([['main'], 'completed']);
  });

  it('for input, until its source completes', async () => {
    const run = await subscribeToGraph(
      activity(
        'job',
        (a) => a.inputPin(Int, (n) => n.flow('a')).action('a', recorder.recordFiring),
        recorder.hooks,
      ),
    );
    expect([run.state, recorder.hookCounts]).toEqual(['open', '1/0']);
    await run.sendValues(1);
    expect([run.state, recorder.hookCounts]).toEqual(['open', '1/0']);
    await run.completeSource();
    expect([run.state, recorder.hookCounts]).toEqual(['completed', '1/1']);
  });

  it('for an event, after its other work is done', async () => {
    const run = await subscribeToGraph(
      activity(
        'job',
        (a) =>
          a
            .initial((n) => n.controlFlow('a'))
            .action('a', recorder.recordFiring)
            .acceptEvent('wait', Ping),
        recorder.hooks,
      ),
    );
    expect([recorder.firingOrder, run.state, recorder.hookCounts]).toEqual([['a'], 'open', '1/0']);
  });

  it('for an event in a container, until its source completes', async () => {
    const run = await subscribeToGraph(
      activity('job', (a) =>
        a
          .initial((n) => n.controlFlow('box'))
          .structured('box', (b) => b.acceptEvent('wait', Ping), recorder.hooks),
      ),
    );
    expect([run.state, recorder.hookCounts]).toEqual(['open', '1/0']);
    await run.completeSource();
    expect(run.state).toBe('completed');
  });
});

describe('unsubscribing', () => {
  it('aborts running actions, and starts no successor of an action that ignores its signal', async () => {
    const run = await subscribeToGraph(
      activity('job', (a) =>
        a
          .initial((n) => n.controlFlow('slow'))
          .action('slow', recorder.createRecordingBody(recorder.createWait('slow')), (n) =>
            n.controlFlow('next'),
          )
          .action('next', recorder.recordFiring, (n) => n.controlFlow('end'))
          .final('end'),
      ),
    );
    run.unsubscribe();
    expect(recorder.getAbortStates('slow')).toEqual([true]);
    await recorder.release('slow');
    expect(recorder.firingOrder).toEqual(['slow']);
  });
});

describe('a final in a container', () => {
  it('cancels only its own scope, and unsubscribing cancels the other scopes', async () => {
    const run = await subscribeToGraph(
      activity('job', (a) =>
        a
          .initial((n) => n.controlFlow('child').controlFlow('sibling').controlFlow('in parent'))
          .structured('child', (b) =>
            b
              .initial((n) => n.controlFlow('in child').controlFlow('quit'))
              .action('in child', recorder.createRecordingBody(recorder.createWait('never')))
              .action('quit', recorder.createWait('quit'), (n) => n.controlFlow('end'))
              .final('end'),
          )
          .structured('sibling', (b) =>
            b
              .initial((n) => n.controlFlow('in sibling'))
              .action('in sibling', recorder.createRecordingBody(recorder.createWait('never'))),
          )
          .action('in parent', recorder.createRecordingBody(recorder.createWait('never'))),
      ),
    );
    const getAbortStates = () =>
      ['in child', 'in sibling', 'in parent'].flatMap((name) => recorder.getAbortStates(name));
    await recorder.release('quit');
    expect(getAbortStates()).toEqual([true, false, false]);
    run.unsubscribe();
    expect(getAbortStates()).toEqual([true, true, true]);
  });

  it('keeps the tokens at the output pins, drops late output, finalizes and emits control', async () => {
    const run = await subscribeToGraph(
      activity('job', (a) =>
        a
          .initial((n) => n.controlFlow('box'))
          .structured(
            'box',
            (b) =>
              b
                .initial((n) => n.controlFlow('late').controlFlow('early'))
                .action(
                  'late',
                  recorder.createRecordingBody(recorder.createWait('late'), createEmitBody(2)),
                  connectOutputPin,
                )
                .action('early', createEmitBody(1), (n) => connectOutputPin(n).controlFlow('end'))
                .final('end')
                .outputPin(Int)
                .flow(Int, outputPin(Int))
                .controlFlow('next'),
            recorder.hooks,
          )
          .action('next', recorder.recordFiring)
          .outputPin(Int),
      ),
    );
    await recorder.release('late');
    expect([run.getOutputs(), recorder.hookCounts, recorder.countFirings('next')]).toEqual([[1], '1/1', 1]);
  });

  it.for([
    ['iterative', [1, 2]],
    ['parallel', [1, 2, 3]],
  ] as const)('of kind %s yields the output %j', async ([kind, outputs]) => {
    const graph = activity('job', (a) => {
      a.inputPin(Int, (n) => n.flow('each')).outputPin(Int);
      a[kind](
        'each',
        Int,
        (b) =>
          b
            .inputPin(Int, (n) => n.flow('work'))
            .action('work', forwardInts, (n) =>
              connectOutputPin(n).flow(Int, 'end', { guard: (value) => value === 2 }),
            )
            .final('end')
            .outputPin(Int)
            .flow(Int, outputPin(Int)),
        recorder.hooks,
      );
    });
    expect(await runToCompletion(graph, [1, 2, 3])).toEqual(outputs);
    expect(recorder.hookCounts).toBe('1/1');
  });

  it('within a partition ends that container, not the iteration', async () => {
    await runToCompletion(
      activity('job', (a) =>
        a
          .inputPin(Int, (n) => n.flow('each'))
          .iterative('each', Int, (b) =>
            b
              .inputPin(Int, (n) => n.flow('box').flow('after'))
              .structured('box', (inner) =>
                inner
                  .inputPin(Int, (n) => n.flow('end'))
                  .final('end')
                  .controlFlow('after'),
              )
              .action('after', recorder.recordFiring),
          ),
      ),
      [1, 2],
    );
    expect(recorder.getInts('after')).toEqual([[1], [2]]);
  });
});

describe('an activity final', () => {
  it.for(['parallel', 'iterative', 'fork'] as const)(
    'ends the instance from inside a %s node',
    async (kind) => {
      const run = await subscribeToGraph(
        activity('job', (a) => {
          a.inputPin(Text, (n) => n.flow('bystander')).action(
            'bystander',
            recorder.createRecordingBody(recorder.createWait('bystander')),
          );
          a.inputPin(Int, (n) => n.flow('each'));
          a[kind]('each', Int, (b) =>
            b
              .inputPin(Int, (n) => n.flow('box'))
              .structured('box', (inner) =>
                inner.inputPin(Int, (n) => n.flow('abort')).activityFinal('abort'),
              ),
          );
        }),
      );
      await run.sendValues('busy');
      await run.sendValues(1, 2);
      expect(recorder.getAbortStates('bystander')).toEqual([true]);
      await recorder.release('bystander');
      expect(run.state).toBe('completed');
    },
  );
});
