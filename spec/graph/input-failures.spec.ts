import { start, tryCatch } from 'rx-activity';
import { activity, only, outputPin, type ActionContext, type ContainerBuilder } from 'rx-activity/graph';
import { EMPTY, from } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { ON_EMIT, stopWhenIdle, RecordingStore } from '../checkpoint/recording-store.ts';
import {
  collectValues,
  recordNotifications,
  flushTasks,
  createPendingPromise,
  captureConsoleErrors,
  trackPromise,
  useVirtualClock,
} from '../support/index.ts';
import {
  createTokens,
  forwardInts,
  Int,
  Ping,
  GraphRecorder,
  connectOutputPin,
} from './scenarios/graph-recorder.ts';

const validationError = new Error('invalid order');
const validate = (c: ActionContext) =>
  c.tokens(Int)[0]! < 0 ? Promise.reject(validationError) : c.forward(Int);

const createOrderGraph = (
  store: RecordingStore,
  body: (c: ActionContext) => unknown = validate,
  source: 'live' | 'replayed' = 'live',
) =>
  activity(
    'orders',
    (a) =>
      a
        .inputPin(Int, (n) => n.flow('validate'))
        .action('validate', body, (n) => n.flow(Int, 'ship'), { reentrant: true })
        .acceptEvent('ship', Ping, undefined, connectOutputPin)
        .outputPin(Int),
    { checkpoint: store.createCheckpoint(source) },
  );

async function storeOrders(store: RecordingStore, ...orders: number[]): Promise<void> {
  await stopWhenIdle(
    recordNotifications(from(orders.map(Int.of)).pipe(createOrderGraph(store, createPendingPromise))),
  );
}

describe('in a graph with a live checkpoint, a failing input', () => {
  it('rejects its send and is deleted from the checkpoint, while the waiting inputs continue', async () => {
    const store = new RecordingStore();
    const flow = start(createOrderGraph(store));
    await flow.send(Int.of(1));
    await expect(flow.send(Int.of(-1))).rejects.toBe(validationError);
    expect(await flow.send(Ping.of())).toEqual(createTokens(1));
    expect([await flow.drain(), store.records]).toEqual([{ completed: 2, failed: 1, dropped: 0 }, {}]);
  });

  it('rejects its send only after its deletion is persisted', async () => {
    const store = new RecordingStore();
    const flow = start(createOrderGraph(store, () => (store.blockWrites(), Promise.reject(validationError))));
    const sent = trackPromise(flow.send(Int.of(1)));
    await flushTasks();
    expect(sent.state).toBe('pending');
    await store.unblockWrites();
    expect(sent.state).toBe('rejected');
    await flow.drain();
  });

  it.each(['errorLog', 'tryCatch'])(
    'that was restored is the only input passed to %s',
    async (handlerKind) => {
      const store = new RecordingStore();
      await storeOrders(store, 1, -1, 2);
      const entries: unknown[] = [];
      const handler = (error: unknown, input: unknown) => void entries.push([error, input]);
      const graph = createOrderGraph(store);
      const flow =
        handlerKind === 'errorLog' ? start(graph, { errorLog: handler }) : start(tryCatch(graph, handler));
      await flushTasks();
      expect([await flow.send(Ping.of()), await flow.send(Ping.of())]).toEqual([
        createTokens(1),
        createTokens(2),
      ]);
      await flow.drain();
      expect([entries, store.records]).toEqual([[[validationError, createTokens(-1)]], {}]);
    },
  );

  it('stays stored while its handler is running', async () => {
    const store = new RecordingStore();
    await stopWhenIdle(
      recordNotifications(from([Int.of(-1)]).pipe(tryCatch(createOrderGraph(store), createPendingPromise))),
    );
    await expect(collectValues(EMPTY.pipe(createOrderGraph(store)))).rejects.toBe(validationError);
  });

  it('stays stored if its error is unhandled, and runs again with the same id', async () => {
    const consoleErrors = captureConsoleErrors();
    const store = new RecordingStore();
    const recorder = new GraphRecorder();
    await storeOrders(store, -1, 1);
    const first = start(createOrderGraph(store, recorder.createRecordingBody(validate)));
    await flushTasks();
    expect(await first.send(Ping.of())).toEqual(createTokens(1));
    await first.drain().catch(() => {});
    const second = start(createOrderGraph(store, recorder.createRecordingBody(forwardInts)));
    await flushTasks();
    expect(await second.send(Ping.of())).toEqual(createTokens(-1));
    await second.drain();
    const ids = recorder.getContexts('validate').map(({ provenance }) => provenance.id);
    expect([ids.length, ids[2], consoleErrors, store.records]).toEqual([3, ids[0], [validationError], {}]);
  });

  it('has its tokens removed from a join, and its other work aborted', async () => {
    const recorder = new GraphRecorder();
    const graph = activity(
      'g',
      (a) =>
        a
          .inputPin(Int, (n) => n.flow('validate').flow('join').flow('slow'))
          .action('validate', validate, (n) => n.controlFlow('join'))
          .action(
            'slow',
            recorder.createRecordingBody(
              (c) =>
                c.tokens(Int)[0]! < 0 &&
                new Promise((resolve) => c.signal.addEventListener('abort', resolve)),
            ),
          )
          .join('join', (n) => n.flow(Int, outputPin(Int)))
          .outputPin(Int),
      { checkpoint: new RecordingStore().createCheckpoint('live') },
    );
    const flow = start(graph);
    await expect(flow.send(Int.of(-1))).rejects.toBe(validationError);
    expect([await flow.send(Int.of(1)), recorder.getAbortStates('slow')]).toEqual([
      createTokens(1),
      [true, false],
    ]);
    await flow.drain();
  });

  it('waits no longer than abortTimeoutMs for an action that ignores its signal', async () => {
    const clock = useVirtualClock();
    const graph = activity(
      'g',
      (a) =>
        a
          .inputPin(Int, (n) => n.flow('stalled').flow('validate'))
          .action('stalled', createPendingPromise)
          .action('validate', validate),
      { checkpoint: new RecordingStore().createCheckpoint('live') },
    );
    const flow = start(graph);
    const sent = trackPromise(flow.send(Int.of(-1)));
    await clock.advance(10_000);
    expect(sent.state).toBe('rejected');
    flow.stop();
  });

  it('that is an event also fails the input that armed the event node', async () => {
    const store = new RecordingStore();
    const entries: unknown[] = [];
    const graph = activity(
      'g',
      (a) =>
        a
          .inputPin(Int, (n) => n.flow('ship'))
          .acceptEvent('ship', Ping, validate, connectOutputPin)
          .outputPin(Int),
      { checkpoint: store.createCheckpoint('live') },
    );
    const flow = start(graph, { errorLog: (error, input) => entries.push([error, input]) });
    for (const order of [-1, 1]) await flow.send(Int.of(order));
    await expect(flow.send(Ping.of())).rejects.toBe(validationError);
    expect(await flow.send(Ping.of())).toEqual(createTokens(1));
    await flow.drain();
    expect([entries, store.records]).toEqual([[[validationError, Int.of(-1)]], {}]);
  });

  it.each(['structured', 'parallel'] as const)(
    'is each arrival of a %s node whose onInitialize fails',
    async (kind) => {
      const store = new RecordingStore();
      const recorder = new GraphRecorder();
      const options = {
        interleave: true,
        onInitialize: () =>
          recorder
            .createWait('hook')()
            .then(() => Promise.reject(validationError)),
      };
      const body = (b: ContainerBuilder) => void b.inputPin(Int);
      const flow = start(
        activity(
          'g',
          (a) => {
            a.inputPin(Int, (n) => n.flow('box'));
            if (kind === 'structured') a.structured('box', body, options);
            else a.parallel('box', Int, body, options);
          },
          { checkpoint: store.createCheckpoint('live', ON_EMIT) },
        ),
      );
      const replies = Promise.all(
        [1, 2].map((value) => flow.send(Int.of(value)).catch((error: unknown) => error)),
      );
      await flushTasks();
      await recorder.release('hook');
      expect(await replies).toEqual([validationError, validationError]);
      await flow.drain();
      expect(store.records).toEqual({});
    },
  );
});

describe('in a graph with a replayed checkpoint, a failing input', () => {
  const createGraph = (store: RecordingStore, body: (c: ActionContext) => unknown) =>
    activity(
      'g',
      (a) =>
        a
          .inputPin(Int, (n) => n.flow('save'))
          .action('save', body, connectOutputPin)
          .outputPin(Int),
      { checkpoint: store.createCheckpoint() },
    );

  it('stays stored when its send rejects', async () => {
    const store = new RecordingStore();
    const flow = start(createGraph(store, validate));
    await expect(flow.send(Int.of(-1))).rejects.toBe(validationError);
    await flow.drain();
    expect([
      await collectValues(from([Int.of(-1)]).pipe(createGraph(store, forwardInts), only(Int))),
      store.records,
    ]).toEqual([[-1], {}]);
  });

  it('resolves its send with the result of a tryCatch, and is deleted from the checkpoint', async () => {
    const store = new RecordingStore();
    const flow = start(tryCatch(createGraph(store, validate), async () => Int.of(0)));
    expect(await flow.send(Int.of(-1))).toEqual(createTokens(0));
    expect([await flow.drain(), store.records]).toEqual([{ completed: 0, failed: 1, dropped: 0 }, {}]);
  });
});

it('ends the flow at an error of work that belongs to no input, and repeats that work after a restart', async () => {
  const store = new RecordingStore();
  const createGraph = (body: (c: ActionContext) => unknown) =>
    activity(
      'g',
      (a) =>
        a
          .initial((n) => n.controlFlow('load'))
          .action('load', body, connectOutputPin)
          .outputPin(Int),
      { checkpoint: store.createCheckpoint('live', ON_EMIT), errorLog: () => {} },
    );
  await expect(collectValues(EMPTY.pipe(createGraph(() => Promise.reject(validationError))))).rejects.toBe(
    validationError,
  );
  expect(await collectValues(EMPTY.pipe(createGraph((c) => c.output(Int, 1))))).toEqual(createTokens(1));
});
