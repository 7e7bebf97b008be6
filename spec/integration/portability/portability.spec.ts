import { describe, expect, it } from 'vitest';
import { findProgram, PROJECT_ROOT, runCommand } from '../../../examples/support/processes.ts';

const VITEST = [
  'node_modules/vitest/vitest.mjs',
  'run',
  '--config',
  'spec/integration/portability/vitest.config.ts',
];

/** Rejects, with Vitest's report, if a spec fails or none is found. */
async function expectToPass(project: string, settings = {}): Promise<void> {
  const env = { ...process.env, NO_COLOR: '1', ...settings };
  const report = await runCommand(process.execPath, [...VITEST, '--project', project], {
    cwd: PROJECT_ROOT,
    env,
  });
  expect(report).toMatch(/Tests +(\d+) passed \(\1\)/);
}

describe("the core's specs", () => {
  it('pass in Chromium', () =>
    expectToPass('browser', {
      CHROMIUM: process.env.CHROMIUM ?? findProgram('chromium', 'chromium'),
    }));

  it('pass with the oldest RxJS', () => expectToPass('oldest-rxjs'));
});
