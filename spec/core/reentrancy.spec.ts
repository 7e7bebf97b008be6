import {
  batch,
  createMonitor,
  fork,
  iterative,
  parallel,
  start,
  tryCatch,
  type Context,
  type NodeRef,
} from 'rx-activity';
import { of, Subject } from 'rxjs';
import { describe, expect, it } from 'vitest';
import {
  recordNotifications,
  flushTasks,
  captureConsoleErrors,
  throwValue,
  createRange,
  waitUntilAborted,
  useVirtualClock,
  trackPromise,
  type RecordedNotifications,
} from '../support/index.ts';

/** Creates a node that calls `onCallback` from every user callback. */
type NodeFactory = (onCallback: () => void) => NodeRef<number[], unknown>;

function createCallbacks(onCallback: () => void) {
  const monitor = createMonitor();
  monitor.events$.subscribe(onCallback);
  const step = (input: number | number[], { onDispose, publish, provenance, signal }: Context) => {
    signal.addEventListener('abort', onCallback);
    onDispose(onCallback);
    publish(input);
    onCallback();
    if (String(input) === '2') throw new Error('two');
    return provenance.arrival % 2 === 0 ? Promise.resolve(input) : input;
  };
  const meta = () => (onCallback(), {});
  const retry = { count: 1, when: () => (onCallback(), true) };
  const select = (arrival: number[]) => (onCallback(), arrival);
  const hooks = { onInitialize: onCallback, onFinalize: onCallback };
  return {
    step,
    select,
    hooks,
    options: { monitor, meta, retry, timeoutMs: 1000, notify: onCallback, onError: onCallback },
  };
}

const NODES: [string, NodeFactory][] = [
  [
    'fork',
    (onCallback) => {
      const { step, options } = createCallbacks(onCallback);
      return fork(step, {
        ...options,
        maxParallelTasks: 2,
        maxWaitMs: 1000,
        output: 'ordered',
        key: () => (onCallback(), 1),
      });
    },
  ],
  [
    'iterative',
    (onCallback) => {
      const { step, select, hooks, options } = createCallbacks(onCallback);
      return iterative(select, step, { ...options, ...hooks });
    },
  ],
  [
    'interleaved parallel',
    (onCallback) => {
      const { step, select, hooks, options } = createCallbacks(onCallback);
      return parallel(select, step, {
        ...options,
        ...hooks,
        interleave: true,
        maxConcurrency: 2,
        output: 'ordered',
      });
    },
  ],
  [
    'batch',
    (onCallback) => {
      const { step, select } = createCallbacks(onCallback);
      return batch(select, tryCatch(fork(step), onCallback), { commit: onCallback, rollback: onCallback });
    },
  ],
];

describe.each(NODES)('in each user callback of %s', (_, build) => {
  /** Runs the scenario once per user callback, and calls `interfere` from that callback. */
  async function interfereAtEachCallback(
    interfere: (
      flow: ReturnType<typeof start<number[], unknown, unknown>>,
      cancel: () => void,
      send: (input: number[]) => void,
    ) => void,
  ) {
    const clock = useVirtualClock();
    const consoleErrors = captureConsoleErrors();
    for (let callbackIndex = 1, callCount = Infinity; callbackIndex <= callCount; callbackIndex++) {
      callCount = 0;
      const controller = new AbortController();
      const sends: ReturnType<typeof trackPromise>[] = [];
      const send = (input: number[]) =>
        void sends.push(trackPromise(flow.send(input, { signal: controller.signal })));
      const onCallback = () =>
        void (++callCount === callbackIndex && interfere(flow, () => controller.abort(), send));
      const flow = start(build(onCallback));
      flow.output$.subscribe(onCallback);
      [[1], [2], [3, 4], [5]].forEach(send);
      await flushTasks();
      const drained = trackPromise(flow.drain());
      await flushTasks();
      const pending = sends.filter(({ state }) => state === 'pending').length;
      expect({
        callbackIndex,
        drain: drained.state,
        pending,
        timers: clock.timers(),
        consoleErrors,
      }).toEqual({
        callbackIndex,
        drain: 'resolved',
        pending: 0,
        timers: 0,
        consoleErrors: [],
      });
    }
  }

  it('a stop settles all sends and the drain', () => interfereAtEachCallback((flow) => flow.stop()));
  it('a drain settles, as do all sends', () => interfereAtEachCallback((flow) => void flow.drain()));
  it('a cancellation settles all sends and the drain', () =>
    interfereAtEachCallback((__, cancel) => cancel()));
  it('a reentrant send settles', () => interfereAtEachCallback((__, ___, send) => send([9])));
});

describe('reentrant user code', () => {
  it('causes no further starts or outputs after a branch unsubscribes', async () => {
    const started: number[] = [];
    const recorded: RecordedNotifications<number> = recordNotifications(
      of(1, 2, 3).pipe(fork((n) => (started.push(n), recorded.unsubscribe(), n))),
    );
    await flushTasks();
    expect([started, recorded.values]).toEqual([[1], []]);
  });

  it('can send a replacement from an abort listener', async () => {
    const flow = start(
      fork((n: number, { signal }) => (n === 1 ? waitUntilAborted(signal) : n), { maxParallelTasks: 1 }),
    );
    const recorded = recordNotifications(flow.output$);
    const controller = new AbortController();
    controller.signal.addEventListener('abort', () => void flow.send(2));
    await flow.send(1, { signal: controller.signal });
    await flushTasks();
    controller.abort();
    expect(await flow.drain()).toEqual({ completed: 1, failed: 0, dropped: 1 });
    expect(recorded.values).toEqual([2]);
  });

  it.each([
    ['iterative', iterative(([n]: number[]) => n!, { output: 'each' })],
    ['tryCatch', tryCatch(([n]: number[]) => n!, throwValue)],
    ['batch', batch((n: number) => n, { commit: () => {} })],
  ])('can feed the output of %s back as input 20,000 times, in order', (_, node) => {
    const source = new Subject<number[]>();
    const observed: number[] = [];
    source.pipe(node).subscribe((n) => {
      if (n < 20_000) source.next([n + 1]);
      observed.push(n);
    });
    source.next([1]);
    expect(observed).toEqual(createRange(1, 20_000));
  });
});
