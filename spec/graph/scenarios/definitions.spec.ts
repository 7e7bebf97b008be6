import {
  activity,
  fromJSON,
  outputPin,
  toJSON,
  type ActivityBuilder,
  type ContainerBuilder,
} from 'rx-activity/graph';
import { describe, expect, it } from 'vitest';
import { Int, subscribeToGraph, Ping, getProblems, GraphRecorder, Text } from './graph-recorder.ts';

const noop = () => {};
type Kind = 'structured' | 'parallel' | 'iterative' | 'fork';

/** Adds a container for Int tokens. The caller adds its incoming flow. */
function addContainer(
  scope: ActivityBuilder | ContainerBuilder,
  kind: Kind,
  name: string,
  buildBody: (body: ContainerBuilder) => unknown,
  options: object = {},
): void {
  const build = (body: ContainerBuilder) => void buildBody(body);
  if (kind === 'structured') scope.structured(name, build, options);
  else (scope as ContainerBuilder)[kind](name, Int, build, options);
}

const getContainerProblems = (kind: Kind, buildBody: (body: ContainerBuilder) => unknown, options?: object) =>
  getProblems(() =>
    activity('job', (a) => {
      a.inputPin(Int, (n) => n.flow('box'));
      addContainer(a, kind, 'box', buildBody, options);
    }),
  );

const matchOne = (pattern: RegExp): unknown[] => [expect.stringMatching(pattern)];

describe('validation rejects', () => {
  it.for([0, -2])('a maxConcurrency of %d', (maxConcurrency) => {
    expect(getContainerProblems('parallel', (b) => b.inputPin(Int), { maxConcurrency })).toEqual(
      matchOne(/^parallel "box": maxConcurrency must be/),
    );
  });

  it.for(['structured', 'parallel', 'iterative'] as const)(
    'interleave with reentrant on a %s node',
    (kind) => {
      expect(getContainerProblems(kind, (b) => b.inputPin(Int).interleave().reentrant())).toEqual(
        matchOne(/"box": interleave and reentrant/),
      );
    },
  );

  it('interleave on an action', () => {
    const build = () =>
      activity('job', (a) =>
        a
          .initial((n) => n.controlFlow('work'))
          .action('work', noop, (n) => void (n as unknown as ContainerBuilder).interleave()),
      );
    expect(getProblems(build)).toEqual(matchOne(/^action "work": .*interleave/));
  });

  it('two input pins of one type', () => {
    expect(getContainerProblems('structured', (b) => b.inputPin(Int).inputPin(Int))).toEqual(
      matchOne(/^input pin "Int"/),
    );
  });

  it('two output pins of one type', () => {
    const buildBody = (b: ContainerBuilder) =>
      b
        .inputPin(Int, (n) => n.flow(outputPin(Int)))
        .outputPin(Int)
        .outputPin(Int);
    expect(getContainerProblems('structured', buildBody)).toContainEqual(
      expect.stringMatching(/^output pin "Int".*another/),
    );
  });

  it('the wrong type at an output pin', () => {
    const buildBody = (b: ContainerBuilder) =>
      b.inputPin(Int, (n) => n.flow(outputPin(Text) as never)).outputPin(Text);
    expect(getContainerProblems('structured', buildBody)).toEqual(
      matchOne(/^output pin "Text".*delivers "Int"/),
    );
  });

  it('control at an output pin', () => {
    const buildBody = (b: ContainerBuilder) =>
      b
        .inputPin(Int)
        .initial((n) => n.controlFlow(outputPin(Int) as never))
        .outputPin(Int);
    expect(getContainerProblems('structured', buildBody)).toEqual(
      matchOne(/^output pin "Int".*delivers control/),
    );
  });

  it('an incoming type with no input pin', () => {
    expect(getContainerProblems('structured', noop)).toEqual(matchOne(/no input pin/));
  });

  it('an outgoing type with no output pin', () => {
    const build = () =>
      activity('job', (a) =>
        a
          .initial((n) => n.controlFlow('box'))
          .structured('box', (b) => b.flow(Int, 'last'))
          .action('last', noop),
      );
    expect(getProblems(build)).toEqual(matchOne(/no output pin/));
  });

  it.for(['parallel', 'iterative'] as const)('an event node at any depth in a %s body', (kind) => {
    const buildBody = (b: ContainerBuilder) =>
      b
        .inputPin(Int, (n) => n.flow('inner'))
        .structured('inner', (inner) => inner.inputPin(Int).acceptEvent('wait', Ping).timeEvent('tick', 5));
    expect(getContainerProblems(kind, buildBody)).toEqual([
      ...matchOne(/^accept event "wait"/),
      ...matchOne(/^time event "tick"/),
    ]);
  });

  it('an unknown name, a duplicate name and an unreachable node, in one error', () => {
    const build = () =>
      activity('job', (a) => {
        a.initial((n) => n.controlFlow('nowhere').controlFlow('box'));
        a.structured('box', (b) => b.initial((n) => n.controlFlow('box')).action('box', noop));
        a.action('island', noop);
      });
    expect(getProblems(build)).toEqual(
      expect.arrayContaining([
        ...matchOne(/"nowhere"/),
        ...matchOne(/^action "box": another node/),
        ...matchOne(/^action "island"/),
      ]),
    );
  });
});

describe('validation rejects a crossing', () => {
  it.for<[Kind, object, boolean]>([
    ['parallel', {}, false],
    ['parallel', {}, true],
    ['iterative', {}, false],
    ['iterative', {}, true],
    ['fork', {}, false],
    ['structured', { reentrant: true }, false],
  ])('into a %s node with %j (deeper: %s)', ([kind, options, isDeeper]) => {
    const build = () =>
      activity('job', (a) => {
        a.inputPin(Int, (n) => n.flow('box').flow('target'));
        const buildBody = (b: ContainerBuilder) =>
          isDeeper
            ? b
                .inputPin(Int, (n) => n.flow('inner'))
                .structured('inner', (inner) => inner.inputPin(Int).action('target', noop))
            : b.inputPin(Int).action('target', noop);
        addContainer(a, kind, 'box', buildBody, options);
      });
    expect(getProblems(build)).toEqual(matchOne(/"target" crosses into .*"box"/));
  });

  it.for(['parallel', 'iterative'] as const)('from a %s body to its grandparent', (kind) => {
    const build = () =>
      activity('job', (a) => {
        a.inputPin(Int, (n) => n.flow('outer')).action('target', noop);
        addContainer(a, 'structured', 'outer', (outer) => {
          outer.inputPin(Int, (n) => n.flow('each'));
          addContainer(outer, kind, 'each', (b) => b.inputPin(Int, (n) => n.flow('target')));
        });
      });
    expect(getProblems(build)).toEqual(matchOne(/"target" crosses out of .*"each"/));
  });

  it.for(['parallel', 'iterative'] as const)('from a %s body into a sibling', (kind) => {
    const build = () =>
      activity('job', (a) => {
        a.inputPin(Int, (n) => n.flow('each').flow('sibling'));
        addContainer(a, 'structured', 'sibling', (b) => b.inputPin(Int).action('target', noop));
        addContainer(a, kind, 'each', (b) => b.inputPin(Int, (n) => n.flow('target')));
      });
    expect(getProblems(build)).toEqual(matchOne(/"target" crosses out of .*"each"/));
  });
});

describe('an action in JSON', () => {
  it('may list implicitJoin, implicitFork and reentrant, and applies all three', async () => {
    const recorder = new GraphRecorder();
    const createFlow = (type: string, target: string) => ({ type, target });
    const graph = fromJSON(
      {
        name: 'job',
        nodes: [
          { kind: 'inputPin', type: 'Int', flows: [createFlow('Int', 'work')] },
          { kind: 'inputPin', type: 'Text', flows: [createFlow('Text', 'work')] },
          {
            kind: 'action',
            name: 'work',
            body: 'hold',
            options: ['implicitJoin', 'implicitFork', 'reentrant'],
            flows: [createFlow('Int', 'left'), createFlow('Int', 'right')],
          },
          { kind: 'action', name: 'left', body: 'note' },
          { kind: 'action', name: 'right', body: 'note' },
        ],
      },
      { hold: recorder.createBlockingBody(1), note: recorder.recordFiring },
    );
    expect(toJSON(graph).nodes[2]!.options).toContain('reentrant');
    const run = await subscribeToGraph(graph);
    await run.sendValues(1);
    expect(recorder.firingOrder).toEqual([]);
    await run.sendValues('a');
    await run.sendValues(2, 'b');
    expect([recorder.getInts('work'), recorder.getInts('left'), recorder.getInts('right')]).toEqual([
      [[1], [2]],
      [[2]],
      [[2]],
    ]);
  });
});

describe('an invalid builder callback', () => {
  it.each([
    [undefined, 'the builder callback must be a function'],
    [() => Promise.resolve(), 'the builder callback must return synchronously'],
  ])('is reported as a problem of its node (%#)', (build, message) => {
    expect(() => activity('job', build as never)).toThrow(`activity "job": ${message}`);
  });
});
