import { createMonitor, fork, parallel, pull, start, type Context, type MonitorEvent } from 'rx-activity';
import { of } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import {
  flushTasks,
  getCurrentValue,
  ManualStep,
  recordNotifications,
  trackPromise,
  useVirtualClock,
} from '../../support/index.ts';

const boom = new Error('boom');
const retry = { count: 1, delayMs: 100, releaseSlot: true };
const failFirstAttempt = (record: string, ctx: Context) =>
  ctx.provenance.attempt === 1 && record.endsWith('!') ? Promise.reject(boom) : record;

describe('retry.releaseSlot', () => {
  it('runs another record during the delay', async () => {
    const clock = useVirtualClock();
    const node = fork(failFirstAttempt, { maxParallelTasks: 2, retry: { ...retry, delayMs: 300_000 } });
    const output = recordNotifications(pull(['a!', 'b!', 'c']).pipe(node));
    await flushTasks();
    expect(output.values).toEqual(['c']);
    await clock.advance(300_000);
    expect(output).toMatchObject({ state: 'completed', values: ['c', 'a!', 'b!'] });
  });

  it('waits for a slot after the delay, ahead of newer records', async () => {
    const clock = useVirtualClock();
    const manualStep = new ManualStep<string>();
    recordNotifications(of('a', 'b', 'c').pipe(fork(manualStep.step, { maxParallelTasks: 1, retry })));
    await manualStep.fail('a', boom);
    await clock.advance(100);
    expect(manualStep.running).toEqual(['b']);
    await manualStep.finishAll();
    expect(manualStep).toMatchObject({ started: ['a', 'b', 'a', 'c'], peak: 1 });
    expect(manualStep.ctx('a').provenance).toMatchObject({ attempt: 2, arrival: 0 });
  });

  it('keeps the key', async () => {
    const clock = useVirtualClock();
    const node = fork(failFirstAttempt, { maxParallelTasks: 1, retry, key: (record) => record[0] });
    const output = recordNotifications(of('a1!', 'a2', 'b1').pipe(node));
    await clock.advance(100);
    expect(output.values).toEqual(['b1', 'a1!', 'a2']);
  });

  it('keeps the slot once window records wait without one', async () => {
    const clock = useVirtualClock();
    const step = vi.fn(failFirstAttempt);
    const records = Array.from({ length: 10 }, (_, index) => `${index}!`);
    const output = recordNotifications(
      pull(records).pipe(fork(step, { maxParallelTasks: 2, retry, window: 3 })),
    );
    await flushTasks();
    expect(step).toHaveBeenCalledTimes(5);
    await clock.advance(1000);
    expect(output.values.toSorted()).toEqual(records);
  });

  it('is not subject to maxQueued or maxWaitMs', async () => {
    const clock = useVirtualClock();
    const manualStep = new ManualStep<string>();
    const { send } = start(
      fork(manualStep.step, { maxParallelTasks: 1, retry, maxQueued: 0, maxWaitMs: 10 }),
    );
    const result = trackPromise((await send('a')).result);
    await manualStep.fail('a', boom);
    await send('b');
    await clock.advance(500);
    await manualStep.finishAll();
    expect(result.value).toEqual(['a']);
  });

  it('counts the record as waiting, and reports one start', async () => {
    const clock = useVirtualClock();
    const monitor = createMonitor();
    const events = recordNotifications<MonitorEvent>(monitor.events$);
    recordNotifications(of('a!').pipe(fork(failFirstAttempt, { retry, monitor })));
    await flushTasks();
    expect(getCurrentValue(monitor.stats$)).toMatchObject({ waiting: 1, running: 0 });
    await clock.advance(100);
    expect(getCurrentValue(monitor.stats$)).toMatchObject({ waiting: 0, running: 0, completed: 1 });
    expect(events.values.map(({ type }) => type)).toEqual(['queued', 'started', 'retried', 'completed']);
  });

  it.each([50, 150])('is cancelled by its signal after %i ms, and releases its key', async (elapsedMs) => {
    const clock = useVirtualClock();
    const [manualStep, monitor, controller] = [
      new ManualStep<string>(),
      createMonitor(),
      new AbortController(),
    ];
    const { send, drain } = start(
      fork(manualStep.step, { maxParallelTasks: 1, retry, monitor, key: (record) => record[0] }),
    );
    await send('a1', { signal: controller.signal });
    for (const record of ['a2', 'b1']) trackPromise(send(record));
    await manualStep.fail('a1', boom);
    await clock.advance(elapsedMs);
    controller.abort();
    await manualStep.finishAll();
    expect([manualStep.started, clock.timers()]).toEqual([['a1', 'b1', 'a2'], 0]);
    expect(await drain()).toEqual({ completed: 2, failed: 0, dropped: 1 });
    expect(getCurrentValue(monitor.stats$)).toEqual({
      waiting: 0,
      running: 0,
      completed: 2,
      failed: 0,
      dropped: 1,
    });
  });

  it('leaves no timer when the flow stops', async () => {
    const clock = useVirtualClock();
    const output = recordNotifications(of('a!').pipe(fork(failFirstAttempt, { retry })));
    await flushTasks();
    output.unsubscribe();
    expect(clock.timers()).toBe(0);
  });

  it('keeps ordered output in order, also behind a record that streams more than the window', async () => {
    const clock = useVirtualClock();
    const step = (record: string, ctx: Context) =>
      record === 'b' ? pull(['1', '2', '3', '4']) : failFirstAttempt(record, ctx);
    const output = recordNotifications(
      of('a!', 'b').pipe(fork(step, { maxParallelTasks: 1, retry, output: 'ordered', window: 2 })),
    );
    await clock.advance(100);
    expect(output).toMatchObject({ state: 'completed', values: ['a!', '1', '2', '3', '4'] });
  });

  it('fails when only an abandoned step could free a slot', async () => {
    const clock = useVirtualClock();
    const step = (record: string) => (record === 'a' ? Promise.reject(boom) : new Promise<never>(() => {}));
    const options = {
      maxParallelTasks: 1,
      retry: { ...retry, when: (error: unknown) => error === boom },
      timeoutMs: 10,
      abortTimeoutMs: 200,
      errorLog: () => {},
    };
    const { send, drain } = start(fork(step, options));
    const result = trackPromise((await send('a')).result);
    await send('b');
    await clock.advance(300);
    expect(result.error).toMatchObject({ name: 'SlotTimeoutError' });
    expect(await drain()).toEqual({ completed: 0, failed: 2, dropped: 0 });
  });

  it('is rejected by the other nodes', () => {
    expect(() => parallel(String, { retry })).toThrow('only a fork takes retry.releaseSlot');
  });
});
