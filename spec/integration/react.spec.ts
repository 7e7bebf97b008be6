import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { serveModule, type ModulePage } from '../../examples/support/module-page.ts';
import { usePages } from './pages/open-page.ts';
import type * as scenarios from './pages/react-scenarios.tsx';

const openPage = usePages();
let site: ModulePage;
beforeAll(
  async () => void (site = await serveModule('spec/integration/pages/react-scenarios.tsx', 'development')),
);
afterAll(() => site.close());

async function runScenario(
  scenario: keyof typeof scenarios,
  expectedProblems: string[] = [],
): Promise<unknown> {
  const { page, problems } = await openPage();
  await page.goto(site.url);
  const result = await page.evaluate(`subject.${scenario}()`);
  expect(problems.splice(0)).toEqual(expectedProblems);
  return result;
}

const IDLE = { waiting: 0, running: 0, completed: 0, failed: 0, dropped: 0 };

describe('useFlow, in Chromium and strict mode', () => {
  it('runs each send of a mount effect once, children first', async () => {
    expect(await runScenario('sendsFromEffects')).toEqual({
      effects: 2,
      log: ['child', 'parent'],
      stats: { ...IDLE, running: 2 },
    });
  });

  it('stops on unmount, settles every send, and starts nothing afterwards', async () => {
    expect(await runScenario('unmounts')).toEqual({
      replies: ['accepted', 'FlowClosedError', 'FlowClosedError'],
      log: ['running aborted'],
    });
  });

  it('keeps its flow across renders, and replaces it when a dependency changes', async () => {
    expect(await runScenario('changesDependencies')).toEqual({
      kept: { log: ['old'], sameSend: true },
      changed: { log: ['old aborted', 'new'], stats: { ...IDLE, running: 1 }, oldSend: 'FlowClosedError' },
    });
  });

  it('pauses, resumes and changes the limit, and keeps both across a restart', async () => {
    expect(await runScenario('usesControls')).toEqual([
      'paused, 0 of all, 0 waiting',
      'paused, 0 of all, 5 waiting',
      'paused, 0 of 2, 5 waiting',
      'on, 2 of 2, 3 waiting',
      'paused, 2 of 2, 3 waiting',
      'paused, 0 of 2, 0 waiting',
      'paused, 0 of 2, 5 waiting',
      'on, 2 of 2, 3 waiting',
    ]);
  });

  it('exposes the error that ended the flow, and recovers on restart', async () => {
    expect(await runScenario('failsAndRestarts')).toEqual({
      failure: 'RangeError',
      isCleared: true,
      outputs: ['bad', 'good'],
    });
  });

  it('reports the failure of an unawaited send before mount as an unhandled rejection', async () => {
    await runScenario('failsUnhandled', ['unhandled']);
  });

  it('renders at most once a frame, and not at all when idle', async () => {
    expect(await runScenario('completesManyRuns')).toEqual({ mostInAFrame: 1, whenIdle: 0 });
  });

  it('keeps working while a Suspense boundary hides it', async () => {
    expect(await runScenario('suspends')).toEqual({ text: 'loading', log: ['work'] });
  });

  it("hydrates the server's markup", async () => {
    expect(await runScenario('hydrates')).toEqual(['0 done', '1 done']);
  });
});
