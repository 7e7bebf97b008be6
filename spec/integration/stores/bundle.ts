import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'tsup';
import { ChildProcessHandle, PROJECT_ROOT } from '../../../examples/support/processes.ts';

export type Program = Awaited<ReturnType<typeof bundleProgram>>;

/** Builds one of the project's scripts once, so that it starts quickly many times. */
export async function bundleProgram(path: string) {
  // Inside the project, so that it finds the drivers.
  const cache = join(PROJECT_ROOT, '.cache');
  mkdirSync(cache, { recursive: true });
  const outDir = mkdtempSync(join(cache, 'bundle-'));
  await build({
    entry: { main: join(PROJECT_ROOT, path) },
    outDir,
    format: 'esm',
    external: ['cli-progress'],
    noExternal: ['rxjs'],
    removeNodeProtocol: false,
    config: false,
    silent: true,
  });
  return {
    start: (args: readonly string[]) =>
      new ChildProcessHandle(process.execPath, [join(outDir, 'main.js'), ...args]),
    remove: () => rmSync(outDir, { recursive: true }),
  };
}
