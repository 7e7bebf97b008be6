// The graph workloads as activities, and as equivalent operators without a graph.
import { iterative, parallel } from 'rx-activity';
import { activity, only, outputPin, token, type ActionContext, type Graph } from 'rx-activity/graph';
import { map, of } from 'rxjs';
import type { GraphWorkloads, PreparedRun, Step } from './graph-workloads.ts';
import { fold, createIntegers, sum } from './workloads.ts';

export const Value = token<number>('Value');

const createStepAction = (step: Step) => async (c: ActionContext) =>
  c.output(Value, await step(c.tokens(Value)[0]!));
const sumTokens = (c: ActionContext): void => c.output(Value, sum(c.tokens(Value)));

const prepareRun =
  (graph: Graph<number>, input: number[]): PreparedRun =>
  () =>
    fold(of(input.map(Value.of)).pipe(graph, only(Value)));

export const createChain = (size: number, step: Step): Graph<number> =>
  activity('chain', (a) => {
    a.inputPin(Value, (n) => n.flow('n0')).outputPin(Value);
    for (const index of createIntegers(size)) {
      const next = index + 1 < size ? `n${index + 1}` : outputPin(Value);
      a.action(`n${index}`, createStepAction(step), (n) => n.flow(Value, next));
    }
  });

export const activities = {
  chain: (size, step) => prepareRun(createChain(size, step), [0]),

  fanOut(size, step) {
    const names = createIntegers(size).map((index) => `n${index}`);
    const graph = activity('fan-out', (a) => {
      a.inputPin(Value, (n) => n.flow('split')).outputPin(Value);
      a.split('split', (n) => names.forEach((name) => n.flow(Value, name)));
      for (const name of names) a.action(name, createStepAction(step), (n) => n.flow(Value, 'join'));
      a.join('join', (n) => n.flow(Value, 'total'));
      a.action('total', sumTokens, (n) => n.flow(Value, outputPin(Value)));
    });
    return prepareRun(graph, [0]);
  },

  map(size, step) {
    const graph = activity('map', (a) =>
      a
        .inputPin(Value, (n) => n.flow('each'))
        .parallel('each', Value, (b) =>
          b
            .inputPin(Value, (n) => n.flow('step'))
            .action('step', createStepAction(step), (n) => n.flow(Value, outputPin(Value)))
            .outputPin(Value)
            .flow(Value, 'total'),
        )
        .action('total', sumTokens, (n) => n.flow(Value, outputPin(Value)))
        .outputPin(Value),
    );
    return prepareRun(graph, createIntegers(size));
  },
} satisfies GraphWorkloads;

function prepareParallelRun(input: number[], step: Step): PreparedRun {
  const node = parallel(([value]: number[]) => step(value!));
  return () => fold(of(input).pipe(node, map(sum)));
}

export const operators: GraphWorkloads = {
  // One node that runs all steps serially is much faster than a pipe with one node per step.
  chain(size, step) {
    const stepIndexes = createIntegers(size);
    let value = 0;
    const node = iterative(async () => void (value = await step(value)));
    return () => {
      value = 0;
      return fold(
        of(stepIndexes).pipe(
          node,
          map(() => value),
        ),
      );
    };
  },
  fanOut: (size, step) => prepareParallelRun(Array<number>(size).fill(0), step),
  map: (size, step) => prepareParallelRun(createIntegers(size), step),
};
