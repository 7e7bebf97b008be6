import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

const lib = fileURLToPath(new URL('lib', import.meta.url));

export default defineConfig({
  resolve: { alias: [{ find: /^rx-activity(\/.+)?$/, replacement: `${lib}$1/index.ts` }] },
  test: {
    execArgv: ['--expose-gc'],
    globalSetup: 'spec/support/build-package.ts',
    projects: [
      {
        extends: true,
        test: {
          name: 'unit',
          include: ['spec/**/*.spec.ts'],
          exclude: ['spec/integration/**'],
          testTimeout: 60_000,
        },
      },
      {
        extends: true,
        test: {
          name: 'integration',
          include: ['spec/integration/**/*.spec.ts'],
          fileParallelism: false,
          testTimeout: 300_000,
          hookTimeout: 300_000,
        },
      },
    ],
  },
});
