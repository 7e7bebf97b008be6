// The graph workloads as BPMN processes for bpmn-engine.
import type { GraphWorkloads, PreparedRun } from './graph-workloads.ts';
import { createIntegers, sum } from './workloads.ts';

interface Scope {
  readonly content: { readonly index?: number };
}

type Service = (scope: Scope, next: (error: null) => void) => void;

const formatServiceTask = (id: string, content = ''): string =>
  `<serviceTask id="${id}" implementation="\${environment.services.step}">${content}</serviceTask>`;

const formatSequenceFlow = (from: string, to: string): string =>
  `<sequenceFlow id="${from}-${to}" sourceRef="${from}" targetRef="${to}"/>`;

/** Parses the XML once, as an application would. Each run uses a new engine. */
async function prepareProcess(elements: string[]): Promise<(step: Service) => Promise<void>> {
  const { Engine } = await import('bpmn-engine');
  const source = `<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL" id="definitions">
    <process id="process" isExecutable="true"><startEvent id="start"/><endEvent id="end"/>${elements.join('')}</process>
  </definitions>`;
  const [definition] = await new Engine({ source }).getDefinitions();
  const sourceContext = (definition!.context as unknown as { definitionContext: never }).definitionContext;
  return async (step) => {
    const engine = new Engine({ sourceContext, services: { step } });
    await Promise.all([engine.waitFor('end'), engine.execute()]);
  };
}

export const bpmn: GraphWorkloads = {
  async chain(size, step): Promise<PreparedRun> {
    const ids = ['start', ...createIntegers(size).map((index) => `t${index}`), 'end'];
    const run = await prepareProcess([
      ...ids.slice(1, -1).map((id) => formatServiceTask(id)),
      ...ids.slice(1).map((id, index) => formatSequenceFlow(ids[index]!, id)),
    ]);
    return async () => {
      let value = 0;
      await run((_, next) => void step(value).then((result) => ((value = result), next(null))));
      return value;
    };
  },

  async fanOut(size, step): Promise<PreparedRun> {
    const run = await prepareProcess([
      '<parallelGateway id="split"/><parallelGateway id="join"/>',
      formatSequenceFlow('start', 'split'),
      formatSequenceFlow('join', 'end'),
      ...createIntegers(size).flatMap((index) => [
        formatServiceTask(`t${index}`),
        formatSequenceFlow('split', `t${index}`),
        formatSequenceFlow(`t${index}`, 'join'),
      ]),
    ]);
    return async () => {
      const results: number[] = [];
      await run((_, next) => void step(0).then((result) => (results.push(result), next(null))));
      return sum(results);
    };
  },

  async map(size, step): Promise<PreparedRun> {
    const loop = `<multiInstanceLoopCharacteristics><loopCardinality>${size}</loopCardinality></multiInstanceLoopCharacteristics>`;
    const run = await prepareProcess([
      formatServiceTask('each', loop),
      formatSequenceFlow('start', 'each'),
      formatSequenceFlow('each', 'end'),
    ]);
    return async () => {
      const results: number[] = [];
      await run(
        ({ content }, next) => void step(content.index!).then((result) => (results.push(result), next(null))),
      );
      return sum(results);
    };
  },
};
