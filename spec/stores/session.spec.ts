import { iterative, parallel, start } from 'rx-activity';
import { durable, memoryStore, type CheckpointStore } from 'rx-activity/checkpoint';
import { EMPTY, of } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import { MAX_WRITE_LENGTH } from '../../lib/checkpoint/store.ts';
import { RecordingStore } from '../checkpoint/recording-store.ts';
import { collectValues, recordNotifications, flushTasks, createPendingPromise } from '../support/index.ts';
import { createChanges } from './conformance.ts';

class Point {}

describe('a flow that cannot resume a checkpoint', () => {
  it.each([
    ['another chunkSize', 'CHECKPOINT_DEFINITION_CHANGED', { chunkSize: 2 }],
    ['an unregistered class', 'CHECKPOINT_DEFINITION_CHANGED', { classes: {} }],
    ['a newer format', 'CHECKPOINT_NEWER_FORMAT', { header: '99:0:0' }],
    ['a corrupt header', 'CHECKPOINT_DAMAGED', { header: '1:0:0' }],
  ])('does not fence off the owner: %s', async (_, code, overrides) => {
    const { chunkSize, classes, header } = { chunkSize: 1, classes: { Point }, header: '', ...overrides };
    const store = memoryStore();
    const checkpoint = durable({ store, key: 'job', source: 'live', classes: { Point } });
    const writer = start(iterative(createPendingPromise, { checkpoint }));
    writer.send([new Point()]).catch(() => undefined);
    await flushTasks();
    writer.stop();
    await flushTasks();
    const owner = await store.open('job');
    if (header) await owner.write(createChanges({ header }));

    const options = { chunkSize, checkpoint: durable({ store, key: 'job', source: 'live', classes }) };
    await expect(collectValues(EMPTY.pipe(iterative(createPendingPromise, options)))).rejects.toMatchObject({
      code,
    });
    await expect(owner.write(createChanges({}))).resolves.toBeUndefined();
  });
});

describe('a flow that stops while its store opens', () => {
  it('does not fence off the owner', async () => {
    const backingStore = memoryStore();
    const connected = Promise.withResolvers<void>();
    const store: CheckpointStore = {
      open: (...args) => connected.promise.then(() => backingStore.open(...args)),
    };
    const checkpoint = durable({ store, key: 'job', source: 'replayed' });
    const flow = recordNotifications(of([1]).pipe(iterative(createPendingPromise, { checkpoint })));
    await flushTasks();
    flow.unsubscribe();
    const owner = await backingStore.open('job');
    connected.resolve();
    await flushTasks();
    await expect(owner.write(createChanges({}))).resolves.toBeUndefined();
  });
});

describe('changes that accumulate during a slow write', () => {
  const text = 'x'.repeat(MAX_WRITE_LENGTH * 0.6);

  it.each([false, true])('are written in groups of bounded length (stopped: %s)', async (isStopped) => {
    const store = new RecordingStore();
    const checkpoint = store.createCheckpoint('live');
    const flow = start(parallel(createPendingPromise, { chunkSize: 2, checkpoint }));
    store.blockWrites();
    for (let index = 0; index < 7; index++) {
      flow.send([text, index]).catch(() => undefined);
      await flushTasks();
    }
    if (isStopped) flow.stop();
    await store.unblockWrites();
    flow.stop();
    const lengths = store.writes.map((write) => [...write.values()].join('').length);
    expect(Math.max(...lengths)).toBeLessThan(MAX_WRITE_LENGTH + text.length);
    const indexes: unknown[] = [];
    const recordIndex = ([, index]: unknown[]) => void indexes.push(index);
    await start(parallel(recordIndex, { chunkSize: 2, checkpoint })).drain();
    expect(indexes).toEqual([0, 1, 2, 3, 4, 5, 6]);
  });

  it('stop new partitions from starting once a group is full', async () => {
    const store = new RecordingStore();
    const step = vi.fn(async () => {
      if (step.mock.calls.length === 1) store.blockWrites();
      await flushTasks();
      return text;
    });
    const result = collectValues(
      of([1, 2, 3, 4, 5, 6, 7, 8]).pipe(iterative(step, { checkpoint: store.createCheckpoint() })),
    );
    for (let count = 0; count < 20; count++) await flushTasks();
    expect(step.mock.calls.length).toBeLessThanOrEqual(4);
    await store.unblockWrites();
    expect((await result)[0]).toHaveLength(8);
  });
});
