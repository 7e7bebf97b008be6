import {
  batch,
  DefinitionError,
  FlowClosedError,
  fork,
  iterative,
  parallel,
  start,
  transaction,
  tryCatch,
  type Context,
  type ForkNode,
  type ForkOptions,
  type Node,
} from 'rx-activity';
import { of } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import {
  collectValues,
  recordNotifications,
  flushTasks,
  ManualStep,
  throwValue,
  RecordingDatabase,
  createRange,
  trackPromise,
} from '../support/index.ts';

const testError = new Error('boom');
const compareNumbers = (a: number, b: number) => a - b;

async function startManualRun() {
  const manualStep = new ManualStep();
  const recorded = recordNotifications(of(0).pipe(fork(manualStep.step)));
  await flushTasks();
  return { ctx: manualStep.ctx(0), recorded, finish: () => manualStep.finish(0) };
}

describe('ctx.send', () => {
  it("to a fork resolves when a slot is acquired, with a promise of the branch's outputs", async () => {
    const { ctx, recorded } = await startManualRun();
    const manualStep = new ManualStep();
    const inner = fork(manualStep.step, { maxParallelTasks: 1 });
    const { result } = await ctx.send(inner, 1);
    const second = trackPromise(ctx.send(inner, 2));
    await flushTasks();
    expect(second.state).toBe('pending');
    await manualStep.finish(1);
    expect([await result, second.state, recorded.values]).toEqual([[1], 'resolved', []]);
  });

  it('to any other node resolves with the outputs of that input, or rejects with its error', async () => {
    const { ctx } = await startManualRun();
    const inner = parallel(async ([n]: number[]) => (n === 0 ? throwValue(testError) : -n!));
    expect(await ctx.send(inner, [1, 2])).toEqual([-1, -2]);
    await expect(ctx.send(inner, [0])).rejects.toBe(testError);
  });

  it('rejects a target that is a plain function', async () => {
    const { ctx } = await startManualRun();
    await expect(async () => ctx.send(vi.fn() as never, 1)).rejects.toBeInstanceOf(DefinitionError);
  });

  it('rejects once its run has ended or has been stopped', async () => {
    const inner = fork(vi.fn());
    const [ended, stopped] = [await startManualRun(), await startManualRun()];
    await ended.finish();
    stopped.recorded.unsubscribe();
    await expect(ended.ctx.send(inner, 1)).rejects.toBeInstanceOf(FlowClosedError);
    await expect(stopped.ctx.send(inner, 1)).rejects.toBeInstanceOf(FlowClosedError);
  });

  it('is cancelled with its run while pending, but a branch that has acquired a slot is not', async () => {
    const [forkStep, chunkStep] = [new ManualStep(), new ManualStep<number[]>()];
    const [branch, chunks] = [fork(forkStep.step, { maxParallelTasks: 1 }), iterative(chunkStep.step)];
    const flow = start(
      fork((_: number, { send }) => Promise.all([send(branch, 1), send(branch, 2), send(chunks, [3])])),
    );
    const controller = new AbortController();
    await flow.send(0, { signal: controller.signal });
    await flushTasks();
    controller.abort();
    expect([forkStep.ctx(1).signal.aborted, chunkStep.ctx([3]).signal.aborted]).toEqual([false, true]);
    await forkStep.finishAll();
    expect(forkStep.started).toEqual([1]);
  });

  it('works from dispose callbacks and hooks while the flow drains', async () => {
    const branch = vi.fn();
    const log = fork<string, unknown>(branch);
    const node = iterative((_: number[], ctx) => ctx.onDispose(() => ctx.send(log, 'dispose')), {
      onFinalize: (ctx) => ctx.send(log, 'finalize'),
    });
    await collectValues(of([1]).pipe(node));
    expect(branch.mock.calls.map(([input]) => input as string)).toEqual(['dispose', 'finalize']);
  });
});

/** Creates a recursive fork that traverses the binary tree of the integers from 1 to `last`. */
function createCrawler(last: number, options: ForkOptions<number> = {}, visit = (n: number) => n) {
  const crawl: ForkNode<number, number> = fork(async (n: number, { send }) => {
    for (const child of [2 * n, 2 * n + 1]) if (child <= last) await send(crawl, child);
    return visit(n);
  }, options);
  return crawl;
}

describe('a reentrant send', () => {
  it.each<ForkOptions<number>>([
    {},
    { output: 'ordered', window: 2 },
    { key: () => 'one' },
    { retry: { count: 1 } },
  ])('does not deadlock a fork with one slot and %o', async (options) => {
    expect(await collectValues(of(1).pipe(createCrawler(100, { ...options, maxParallelTasks: 1 })))).toEqual(
      createRange(1, 100),
    );
  });

  it('does not deadlock through another node', async () => {
    const ping: ForkNode<number, number> = fork(async (n: number, ctx) => (await ctx.send(pong, [n]), n), {
      maxParallelTasks: 1,
    });
    const pong = iterative(async ([n]: number[], ctx) => void (n! < 5 && (await ctx.send(ping, n! + 1))));
    expect(await collectValues(of(1).pipe(ping))).toEqual(createRange(1, 5));
  });

  it.each([
    [true, [[1, 2, 3]]],
    [false, [[1], [2], [3]]],
  ])('is a regular arrival of iterative (interleave: %o)', async (interleave, aggregates) => {
    const node: Node<number[], number[], number[]> = iterative(
      async ([n]: number[], ctx) => (n! < 3 && (await ctx.send(node, [n! + 1])), n!),
      { interleave },
    );
    expect(await collectValues(of([1]).pipe(node))).toEqual(aggregates);
  });

  it('from onFinalize starts the next invocation', async () => {
    const node: Node<number[], number[], number[]> = iterative(([n]: number[]) => n!, {
      interleave: true,
      onFinalize: (ctx) => ctx.provenance.invocation === 0 && ctx.send(node, [2]),
    });
    expect(await collectValues(of([1]).pipe(node))).toEqual([[1], [2]]);
  });

  it('is accepted while the flow drains', async () => {
    const flow = start(createCrawler(50));
    const recorded = recordNotifications(flow.output$);
    await flow.send(1);
    await flow.drain();
    expect(recorded.values.sort(compareNumbers)).toEqual(createRange(1, 50));
  });

  it('inherits the tryCatch and the batch of the root record', async () => {
    const commit = vi.fn<(records: number[], outputs: number[]) => void>();
    const tryCatchNode = tryCatch(
      createCrawler(20, {}, (n) => (n === 20 ? throwValue(testError) : n)),
      (_, n) => -n,
    );
    await collectValues(of([1]).pipe(batch(tryCatchNode, { commit })));
    expect(commit.mock.calls[0]![1].sort(compareNumbers)).toEqual([-20, ...createRange(1, 19)]);
  });

  it.each<[string, (crawl: ForkNode<number, number>) => Node<number[], unknown, unknown>]>([
    ['fork', (crawl) => fork(batch(crawl, { commit: () => {} }))],
    ['transaction', (crawl) => batch(transaction(new RecordingDatabase(), crawl), { commit: () => {} })],
    ['a fork with retry', (crawl) => batch(fork(crawl, { retry: { count: 1 } }), { commit: () => {} })],
    ['an ordered fork', (crawl) => batch(fork(crawl, { output: 'ordered' }), { commit: () => {} })],
  ])('loses no output inside %s', async (_, wrap) => {
    expect(await collectValues(of([1]).pipe(wrap(createCrawler(20))))).toHaveLength(20);
  });

  it.each(['aggregate', 'each', 'ordered'] as const)(
    "loses no output inside parallel with output '%s'",
    async (output) => {
      const crawl: ForkNode<number[], number> = fork(async ([n]: number[], ctx) => {
        if (n! < 5) await ctx.send(crawl, [n! + 1]);
        await flushTasks();
        return n!;
      });
      expect((await collectValues(of([1]).pipe(parallel(crawl, { output })))).flat().sort()).toEqual(
        createRange(1, 5),
      );
    },
  );

  it('has its error reported after its sender has completed', async () => {
    const errorLog = vi.fn();
    const node: Node<number[], never[], never[]> = iterative(
      async ([n]: number[], ctx) => void (n === 1 ? await ctx.send(node, [2]) : throwValue(testError)),
      { errorLog },
    );
    await collectValues(of([1]).pipe(node));
    expect(errorLog.mock.calls).toEqual([[testError, [2], expect.anything()]]);
  });

  it.each<[string, (step: (chunk: number[], ctx: Context) => void) => Node<number[], unknown, unknown>]>([
    ['fork', (step) => fork(step)],
    ['iterative', (step) => iterative(step)],
    ['interleaved parallel', (step) => parallel(step, { interleave: true })],
    ['reentrant parallel', (step) => parallel(step, { reentrant: true })],
    ['tryCatch', (step) => tryCatch(step, throwValue)],
    ['a fork in a tryCatch', (step) => tryCatch(fork(step), throwValue)],
  ])('supports a recursion depth of 20,000 in %s', async (_, build) => {
    let deepest = { n: 0, idLength: 0 };
    const node = build(([n], ctx) => {
      deepest = { n: n!, idLength: ctx.provenance.id.length };
      if (n! < 20_000) void ctx.send(node, [n! + 1]);
    });
    await collectValues(of([1]).pipe(node));
    expect(deepest.n).toBe(20_000);
    expect(deepest.idLength).toBeLessThan(100);
  });
});
