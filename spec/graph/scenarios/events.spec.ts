import { activity, event, outputPin } from 'rx-activity/graph';
import { beforeEach, describe, expect, it } from 'vitest';
import { captureConsoleErrors, useVirtualClock } from '../../support/index.ts';
import {
  createEmitBody,
  forwardInts,
  Int,
  subscribeToGraph,
  Ping,
  Pong,
  GraphRecorder,
  Text,
  connectOutputPin,
  createTracer,
} from './graph-recorder.ts';

let recorder: GraphRecorder;
beforeEach(() => void (recorder = new GraphRecorder()));

describe('an accept-event node with incoming flows', () => {
  it('consumes one event, and reports the next as unmatched', async () => {
    const { monitor, getEvents } = createTracer();
    const errors: unknown[] = [];
    const run = await subscribeToGraph(
      activity(
        'job',
        (a) =>
          a
            .initial((n) => n.controlFlow('last').controlFlow('wait'))
            .acceptEvent('wait', Ping, recorder.recordFiring, (n) => n.controlFlow('last'))
            .action('last', recorder.recordFiring),
        { monitor, errorLog: (error) => errors.push(error) },
      ),
    );
    await run.send(Ping.of());
    expect(getEvents('unheard')).toEqual([]);
    await run.send(Ping.of());
    expect(recorder.firingOrder).toEqual(['wait', 'last']);
    expect(getEvents('unheard')).toMatchObject([{ event: 'Ping' }]);
    expect(errors).toMatchObject([{ code: 'UNMATCHED_EVENT' }]);
  });

  it('receives the tokens that armed it', async () => {
    const errors = captureConsoleErrors();
    const run = await subscribeToGraph(
      activity('job', (a) =>
        a
          .initial((n) => n.controlFlow('last').controlFlow('gen'))
          .action('gen', createEmitBody(0, 1, 2), (n) => n.flow(Int, 'wait'))
          .acceptEvent('wait', Ping, recorder.recordFiring, (n) => n.controlFlow('last'))
          .action('last', recorder.recordFiring),
      ),
    );
    await run.send(Ping.of());
    await run.send(Ping.of());
    expect(recorder.getInts('wait')).toEqual([[0, 1, 2]]);
    expect(recorder.firingOrder).toEqual(['wait', 'last']);
    expect(errors).toMatchObject([{ code: 'UNMATCHED_EVENT' }]);
  });

  const createWaitingGraph = () =>
    activity('job', (a) =>
      a
        .inputPin(Int, (n) => n.flow('wait'))
        .acceptEvent('wait', Ping, forwardInts, connectOutputPin)
        .outputPin(Int),
    );

  it('does not receive an event sent before it was armed', async () => {
    const errors = captureConsoleErrors();
    const run = await subscribeToGraph(createWaitingGraph());
    await run.send(Ping.of());
    await run.sendValues(1);
    expect(run.getOutputs()).toEqual([]);
    await run.send(Ping.of());
    expect(run.getOutputs()).toEqual([1]);
    expect(errors).toMatchObject([{ code: 'UNMATCHED_EVENT' }]);
  });

  it('consumes one event per arming, in FIFO order', async () => {
    const run = await subscribeToGraph(createWaitingGraph());
    await run.sendValues(1);
    await run.sendValues(2);
    await run.send(Ping.of());
    expect(run.getOutputs()).toEqual([1]);
    await run.send(Ping.of());
    expect(run.getOutputs()).toEqual([1, 2]);
  });
});

describe('an accept-event node with no incoming flow', () => {
  it.for([
    ['one type', [Ping], [Ping, Ping]],
    ['either of two types', [Ping, Pong], [Ping, Pong]],
  ] as const)('fires for every event of %s', async ([, accepted, sent]) => {
    const run = await subscribeToGraph(
      activity('job', (a) =>
        a
          .initial((n) => n.controlFlow('last'))
          .acceptEvent('wait', accepted, recorder.recordFiring, (n) => n.controlFlow('last'))
          .action('last', recorder.recordFiring),
      ),
    );
    for (const type of sent) await run.send(type.of());
    expect(recorder.firingOrder).toEqual(['wait', 'last', 'wait']);
  });

  it('stays armed inside a structured node', async () => {
    const { monitor, getEvents } = createTracer();
    const run = await subscribeToGraph(
      activity(
        'job',
        (a) =>
          a
            .initial((n) => n.controlFlow('box'))
            .structured('box', (b) =>
              b
                .initial((n) => n.controlFlow('last'))
                .acceptEvent('wait', Ping, recorder.recordFiring, (n) => n.controlFlow('last'))
                .action('last', recorder.recordFiring),
            ),
        { monitor },
      ),
    );
    await run.send(Ping.of());
    await run.send(Ping.of());
    expect(recorder.firingOrder).toEqual(['wait', 'last', 'wait']);
    expect([getEvents('armed'), getEvents('disarmed')]).toMatchObject([[{ node: 'wait' }], []]);
  });

  it("can be joined with a container's output", async () => {
    const run = await subscribeToGraph(
      activity('job', (a) =>
        a
          .initial((n) => n.controlFlow('box'))
          .structured('box', (b) =>
            b
              .initial((n) => n.controlFlow('gen'))
              .action('gen', createEmitBody(42), connectOutputPin)
              .outputPin(Int)
              .flow(Int, 'last'),
          )
          .acceptEvent('wait', Ping, undefined, (n) => n.controlFlow('last'))
          .action('last', recorder.recordFiring),
      ),
    );
    expect(recorder.firingOrder).toEqual([]);
    await run.send(Ping.of());
    expect(recorder.getInts('last')).toEqual([[42]]);
  });

  it("reads the event's value, and queues events in order while it is running", async () => {
    const Message = event<string>('Said');
    const run = await subscribeToGraph(
      activity('job', (a) =>
        a
          .acceptEvent(
            'hear',
            Message,
            (c) =>
              recorder
                .createWait('hear')()
                .then(() => c.output(Text, c.event)),
            (n) => n.flow(Text, outputPin(Text)),
          )
          .outputPin(Text),
      ),
    );
    for (const word of ['a', 'b', 'c']) await run.send(Message.of(word));
    await recorder.release('hear');
    expect(run.getOutputs()).toEqual(['a', 'b', 'c']);
  });
});

describe('an event', () => {
  it('is delivered only to the deepest armed node, then to an outer node after that scope ends', async () => {
    const run = await subscribeToGraph(
      activity('job', (a) =>
        a
          .acceptEvent('outer', Ping, recorder.recordFiring)
          .initial((n) => n.controlFlow('box'))
          .structured('box', (b) =>
            b.acceptEvent('inner', Ping, recorder.recordFiring, (n) => n.controlFlow('end')).final('end'),
          ),
      ),
    );
    await run.send(Ping.of());
    expect(recorder.firingOrder).toEqual(['inner']);
    await run.send(Ping.of());
    expect(recorder.firingOrder).toEqual(['inner', 'outer']);
  });

  it('is not delivered to a node in a container that has not started', async () => {
    const errors = captureConsoleErrors();
    const run = await subscribeToGraph(
      activity('job', (a) =>
        a
          .inputPin(Int, (n) => n.flow('box'))
          .structured('box', (b) => b.inputPin(Int).acceptEvent('inner', Ping, recorder.recordFiring)),
      ),
    );
    await run.send(Ping.of());
    await run.sendValues(1);
    expect(recorder.firingOrder).toEqual([]);
    expect(errors).toMatchObject([{ code: 'UNMATCHED_EVENT' }]);
  });
});

describe('a time event', () => {
  it('fires once, delayMs after it was armed, even if the source has completed', async () => {
    const clock = useVirtualClock();
    const run = await subscribeToGraph(
      activity('job', (a) =>
        a
          .inputPin(Int, (n) => n.flow('pause'))
          .timeEvent('pause', 100, forwardInts, connectOutputPin)
          .outputPin(Int),
      ),
    );
    await clock.advance(50);
    await run.sendValues(1);
    await run.completeSource();
    await clock.advance(99);
    expect([run.getOutputs(), run.state]).toEqual([[], 'open']);
    await clock.advance(1);
    expect([run.getOutputs(), run.state, clock.timers()]).toEqual([[1], 'completed', 0]);
  });

  it('with no incoming flow repeats until the instance is stopped', async () => {
    const clock = useVirtualClock();
    const run = await subscribeToGraph(
      activity('job', (a) => a.timeEvent('tick', 100, recorder.recordFiring)),
    );
    await clock.advance(350);
    expect(recorder.countFirings('tick')).toBe(3);
    run.unsubscribe();
    expect(clock.timers()).toBe(0);
  });

  it.for([
    [true, 'approved'],
    [false, 'expired'],
  ])('races an event to a final (event sent: %s)', async ([isSent, expectedNode]) => {
    const clock = useVirtualClock();
    const run = await subscribeToGraph(
      activity('job', (a) =>
        a
          .initial((n) => n.controlFlow('approved').controlFlow('expired'))
          .acceptEvent('approved', Ping, recorder.recordFiring, (n) => n.controlFlow('end'))
          .timeEvent('expired', 100, recorder.recordFiring, (n) => n.controlFlow('end'))
          .final('end'),
      ),
    );
    if (isSent) await run.send(Ping.of());
    else await clock.advance(100);
    expect([recorder.firingOrder, run.state, clock.timers()]).toEqual([[expectedNode], 'completed', 0]);
  });
});
