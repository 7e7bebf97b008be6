import { EventEmitter, on } from 'node:events';
import { createReadStream } from 'node:fs';
import { createInterface } from 'node:readline';
import { addAbortSignal, PassThrough, Readable } from 'node:stream';
import { fork, pull, toAsyncIterable } from 'rx-activity';
import { tap } from 'rxjs';
import { describe, expect, it } from 'vitest';
import {
  collectValues,
  createCounter,
  createDeferred,
  flushTasks,
  recordNotifications,
} from '../support/index.ts';

describe('the signal of pull with a Node source', () => {
  it('delivers the pending chunk, and completes when the stream has been destroyed', async () => {
    const controller = new AbortController();
    const destruction = createDeferred();
    const stream = new Readable({
      objectMode: true,
      read() {},
      destroy: (error, callback) => void destruction.promise.then(() => callback(error)),
    });
    const result = recordNotifications(pull(stream, { signal: controller.signal }));
    controller.abort();
    stream.push('chunk');
    await flushTasks();
    expect(result).toMatchObject({ values: ['chunk'], state: 'open' });
    destruction.resolve();
    await flushTasks();
    expect(result.state).toBe('completed');
  });

  it('completes for a stream that emits no close event', async () => {
    const stream = new PassThrough({ emitClose: false });
    expect(await collectValues(pull(stream, { signal: AbortSignal.abort() }))).toEqual([]);
    expect(stream.destroyed).toBe(true);
  });

  it('closes the file of a readline interface before it completes', async () => {
    const controller = new AbortController();
    const input = createReadStream(import.meta.filename, { highWaterMark: 64 });
    const lines$ = pull(createInterface({ input }), { signal: controller.signal });
    expect(await collectValues(lines$.pipe(tap(() => controller.abort())))).toHaveLength(1);
    expect(input.closed).toBe(true);
  });

  it.each<[string, (signal: AbortSignal) => AsyncIterable<unknown>]>([
    ['a readline interface', () => createInterface({ input: new PassThrough() })],
    ['a stream with the same signal', (signal) => addAbortSignal(signal, new PassThrough())],
    ['events.on with the same signal', (signal) => on(new EventEmitter(), 'message', { signal })],
  ])('completes although no data arrives: %s', async (_, createSource) => {
    const controller = new AbortController();
    const values = collectValues(pull(createSource(controller.signal), { signal: controller.signal }));
    await flushTasks();
    controller.abort();
    expect(await values).toEqual([]);
  });
});

describe('Readable.from of toAsyncIterable', () => {
  it('reads up to its highWaterMark, and closes the source when it is destroyed', async () => {
    const counter = createCounter();
    const outputs$ = pull(counter).pipe(fork(async (value) => value, { maxParallelTasks: 2 }));
    const stream = Readable.from(toAsyncIterable(outputs$), { highWaterMark: 4 });
    for await (const _ of stream) {
      await flushTasks();
      break;
    }
    await flushTasks();
    expect(counter.reads).toBeLessThanOrEqual(10);
    expect(counter.closes).toBe(1);
  });
});
