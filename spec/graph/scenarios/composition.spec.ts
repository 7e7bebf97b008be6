import { AsyncLocalStorage } from 'node:async_hooks';
import { batch, createMonitor, fork, RunTimeoutError, start, tryCatch } from 'rx-activity';
import { activity, only, outputPin, type ActionContext, type ActionOptions } from 'rx-activity/graph';
import { concat, of, take, throwError } from 'rxjs';
import { TestScheduler } from 'rxjs/testing';
import { beforeEach, describe, expect, it } from 'vitest';
import {
  collectValues,
  recordNotifications,
  flushTasks,
  createRange,
  waitUntilAborted,
  useVirtualClock,
  trackPromise,
} from '../../support/index.ts';
import {
  createTokens,
  runToCompletion,
  createEmitBody,
  createThrower,
  forwardInts,
  Int,
  subscribeToGraph,
  Ping,
  GraphRecorder,
  connectOutputPin,
} from './graph-recorder.ts';

let recorder: GraphRecorder;
beforeEach(() => void (recorder = new GraphRecorder()));

const createActionGraph = (
  work: (c: ActionContext) => unknown,
  options?: ActionOptions,
  activityOptions?: object,
) =>
  activity(
    'job',
    (a) =>
      a
        .inputPin(Int, (n) => n.flow('work'))
        .action('work', work, connectOutputPin, options)
        .outputPin(Int),
    activityOptions,
  );

const createFailingBody = (value: number, error: Error) => (c: ActionContext) =>
  c.tokens(Int).includes(value) ? createThrower(error)() : forwardInts(c);

describe('a graph in a pipe', () => {
  it('is synchronous when its bodies are', () => {
    expect(
      recordNotifications(of(createTokens(1, 2)).pipe(createActionGraph(forwardInts), only(Int))),
    ).toMatchObject({
      values: [1, 2],
      state: 'completed',
    });
  });

  it('completes accepted inputs before it propagates an upstream error', async () => {
    const error = new Error('upstream');
    const run = recordNotifications(
      concat(
        of(createTokens(1)),
        throwError(() => error),
      ).pipe(createActionGraph(recorder.createBlockingBody(1)), only(Int)),
    );
    await flushTasks();
    expect(run.state).toBe('open');
    await recorder.release(1);
    expect([run.values, run.error]).toEqual([[1], error]);
  });

  it('starts no action after its subscriber unsubscribes', async () => {
    await collectValues(
      of(createTokens(1), createTokens(2), createTokens(3)).pipe(
        createActionGraph(recorder.createBlockingBody()),
        take(1),
      ),
    );
    await flushTasks();
    expect(recorder.getInts('work')).toEqual([[1]]);
  });

  it('isolates two subscriptions', async () => {
    const graph = createActionGraph(recorder.createBlockingBody(1));
    const [firstRun, secondRun] = [await subscribeToGraph(graph), await subscribeToGraph(graph)];
    await firstRun.sendValues(1);
    await secondRun.sendValues(2);
    expect([firstRun.getOutputs(), secondRun.getOutputs()]).toEqual([[], [2]]);
  });

  it('runs its timers on a TestScheduler', () => {
    const scheduler = new TestScheduler((actual, expected) => expect(actual).toEqual(expected));
    const graph = activity(
      'job',
      (a) =>
        a
          .inputPin(Int, (n) => n.flow('pause'))
          .timeEvent('pause', 3, forwardInts, connectOutputPin)
          .outputPin(Int),
      { scheduler },
    );
    scheduler.run(({ cold, expectObservable }) => {
      const source$ = cold('ab|', { a: Int.of(1), b: Int.of(2) });
      expectObservable(source$.pipe(graph, only(Int))).toBe('---a(b|)', { a: 1, b: 2 });
    });
  });

  it('passes its error to a tryCatch, and processes the next input', async () => {
    const graph = tryCatch(createActionGraph(createFailingBody(1, new Error('one'))), () => Int.of(-1));
    expect(await collectValues(of(createTokens(1), createTokens(2)).pipe(graph, only(Int)))).toEqual([-1, 2]);
  });

  it('delays a batch commit until a branch that an action forked has ended', async () => {
    const commits: unknown[] = [];
    const background = fork(recorder.createWait('branch'));
    const graph = createActionGraph((c) => c.send(background, undefined));
    recordNotifications(of([Int.of(1)]).pipe(batch(graph, { commit: (records) => commits.push(records) })));
    await flushTasks();
    expect(commits).toEqual([]);
    await recorder.release('branch');
    expect(commits).toEqual([[Int.of(1)]]);
  });
});

describe('a started graph', () => {
  it('resolves each send with its own output', async () => {
    const flow = start(createActionGraph(recorder.createBlockingBody(1), { reentrant: true }));
    const [first, second] = [trackPromise(flow.send(Int.of(1))), trackPromise(flow.send(Int.of(2)))];
    await flushTasks();
    expect([first.state, second.value]).toEqual(['pending', [Int.of(2)]]);
    await recorder.release(1);
    expect(first.value).toEqual([Int.of(1)]);
    flow.stop();
  });

  it("runs each firing with its sender's metadata and async context", async () => {
    const storage = new AsyncLocalStorage<string>();
    const observed: unknown[] = [];
    const flow = start(
      createActionGraph(
        (c) => (observed.push([c.meta.tenant, storage.getStore()]), recorder.createWait('work')()),
      ),
    );
    const sends = ['a', 'b'].map((tenant) =>
      storage.run(tenant, () => flow.send(Int.of(1), { meta: { tenant } })),
    );
    await recorder.release('work');
    await Promise.all(sends);
    expect(observed).toEqual([
      ['a', 'a'],
      ['b', 'b'],
    ]);
    flow.stop();
  });

  it('drops only the queued firing of a cancelled send', async () => {
    const flow = start(createActionGraph(recorder.createBlockingBody(1)));
    const controller = new AbortController();
    const sends = [1, 2, 3].map((value) =>
      trackPromise(flow.send(Int.of(value), value === 2 ? { signal: controller.signal } : {})),
    );
    await flushTasks();
    controller.abort();
    await recorder.release(1);
    expect(recorder.getInts('work')).toEqual([[1], [3]]);
    expect(sends.map(({ state }) => state)).toEqual(['resolved', 'rejected', 'resolved']);
    flow.stop();
  });

  it('drains although a node waits for events', async () => {
    const flow = start(
      activity('job', (a) => a.acceptEvent('wait', Ping, recorder.recordFiring), recorder.hooks),
    );
    await flow.send(Ping.of());
    await flow.drain();
    expect([recorder.firingOrder, recorder.hookCounts]).toEqual([['wait'], '1/1']);
  });

  it('starts no action while its monitor is paused', async () => {
    const monitor = createMonitor();
    const run = await subscribeToGraph(createActionGraph(recorder.createBlockingBody(), {}, { monitor }));
    monitor.pause();
    await run.sendValues(1);
    expect(recorder.firingOrder).toEqual([]);
    monitor.resume();
    await flushTasks();
    expect(run.getOutputs()).toEqual([1]);
  });
});

describe("an action's attempts", () => {
  it('route the output of the last one only', async () => {
    function work(c: ActionContext) {
      c.output(Int, c.provenance.attempt);
      if (c.provenance.attempt < 3) throw new Error('again');
    }
    expect(await runToCompletion(createActionGraph(work, { retry: { count: 2 } }), [0])).toEqual([3]);
  });

  it('time out', async () => {
    const clock = useVirtualClock();
    const run = await subscribeToGraph(
      createActionGraph((c) => waitUntilAborted(c.signal), { timeoutMs: 100 }),
    );
    await run.sendValues(1);
    await clock.advance(100);
    expect(run.error).toBeInstanceOf(RunTimeoutError);
  });

  it('cannot add output to a later firing once they have returned', async () => {
    const run = await subscribeToGraph(createActionGraph(recorder.createBlockingBody(2)));
    await run.sendValues(1);
    await run.sendValues(2);
    try {
      createEmitBody(99)(recorder.getContexts('work')[0]!);
    } catch {
      // Throwing and ignoring the output are both acceptable.
    }
    await recorder.release(2);
    expect(run.getOutputs()).toEqual([1, 2]);
  });
});

describe('a large graph does not overflow the stack', () => {
  it('for 200,000 tokens in one firing', async () => {
    const graph = activity('job', (a) =>
      a
        .inputPin(Int, (n) => n.flow('copy', { guard: () => true }))
        .split('copy', (n) => n.flow(Int, 'meet').flow(Int, 'box'))
        .structured('box', (b) =>
          b
            .inputPin(Int, (n) => n.flow(outputPin(Int)))
            .outputPin(Int)
            .flow(Int, 'meet'),
        )
        .join('meet', (n) => n.flow(Int, 'work'))
        .action('work', forwardInts, connectOutputPin)
        .outputPin(Int),
    );
    expect(await collectValues(of(createRange(1, 200_000).map(Int.of)).pipe(graph))).toHaveLength(200_000);
  });

  it.for(['merge', 'action', 'structured'] as const)(
    'for a synchronous chain of 10,000 of kind %s',
    async (kind) => {
      const graph = activity('job', (a) => {
        a.initial((n) => n.controlFlow('n1')).action('n10001', recorder.recordFiring);
        for (const index of createRange(1, 10_000)) {
          const [name, next] = [`n${index}`, `n${index + 1}`];
          if (kind === 'merge') a.merge(name, (n) => n.controlFlow(next));
          else if (kind === 'action') a.action(name, createEmitBody(), (n) => n.controlFlow(next));
          else a.structured(name, (b) => b.controlFlow(next));
        }
      });
      await collectValues(of<never[]>().pipe(graph));
      expect(recorder.firingOrder).toEqual(['n10001']);
    },
  );
});
