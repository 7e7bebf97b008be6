import { fileURLToPath } from 'node:url';
import { playwright } from '@vitest/browser-playwright';
import { defineConfig, type TestProjectInlineConfiguration as Project } from 'vitest/config';

const root = fileURLToPath(new URL('../../..', import.meta.url));
const CORE_SPECS = ['spec/{nodes,flow,policies,core}/**/*.spec.ts', 'spec/{marbles,regressions}*.spec.ts'];

/** Creates a project that runs the core specs in a different environment from `npm test`. */
function createProject(test: Project['test'], rxjs = 'rxjs'): Project {
  return {
    root,
    resolve: { tsconfigPaths: true, alias: { rxjs } },
    test: { include: CORE_SPECS, execArgv: ['--expose-gc'], isolate: false, testTimeout: 60_000, ...test },
  };
}

const launchOptions = {
  executablePath: process.env.CHROMIUM,
  args: ['--disable-gpu', '--disable-quic', '--js-flags=--expose-gc'],
};

export default defineConfig({
  root,
  test: {
    globalSetup: 'spec/support/build-package.ts',
    projects: [
      createProject(
        { name: 'oldest-rxjs', include: [...CORE_SPECS, 'spec/integration/portability/oldest-rxjs.ts'] },
        'rxjs-oldest',
      ),
      createProject({
        name: 'browser',
        exclude: ['**/*.node.spec.ts'],
        browser: {
          enabled: true,
          headless: true,
          screenshotFailures: false,
          instances: [{ browser: 'chromium' }],
          provider: playwright({ launchOptions }),
        },
      }),
    ],
  },
});
