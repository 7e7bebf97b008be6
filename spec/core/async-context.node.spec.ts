import { AsyncLocalStorage } from 'node:async_hooks';
import { batch, fork, iterative, parallel, pull, start, transaction, tryCatch } from 'rx-activity';
import { of, Subject } from 'rxjs';
import { describe, expect, it } from 'vitest';
import {
  collectValues,
  recordNotifications,
  flushTasks,
  ManualStep,
  throwValue,
  createRange,
} from '../support/index.ts';
import { AmbientDatabase } from '../support/ambient-database.ts';

const storage = new AsyncLocalStorage<unknown>();
const SENDERS = createRange(1, 4);

async function readStore() {
  const before = storage.getStore();
  await flushTasks();
  return before === storage.getStore() ? (before ?? 'none') : 'changed';
}

function sendEach<Reply>(send: (input: number[]) => Promise<Reply>): Promise<Reply[]> {
  return Promise.all(SENDERS.map((n) => storage.run(n, send, [n])));
}

describe("a fork's branch", () => {
  it("inside a transaction runs in the sender's async context from before the transaction began", async () => {
    const db = new AmbientDatabase();
    const observed: unknown[] = [];
    const branch = fork(() => void observed.push([storage.getStore(), db.ambient.getStore()]), {
      asyncContext: 'sender',
    });
    const flow = start(transaction(db, transaction(db, branch)));
    await sendEach(flow.send);
    await flow.drain();
    expect(observed).toEqual(SENDERS.map((n) => [n, undefined]));
  });

  it('cannot pass a store to the next branch with enterWith', async () => {
    const step = (n: number) => {
      const observed = storage.getStore();
      storage.enterWith(n);
      return observed;
    };
    const observed = storage.run('flow', () =>
      collectValues(of(1, 2, 3).pipe(fork(step, { maxParallelTasks: 1 }))),
    );
    expect(await observed).toEqual(['flow', 'flow', 'flow']);
  });

  it('keeps its async context in retries, handlers and dispose callbacks', async () => {
    const observed: unknown[] = [];
    const recordStore = () => void observed.push(storage.getStore());
    const node = fork(
      (_: number[], ctx) => (recordStore(), ctx.onDispose(recordStore), flushTasks().then(throwValue)),
      {
        asyncContext: 'sender',
        maxParallelTasks: 1,
        retry: { count: 1 },
        onError: recordStore,
      },
    );
    const flow = start(node);
    await sendEach(flow.send);
    await flow.drain();
    expect(observed).toEqual(SENDERS.flatMap((n) => [n, n, n, n, n]));
  });
});

describe('the async context of an input', () => {
  it.each([
    ['iterative', iterative(readStore)],
    ['interleaved iterative', iterative(readStore, { interleave: true })],
    ['interleaved parallel', parallel(readStore, { interleave: true, maxConcurrency: 1, output: 'each' })],
    ['batch', batch(readStore, { commit: () => {} })],
  ])('is restored when %s runs the input after queueing', async (_, node) => {
    expect((await sendEach(start<number[], unknown, unknown[]>(node).send)).flat()).toEqual(SENDERS);
  });

  it('is restored when a piped scope runs the input', async () => {
    const source = new Subject<number>();
    const observed = collectValues(source.pipe(tryCatch(readStore, throwValue)));
    SENDERS.forEach((n) => storage.run(n, () => source.next(n)));
    source.complete();
    expect(await observed).toEqual(SENDERS);
  });

  it('is restored when its batch commits', async () => {
    const observed: unknown[] = [];
    await sendEach(start(batch(fork(flushTasks), { commit: () => observed.push(storage.getStore()) })).send);
    expect(observed).toEqual(SENDERS);
  });

  it('is restored when a lazy arrival is read', async () => {
    function* generateStores() {
      yield storage.getStore();
      yield storage.getStore();
    }
    const { send } = start(iterative(generateStores, async ([store]) => store, { interleave: true }));
    expect(await sendEach(send)).toEqual(SENDERS.map((n) => [n, n]));
  });
});

describe('a transaction that is stored in async context', () => {
  it('propagates to the nodes that its body awaits, separately for each arrival', async () => {
    const db = new AmbientDatabase();
    const inner = iterative(async (_: number[]) => db.ambient.getStore(), { interleave: true });
    const { send } = start(transaction(db, inner));
    expect(await Promise.all([send([1]), send([2])])).toEqual([[{ id: 1 }], [{ id: 2 }]]);
  });

  it('does not propagate to the handler of an enclosing tryCatch', async () => {
    const db = new AmbientDatabase();
    const node = tryCatch(transaction(db, throwValue), () => [db.ambient.getStore()]);
    expect(await collectValues(of(1).pipe(node))).toEqual([[undefined]]);
  });

  it("does not propagate to the handler of a record that the fork's queue rejected", async () => {
    const db = new AmbientDatabase();
    const manualStep = new ManualStep();
    const observed: unknown[] = [];
    const onError = () => void observed.push(db.ambient.getStore());
    recordNotifications(
      of(1, 2).pipe(transaction(db, fork(manualStep.step, { maxParallelTasks: 1, maxQueued: 0, onError }))),
    );
    await manualStep.finishAll();
    expect(observed).toEqual([undefined]);
  });
});

describe('pull', () => {
  it("reads its source in the subscriber's async context, never in a branch's", async () => {
    const observed: unknown[] = [];
    function* source() {
      for (const n of SENDERS) yield (observed.push(storage.getStore()), n);
    }
    const node = fork(async (n: number) => storage.enterWith(n), { maxParallelTasks: 1 });
    storage.run('subscriber', () => recordNotifications(pull(source()).pipe(node)));
    await flushTasks();
    expect(observed).toEqual(SENDERS.map(() => 'subscriber'));
  });
});
