import { metrics as globalMetrics, trace } from '@opentelemetry/api';
import { fork, parallel } from 'rx-activity';
import { createTracedMonitor } from 'rx-activity/otel';
import { of, timer, VirtualTimeScheduler } from 'rxjs';
import { describe, expect, it, onTestFinished } from 'vitest';
import { collectValues, recordNotifications, flushTasks, ManualStep, throwValue } from '../support/index.ts';
import { startSdk } from './sdk.ts';

describe('the metrics', () => {
  it('count waiting, running and ended runs, and return to zero', async () => {
    const { monitor, collectMetrics } = startSdk();
    const manualStep = new ManualStep();
    const node = fork(manualStep.step, {
      name: 'f',
      maxParallelTasks: 2,
      maxQueued: 3,
      monitor,
      errorLog() {},
    });
    const flow = recordNotifications(of(1, 2, 3, 4, 5, 6).pipe(node));
    await flushTasks();
    expect(await collectMetrics()).toMatchObject({
      'rx_activity.waiting f': 3,
      'rx_activity.running f': 2,
      'rx_activity.ended f failed': 1,
    });
    await manualStep.finish(1);
    await manualStep.fail(2, new Error('no'));
    flow.unsubscribe();
    await manualStep.finishAll();
    expect(await collectMetrics()).toMatchObject({
      'rx_activity.waiting f': 0,
      'rx_activity.running f': 0,
      'rx_activity.ended f completed': 1,
      'rx_activity.ended f failed': 2,
      'rx_activity.ended f dropped': 3,
    });
  });

  it('record the wait and run duration of each chunk, in seconds', async () => {
    const { monitor, collectMetrics } = startSdk();
    const scheduler = new VirtualTimeScheduler();
    const node = parallel(() => timer(2000, scheduler), { name: 'p', maxConcurrency: 1, monitor, scheduler });
    recordNotifications(of([1, 2, 3]).pipe(node));
    scheduler.flush();
    expect(await collectMetrics()).toMatchObject({
      'rx_activity.wait.duration p': { count: 3, min: 0, max: 4, sum: 6 },
      'rx_activity.run.duration p completed': { count: 3, min: 2, max: 2 },
    });
  });

  class QuotaError extends Error {}

  it.each([
    ['a subclass that inherits its name', new QuotaError('full'), 'QuotaError'],
    ['a subclass with another name', Object.assign(new QuotaError(), { name: 'user 7' }), 'QuotaError'],
    ['an Error with a name', Object.assign(new Error(), { name: 'AbortError' }), 'AbortError'],
    ['an anonymous subclass', new (class extends RangeError {})(), 'RangeError'],
    ['a plain object', { name: 'Ada' }, '_OTHER'],
    ['a string', 'text', '_OTHER'],
    ['null', null, '_OTHER'],
  ])('give the run duration and the span the same error.type for %s', async (_, error, errorType) => {
    const { monitor, collectMetrics, getSpans } = startSdk();
    const step = (mustFail: boolean) => mustFail && throwValue(error);
    await collectValues(of(true, false).pipe(fork(step, { name: 'f', monitor, errorLog() {} })));
    expect(await collectMetrics()).toMatchObject({
      [`rx_activity.run.duration f failed ${errorType}`]: { count: 1 },
      'rx_activity.run.duration f completed': { count: 1 },
    });
    expect(getSpans().map(({ attributes }) => attributes['error.type'])).toEqual([errorType, undefined]);
    expect(getSpans()[0]!.events).toMatchObject([{ attributes: { 'exception.type': errorType } }]);
  });

  it('reach a global SDK that was started after the node was built, as spans do', async () => {
    const node = fork((n: number) => n, { name: 'f', monitor: createTracedMonitor() });
    const { tracerProvider, meterProvider, collectMetrics, getSpans } = startSdk();
    trace.setGlobalTracerProvider(tracerProvider);
    globalMetrics.setGlobalMeterProvider(meterProvider);
    onTestFinished(() => [trace, globalMetrics].forEach((api) => api.disable()));
    await collectValues(of(1).pipe(node));
    expect(await collectMetrics()).toMatchObject({ 'rx_activity.ended f completed': 1 });
    expect(getSpans().map(({ name }) => name)).toEqual(['f branch']);
  });
});
