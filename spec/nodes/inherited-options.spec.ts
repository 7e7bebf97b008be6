import { batch, DefinitionError, fork, iterative, parallel, start } from 'rx-activity';
import { activity, only, outputPin, token } from 'rx-activity/graph';
import { of } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { collectValues, recordNotifications, flushTasks, ManualStep, throwValue } from '../support/index.ts';

/** An instance of a subclass whose base class has a getter for each of `values`. */
function createWithGetters<Values extends object>(values: Values): Values {
  class Base {}
  for (const [name, value] of Object.entries(values))
    Object.defineProperty(Base.prototype, name, { get: () => value as unknown });
  return new (class extends Base {})() as Values;
}

function createWithPrototype<Values extends object>(values: Values): Values {
  return Object.create(values) as Values;
}

describe.each([
  ['a prototype', createWithPrototype],
  ['getters', createWithGetters],
])('options from %s', (_, inherit) => {
  it('are applied by fork', async () => {
    const manualStep = new ManualStep();
    recordNotifications(of(1, 2, 3).pipe(fork(manualStep.step, inherit({ maxParallelTasks: 2 }))));
    await manualStep.finishAll();
    expect(manualStep.peak).toBe(2);
  });

  it('are applied when nested in the options of fork', async () => {
    const node = fork((_: number, ctx) => (ctx.provenance.attempt < 3 ? throwValue('failure') : 'done'), {
      retry: inherit({ count: 2 }),
    });
    expect(await collectValues(of(1).pipe(node))).toEqual(['done']);
  });

  it('are applied when nested in the options of parallel', async () => {
    const node = parallel(
      (_: number[], ctx) => (ctx.provenance.attempt < 3 ? throwValue('failure') : 'done'),
      inherit({ retry: inherit({ count: 2 }) }),
    );
    expect(await collectValues(of([1]).pipe(node))).toEqual([['done']]);
  });

  it('are applied and validated by the nodes and flows of a graph', async () => {
    const Item = token<number>('Item');
    const createGraph = (count: number) =>
      activity('graph', (builder) =>
        builder
          .inputPin(Item, (node) => node.flow('action', inherit({ guard: (item: number) => item > 1 })))
          .action(
            'action',
            (ctx) => (ctx.provenance.attempt < 3 ? throwValue('failure') : ctx.forward(Item)),
            (node) => node.flow(Item, outputPin(Item)),
            inherit({ retry: inherit({ count }) }),
          )
          .outputPin(Item),
      );
    expect(await collectValues(of(Item.of(1), Item.of(2)).pipe(createGraph(2), only(Item)))).toEqual([2]);
    expect(() => createGraph(-1)).toThrow('retry.count must be');
  });

  it.each<[string, (options: never) => unknown, object]>([
    ['fork', (options) => fork(throwValue, options), { maxParallelTasks: 0 }],
    ['parallel', (options) => parallel(throwValue, options), { maxConcurrency: 0 }],
    ['iterative', (options) => iterative(throwValue, options), { chunkSize: 0 }],
    ['batch', (options) => batch(throwValue, options), { maxOpen: 0 }],
    ['start', (options) => start(fork(throwValue), options), { errorLog: 0 }],
    ['retry', (retry) => fork(throwValue, { retry }), { count: -1 }],
  ])('are validated by %s', (_, create, invalidOptions) => {
    const [name] = Object.keys(invalidOptions);
    expect(() => create(inherit(invalidOptions) as never)).toThrow(`${name} must be`);
    expect(() => create(inherit({ misspelled: 1 }) as never)).toThrow(/unknown option (retry.)?misspelled/);
  });
});

describe('an options class', () => {
  it('has its methods called on the instance', async () => {
    class Options {
      readonly #fallback = 'fallback';
      onError() {
        return this.#fallback;
      }
    }
    expect(await collectValues(of(1).pipe(fork(throwValue, new Options())))).toEqual(['fallback']);
  });

  it('has each getter read once, so that the validated value is the applied one', async () => {
    let readCount = 0;
    class Options {
      get maxParallelTasks() {
        return ++readCount;
      }
    }
    const manualStep = new ManualStep();
    recordNotifications(of(1, 2).pipe(fork(manualStep.step, new Options())));
    await flushTasks();
    expect([manualStep.running, readCount]).toEqual([[1], 1]);
  });

  it('is rejected for a misspelled method', () => {
    class Options {
      onerror() {}
    }
    expect(() => fork(throwValue, new Options() as never)).toThrow(DefinitionError);
  });
});
