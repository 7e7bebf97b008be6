import {
  batch,
  createMonitor,
  DeadlockError,
  DefinitionError,
  fork,
  parallel,
  pull,
  start,
  tryCatch,
  type Context,
  type ForkNode,
} from 'rx-activity';
import { of, Subject, timer, map } from 'rxjs';
import { TestScheduler } from 'rxjs/testing';
import { describe, expect, it, vi } from 'vitest';
import {
  collectValues,
  flushTasks,
  getCurrentValue,
  ManualStep,
  recordNotifications,
  throwValue,
  trackPromise,
  useVirtualClock,
} from '../support/index.ts';

const boom = new Error('boom');
const id = (record: string) => record[0]!;
const echo = (record: string) => record;

describe('id', () => {
  it('runs a record once while its id is waiting or running', async () => {
    const manualStep = new ManualStep<string>();
    const source = new Subject<string>();
    const output = recordNotifications(source.pipe(fork(manualStep.step, { id, maxParallelTasks: 1 })));
    for (const record of ['a1', 'b1', 'a2', 'b2']) source.next(record);
    await manualStep.finish('a1');
    source.next('a3');
    source.complete();
    await manualStep.finishAll();
    expect(output).toMatchObject({ state: 'completed', values: ['a1', 'b1', 'a3'] });
    expect(manualStep.ctx('b1').provenance.inputId).toBe('b');
  });

  it('keeps backpressure', async () => {
    const readRecord = vi.fn(echo);
    recordNotifications(
      pull(['a1', 'a2', 'b1', 'c1']).pipe(
        map(readRecord),
        fork(new ManualStep<string>().step, { id, maxParallelTasks: 1 }),
      ),
    );
    await flushTasks();
    expect(readRecord).toHaveBeenCalledTimes(3);
  });

  it('gives every sender all outputs of the first, and emits them once', async () => {
    const outputs = new Subject<number>();
    const { send, sendRequest, output$, drain } = start(fork((_: string) => outputs, { id }));
    const output = recordNotifications(output$);
    const first = sendRequest('a1');
    await flushTasks();
    outputs.next(1);
    const [{ result }, last] = [await send('a2'), sendRequest('a3')];
    outputs.next(2);
    outputs.complete();
    expect([await first, await result, await last, output.values]).toEqual([2, [1, 2], 2, [1, 2]]);
    expect(await drain()).toEqual({ completed: 3, failed: 0, dropped: 0 });
  });

  it('shares the error, reports it once, and frees the id', async () => {
    const [manualStep, errorLog] = [new ManualStep<string>(), vi.fn()];
    const { send, sendRequest } = start(
      fork(manualStep.step, { id, dedupeMs: Infinity, errorLog, retry: { count: 1 } }),
    );
    await send('a1');
    await manualStep.fail('a1', boom);
    const duplicate = trackPromise(sendRequest('a2'));
    await manualStep.fail('a1', boom);
    await send('a3');
    await flushTasks();
    expect([duplicate.error, errorLog.mock.calls.length, manualStep.started]).toEqual([
      boom,
      1,
      ['a1', 'a1', 'a3'],
    ]);
  });

  it('rejects the send of a duplicate if the first gets no slot', async () => {
    const clock = useVirtualClock();
    const { send } = start(fork(new ManualStep<string>().step, { id, maxParallelTasks: 1, maxWaitMs: 10 }));
    const replies = ['a1', 'b1', 'b2'].map((record) => trackPromise(send(record)));
    await clock.advance(10);
    expect(replies.slice(1)).toMatchObject([
      { error: { name: 'SlotTimeoutError' } },
      { error: { name: 'SlotTimeoutError' } },
    ]);
  });

  it('cancels a duplicate alone, and the duplicates with the first, whose id is free at once', async () => {
    const manualStep = new ManualStep<string>();
    const controllers = [new AbortController(), new AbortController(), new AbortController()];
    const { sendRequest, drain } = start(fork(manualStep.step, { id }));
    const results = controllers.map(({ signal }, index) =>
      trackPromise(sendRequest(`a${index}`, { signal })),
    );
    controllers[1]!.abort('second');
    await flushTasks();
    expect(results.map(({ state }) => state)).toEqual(['pending', 'rejected', 'pending']);
    controllers[0]!.abort('first');
    const later = [sendRequest('a3')];
    await manualStep.finish('a0');
    later.push(sendRequest('a4'));
    await manualStep.finishAll();
    expect([results.map(({ error }) => error), await Promise.all(later)]).toEqual([
      ['first', 'second', 'first'],
      ['a3', 'a3'],
    ]);
    expect(await drain()).toEqual({ completed: 2, failed: 0, dropped: 3 });
  });

  it.each([
    [() => throwValue(boom), 'boom'],
    [() => undefined, 'id must return a non-empty string or a finite number, but it returned undefined'],
    [() => Promise.resolve('b'), 'but it returned an instance of Promise'],
  ])('fails only the record whose id is invalid', async (getInvalidId, message) => {
    const monitor = createMonitor();
    const node = fork(echo, {
      id: (record) => (record === 'b' ? (getInvalidId() as never) : record),
      onError: (error) => (error as Error).message,
      output: 'ordered',
      monitor,
    });
    expect(await collectValues(of('a', 'b', 'c').pipe(node))).toEqual([
      'a',
      expect.stringContaining(message),
      'c',
    ]);
    expect(getCurrentValue(monitor.stats$)).toMatchObject({ waiting: 0, completed: 2, failed: 1 });
    await expect(start(node).send('b')).rejects.toThrow(message);
  });

  it("keeps the order of a handler's output, and shares it", async () => {
    const step = (record: string) => (record === 'b' ? throwValue(boom) : flushTasks().then(() => record));
    const node = tryCatch(fork(step, { id, output: 'ordered' }), () => 'handled');
    expect(await collectValues(of('a', 'b', 'b').pipe(node))).toEqual(['a', 'handled']);
    const { sendRequest } = start(node);
    expect(await Promise.all([sendRequest('b'), sendRequest('b')])).toEqual(['handled', 'handled']);
  });

  it.each([{ id: 'url' }, { dedupeMs: -1 }])('rejects the options %o', (options) => {
    expect(() => fork(echo, options as never)).toThrow(DefinitionError);
  });
});

describe('the id of a send', () => {
  it('is deduplicated on any node', async () => {
    const step = vi.fn(([record]: string[]) => Promise.resolve(record));
    const { send, drain } = start(parallel(step));
    expect(await Promise.all([send(['a', 'b'], { id: 1 }), send(['c'], { id: '1' })])).toEqual([
      ['a', 'b'],
      ['a', 'b'],
    ]);
    expect(await send(['d'], { id: 1 })).toEqual(['d']);
    expect([step.mock.calls.length, await drain()]).toEqual([3, { completed: 3, failed: 0, dropped: 0 }]);
  });

  it('overrides the option, and obeys dedupeMs through a scope', async () => {
    const { sendRequest } = start(tryCatch(fork(echo, { id, dedupeMs: Infinity }), () => 'handled'));
    expect(
      await Promise.all([sendRequest('a1', { id: 'x' }), sendRequest('b1', { id: 'x' }), sendRequest('a2')]),
    ).toEqual(['a1', 'a1', 'a2']);
    expect(await sendRequest('c1', { id: 'x' })).toBeUndefined();
  });

  it('is not the id of each record of a collection', async () => {
    const options = { dedupeMs: Infinity };
    expect(await start(batch(fork(echo, options), { commit() {} })).send(['a', 'b'], { id: 'x' })).toEqual([
      'a',
      'b',
    ]);
    const joinChunk = fork((chunk: string[]) => chunk.join(), options);
    expect(await start(parallel(joinChunk)).send(['a', 'b'], { id: 'x' })).toEqual(['a', 'b']);
  });
});

describe('dedupeMs', () => {
  it('counts from the completion, in virtual time', () => {
    const scheduler = new TestScheduler((actual, expected) => expect(actual).toEqual(expected));
    scheduler.run(({ cold, expectObservable }) => {
      const node = fork((record: string) => timer(2).pipe(map(() => record)), { id, dedupeMs: 5, scheduler });
      expectObservable(cold('aa----aa---|').pipe(node)).toBe('--a------a-|');
    });
  });

  it('deletes expired ids without further input, and does not delay a drain', async () => {
    const clock = useVirtualClock();
    const { sendRequest, drain } = start(fork(echo, { id, dedupeMs: 100 }));
    await sendRequest('a1');
    await clock.advance(99);
    expect([await sendRequest('a2'), await sendRequest('b1'), clock.timers()]).toEqual([undefined, 'b1', 1]);
    await clock.advance(100);
    expect([clock.timers(), await sendRequest('a3')]).toEqual([0, 'a3']);
    await drain();
    expect(clock.timers()).toBe(0);
  });
});

describe('a run that sends to its own node', () => {
  const links: Record<string, string[]> = { a: ['a', 'b', 'c'], b: ['a', 'c', 'd'], c: ['b', 'd'], d: ['a'] };

  it.each([1, 4])('visits each page of a cyclic site once, with %i slots', async (maxParallelTasks) => {
    const crawl: ForkNode<string, string> = fork(
      async (page: string, ctx: Context): Promise<string> => {
        for (const link of links[page]!) await ctx.send(crawl, link);
        return page;
      },
      { id, dedupeMs: Infinity, maxParallelTasks },
    );
    expect((await collectValues(of('a').pipe(crawl))).toSorted()).toEqual(['a', 'b', 'c', 'd']);
    const { sendRequest, output$, drain } = start(crawl);
    const output = recordNotifications(output$);
    expect(await sendRequest('a', { id: 'a' })).toBe('a');
    expect(await drain()).toEqual({ completed: 1, failed: 0, dropped: 0 });
    expect(output.values.toSorted()).toEqual(['a', 'b', 'c', 'd']);
  });

  it.each([
    ['its own id', 'a', 2],
    ['a record that awaits it', 'b', 2],
    ['a record that needs its slot', 'b', 1],
  ])('fails with a deadlock if it awaits %s', async (_, link, maxParallelTasks) => {
    const clock = useVirtualClock();
    const node: ForkNode<string, string> = fork(
      async (page: string, ctx: Context): Promise<string> =>
        (await (await ctx.send(node, page === 'a' ? link : 'a')).result)[0]!,
      { id, maxParallelTasks, errorLog() {} },
    );
    const { send, sendRequest, drain } = start(node);
    const result = trackPromise(sendRequest('a'));
    void send('b');
    await clock.advance(3000);
    expect(result.error).toBeInstanceOf(DeadlockError);
    await drain();
  });
});
