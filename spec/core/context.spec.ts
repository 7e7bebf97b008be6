import { fork, iterative, parallel, start, tryCatch, type Context, type Provenance } from 'rx-activity';
import { of, Subject } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import {
  collectValues,
  recordNotifications,
  flushTasks,
  createDeferred,
  ManualStep,
  throwValue,
} from '../support/index.ts';

const testError = new Error('boom');

describe('ctx.signal', () => {
  it('is unique to each run, and is not aborted on completion', async () => {
    const manualStep = new ManualStep();
    recordNotifications(of(1, 2).pipe(fork(manualStep.step)));
    await flushTasks();
    const { signal } = manualStep.ctx(1);
    await manualStep.finishAll();
    expect(manualStep.ctx(1).signal).toBe(signal);
    expect(manualStep.ctx(2).signal).not.toBe(signal);
    expect(signal.aborted).toBe(false);
  });
});

describe('ctx.onDispose', () => {
  it.each([
    ['returns', () => 1],
    ['throws', () => throwValue(testError)],
  ])(
    'runs callbacks serially in LIFO order before the slot is reused, when the step %s',
    async (_, finish) => {
      const log: string[] = [];
      const step = (n: number, { onDispose }: Context) => {
        log.push(`run ${n}`);
        onDispose(() => log.push(`older ${n}`));
        onDispose(() => flushTasks().then(() => log.push(`newer ${n}`)));
        return finish();
      };
      await collectValues(of(1, 2).pipe(fork(step, { maxParallelTasks: 1, errorLog: () => {} })));
      expect(log).toEqual(['run 1', 'newer 1', 'older 1', 'run 2', 'newer 2', 'older 2']);
    },
  );

  it('runs after a stop, once the step has ended', async () => {
    const [manualStep, disposeCallback] = [new ManualStep(), vi.fn()];
    const recorded = recordNotifications(of(1).pipe(fork(manualStep.step)));
    await flushTasks();
    manualStep.ctx(1).onDispose(disposeCallback);
    recorded.unsubscribe();
    expect(disposeCallback).not.toHaveBeenCalled();
    await manualStep.finish(1);
    expect(disposeCallback).toHaveBeenCalledOnce();
  });

  it('runs synchronously if the run has already ended', async () => {
    const disposeCallback = vi.fn();
    const [ctx] = await collectValues(of(1).pipe(fork((_, context) => context)));
    ctx!.onDispose(disposeCallback);
    expect(disposeCallback).toHaveBeenCalledOnce();
  });

  it('fails a successful run if a callback throws, and still runs the other callbacks', async () => {
    const older = vi.fn();
    const step = (_: number[], { onDispose }: Context) => {
      onDispose(older);
      onDispose(() => throwValue(testError));
    };
    await expect(collectValues(of([1]).pipe(iterative(step)))).rejects.toBe(testError);
    expect(older).toHaveBeenCalledOnce();
  });

  it('reports the errors of both the step and the callback', async () => {
    const logged: unknown[] = [];
    const step = (_: number, { onDispose }: Context) => (
      onDispose(() => throwValue('dispose')),
      throwValue(testError)
    );
    const node = fork(step, { onError: (error) => error, errorLog: (error) => logged.push(error) });
    expect([await collectValues(of(1).pipe(node)), logged]).toEqual([[testError], ['dispose']]);
  });

  it('delays completion until an async callback settles', async () => {
    const disposeGate = createDeferred();
    const recorded = recordNotifications(
      of(1).pipe(fork((_, ctx) => ctx.onDispose(() => disposeGate.promise))),
    );
    await flushTasks();
    expect(recorded.state).toBe('open');
    disposeGate.resolve();
    await flushTasks();
    expect(recorded.state).toBe('completed');
  });
});

describe('ctx.publish', () => {
  it('notifies synchronously, before the aggregate is emitted', () => {
    const manualStep = new ManualStep<number[]>();
    const notify = new Subject<string>();
    const notifications = recordNotifications(notify);
    const recorded = recordNotifications(of([1]).pipe(parallel(manualStep.step, { notify })));
    manualStep.ctx([1]).publish('half');
    recorded.unsubscribe();
    manualStep.ctx([1]).publish('after the stop');
    expect([notifications.values, recorded.values]).toEqual([['half'], []]);
  });

  it('calls the nearest notify, from hooks and from inner nodes', async () => {
    const notify = vi.fn();
    const inner = fork((_: number[], { publish }) => publish('inner'));
    await collectValues(
      of([1]).pipe(iterative(inner, { notify, onFinalize: ({ publish }) => publish('hook') })),
    );
    expect(notify.mock.calls).toEqual([['inner'], ['hook']]);
  });

  it('is a no-op without notify', async () => {
    expect(await collectValues(of(1).pipe(fork((n, { publish }) => (publish(n), n))))).toEqual([1]);
  });
});

describe('ctx.provenance', () => {
  const getProvenance = async (_: unknown, { provenance }: Context) => provenance;

  it("indexes a fork's records from 0", async () => {
    const common = { node: 'fork', invocation: 0, partition: 0, offset: 0, attempt: 1, parent: undefined };
    expect(await collectValues(of('a', 'b').pipe(fork(getProvenance)))).toMatchObject([
      { ...common, arrival: 0 },
      { ...common, arrival: 1 },
    ]);
  });

  it.each([
    [true, 0],
    [false, 1],
  ])(
    'has the indexes of each chunk in its arrival and invocation (interleave: %o)',
    async (interleave, second) => {
      const node = iterative(getProvenance, { name: 'rows', chunkSize: 2, output: 'each', interleave });
      expect(await collectValues(of([1, 2, 3], [4]).pipe(node))).toMatchObject([
        { node: 'rows', invocation: 0, arrival: 0, partition: 0, offset: 0 },
        { invocation: 0, arrival: 0, partition: 1, offset: 2 },
        { invocation: second, arrival: 1, partition: 0, offset: 0 },
      ]);
    },
  );

  it('has the provenance of the sending run as its parent', async () => {
    const inner = iterative(getProvenance);
    const outer = fork(async (_: number, ctx) => [ctx.provenance, ...(await ctx.send(inner, [1]))]);
    const [[parent, child]] = (await collectValues(of(1).pipe(outer))) as [Provenance[]];
    expect(child!.parent).toEqual(parent);
  });

  it('has an id that is unique across runs, hooks and flows', async () => {
    const ids: string[] = [];
    const recordId = (ctx: Context) => void ids.push(ctx.provenance.id);
    const leaf = fork((_: unknown, ctx) => recordId(ctx));
    const sendTwice = async (ctx: Context) => (
      recordId(ctx),
      await ctx.send(leaf, 1),
      await ctx.send(leaf, 1)
    );
    const inner = parallel((_: number[], ctx) => sendTwice(ctx), {
      onInitialize: sendTwice,
      onFinalize: sendTwice,
    });
    const flow = of([1, 1], [1, 1]).pipe(fork(inner));
    await Promise.all([collectValues(flow), collectValues(flow)]);
    expect(new Set(ids).size).toBe(2 * 2 * 4 * 3);
  });

  it.each(['onError', 'tryCatch'])(
    'has different ids for a send from %s and a send from the failed step',
    async (handlerKind) => {
      const ids: string[] = [];
      const leaf = fork((_: string, ctx) => void ids.push(ctx.provenance.id));
      const step = (_: number, ctx: Context) => ctx.send(leaf, 'charge').then(throwValue);
      const handler = (_: unknown, __: number, ctx: Context) => ctx.send(leaf, 'refund');
      const node =
        handlerKind === 'onError'
          ? fork(step, { onError: handler, retry: { count: 0 } })
          : tryCatch(step, handler);
      await collectValues(of(1).pipe(node));
      expect(new Set(ids).size).toBe(2);
    },
  );

  it('keeps its id, and those of its sends, across retries', async () => {
    const observed: [number, string, string][] = [];
    const inner = iterative(getProvenance);
    const step = async (_: number, { provenance, send }: Context) => {
      observed.push([provenance.attempt, provenance.id, (await send(inner, [1]))[0]!.id]);
      if (provenance.attempt < 3) throw testError;
    };
    const { result } = await start(fork(step, { retry: { count: 2 } })).send(1);
    await result;
    const [, id, innerId] = observed[0]!;
    expect(observed).toEqual([1, 2, 3].map((attempt) => [attempt, id, innerId]));
  });
});
