// Runs in Chromium, on React's development build. Each scenario returns its observations to react.spec.ts.
import { lazy, StrictMode, Suspense, useEffect, type ReactNode } from 'react';
import { flushSync } from 'react-dom';
import { createRoot, hydrateRoot } from 'react-dom/client';
import { renderToString } from 'react-dom/server';
import { batch, fork, parallel, type Context, type Monitor, type NodeRef } from 'rx-activity';
import { useFlow, type LiveFlow } from 'rx-activity/react';

const waitForFrame = () => new Promise(requestAnimationFrame);
const waitForRender = () => waitForFrame().then(waitForFrame).then(waitForFrame);
const getErrorName = (error: unknown) => (error as Error).name;

/** A step whose runs never settle. */
function createEndlessStep() {
  const runs: { input: string; signal: AbortSignal }[] = [];
  return {
    step: (input: string, { signal }: Context) => new Promise<never>(() => runs.push({ input, signal })),
    log: () => runs.map(({ input, signal }) => (signal.aborted ? `${input} aborted` : input)),
  };
}

function mount(element: ReactNode) {
  const container = document.body.appendChild(document.createElement('div'));
  const root = createRoot(container);
  const render = (next: ReactNode) => flushSync(() => root.render(<StrictMode>{next}</StrictMode>));
  render(element);
  return { container, render };
}

/** Mounts only the hook. `flow` is its result in the latest render. */
function mountHook<In, Out, Reply>(build: (monitor: Monitor) => NodeRef<In, Out, Reply>) {
  const state = { flow: undefined as unknown as LiveFlow<In, Out, Reply>, commits: 0 };
  function Hook({ dependency = 0 }) {
    state.flow = useFlow(build, [dependency]);
    useEffect(() => void state.commits++);
    return null;
  }
  const { render } = mount(<Hook />);
  return Object.assign(state, {
    rerender: (dependency: number) => render(<Hook dependency={dependency} />),
    unmount: () => render(null),
  });
}

export async function sendsFromEffects() {
  const { step, log } = createEndlessStep();
  let effects = 0;
  function Child({ send }: { send: (input: string) => unknown }) {
    useEffect(() => void send('child'), [send]);
    return null;
  }
  function Parent() {
    const { send, stats } = useFlow((monitor) => fork(step, { monitor }));
    useEffect(() => void send('parent'), [send]);
    useEffect(() => void effects++, []);
    return [<Child key="child" send={send} />, JSON.stringify(stats)];
  }
  const { container } = mount(<Parent />);
  await waitForRender();
  return { effects, log: log(), stats: JSON.parse(container.textContent) as unknown };
}

export async function unmounts() {
  const { step, log } = createEndlessStep();
  const hook = mountHook((monitor) => fork(step, { maxParallelTasks: 1, monitor }));
  const replies = ['running', 'waiting'].map((input) =>
    hook.flow.send(input).then(() => 'accepted', getErrorName),
  );
  await waitForRender();
  hook.unmount();
  hook.flow.restart();
  void hook.flow.send('ignored');
  replies.push(hook.flow.send('late').then(() => 'accepted', getErrorName));
  await waitForRender();
  return { replies: await Promise.all(replies), log: log() };
}

export async function changesDependencies() {
  const { step, log } = createEndlessStep();
  const hook = mountHook((monitor) => fork(step, { monitor }));
  const { send } = hook.flow;
  await send('old');
  hook.rerender(0);
  await waitForRender();
  const kept = { log: log(), sameSend: hook.flow.send === send };
  hook.rerender(1);
  await hook.flow.send('new');
  await waitForRender();
  return {
    kept,
    changed: { log: log(), stats: hook.flow.stats, oldSend: await send('stale').catch(getErrorName) },
  };
}

export async function usesControls() {
  const hook = mountHook((monitor) => fork(createEndlessStep().step, { monitor }));
  const { send, pause, resume, setConcurrency, restart } = hook.flow;
  const sendFive = () => [...'abcde'].forEach((input) => void send(input));
  const states = [];
  for (const action of [pause, sendFive, () => setConcurrency(2), resume, pause, restart, sendFive, resume]) {
    action();
    await waitForRender();
    const { paused, concurrency = 'all', stats } = hook.flow;
    states.push(`${paused ? 'paused' : 'on'}, ${stats.running} of ${concurrency}, ${stats.waiting} waiting`);
  }
  return states;
}

export async function failsAndRestarts() {
  const commit = ([record]: string[]) => record === 'bad' && Promise.reject(new RangeError('commit'));
  const hook = mountHook(() => batch((record: string) => record, { commit }));
  const outputs: string[] = [];
  hook.flow.output$.subscribe((output) => outputs.push(output));
  await hook.flow.send(['bad']).catch(getErrorName);
  await waitForRender();
  const failure = getErrorName(hook.flow.error);
  hook.flow.restart();
  await hook.flow.send(['good']);
  await waitForRender();
  return { failure, isCleared: hook.flow.error === undefined, outputs };
}

export async function failsUnhandled() {
  function Child({ send }: { send: (input: number[]) => unknown }) {
    useEffect(() => void send([1]), [send]);
    return null;
  }
  const Parent = () => (
    <Child send={useFlow(() => parallel(() => Promise.reject(new Error('unhandled')))).send} />
  );
  mount(<Parent />);
  await waitForRender();
}

export async function completesManyRuns() {
  const count = 5000;
  const waitForTask = () => new Promise((resolve) => setTimeout(resolve));
  const hook = mountHook((monitor) => fork(waitForTask, { maxParallelTasks: 50, monitor }));
  await waitForRender();
  for (let index = 0; index < count; index++) void hook.flow.send(index);
  const commitsByFrame = [];
  while (hook.flow.stats.completed < count) {
    hook.commits = 0;
    await waitForFrame();
    commitsByFrame.push(hook.commits);
  }
  hook.commits = 0;
  await waitForRender();
  return { mostInAFrame: Math.max(...commitsByFrame), whenIdle: hook.commits };
}

export async function suspends() {
  const { step, log } = createEndlessStep();
  const Loading = lazy(() => new Promise<{ default: () => null }>(() => {}));
  function Worker() {
    const { send } = useFlow(() => fork(step));
    useEffect(() => void send('work'), [send]);
    return null;
  }
  const tree = (isLoading: boolean) => (
    <Suspense fallback="loading">
      <Worker />
      {isLoading && <Loading />}
    </Suspense>
  );
  const { container, render } = mount(tree(false));
  await waitForRender();
  render(tree(true));
  await waitForRender();
  return { text: container.textContent, log: log() };
}

export async function hydrates() {
  function Counter() {
    const { send, stats } = useFlow((monitor) => fork(String, { monitor }));
    useEffect(() => void send(1), [send]);
    return <p>{`${stats.completed} done`}</p>;
  }
  const element = (
    <StrictMode>
      <Counter />
    </StrictMode>
  );
  const container = document.body.appendChild(document.createElement('div'));
  container.innerHTML = renderToString(element);
  const paragraph = container.firstChild!;
  const before = paragraph.textContent;
  hydrateRoot(container, element);
  while (container.textContent === before) await waitForFrame();
  return [before, paragraph.textContent];
}
