import { createMonitor, DefinitionError } from 'rx-activity';
import { durable, memoryStore } from 'rx-activity/checkpoint';
import { activity, fromJSON, only, registryOf, toJSON, token, type ActionContext } from 'rx-activity/graph';
import { of } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { getModel } from '../../../lib/graph/graph.ts';
import { collectValues, getCurrentValue, flushTasks, createDeferred } from '../../support/index.ts';
import { SPECIAL_NAMES, createFullGraph, Label, createNamedGraph, noop, Order } from './samples.ts';

const twice = (c: ActionContext) =>
  c.outputRange(
    Order,
    c.tokens(Order).map((amount) => amount * 2),
  );
const isPositive = (amount: number) => amount > 0;

const createDefinition = (settings: object = {}) => ({
  version: 1,
  name: 'Doubling',
  nodes: [
    { kind: 'inputPin', type: 'Order', flows: [{ type: 'Order', target: 'Each', guard: 'isPositive' }] },
    {
      kind: 'parallel',
      name: 'Each',
      type: 'Order',
      ...settings,
      nodes: [
        { kind: 'inputPin', type: 'Order', flows: [{ type: 'Order', target: 'Zwölf' }] },
        {
          kind: 'action',
          name: 'Zwölf',
          body: 'twice',
          flows: [{ type: 'Order', target: { outputPin: 'Order' } }],
        },
        { kind: 'outputPin', type: 'Order' },
      ],
      flows: [{ type: 'Order', target: { outputPin: 'Order' } }],
    },
    { kind: 'outputPin', type: 'Order' },
  ],
});

const runGraph = (graph: ReturnType<typeof fromJSON>) =>
  collectValues(of([1, -2, 3].map(Order.of)).pipe(graph, only(Order)));

describe('fromJSON', () => {
  const registry = { twice, isPositive };
  const text = JSON.stringify(createDefinition(), undefined, 2);

  it.for([
    ['data', createDefinition()],
    ['text', text],
    ['text with a byte order mark and CRLF', `\ufeff${text.replaceAll('\n', '\r\n')}\r\n`],
    ['bytes', Buffer.from(text)],
    ['bytes with a byte order mark', Buffer.from(`\ufeff${text}`)],
    ['an ArrayBuffer', new TextEncoder().encode(text).buffer],
    [
      'data that names its schema and no version',
      { ...createDefinition(), $schema: 'schema.json', version: undefined },
    ],
  ])('reads %s', async ([, json]) => {
    const graph = fromJSON(json, registry);
    expect(toJSON(graph)).toEqual(createDefinition());
    expect(await runGraph(graph)).toEqual([2, 6]);
  });

  it('neither mutates the definition nor reflects later mutations of it', async () => {
    const definition = createDefinition();
    const graph = fromJSON(definition, registry);
    expect(definition).toEqual(createDefinition());
    definition.nodes[0]!.flows!.length = 0;
    expect(toJSON(graph)).toEqual(createDefinition());
  });

  it('applies "interleave" and "maxConcurrency"', async () => {
    const monitor = createMonitor();
    const gate = createDeferred();
    const graph = fromJSON(
      createDefinition({ options: ['interleave'], maxConcurrency: 4, monitor: 'monitor' }),
      {
        isPositive,
        monitor,
        twice: (c: ActionContext) => gate.promise.then(() => twice(c)),
      },
    );
    const outputs = collectValues(
      of([1, 2, 3].map(Order.of), [4, 5, 6].map(Order.of)).pipe(graph, only(Order)),
    );
    await flushTasks();
    expect(getCurrentValue(monitor.stats$)).toMatchObject({ running: 4, waiting: 2 });
    gate.resolve();
    expect(await outputs).toEqual([2, 4, 6, 8, 10, 12]);
  });

  it("accepts a fork's MaxParallelTasks, and its MaxWaitTime in seconds", () => {
    const graph = fromJSON(
      createDefinition({ kind: 'fork', MaxParallelTasks: 8, MaxWaitTime: 30 }),
      registry,
    );
    expect(toJSON(graph)).toEqual(createDefinition({ kind: 'fork', maxParallelTasks: 8, maxWaitMs: 30_000 }));
  });

  it("overrides the definition's options with its options argument", async () => {
    const calls: string[] = [];
    const onFinalize = () => calls.push('given');
    const graph = fromJSON(
      { ...createDefinition(), onFinalize: 'stored' },
      { ...registry, stored: () => calls.push('stored') },
      { onFinalize },
    );
    await runGraph(graph);
    expect(calls).toEqual(['given']);
    expect(toJSON(graph).onFinalize).toBe('Doubling.onFinalize');
  });
});

describe('toJSON', () => {
  it('returns plain data from which fromJSON builds an equal graph', () => {
    const graph = createFullGraph();
    const json = toJSON(graph);
    expect(JSON.parse(JSON.stringify(json))).toStrictEqual(json);
    const copy = fromJSON(JSON.stringify(json), registryOf(graph));
    expect(getModel(copy)).toEqual(getModel(graph));
    expect(toJSON(copy)).toStrictEqual(json);
  });

  it('lists "interleave" in options, and "maxConcurrency" as a property', () => {
    const price = toJSON(createFullGraph()).nodes.find(({ name }) => name === 'Price');
    expect(price).toMatchObject({ kind: 'parallel', options: ['interleave'], maxConcurrency: 4 });
  });

  const createGuardedGraph = (...guards: ((amount: number) => boolean)[]) =>
    activity('Guarded', (a) =>
      a.inputPin(Order, (n) => guards.forEach((guard) => n.flow('Sink', { guard }))).action('Sink', () => {}),
    );
  const getGuardNames = (json: ReturnType<typeof toJSON>) =>
    (json.nodes[0]!.flows as { guard: string }[]).map(({ guard }) => guard);

  it('names a callback by its function name, or else by its location', () => {
    const json = toJSON(createGuardedGraph(isPositive, () => true, isPositive));
    expect(getGuardNames(json)).toEqual(['isPositive', 'Guarded.guard', 'isPositive']);
    expect(json.nodes[1]).toEqual({ kind: 'action', name: 'Sink', body: 'Sink.body' });
  });

  it('adds a suffix to distinct functions with the same name', () => {
    const createGuard = (limit: number) =>
      function isAbove(amount: number) {
        return amount > limit;
      };
    const guards = [createGuard(1), createGuard(2), createGuard(3)];
    const graph = createGuardedGraph(...guards);
    expect(getGuardNames(toJSON(graph))).toEqual(['isAbove', 'isAbove#2', 'isAbove#3']);
    expect(getGuardNames(toJSON(graph)).map((name) => registryOf(graph)[name])).toEqual(guards);
  });

  it('uses the names of a registry, and lists the missing entries', () => {
    const graph = createGuardedGraph(isPositive);
    expect(
      getGuardNames(toJSON(graph, { positive: isPositive, sink: registryOf(graph)['Sink.body'] })),
    ).toEqual(['positive']);
    expect(() => toJSON(graph, {})).toThrow(
      new DefinitionError(
        'toJSON: the registry has no entry for the values at these paths:\n- $.nodes[0].flows[0].guard (in "Guarded")\n- $.nodes[1].body (in "Sink")',
      ),
    );
  });

  it('serializes runtime objects by name, without traversing them', () => {
    const runtimeObjects = {
      monitor: createMonitor(),
      checkpoint: durable({ store: memoryStore(), key: 'job', source: 'live' }),
    };
    const json = toJSON(
      activity('Live', (a) => a, runtimeObjects),
      runtimeObjects,
    );
    expect(json).toEqual({
      version: 1,
      name: 'Live',
      monitor: 'monitor',
      checkpoint: 'checkpoint',
      nodes: [],
    });
    expect(getModel(fromJSON(json, runtimeObjects)).options!.checkpoint).toBe(runtimeObjects.checkpoint);
  });

  it('preserves each name under which one function was loaded', () => {
    const definition = createDefinition({ onInitialize: 'open', onFinalize: 'close' });
    const registry = { twice, isPositive, open: noop, close: noop };
    expect(toJSON(fromJSON(definition, registry))).toEqual(definition);
    expect(toJSON(fromJSON(definition, registry), registry)).toEqual(definition);
  });

  it('rejects a value that is not a graph', () => {
    expect(() => toJSON(only(Label) as never)).toThrow(/expected a graph from activity\(\) or fromJSON\(\)/);
  });
});

describe('a name', () => {
  it.for([...SPECIAL_NAMES, 'toString', 'hasOwnProperty', 'body', '0'])(
    'round-trips without being interpreted: %j',
    async (name) => {
      const original = createNamedGraph(name);
      const graph = fromJSON(JSON.stringify(toJSON(original)), registryOf(original));
      expect(toJSON(graph)).toEqual(toJSON(original));
      expect(await collectValues(of([token(name).of(1)]).pipe(graph))).toEqual([{ type: name, value: 1 }]);
    },
  );
});
