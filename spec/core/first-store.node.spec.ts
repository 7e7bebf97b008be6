import { AsyncLocalStorage, createHook, executionAsyncId, type HookCallbacks } from 'node:async_hooks';
import { from, of, type Observable } from 'rxjs';
import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest';
import { collectValues, createDeferred, createRange } from '../support/index.ts';

type Library = typeof import('rx-activity');
type Step = (n: number) => Promise<number>;

// The library reuses an async resource only until it detects a store, so each test reloads the module.
describe('the first AsyncLocalStorage store of a process', () => {
  const storage = new AsyncLocalStorage<string>();
  let library: Library;
  beforeEach(async () => {
    vi.resetModules();
    library = await import('rx-activity');
  });
  afterEach(() => storage.disable());

  it.each<[string, (library: Library, step: Step) => Observable<unknown>]>([
    ['branch', ({ fork }, step) => from(createRange(1, 100)).pipe(fork(step))],
    ['partition', ({ iterative }, step) => of(createRange(1, 100)).pipe(iterative(([n]) => step(n!)))],
    ['step of a scope', ({ tryCatch }, step) => from(createRange(1, 100)).pipe(tryCatch(step, () => 0))],
  ])('does not leak to another %s when set with enterWith', async (_, build) => {
    const inputsWithStore: number[] = [];
    const step: Step = async (n) => {
      if (n === 50) storage.enterWith('mine');
      const before = storage.getStore();
      await Promise.resolve();
      if (before ?? storage.getStore()) inputsWithStore.push(n);
      return n;
    };
    await collectValues(build(library, step));
    expect(inputsWithStore).toEqual([50]);
  });

  it('does not leak from senders into a flow that started without a store', async () => {
    const { send } = library.start(library.fork(() => storage.getStore() ?? 'none'));
    const observed = [];
    for (const name of ['first', 'second']) {
      const branch = await storage.run(name, () => {
        library.start(library.fork(String)).stop();
        return send(name);
      });
      observed.push(...(await branch.result));
    }
    expect(observed).toEqual(['none', 'none']);
  });

  it.each<[string, HookCallbacks]>([
    ['has a destroy callback', { destroy() {} }],
    [
      'tags resources',
      { init: (_id, _type, _trigger, resource) => void Object.assign(resource, { tag: 1 }) },
    ],
  ])('stays with its sender when an async hook that %s is enabled later', async (_, callbacks) => {
    const opened = createDeferred();
    const { send } = library.start(library.iterative(() => opened.promise.then(() => storage.getStore())));
    const sendAs = (name: string) => storage.run(name, () => send([name]));
    const early = ['a', 'b', 'c'].map(sendAs);
    const hook = createHook(callbacks).enable();
    const late = sendAs('d');
    opened.resolve();
    const replies = await Promise.all([...early, late]).finally(() => hook.disable());
    expect(replies).toEqual([['a'], ['b'], ['c'], ['d']]);
  });

  it('does not merge contexts that an async hook tracks by id, as domains do', async () => {
    const names = new Map<number, string | undefined>();
    const hook = createHook({ init: (id) => void names.set(id, names.get(executionAsyncId())) }).enable();
    const startAs = (name: string) => {
      names.set(executionAsyncId(), name);
      return library.start(library.fork(() => names.get(executionAsyncId())));
    };
    const flows = ['one', 'two'].map(startAs);
    storage.run('first store', () => startAs('three').stop());
    const observed = [];
    for (const { send } of flows) observed.push(...(await (await send(0)).result));
    hook.disable();
    expect(observed).toEqual(['one', 'two']);
  });

  it('is captured by the first flow that starts inside it, and no branch can change it', async () => {
    const swapStore = (): unknown => {
      const store = storage.getStore();
      storage.enterWith('changed');
      return store;
    };
    const observed = await storage.run('outer', () =>
      collectValues(of(1, 2, 3).pipe(library.fork(swapStore))),
    );
    expect(observed).toEqual(['outer', 'outer', 'outer']);
  });
});
