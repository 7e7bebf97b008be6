import { DefinitionError } from 'rx-activity';
import { fromJSON, GraphDefinitionError, toJSON } from 'rx-activity/graph';
import { describe, expect, it } from 'vitest';
import { noop } from './samples.ts';

const initialNode = { kind: 'initial', flows: [{ target: 'Work' }] };
const createDefinition = (node: object) => ({ name: 'Job', nodes: [initialNode, { name: 'Work', ...node }] });
const createActionDefinition = (settings: object) =>
  createDefinition({ kind: 'action', body: 'noop', ...settings });
const createContainerDefinition = (kind: string, settings: object) =>
  createDefinition({ kind, type: 'Row', nodes: [], ...settings });

function getJsonProblems(json: unknown, registry: Record<string, unknown> = { noop }): string[] {
  try {
    fromJSON(json, registry);
  } catch (error) {
    if (!(error instanceof GraphDefinitionError)) throw error;
    return error.problems.map(({ node, message }) => `${node}: ${message}`);
  }
  return [];
}

describe('fromJSON reports the path and the cause of', () => {
  it.for<[string, object, string]>([
    ['body', createActionDefinition({ body: undefined }), 'it must be a string, but it is missing'],
    ['body', createActionDefinition({ body: '' }), 'it must be a string that is not empty, but it is ""'],
    ['body', createActionDefinition({ body: noop }), 'it must be a string, but it is a function'],
    ['body', createActionDefinition({ body: 'nope' }), 'the registry has no entry named "nope"'],
    ['body', createActionDefinition({ body: '() => 1' }), 'the registry has no entry named "() => 1"'],
    [
      'body',
      createActionDefinition({ body: 'constructor' }),
      'the registry has no entry named "constructor"',
    ],
    ['body', createActionDefinition({ body: '__proto__' }), 'the registry has no entry named "__proto__"'],
    ['flows', createActionDefinition({ flows: null }), 'it must be an array, but it is null'],
    [
      'flows[0].target',
      createActionDefinition({ flows: [{ target: 7 }] }),
      'it must be a name or { "outputPin": type }, but it is 7',
    ],
    [
      'flows[0].weight',
      createActionDefinition({ flows: [{ target: 'Work', weight: -1 }] }),
      'it must be 0 or more, but it is -1',
    ],
    [
      'flows[0]',
      createActionDefinition({ flows: [{ target: 'Work', gaurd: 'noop' }] }),
      'unknown property "gaurd"',
    ],
    [
      'retry.count',
      createActionDefinition({ retry: { count: '3' } }),
      'it must be an integer or "Infinity", but it is "3"',
    ],
    ['retry.count', createActionDefinition({ retry: { count: -3 } }), 'it must be 0 or more, but it is -3'],
    [
      'options[0]',
      createActionDefinition({ options: ['interleave'] }),
      'it must be "reentrant" or "waitForAny" or "implicitJoin" or "implicitFork", but it is "interleave"',
    ],
    [
      'chunkSize',
      createContainerDefinition('iterative', { chunkSize: 2.5 }),
      'it must be an integer, but it is 2.5',
    ],
    ...[0, -2, '4'].map((maxConcurrency): [string, object, string] => [
      'maxConcurrency',
      createContainerDefinition('parallel', { maxConcurrency }),
      `it must be an integer of 1 or more, or -1 for no limit, but it is ${JSON.stringify(maxConcurrency)}`,
    ]),
    [
      'MaxParallelTasks',
      createContainerDefinition('fork', { MaxParallelTasks: 1025 }),
      'it must be 1024 or less, but it is 1025',
    ],
    [
      'MaxWaitTime',
      createContainerDefinition('fork', { MaxWaitTime: -1 }),
      'it must be 0 or more, but it is -1',
    ],
  ])('an invalid %s (%#)', ([path, json, cause]) => {
    expect(getJsonProblems(json)).toEqual([`$.nodes[1].${path} (in "Work"): ${cause}`]);
  });

  it.for([
    ['acton', '"acton"'],
    [undefined, 'missing'],
  ])('the kind %s', ([kind, actual]) => {
    expect(getJsonProblems(createDefinition({ kind }))).toEqual([
      expect.stringMatching(
        `^\\$.nodes\\[1].kind \\(in "Work"\\): it must be "initial" or .*"fork", but it is ${actual}$`,
      ),
    ]);
  });

  it.for<[object, string]>([
    [createContainerDefinition('iterative', { maxConcurrency: 2 }), 'unknown property "maxConcurrency"'],
    [
      createContainerDefinition('fork', { MaxWaitTime: 1, maxWaitMs: 5 }),
      'it has both MaxWaitTime and maxWaitMs; remove one',
    ],
    [
      createActionDefinition({ options: ['implicitJoin', 'waitForAny'] }),
      'it has both implicitJoin and waitForAny; remove one',
    ],
    [
      createActionDefinition(JSON.parse('{ "__proto__": { "reentrant": true } }') as object),
      'unknown property "__proto__"',
    ],
  ])('an unknown or conflicting property (%#)', ([json, cause]) => {
    expect(getJsonProblems(JSON.stringify(json))).toEqual([`$.nodes[1] (in "Work"): ${cause}`]);
  });

  it('an unsupported version', () => {
    expect(getJsonProblems({ ...createActionDefinition({}), version: 2 })).toEqual([
      '$.version: it must be 1, but it is 2',
    ]);
  });

  it('a definition that is not an object', () => {
    expect(getJsonProblems('[]')).toEqual(['$: it must be an object, but it is an array']);
    expect(getJsonProblems(undefined)).toEqual(['$: it must be an object, but it is missing']);
  });

  it('a registry entry that is not a function', () => {
    expect(getJsonProblems(createActionDefinition({}), { noop: 3 })).toEqual([
      '$.nodes[1].body (in "Work"): "noop" must be a function, but it is 3',
    ]);
  });

  it('all schema issues together, at any depth', () => {
    const nodes = [{ kind: 'outputPin' }, { kind: 'final', name: 'End', flows: [] }];
    expect(getJsonProblems({ ...createDefinition({ kind: 'structured', nodes }), name: 5 })).toEqual([
      '$.name: it must be a string, but it is 5',
      '$.nodes[1].nodes[0].type (in "Work"): it must be a string, but it is missing',
      '$.nodes[1].nodes[1] (in "End"): unknown property "flows"',
    ]);
  });

  it('a nested node with no incoming flow', () => {
    const nodes = [{ kind: 'initial' }, { kind: 'initial' }, { kind: 'final', name: 'End' }];
    expect(getJsonProblems(createDefinition({ kind: 'structured', nodes }))).toEqual([
      '$.nodes[1].nodes[2] (final "End"): it has no incoming flow; add one, or remove the node',
    ]);
  });

  it('a registry entry that is not a valid monitor', () => {
    expect(getJsonProblems({ ...createActionDefinition({}), monitor: 'noop' })).toEqual([
      expect.stringMatching(/^\$ \(activity "Job"\): monitor must be/),
    ]);
  });

  it('a flow to a node that does not exist', () => {
    expect(getJsonProblems(createActionDefinition({ flows: [{ target: 'Wrok' }] }))).toEqual([
      '$.nodes[1] (action "Work"): a flow targets "Wrok", but no node has that name; did you mean "Work"?',
    ]);
  });
});

describe('fromJSON rejects', () => {
  it('text that is not JSON', () => {
    expect(() => fromJSON('{ "name": "Job", }')).toThrow(/^fromJSON: the text is not JSON: .*position 17/);
  });

  it('bytes that are not valid UTF-8', () => {
    expect(() => fromJSON(Buffer.from('{ "name": "Zwölf", "nodes": [] }', 'latin1'))).toThrow(
      'fromJSON: the bytes are not UTF-8; save the file as UTF-8',
    );
  });

  it.for([new Map([['noop', noop]]), Promise.resolve({ noop }), null])('%o as the registry', (registry) => {
    expect(() => fromJSON(createActionDefinition({}), registry as never)).toThrow(
      /the registry must be an object that maps names to functions/,
    );
  });
});

describe('nesting', () => {
  function createNestedJson(depth: number): string {
    const prefixes = Array.from(
      { length: depth },
      (_, level) =>
        `{"kind":"initial","flows":[{"target":"s${level + 1}"}]},{"kind":"structured","name":"s${level + 1}","nodes":[`,
    );
    return `{"version":1,"name":"Deep","nodes":[${prefixes.join('')}${']}'.repeat(depth)}]}`;
  }

  it('is accepted at depth 64', () => {
    expect(JSON.stringify(toJSON(fromJSON(createNestedJson(64))))).toBe(createNestedJson(64));
  });

  it.for([65, 50_000])('is rejected at depth %d, before any recursion', (depth) => {
    expect(() => fromJSON(createNestedJson(depth))).toThrow(
      new DefinitionError('fromJSON: the container "s65" is nested more than 64 deep; flatten the graph'),
    );
  });

  it('is rejected in cyclic data', () => {
    const loop = { kind: 'structured', name: 'Loop', nodes: [] as unknown[] };
    loop.nodes.push(loop, loop);
    expect(() => fromJSON({ name: 'Job', nodes: [loop] })).toThrow('the container "Loop" appears twice');
  });

  it('in any other property is reported as an invalid value', () => {
    const deep = `{ "name": ${'['.repeat(50_000)}${']'.repeat(50_000)}, "nodes": [] }`;
    expect(getJsonProblems(deep)).toEqual(['$.name: it must be a string, but it is an array']);
  });
});
