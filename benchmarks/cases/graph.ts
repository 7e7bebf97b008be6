import pMap from 'p-map';
import { fork, pull, start } from 'rx-activity';
import { only } from 'rx-activity/graph';
import { from, map } from 'rxjs';
import {
  OURS,
  defineRow,
  defineSuite,
  type Contender,
  type Contenders,
  type Row,
  type Target,
} from '../harness/row.ts';
import { activities, createChain, operators, Value } from '../support/activities.ts';
import { bpmn } from '../support/bpmn.ts';
import type { GraphWorkloads, PreparedRun } from '../support/graph-workloads.ts';
import { langGraph } from '../support/lang-graph.ts';
import { formatCount, fold, CONCURRENCY, sum } from '../support/workloads.ts';
import { xState } from '../support/x-state.ts';

type Shape = keyof GraphWorkloads;

interface Fixture {
  readonly size: number;
  built?: PreparedRun;
}

const increment = (value: number): Promise<number> => Promise.resolve(value + 1);

const SHAPES: Record<Shape, { title: (size: string) => string; expected: (size: number) => number }> = {
  chain: { title: (size) => `a chain of ${size} actions`, expected: (size) => size },
  fanOut: { title: (size) => `a split into ${size} actions and a join`, expected: (size) => size },
  map: { title: (size) => `a map over ${size} items`, expected: (size) => (size * (size + 1)) / 2 },
};

/** Warms up first, because a slow contender is measured with a single sample. */
async function warmUpAndBuild(engine: GraphWorkloads, shape: Shape, size: number): Promise<PreparedRun> {
  const small = await engine[shape](Math.min(size, 100), increment);
  for (let round = 0; round < 5; round++) await small();
  return engine[shape](size, increment);
}

/** Builds its graph once, as an application would, and times the runs. */
const createRunContender = (engine: GraphWorkloads, shape: Shape): Contender<Fixture> => ({
  run: async (fixture, meter) =>
    meter.time((fixture.built ??= await warmUpAndBuild(engine, shape, fixture.size))),
});

function createGraphRow(
  phase: 'run' | 'build',
  shape: Shape,
  size: number,
  contenders: Contenders<Fixture>,
  targets: readonly Target[],
): Row {
  return defineRow({
    name: `${phase}/${shape}/${size}`,
    title: `${phase === 'run' ? 'Running' : 'Building'} ${SHAPES[shape].title(formatCount(size))}`,
    size,
    quickSize: 20,
    setUp: (size): Fixture => ({ size }),
    expected: SHAPES[shape].expected,
    contenders,
    targets,
  });
}

/** The cost per item of XState and LangGraph.js grows with the size, so a smaller `maxSize` favors them. */
const createPeerComparisonRow = (shape: Shape, size: number, maxSize = size): Row =>
  createGraphRow(
    'run',
    shape,
    size,
    {
      [OURS]: createRunContender(activities, shape),
      'bare operators': { ...createRunContender(operators, shape), isLowerBound: true },
      XState: { ...createRunContender(xState, shape), maxSize },
      'LangGraph.js': { ...createRunContender(langGraph, shape), maxSize },
      'bpmn-engine': createRunContender(bpmn, shape),
    },
    [
      { times: 2, than: 'XState' },
      { times: 10, than: 'LangGraph.js' },
      { times: 10, than: 'bpmn-engine' },
      { within: 5, of: 'bare operators' },
    ],
  );

/** Building includes validation. The graph then runs once, untimed, to verify its result. */
const createBuildContender = (shape: Shape): Contender<Fixture> => ({
  run: async ({ size }, meter) => (await meter.time(() => activities[shape](size, increment)))(),
});

/** A cost per node that is linear in the graph size would be ten times as high at 10,000 as at 1,000. */
const createScalingRows = (phase: 'run' | 'build', shape: Shape): Row[] =>
  [1_000, 10_000].map((size) =>
    createGraphRow(
      phase,
      shape,
      size,
      { [OURS]: phase === 'run' ? createRunContender(activities, shape) : createBuildContender(shape) },
      size === 1_000 ? [] : [{ within: 3, ofRow: `${phase}/${shape}/1000` }],
    ),
  );

const ACTION_COUNT = 3;
const shortChain = createChain(ACTION_COUNT, increment);
const createZeros = (size: number): number[] => Array<number>(size).fill(0);

const manyInputsRow = defineRow({
  name: 'inputs',
  title: '3,000 inputs, each through a chain of three actions',
  size: 3_000,
  setUp: createZeros,
  expected: (size) => size * ACTION_COUNT,
  contenders: {
    [`${OURS}, by pull`]: (items) => fold(pull(items).pipe(map(Value.of), shortChain, only(Value))),
    async [`${OURS}, by start`](items) {
      const { send, drain } = start(shortChain);
      const replies = await pMap(items, (item) => send(Value.of(item)), { concurrency: CONCURRENCY });
      await drain();
      return sum(replies.map(([token]) => token!.value as number));
    },
    [`${OURS}, by ctx.send`]: (items) =>
      fold(
        from(items).pipe(
          fork(async (item, ctx) => (await ctx.send(shortChain, Value.of(item)))[0]!),
          only(Value),
        ),
      ),
    async XState(items) {
      const runOne = await xState.chain(ACTION_COUNT, increment);
      return sum(await pMap(items, runOne, { concurrency: CONCURRENCY }));
    },
  },
});

export default defineSuite('Graphs', [
  createPeerComparisonRow('chain', 100),
  createPeerComparisonRow('fanOut', 100),
  createPeerComparisonRow('map', 10_000, 2_000),
  manyInputsRow,
  ...createScalingRows('run', 'chain'),
  ...createScalingRows('run', 'fanOut'),
  ...createScalingRows('build', 'chain'),
  ...createScalingRows('build', 'fanOut'),
]);
