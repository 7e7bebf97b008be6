// The graph workloads for LangGraph.js, with no checkpointer.
import { setMaxListeners } from 'node:events';
import type { GraphWorkloads } from './graph-workloads.ts';
import { add, createIntegers } from './workloads.ts';

async function createBaseGraph() {
  // It adds a listener to one signal for each task, and Node would warn on every run.
  setMaxListeners(0);
  const { Annotation, END, Send, START, StateGraph } = await import('@langchain/langgraph');
  const State = Annotation.Root({
    value: Annotation<number>,
    total: Annotation<number>({ reducer: add, default: () => 0 }),
  });
  // Its types track literal node names, but these names are computed.
  const graph = new StateGraph(State).addNode('first' as string, () => ({})).addEdge(START, 'first');
  return { graph, END, Send };
}

export const langGraph: GraphWorkloads = {
  async chain(size, step) {
    const { graph, END } = await createBaseGraph();
    let last = 'first';
    for (const index of createIntegers(size)) {
      graph
        .addNode(`n${index}`, async ({ value }) => ({ value: await step(value) }))
        .addEdge(last, `n${index}`);
      last = `n${index}`;
    }
    const compiled = graph.addEdge(last, END).compile();
    return async () => (await compiled.invoke({ value: 0 }, { recursionLimit: size + 10 })).value;
  },

  async fanOut(size, step) {
    const { graph, END } = await createBaseGraph();
    const names = createIntegers(size).map((index) => `n${index}`);
    for (const name of names)
      graph.addNode(name, async ({ value }) => ({ total: await step(value) })).addEdge('first', name);
    const compiled = graph
      .addNode('join', ({ total }) => ({ value: total }))
      .addEdge(names, 'join')
      .addEdge('join', END)
      .compile();
    return async () => (await compiled.invoke({ value: 0 })).value;
  },

  async map(size, step) {
    const { graph, END, Send } = await createBaseGraph();
    const compiled = graph
      .addNode('each', async ({ value }) => ({ total: await step(value) }))
      .addConditionalEdges('first', () => createIntegers(size).map((value) => new Send('each', { value })))
      .addEdge('each', END)
      .compile();
    return async () => (await compiled.invoke({ value: 0 })).total;
  },
};
