import {
  batch,
  CancelledError,
  DefinitionError,
  FlowClosedError,
  fork,
  parallel,
  start,
  transaction,
  tryCatch,
  type Context,
  type InputState,
  type NodeRef,
} from 'rx-activity';
import { activity, token } from 'rx-activity/graph';
import { timer, VirtualTimeScheduler } from 'rxjs';
import { describe, expect, expectTypeOf, it, vi } from 'vitest';
import {
  captureConsoleErrors,
  createPendingPromise,
  createRange,
  flushTasks,
  ManualStep,
  RecordingDatabase,
  recordNotifications,
  RetentionTracker,
  throwValue,
  trackPromise,
  useVirtualClock,
} from '../support/index.ts';

const boom = new Error('boom');
const errorLog = () => {};
const summarize = (states: readonly InputState[]) =>
  states.map(({ input, status }) => `${String(input)} ${status}`);
const scopes: [string, (node: NodeRef<string, unknown>) => NodeRef<string, unknown>][] = [
  ['no scope', (node) => node],
  ['tryCatch', (node) => tryCatch(node, (error) => throwValue(error))],
  ['transaction', (node) => transaction(new RecordingDatabase(), node)],
];

describe('listInputs', () => {
  it('lists the inputs that were sent before its first use, with stable ids', async () => {
    const manualStep = new ManualStep<string>();
    const { send, listInputs } = start(fork(manualStep.step, { maxParallelTasks: 1 }));
    void send('a');
    void send('b', { id: 7 });
    void send('c');
    await flushTasks();
    manualStep.ctx('a').publish(0.5);
    const states = listInputs();
    expect(states).toEqual([
      { id: expect.any(String) as string, input: 'a', status: 'running', attempt: 1, progress: 0.5 },
      { id: '7', input: 'b', status: 'waiting', attempt: 0 },
      { id: expect.any(String) as string, input: 'c', status: 'waiting', attempt: 0 },
    ]);
    expect(listInputs()).toBe(states);
    await manualStep.finish('a');
    expect(summarize(listInputs())).toEqual(['b running', 'c waiting']);
    expect(listInputs()[1]).toBe(states[2]);
    await manualStep.finishAll();
    expect(listInputs()).toEqual([]);
  });

  it('counts the attempts of the input, and not those of what it sends', async () => {
    const manualStep = new ManualStep<string>();
    const inner = fork(() => throwValue(boom), { retry: { count: 5 }, errorLog });
    const { send, listInputs } = start(fork(manualStep.step, { retry: { count: 1 } }));
    await send('a');
    await manualStep.fail('a', boom);
    await manualStep.ctx('a').send(inner, 0);
    await flushTasks();
    expect(listInputs()).toMatchObject([{ status: 'running', attempt: 2 }]);
  });

  const Value = token<number>('Value');
  const input = [Value.of(1)];
  it.each<[string, NodeRef<typeof input, unknown>]>([
    ['parallel', parallel(createPendingPromise)],
    ['tryCatch', tryCatch(createPendingPromise, errorLog)],
    ['transaction', transaction(new RecordingDatabase(), createPendingPromise)],
    ['batch', batch(createPendingPromise, { commit() {} })],
    [
      'a graph',
      activity('graph', (a) => a.inputPin(Value, (n) => n.flow('wait')).action('wait', createPendingPromise)),
    ],
  ])('lists and cancels an input of %s', async (_, node) => {
    const { send, listInputs, cancelInput } = start(node);
    expect(listInputs()).toEqual([]);
    const reply = trackPromise(send(input));
    await flushTasks();
    expect(listInputs()).toMatchObject([{ input, status: 'running' }]);
    expect(cancelInput(listInputs()[0]!.id)).toBe(true);
    await flushTasks();
    expect([reply.error, listInputs()]).toEqual([expect.any(CancelledError), []]);
  });

  it('lists a record once, under the id from the id option', async () => {
    const { send, listInputs } = start(fork(createPendingPromise, { id: (url: string) => `id ${url}` }));
    await Promise.all([send('a'), send('a'), send('b', { id: 'id a' })]);
    expect(listInputs()).toMatchObject([{ id: 'id a', input: 'a' }]);
  });

  it('has the type of the input', () => {
    const { listInputs } = start(fork((value: number) => value));
    expectTypeOf(listInputs).returns.toEqualTypeOf<readonly InputState<number>[]>();
  });
});

describe('a failed input', () => {
  it.each(scopes)('stays listed until retryInput sends it again, in %s', async (_, enclose) => {
    const manualStep = new ManualStep<string>();
    const { send, listInputs, retryInput, drain } = start(enclose(fork(manualStep.step)), { errorLog });
    await send('a', { id: 'job', meta: { tenant: 'acme' } });
    expect(retryInput('job')).toBe(false);
    await manualStep.fail('a', boom);
    expect(listInputs()).toEqual([{ id: 'job', input: 'a', status: 'failed', attempt: 1, error: boom }]);
    expect(retryInput('job')).toBe(true);
    await flushTasks();
    expect(listInputs()).toEqual([{ id: 'job', input: 'a', status: 'running', attempt: 1 }]);
    expect(manualStep.ctx('a')).toMatchObject({ meta: { tenant: 'acme' }, provenance: { inputId: 'job' } });
    await manualStep.finishAll();
    expect([listInputs(), await drain()]).toEqual([[], { completed: 1, failed: 1, dropped: 0 }]);
  });

  it('keeps its generated id, and a retried request reports its error only in the list', async () => {
    const consoleErrors = captureConsoleErrors();
    const step = vi.fn(() => throwValue(boom));
    const { sendRequest, listInputs, retryInput, cancelInput } = start(fork(step));
    listInputs();
    await expect(sendRequest('a')).rejects.toBe(boom);
    const { id } = listInputs()[0]!;
    retryInput(id);
    await flushTasks();
    expect([step.mock.calls.length, listInputs(), consoleErrors]).toMatchObject([
      2,
      [{ id, error: boom }],
      [],
    ]);
    expect([cancelInput(id), cancelInput(id), listInputs()]).toEqual([true, false, []]);
  });

  it('is replaced by a send with its id, and cannot be retried after a drain', async () => {
    const { send, listInputs, retryInput, drain } = start(fork(() => throwValue(boom), { errorLog }));
    await send('old', { id: 'job' });
    await flushTasks();
    await send('new', { id: 'job' });
    await drain();
    expect(() => retryInput('job')).toThrow(FlowClosedError);
    expect(summarize(listInputs())).toEqual(['new failed']);
  });

  it.each([
    fork(() => throwValue(boom), { onError: () => 0 }),
    tryCatch(
      fork(() => throwValue(boom)),
      () => 0,
    ),
  ])('is not listed if a handler has taken its error', async (node) => {
    const { sendRequest, listInputs } = start<string, number, unknown>(node);
    await sendRequest('a', { id: 'job' });
    expect(listInputs()).toEqual([]);
  });

  it('is not retained by a flow that cannot refer to it', async () => {
    const tracker = new RetentionTracker();
    const { sendRequest, stop } = start(fork(() => throwValue(boom)));
    await Promise.allSettled(createRange(1, 20).map(() => sendRequest(tracker.track({}))));
    expect(await tracker.countRetained()).toBe(0);
    stop();
  });

  it('is evicted by 100 newer ones before the first use, and by 1,000 after it', async () => {
    const { sendRequest, listInputs } = start(fork(() => throwValue(boom)));
    const sendAll = (ids: number[]) => Promise.allSettled(ids.map((id) => sendRequest(id, { id })));
    await sendAll(createRange(1, 150));
    expect(listInputs().map(({ input }) => input)).toEqual(createRange(51, 150));
    await sendAll(createRange(151, 1200));
    expect(listInputs().map(({ input }) => input)).toEqual(createRange(201, 1200));
  });
});

describe('cancelInput', () => {
  it('aborts a running input and drops a waiting one', async () => {
    const manualStep = new ManualStep<string>();
    const { send, cancelInput, drain } = start(fork(manualStep.step, { maxParallelTasks: 1 }));
    for (const id of ['a', 'b', 'c']) void send(id, { id });
    await flushTasks();
    expect(['a', 'b', 'x'].map(cancelInput)).toEqual([true, true, false]);
    expect(manualStep.ctx('a').signal.reason).toBeInstanceOf(CancelledError);
    await manualStep.finishAll();
    expect([manualStep.started, await drain()]).toEqual([
      ['a', 'c'],
      { completed: 1, failed: 0, dropped: 2 },
    ]);
    expect(() => cancelInput(undefined as never)).toThrow('cancelInput: the id must be');
  });
});

describe('priorities', () => {
  it.each(scopes)('are set by send and by setPriority, in %s', async (_, enclose) => {
    const manualStep = new ManualStep<string>();
    const { send, setPriority, listInputs } = start(enclose(fork(manualStep.step, { maxParallelTasks: 1 })));
    await send('a');
    void send('b');
    void send('c', { priority: 1 });
    void send('d', { id: 'd' });
    void send('e');
    await flushTasks();
    expect([setPriority('d', 2), setPriority(listInputs()[4]!.id, 3), setPriority('x', 1)]).toEqual([
      true,
      true,
      false,
    ]);
    await manualStep.finishAll();
    expect(manualStep.started).toEqual(['a', 'e', 'd', 'c', 'b']);
    expect(() => setPriority('d', NaN)).toThrow(DefinitionError);
  });

  it('do not pass to what a run sends, and neither does the id', async () => {
    const inner = fork((_: number, ctx) => ctx.provenance.inputId ?? 'none', {
      output: 'ordered',
      dedupeMs: 1000,
    });
    const outer = fork(async (value: number, ctx) => [
      ctx.provenance.inputId,
      ...(await (await ctx.send(inner, value)).result),
      ...(await (await ctx.send(inner, value)).result),
    ]);
    expect(await start(outer).sendRequest(1, { id: 'job', priority: 1 })).toEqual(['job', 'none', 'none']);
  });
});

describe('inputs$', () => {
  it('emits the list at once, coalesces changes, and completes with the flow', async () => {
    const manualStep = new ManualStep<string>();
    const { send, inputs$, stop } = start(fork(manualStep.step, { maxParallelTasks: 1 }));
    const lists = recordNotifications(inputs$);
    for (const input of ['a', 'b']) void send(input);
    await flushTasks();
    for (const progress of [1, 2, 3]) manualStep.ctx('a').publish(progress);
    await flushTasks();
    manualStep.ctx('a').publish(3);
    await flushTasks();
    stop();
    expect(lists).toMatchObject({
      state: 'completed',
      values: [[], [{ status: 'running' }, { status: 'waiting' }], [{ progress: 3 }, {}], []],
    });
    expect(lists.values[2]![1]).toBe(lists.values[1]![1]);
    expect(recordNotifications(inputs$)).toMatchObject({ state: 'completed', values: [[]] });
  });

  it('emits a long list less often, and leaves no timer', async () => {
    const clock = useVirtualClock();
    const manualStep = new ManualStep();
    const { send, inputs$ } = start(fork(manualStep.step));
    for (const input of createRange(1, 10_000)) void send(input);
    await flushTasks();
    const lists = recordNotifications(inputs$);
    await manualStep.finish(1, 2, 3);
    await clock.advance(50);
    expect(lists.values.map(({ length }) => length)).toEqual([10_000, 9997]);
    await manualStep.finish(4);
    lists.unsubscribe();
    expect(clock.timers()).toBe(0);
  });

  it('runs on the scheduler of start', () => {
    const scheduler = new VirtualTimeScheduler();
    const { send, inputs$ } = start(
      fork(() => timer(10, scheduler), { scheduler }),
      { scheduler },
    );
    const lists = recordNotifications(inputs$);
    void send('a');
    scheduler.flush();
    expect(lists.values.map(summarize)).toEqual([[], ['a running'], []]);
  });
});

describe('resetKey', () => {
  const createKeyedFork = () =>
    fork((record: string) => (record === 'bad' ? throwValue(boom) : record), {
      key: () => 'key',
      perKey: { stopOnError: true },
    });
  const sendFromStep = (node: NodeRef<string, unknown>) =>
    fork(
      async (record: string, ctx: Context) =>
        (await (await ctx.send(node as ReturnType<typeof createKeyedFork>, record)).result)[0],
    );

  it.each([...scopes, ['a step', sendFromStep] as const])('reaches a fork in %s', async (_, enclose) => {
    const { sendRequest, resetKey } = start(enclose(createKeyedFork()));
    await expect(sendRequest('bad')).rejects.toBe(boom);
    resetKey('other');
    await expect(sendRequest('good')).rejects.toMatchObject({ cause: boom });
    resetKey('key');
    expect(await sendRequest('good')).toBe('good');
  });
});

describe('the end of a flow', () => {
  it.each(['drain', 'stop'] as const)('resolves closed after %s', async (methodName) => {
    const flow = start(fork(String));
    const closed = trackPromise(flow.closed);
    await flow.sendRequest(1);
    await flushTasks();
    expect(closed.state).toBe('pending');
    void flow[methodName]();
    expect(await flow.closed).toEqual({ completed: 1, failed: 0, dropped: 0 });
  });

  it('rejects closed if the flow fails, but not as an unhandled rejection', async () => {
    const { send, closed } = start(batch(String, { commit: () => throwValue(boom) }));
    await expect(send([1])).rejects.toBe(boom);
    await flushTasks();
    await expect(closed).rejects.toBe(boom);
  });

  it('drains at the end of an await using block', async () => {
    const step = vi.fn(() => flushTasks().then(() => 'done'));
    {
      await using flow = start(fork(step));
      void flow.send(1);
    }
    expect(step).toHaveResolvedWith('done');
  });
});
