import { mkdtempDisposableSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { ChildProcessHandle, PROJECT_ROOT } from '../../examples/support/processes.ts';

/**
 * Compiles `paths` with `tsc` and the project's options, and returns one string per diagnostic. Paths in the
 * argument and in the result are relative to `directory`.
 */
export async function findTypeErrors(
  directory: string,
  paths: readonly string[],
  compilerOptions: object = {},
): Promise<string[]> {
  // Under node_modules, so that `types` resolves from there.
  using configDirectory = mkdtempDisposableSync(join(directory, 'node_modules', '.tsconfig-'));
  const files = paths.map((path) => resolve(directory, path));
  const config = { extends: join(PROJECT_ROOT, 'tsconfig.json'), compilerOptions, files, include: [] };
  writeFileSync(join(configDirectory.path, 'tsconfig.json'), JSON.stringify(config));

  const tsc = join(PROJECT_ROOT, 'node_modules/@typescript/native/bin/tsc');
  const args = [tsc, '--project', configDirectory.path, '--pretty', 'false'];
  const { code, stdout, stderr } = await new ChildProcessHandle(process.execPath, args, { cwd: directory })
    .exited;
  if (code === 0) return [];
  if (!stdout.includes('error TS')) throw new Error(`tsc exited with code ${code}\n${stdout}${stderr}`);
  return stdout.trimEnd().split(/\n(?! )/);
}
