import { DefinitionError } from 'rx-activity';
import { activity, fromJSON, GraphDefinitionError, toJSON } from 'rx-activity/graph';
import { describe, expect, it } from 'vitest';

const MAX_SIZE = 8 * 1024 * 1024;

const repeatItem = (count: number, item: unknown) => Array<unknown>(count).fill(item);
const createDefinition = (nodes: unknown[]) => ({ version: 1, name: 'Job', nodes });

function getDefinitionError(build: () => unknown): GraphDefinitionError {
  try {
    build();
  } catch (error) {
    if (error instanceof GraphDefinitionError) return error;
    throw error;
  }
  return expect.fail('expected a GraphDefinitionError');
}

describe('the size limit of fromJSON', () => {
  it.for([
    ['characters', (text: string) => text],
    ['bytes', (text: string) => Buffer.from(text)],
  ] as const)('is 8 MiB of %s', ([unit, encode]) => {
    const definition = createDefinition([]);
    const text = JSON.stringify(definition).padEnd(MAX_SIZE);
    expect(toJSON(fromJSON(encode(text)))).toEqual(definition);
    expect(() => fromJSON(encode(`${text}not JSON`))).toThrow(
      new DefinitionError(`fromJSON: the input has ${MAX_SIZE + 8} ${unit}, but the limit is ${MAX_SIZE}`),
    );
  });
});

describe('the node limit of fromJSON', () => {
  const expectedError = new DefinitionError(
    'fromJSON: the definition has more than 20000 nodes; split the graph',
  );

  it('is 20,000', () => {
    const nodes = repeatItem(20_000, { kind: 'initial' });
    expect(toJSON(fromJSON(createDefinition(nodes))).nodes).toHaveLength(20_000);
    expect(() => fromJSON(createDefinition([...nodes, { kind: 'initial' }]))).toThrow(expectedError);
  });

  it('counts the nodes of all containers, valid or not', () => {
    const containers = ['a', 'b'].map((name) => ({
      kind: 'structured',
      name,
      nodes: repeatItem(10_000, null),
    }));
    expect(() => fromJSON(createDefinition(containers))).toThrow(expectedError);
  });

  it('is checked before any node is read', () => {
    const nodes = Object.defineProperty(Array<unknown>(3_000_000), 0, {
      get: () => expect.fail('read nodes[0]'),
    });
    expect(() => fromJSON(createDefinition(nodes))).toThrow(expectedError);
  });
});

describe('the item limit of fromJSON', () => {
  it.for(['flows', 'handlers', 'events', 'options'])('is 100,000 for the %s of all nodes', (key) => {
    const nodes = repeatItem(2, { [key]: repeatItem(50_000, {}) });
    expect(() => fromJSON(createDefinition(nodes))).toThrow(GraphDefinitionError);
    expect(() => fromJSON({ ...createDefinition(nodes), handlers: [{}] })).toThrow(
      'fromJSON: the definition has more than 100000 flows, handlers, events and options; split the graph',
    );
  });
});

describe('the name limit of fromJSON', () => {
  const createNamedDefinition = (name: string) => ({
    version: 1,
    name,
    nodes: [
      { kind: 'inputPin', type: name, flows: [{ type: name, target: name }] },
      { kind: 'acceptEvent', name, events: [name], body: name },
    ],
  });

  it('accepts 256 characters', () => {
    const name = 'x'.repeat(256);
    const definition = createNamedDefinition(name);
    expect(toJSON(fromJSON(definition, { [name]() {} }))).toEqual(definition);
  });

  it('rejects 257 characters in every kind of name, and truncates the value', () => {
    const { problems } = getDefinitionError(() => fromJSON(createNamedDefinition('x'.repeat(257))));
    expect(problems.map(({ message }) => message)).toEqual(
      repeatItem(7, `it must be at most 256 characters long, but it is "${'x'.repeat(60)}…"`),
    );
  });

  it('does not apply to the length of an array', () => {
    const { problems } = getDefinitionError(() => fromJSON({ name: repeatItem(257, 0), nodes: [] }));
    expect(problems).toEqual([{ node: '$.name', message: 'it must be a string, but it is an array' }]);
  });
});

describe('a GraphDefinitionError', () => {
  const names = Array.from({ length: 250 }, (_, index) => `n${index}`);
  const loadNodes = (properties: object) =>
    fromJSON(createDefinition(names.map((name) => ({ name, ...properties }))));

  it.for<[string, () => unknown]>([
    ['the schema', () => loadNodes({ kind: 'unknown' })],
    ['the registry', () => loadNodes({ kind: 'action', body: 'missing' })],
    ['the structure', () => loadNodes({ kind: 'final' })],
    ['the builder', () => activity('Job', (a) => names.reduce((scope, name) => scope.final(name), a))],
  ])('lists the first 100 problems of %s', ([, build]) => {
    const { message, problems, isTruncated } = getDefinitionError(build);
    const lines = message.split('\n');
    expect([problems.length, isTruncated, lines.length]).toEqual([100, true, 101]);
    expect(lines[0]).toMatch(/ has more than 100 problems; these are the first:$/);
    expect(lines.at(-1)).toContain('"n99"');
  });

  it.for(['unknown', 'final'])('is not truncated at exactly 100 problems (kind %s)', (kind) => {
    const nodes = names.slice(0, 100).map((name) => ({ kind, name }));
    const { message, isTruncated } = getDefinitionError(() => fromJSON(createDefinition(nodes)));
    expect([message.split('\n')[0], isTruncated]).toEqual([
      'fromJSON: the definition has 100 problems:',
      false,
    ]);
  });

  it('is thrown without validating the items after the reported ones', () => {
    const unreadFlow = Object.defineProperty({}, 'target', {
      enumerable: true,
      get: () => expect.fail('read'),
    });
    const flows = [...repeatItem(101, {}), unreadFlow];
    expect(
      getDefinitionError(() => fromJSON(createDefinition([{ kind: 'initial', flows }]))).isTruncated,
    ).toBe(true);
  });

  it('lists the first five unknown properties of an object', () => {
    const definition = { ...createDefinition([]), ...Object.fromEntries(names.map((name) => [name, 0])) };
    expect(getDefinitionError(() => fromJSON(definition)).problems).toEqual([
      { node: '$', message: 'unknown property "n0", "n1", "n2", "n3", "n4" and 245 more' },
    ]);
  });
});
