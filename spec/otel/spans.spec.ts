import { AsyncLocalStorage } from 'node:async_hooks';
import { runInNewContext } from 'node:vm';
import { context, propagation, SpanStatusCode, trace } from '@opentelemetry/api';
import { TracerProvider, NoopSpanProcessor } from '@opentelemetry/sdk-trace';
import { batch, fork, iterative, parallel, pull, start, tryCatch } from 'rx-activity';
import { createTracedMonitor } from 'rx-activity/otel';
import { of } from 'rxjs';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import {
  collectValues,
  recordNotifications,
  getCurrentValue,
  flushTasks,
  createDeferred,
  ManualStep,
  throwValue,
  waitUntilAborted,
} from '../support/index.ts';
import { startSdk } from './sdk.ts';

const resolveAsync = async <T>(value: T) => value;

describe('the span of a branch', () => {
  it("is a child of its record's sender, also after queueing", async () => {
    const { monitor, runInSpan, listRelations } = startSdk();
    const flow = runInSpan('boot', () =>
      start(fork(resolveAsync, { name: 'f', maxParallelTasks: 1, monitor })),
    );
    await Promise.all([runInSpan('a', () => flow.send(1)), runInSpan('b', () => flow.send(2)), flow.send(3)]);
    await flow.drain();
    expect(listRelations()).toEqual(['f branch 0 < a, linked to a', 'f branch 1 < b, linked to b']);
  });

  it('is active in the step, its retries, its handler and its disposers', async () => {
    const { monitor, runInSpan, listRelations } = startSdk();
    const node = fork(
      async (_: number, ctx) => {
        await flushTasks();
        runInSpan(`attempt ${ctx.provenance.attempt}`, () => {});
        if (ctx.provenance.attempt === 2) ctx.onDispose(() => runInSpan('clean-up', () => {}));
        throw new Error('again');
      },
      {
        name: 'f',
        monitor,
        retry: { count: 1 },
        timeoutMs: 60_000,
        onError: () => runInSpan('handler', () => {}),
      },
    );
    await collectValues(of(1).pipe(node));
    expect(listRelations()).toEqual(
      ['attempt 1', 'attempt 2', 'clean-up', 'handler'].map((name) => `${name} < f branch 0`),
    );
  });

  it("propagates the sender's baggage, but no other AsyncLocalStorage store", async () => {
    const { monitor } = startSdk();
    const user = new AsyncLocalStorage<string>();
    const read = () => [propagation.getActiveBaggage()?.getEntry('tenant')?.value, user.getStore()];
    const { send } = start(fork(read, { monitor }));
    const baggage = propagation.createBaggage({ tenant: { value: 'acme' } });
    const sent = user.run('ada', () =>
      context.with(propagation.setBaggage(context.active(), baggage), () => send(1)),
    );
    expect(await (await sent).result).toEqual([['acme', undefined]]);
  });

  it('is the parent of its sends, and of its outputs in the next node', async () => {
    const { monitor, listRelations } = startSdk();
    const inner = fork(resolveAsync<number>, { name: 'inner', monitor });
    const first = fork(async (n: number, ctx) => (await ctx.send(inner, n)) && n, { name: 'first', monitor });
    await collectValues(
      of(1, 2).pipe(first, fork(resolveAsync, { name: 'second', maxParallelTasks: 1, monitor })),
    );
    expect(listRelations()).toEqual(
      ['inner', 'second'].flatMap((name) =>
        [0, 1].map((n) => `${name} branch ${n} < first branch ${n}, linked to first branch ${n}`),
      ),
    );
  });

  it.each([
    ['pull', (node: never) => pull([1, 2, 3]).pipe(node)],
    ['tryCatch', (node: never) => of(1, 2, 3).pipe(tryCatch(node, () => {}))],
    ['batch', (node: never) => pull([[1, 2], [3]]).pipe(batch(node, { commit() {}, maxOpen: 1 }))],
  ])('is never a child of the branch that released its slot, under %s', async (_, feed) => {
    const { monitor, runInSpan, listRelations } = startSdk();
    await runInSpan('job', () =>
      collectValues(feed(fork(resolveAsync, { name: 'f', maxParallelTasks: 1, monitor }) as never)),
    );
    expect(listRelations()).toEqual([0, 1, 2].map((n) => `f branch ${n} < job, linked to job`));
  });

  it('records retries and the error', async () => {
    const { monitor, getSpans } = startSdk();
    const fail = () => Promise.reject(new RangeError('too far'));
    await collectValues(of(1).pipe(fork(fail, { monitor, retry: { count: 1 }, errorLog() {} })));
    expect(getSpans()).toMatchObject([
      {
        status: { code: SpanStatusCode.ERROR, message: 'too far' },
        attributes: { 'error.type': 'RangeError', 'rx_activity.outcome': 'failed' },
        events: [
          { name: 'exception', attributes: { 'exception.message': 'too far' } },
          { name: 'retry', attributes: { 'rx_activity.attempt': 2 } },
          { name: 'exception', attributes: { 'exception.type': 'RangeError' } },
        ],
      },
    ]);
  });

  it('records a thrown non-Error value', async () => {
    const { monitor, getSpans } = startSdk();
    await collectValues(
      // eslint-disable-next-line @typescript-eslint/prefer-promise-reject-errors
      of(null, 'text').pipe(fork((thrown) => Promise.reject(thrown), { monitor, errorLog() {} })),
    );
    expect(getSpans().map(({ status }) => status.message)).toEqual(['null', 'text']);
  });
});

describe('the spans of an invocation', () => {
  it('are the parents of its partitions, each linked to the sender of its arrival', async () => {
    const { monitor, runInSpan, listRelations, findSpans } = startSdk();
    const manualStep = new ManualStep<number[]>();
    const flow = start(iterative(manualStep.step, { name: 'i', chunkSize: 2, interleave: true, monitor }));
    void runInSpan('a', () => flow.send([1, 2, 3]));
    void runInSpan('b', () => flow.send([4]));
    await manualStep.finishAll();
    expect(listRelations()).toEqual([
      'i invocation < a, linked to a',
      'i partition 0.0 < i invocation, linked to a',
      'i partition 0.1 < i invocation, linked to a',
      'i partition 1.0 < i invocation, linked to b',
    ]);
    expect(findSpans('i partition')[1]!.attributes).toEqual({
      'rx_activity.node': 'i',
      'rx_activity.id': manualStep.ctx([3]).provenance.id,
      'rx_activity.invocation': 0,
      'rx_activity.arrival': 0,
      'rx_activity.partition': 1,
      'rx_activity.offset': 2,
      'rx_activity.outcome': 'completed',
    });
  });

  it('are children of their sender after queueing, also with an empty or asynchronous arrival', async () => {
    const { monitor, runInSpan, listRelations } = startSdk();
    const flow = start(parallel(resolveAsync<number[]>, { name: 'p', monitor }));
    async function* generateAsync() {
      yield await resolveAsync(2);
    }
    await Promise.all([
      runInSpan('a', () => flow.send([1])),
      runInSpan('empty', () => flow.send([])),
      runInSpan('slow', () => flow.send(generateAsync())),
    ]);
    expect(listRelations()).toEqual([
      ...['a', 'empty', 'slow'].map((name) => `p invocation < ${name}, linked to ${name}`),
      'p partition 0.0 < p invocation, linked to a',
      'p partition 2.0 < p invocation, linked to slow',
    ]);
  });

  it('are separate for two flows of one node', async () => {
    const { monitor, runInSpan, findSpans } = startSdk();
    const gate = createDeferred();
    const node = iterative(() => gate.promise, { name: 'i', monitor });
    const flows = ['a', 'b'].map((name) => runInSpan(name, () => collectValues(of([1, 2]).pipe(node))));
    gate.resolve();
    await Promise.all(flows);
    for (const { spanContext } of ['a', 'b'].map((name) => ({
      spanContext: findSpans(name)[0]!.spanContext(),
    }))) {
      const partitions = findSpans('i partition').filter(
        (span) => span.spanContext().traceId === spanContext.traceId,
      );
      expect(partitions.map(({ links }) => links[0]!.context.spanId)).toEqual([
        spanContext.spanId,
        spanContext.spanId,
      ]);
    }
  });

  it('record a failed hook as the error of the invocation', async () => {
    const { monitor, findSpans } = startSdk();
    const onFinalize = () => Promise.reject(new Error('disk full'));
    await expect(
      collectValues(of([1]).pipe(parallel(resolveAsync, { name: 'p', monitor, onFinalize }))),
    ).rejects.toThrow('disk full');
    expect(findSpans('p invocation')[0]!.status).toEqual({
      code: SpanStatusCode.ERROR,
      message: 'disk full',
    });
  });

  it('all end after a stop, as dropped and with no error', async () => {
    const { monitor, getSpans } = startSdk();
    const node = parallel((_: number[], { signal }) => waitUntilAborted(signal), {
      maxConcurrency: 2,
      monitor,
    });
    recordNotifications(of([1, 2, 3]).pipe(node)).unsubscribe();
    await flushTasks();
    expect(
      getSpans().map(({ name, status, attributes }) => [
        name,
        status.code,
        attributes['rx_activity.outcome'],
      ]),
    ).toEqual(
      ['partition', 'partition', 'invocation'].map((kind) => [
        `parallel ${kind}`,
        SpanStatusCode.UNSET,
        'dropped',
      ]),
    );
  });
});

describe('createTracedMonitor', () => {
  it('supports the Monitor controls and stats', async () => {
    const { monitor } = startSdk();
    monitor.pause();
    const result = collectValues(of(1, 2).pipe(fork(resolveAsync, { monitor })));
    await flushTasks();
    expect(getCurrentValue(monitor.stats$)).toMatchObject({ waiting: 2, running: 0 });
    monitor.resume();
    expect(await result).toEqual([1, 2]);
  });

  it('has no effect without an SDK', async () => {
    const read = (n: number) => [n, trace.getActiveSpan()];
    expect(await collectValues(of(1).pipe(fork(read, { monitor: createTracedMonitor() })))).toEqual([
      [1, undefined],
    ]);
  });

  it('throws for a Tracer passed as tracerProvider', () => {
    expect(() => createTracedMonitor({ tracerProvider: trace.getTracer('a') as never })).toThrow(
      /tracerProvider must be a TracerProvider/,
    );
  });
});

describe('tracing', () => {
  it.each(['onStart', 'onEnd'])("does not fail runs when a span processor's %s throws", async (hook) => {
    const printed = vi.spyOn(console, 'error').mockImplementation(() => {});
    onTestFinished(() => printed.mockRestore());
    const processor = Object.assign(new NoopSpanProcessor(), { [hook]: () => throwValue('broken') });
    const monitor = createTracedMonitor({
      tracerProvider: new TracerProvider({ spanProcessors: [processor] }),
    });
    expect(await collectValues(of([1, 2]).pipe(parallel(([n]) => resolveAsync(n), { monitor })))).toEqual([
      [1, 2],
    ]);
    expect(printed.mock.calls).toEqual([['broken'], ['broken'], ['broken']]);
  });

  it.each([
    ['of another realm', runInNewContext('new RangeError("far")') as unknown, 'RangeError', 'far'],
    [
      'whose getter throws',
      Object.defineProperty(new Error(), 'message', { get: () => throwValue('no') }),
      'Error',
      '[Unreadable]',
    ],
  ])('records an error %s', async (_, error, type, message) => {
    const { monitor, getSpans } = startSdk();
    await collectValues(of(1).pipe(fork(() => throwValue(error), { monitor, onError() {} })));
    expect(getSpans()).toMatchObject([{ attributes: { 'error.type': type }, status: { message } }]);
  });
});
