import { PROJECT_ROOT, runCommand } from '../../examples/support/processes.ts';

/** Vitest's global setup. Child processes and threads run on plain `node`, which resolves `rx-activity` to `dist`. */
export default async function buildPackage(): Promise<void> {
  await runCommand(process.execPath, ['build.ts'], { cwd: PROJECT_ROOT });
}
