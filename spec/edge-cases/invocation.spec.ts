import { iterative, ofType, parallel, start, tryCatch, type Context, type Node } from 'rx-activity';
import { of, Subject } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import {
  collectValues,
  toAsyncGenerator,
  recordNotifications,
  flushTasks,
  createDeferred,
  ManualStep,
  throwValue,
  trackPromise,
} from '../support/index.ts';

const [firstError, secondError] = [new Error('first'), new Error('second')];

describe('an interleaved invocation', () => {
  it('aborts onInitialize only when its last arrival is cancelled', async () => {
    let signal!: AbortSignal;
    const onInitialize = (ctx: Context) => ((signal = ctx.signal), createDeferred().promise);
    const flow = start(parallel((chunk: number[]) => chunk, { interleave: true, onInitialize }));
    const controllers = [new AbortController(), new AbortController()];
    for (const controller of controllers) trackPromise(flow.send([1], { signal: controller.signal }));
    controllers[0]!.abort();
    expect(signal.aborted).toBe(false);
    controllers[1]!.abort();
    expect(signal.aborted).toBe(true);
  });

  it('emits its aggregate when its last arrival came from ctx.send', async () => {
    const manualStep = new ManualStep<number[]>();
    const sharedNode = parallel(manualStep.step, { interleave: true });
    const handlerGate = createDeferred();
    const source = new Subject<number[]>();
    const handler = async (_error: unknown, _page: number[], ctx: Context) => {
      await handlerGate.promise;
      await ctx.send(sharedNode, [3]);
    };
    const result = recordNotifications(source.pipe(tryCatch(sharedNode, handler)));
    source.next([1]);
    await manualStep.fail([1], firstError);
    source.next([2]);
    handlerGate.resolve();
    await manualStep.finish([2], [3]);
    expect(result.values).toEqual([[[2], [3]]]);
  });

  it('discards the buffered ordered results of a cancelled arrival', async () => {
    const manualStep = new ManualStep<number[]>();
    const flow = start(parallel(manualStep.step, { interleave: true, output: 'ordered' }));
    const { values } = recordNotifications(flow.output$);
    const controller = new AbortController();
    trackPromise(flow.send([1]));
    trackPromise(flow.send([2], { signal: controller.signal }));
    await manualStep.finish([2]);
    controller.abort();
    await manualStep.finish([1]);
    expect(values).toEqual([[1]]);
  });

  it('counts an arrival that ctx.final() prevented from starting as dropped', async () => {
    const stepGate = createDeferred();
    const flow = start(
      iterative((_: number[], ctx) => stepGate.promise.then(ctx.final), { interleave: true }),
    );
    const sends = [flow.send([1]), flow.send([2])];
    stepGate.resolve();
    expect(await Promise.all(sends)).toEqual([[], []]);
    expect(await flow.drain()).toEqual({ completed: 1, failed: 0, dropped: 1 });
  });

  it('passes each reentrant arrival to the handler when it fails', async () => {
    const manualStep = new ManualStep<number[]>();
    const handler = vi.fn();
    const node: Node<number[], unknown, unknown> = iterative(
      async (chunk: number[], ctx) =>
        chunk[0] === 1
          ? void (await ctx.send(node, [2]), await ctx.send(node, [3]))
          : manualStep.step(chunk, ctx),
      { interleave: true },
    );
    recordNotifications(of([1]).pipe(tryCatch(node, handler)));
    await manualStep.finish([2]);
    await manualStep.fail([3], firstError);
    expect(handler.mock.calls.map(([, page]) => page as unknown).sort()).toEqual([[1], [2], [3]]);
  });
});

describe('an invocation', () => {
  it('assigns its hooks ids that differ from those of its partitions', async () => {
    const ids: string[] = [];
    const recordId = (ctx: Context) => void ids.push(ctx.provenance.id);
    await collectValues(
      of([1]).pipe(parallel((_, ctx) => recordId(ctx), { onInitialize: recordId, onFinalize: recordId })),
    );
    expect(ids.map((id) => id.split('.').at(-1))).toEqual(['initialize', '0', 'finalize']);
  });

  it('logs a partition error that occurs after its source has failed', async () => {
    const manualStep = new ManualStep<number[]>();
    const errorLog = vi.fn();
    async function* generateTokens() {
      yield 1;
      throw firstError;
    }
    const result = recordNotifications(of(generateTokens()).pipe(parallel(manualStep.step, { errorLog })));
    await manualStep.fail([1], secondError);
    expect(result.error).toBe(firstError);
    expect(errorLog).toHaveBeenCalledExactlyOnceWith(secondError, [1], expect.anything());
  });

  it('does not call onInitialize for an arrival that was queued behind a failure', async () => {
    const manualStep = new ManualStep<number[]>();
    const onInitialize = vi.fn();
    const result = recordNotifications(of([1], [2]).pipe(parallel(manualStep.step, { onInitialize })));
    await manualStep.fail([1], firstError);
    expect(onInitialize).toHaveBeenCalledOnce();
    expect(result.error).toBe(firstError);
  });

  it('has at most one pending read on an async source', async () => {
    const reads: ReturnType<typeof createDeferred<IteratorResult<number>>>[] = [];
    const next = () => reads[reads.push(createDeferred()) - 1]!.promise;
    const manualStep = new ManualStep<number[]>();
    recordNotifications(
      of({ [Symbol.asyncIterator]: () => ({ next }) }).pipe(parallel(manualStep.step, { maxConcurrency: 3 })),
    );
    reads[0]!.resolve({ value: 1 });
    await manualStep.finish([1]);
    expect(reads).toHaveLength(2);
  });

  it('runs no partition after select has stopped the flow', async () => {
    const body = vi.fn();
    const flow = start(parallel((page: number[]): number[] => (flow.stop(), page), body));
    await expect(flow.send([1])).rejects.toThrow('the flow was stopped');
    await flushTasks();
    expect(body).not.toHaveBeenCalled();
  });

  it("aborts a failed partition's siblings with the cause", async () => {
    const manualStep = new ManualStep<number[]>();
    recordNotifications(
      of([1, 2]).pipe(
        parallel((chunk, ctx) => (chunk[0] === 2 ? throwValue(firstError) : manualStep.step(chunk, ctx))),
      ),
    );
    expect(manualStep.ctx([1]).signal.reason).toMatchObject({
      message: 'parallel: the invocation has failed',
      cause: firstError,
    });
  });
});

describe('ofType', () => {
  it('distinguishes a class from a guard by its prototype', () => {
    function WithMethod() {}
    (WithMethod.prototype as Record<string, unknown>).method = () => {};
    function Derived() {}
    Object.setPrototypeOf(Derived.prototype, Error.prototype);
    function isOne(item: unknown) {
      return item === 1;
    }
    const [withMethod, derived] = [WithMethod, Derived].map((type) => Reflect.construct(type, []) as unknown);
    const items = [1, withMethod, derived, null, undefined];
    expect([WithMethod, Derived, isOne].map((type) => ofType(type as typeof isOne)(items))).toEqual([
      [withMethod],
      [derived],
      [1],
    ]);
    expect(ofType(Object)([null, undefined, 1])).toEqual([1]);
  });

  it('rejects an arrival that is not a synchronous iterable', () => {
    expect(() => ofType(Number)(toAsyncGenerator([1]) as never)).toThrow(
      /ofType: the arrival is asynchronous.*Collect it first/,
    );
    expect(() => ofType(Number)(5 as never)).toThrow('ofType: the arrival must be an iterable');
  });
});
