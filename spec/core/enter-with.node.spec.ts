import { AsyncLocalStorage } from 'node:async_hooks';
import { batch, fork, iterative, parallel, start, transaction, tryCatch, type Context } from 'rx-activity';
import { activity, outputPin, token } from 'rx-activity/graph';
import { defer, map, of, pipe, Subject, tap, toArray, type Observable, type OperatorFunction } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { collectValues, flushTasks, throwValue, RecordingDatabase } from '../support/index.ts';

type Step = (input: unknown, ctx: Context) => unknown;

const storage = new AsyncLocalStorage<string>();
const Item = token<number[]>('Item');

function changeStore() {
  storage.enterWith('step');
  return 1;
}

const STEPS: Record<string, Step> = {
  'a synchronous step': changeStore,
  'an async step': async () => changeStore(),
  'an async step after an await': async () => (await flushTasks(), changeStore()),
  'an Observable': () => defer(async () => changeStore()),
  'an async generator': async function* () {
    yield changeStore();
  },
  'a dispose callback': (_, ctx) => (ctx.onDispose(async () => changeStore()), 1),
};

const NODES: Record<string, (step: Step) => OperatorFunction<number[], unknown>> = {
  fork: (step) => fork(step),
  'an ordered fork': (step) => fork(step, { output: 'ordered' }),
  'a fork with retry and timeoutMs': (step) => fork(step, { retry: { count: 1 }, timeoutMs: 60_000 }),
  'a nested fork': (step) => fork(fork(step)),
  onError: (step) => fork(throwValue, { onError: (_, input, ctx) => step(input, ctx) }),
  errorLog: (step) => fork(throwValue, { errorLog: (_, input, ctx) => step(input, ctx) }),
  parallel: (step) => parallel(step, { output: 'each' }),
  iterative: (step) => iterative(step),
  onInitialize: (step) => iterative(() => 1, { onInitialize: (ctx) => step(0, ctx) }),
  onFinalize: (step) => iterative(() => 1, { onFinalize: (ctx) => step(0, ctx) }),
  tryCatch: (step) => tryCatch(step, throwValue),
  'a tryCatch handler': (step) => tryCatch(throwValue, (_, input, ctx) => step(input, ctx)),
  batch: (step) => batch(step, { commit: () => {} }),
  transaction: (step) => transaction(new RecordingDatabase(), step),
  'a graph action': (step) =>
    pipe(
      map((input) => Item.of(input)),
      activity('graph', (graph) =>
        graph
          .inputPin(Item, (node) => node.flow('action'))
          .action(
            'action',
            (ctx) => (ctx.forward(Item), step(0, ctx)),
            (node) => node.flow(Item, outputPin(Item)),
          )
          .outputPin(Item),
      ),
    ),
};

/** The distinct stores that a subscriber and the next node see, for outputs and for the last notification. */
async function collectDownstreamStores(source: Observable<unknown>) {
  const stores = new Set<string | undefined>();
  const recordStore = () => void stores.add(storage.getStore());
  const downstream$ = source.pipe(
    tap({ next: recordStore, error: recordStore, complete: recordStore }),
    toArray(),
    tryCatch(recordStore, throwValue),
  );
  await storage.run('flow', () => collectValues(downstream$)).catch(() => {});
  return [...stores];
}

describe.each(Object.entries(NODES))('enterWith inside %s', (_, createNode) => {
  it.each(Object.entries(STEPS))('does not pass from %s to the next node', async (_, step) => {
    let callCount = 0;
    const node = createNode((input, ctx) => (callCount++, step(input, ctx)));
    expect(await collectDownstreamStores(of([1], [2]).pipe(node))).toEqual(['flow']);
    expect(callCount).toBe(2);
  });
});

describe('enterWith', () => {
  const failAfterChange = async () => throwValue(changeStore());

  it('does not pass from a failed step to retry.when or to the error notification', async () => {
    const stores: unknown[] = [];
    const when = () => stores.push(storage.getStore()) > 0;
    const node = iterative(failAfterChange, { retry: { count: 1, when } });
    expect(await collectDownstreamStores(of([1]).pipe(node))).toEqual(['flow']);
    expect(stores).toEqual(['flow']);
  });

  it.each([
    ['commit', batch(() => 1, { commit: async () => changeStore() })],
    ['rollback', batch(throwValue, { commit: () => {}, rollback: async () => changeStore() })],
    [
      'db.transaction',
      transaction({ transaction: async (work: () => unknown) => (changeStore(), work()) }, () => 1),
    ],
  ])('does not pass from %s to the next node', async (_, node) => {
    expect(await collectDownstreamStores(of([1]).pipe(node as never))).toEqual(['flow']);
  });

  it('does not pass from a step to notify or to a subscriber of output$', async () => {
    const stores: unknown[] = [];
    const recordStore = () => void stores.push(storage.getStore());
    const node = fork((_: number, ctx) => (ctx.publish(changeStore()), 1), { notify: recordStore });
    const service = storage.run('flow', () => start(node));
    service.output$.subscribe(recordStore);
    await service.send(1);
    await service.drain();
    expect(stores).toEqual(['flow', 'flow']);
  });

  it('does not pass to the completion through an input that the step has sent', async () => {
    const target = iterative(flushTasks);
    const node = fork((_: number, ctx) => (changeStore(), void ctx.send(target, [1])));
    expect(await collectDownstreamStores(of(1).pipe(node))).toEqual(['flow']);
  });

  it('does not pass from a subscriber to the step that emits', async () => {
    const values = new Subject<number>();
    const outputs = collectValues(
      of(1).pipe(
        fork(() => values),
        tap(changeStore),
      ),
    );
    await flushTasks();
    expect(storage.run('emitter', () => (values.next(1), storage.getStore()))).toBe('emitter');
    values.complete();
    expect(await outputs).toEqual([1]);
  });
});
