import { PassThrough, Readable } from 'node:stream';
import { batch, fork, iterative, pull, type Source } from 'rx-activity';
import { of, type OperatorFunction } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { collectValues, recordNotifications, flushTasks, ManualStep } from '../support/index.ts';
import { definePullTests } from './define-pull-tests.ts';

const testError = new Error('boom');

describe('pull of a Node stream', () => {
  definePullTests((source) => Readable.from(source, { highWaterMark: 1 }), 2);

  it('destroys the stream during a pending read', async () => {
    const stream = new PassThrough();
    const recorded = recordNotifications(pull(stream));
    await flushTasks();
    recorded.unsubscribe();
    expect(stream.destroyed).toBe(true);
  });

  it('propagates an error that the stream emits under backpressure', async () => {
    const manualStep = new ManualStep<unknown>();
    const stream = new PassThrough({ objectMode: true });
    [1, 2].forEach((n) => stream.write(n));
    const recorded = recordNotifications(pull(stream).pipe(fork(manualStep.step, { maxParallelTasks: 1 })));
    await flushTasks();
    stream.destroy(testError);
    await manualStep.finishAll();
    expect(recorded).toMatchObject({ values: [1, 2], error: testError });
  });
});

describe('a Node stream', () => {
  it('emits multiple outputs as the result of a step', async () => {
    expect(await collectValues(of(0).pipe(fork(() => Readable.from(['a', 'b']))))).toEqual(['a', 'b']);
  });

  it('is split into chunks as an arrival', async () => {
    const node = iterative((chunk: unknown[]) => chunk, { chunkSize: 2 });
    expect(await collectValues(of(Readable.from([1, 2, 3])).pipe(node))).toEqual([[[1, 2], [3]]]);
  });

  it.each<[string, (step: ManualStep<unknown>['step']) => OperatorFunction<Source<unknown>, unknown>]>([
    ['iterative', (step) => iterative(step)],
    ['batch', (step) => batch(step, { commit: () => {}, maxOpen: 1 })],
  ])(
    'that fails while it is queued in %s fails its arrival without an uncaught exception',
    async (_, build) => {
      const manualStep = new ManualStep<unknown>();
      const stream = new PassThrough();
      const recorded = recordNotifications(of([1], stream).pipe(build(manualStep.step)));
      // Without a listener, the error would be an uncaught exception.
      expect(stream.listenerCount('error')).toBeGreaterThan(0);
      stream.destroy(testError);
      await manualStep.finishAll();
      expect([recorded.values.flat(2), recorded.error]).toEqual([[1], testError]);
    },
  );
});
