import * as fs from 'node:fs';
import { dirname, join } from 'node:path';
import { ChildProcessHandle, PROJECT_ROOT, runCommand } from '../../examples/support/processes.ts';
import { createTempDirectory } from '../../examples/support/temp-directory.ts';
import { readCodeBlocks } from '../support/code-blocks.ts';

interface Manifest {
  exports: Record<string, unknown>;
  devDependencies: Record<string, string>;
  peerDependenciesMeta?: Record<string, unknown>;
}

export const tempDirectory = createTempDirectory();
export const cloneDirectory = join(tempDirectory.path, 'clone');
/** Projects that depend on the package, without and with its optional peers. */
export const minimalProject = join(tempDirectory.path, 'bare');
export const fullProject = join(tempDirectory.path, 'full');

await runCommand('git', ['clone', '--quiet', PROJECT_ROOT, cloneDirectory]);
export const manifest = JSON.parse(fs.readFileSync(join(cloneDirectory, 'package.json'), 'utf8')) as Manifest;
export const readmeExample = readCodeBlocks(cloneDirectory, 'README.md')[0]!;
export const optionalPeers = Object.keys(manifest.peerDependenciesMeta ?? {});
export const entries = Object.keys(manifest.exports)
  .filter((path) => !path.endsWith('.json'))
  .map((path) => `rx-activity${path.slice(1)}`);

export const packageDirectory = join(minimalProject, 'node_modules/rx-activity');

/** Creates a project that depends on `specifiers`, and returns npm's stderr, which holds its warnings. */
export async function installProject(project: string, ...specifiers: string[]): Promise<string> {
  fs.mkdirSync(project);
  fs.writeFileSync(join(project, 'package.json'), '{ "private": true }');
  const flags = ['--engine-strict', '--prefer-offline', '--no-audit', '--no-fund', '--loglevel=warn'];
  const npm = new ChildProcessHandle('npm', ['install', ...flags, ...specifiers], { cwd: project });
  await npm.waitForSuccess();
  return (await npm.exited).stderr;
}

/** Packs the clone, and returns the tarball's path. */
export async function packClone(): Promise<string> {
  await runCommand('npm', ['pack', '--pack-destination', tempDirectory.path], { cwd: cloneDirectory });
  return join(tempDirectory.path, fs.globSync('*.tgz', { cwd: tempDirectory.path })[0]!);
}

/** Copies `minimalProject` to `fullProject`, and links every missing development dependency. */
export function createFullProject(): void {
  fs.cpSync(minimalProject, fullProject, { recursive: true });
  for (const name of Object.keys(manifest.devDependencies)) {
    const link = join(fullProject, 'node_modules', name);
    if (fs.existsSync(link)) continue;
    fs.mkdirSync(dirname(link), { recursive: true });
    fs.symlinkSync(join(cloneDirectory, 'node_modules', name), link);
  }
}

/** Saves the README's first example under the file name that it gives, and runs its command in `project`. */
export async function runReadmeExample(project: string): Promise<{ stdout: string; stderr: string }> {
  const readme = fs.readFileSync(join(cloneDirectory, 'README.md'), 'utf8');
  const [, fileName, command] = /Save this as `(.+?)`, and run `(.+?)`/.exec(readme)!;
  fs.writeFileSync(join(project, fileName!), readmeExample.code);
  const child = new ChildProcessHandle('sh', ['-c', command!], { cwd: project });
  await child.waitForSuccess();
  const { stdout, stderr } = await child.exited;
  return { stdout, stderr };
}

/** Runs `code`, in which `await load(name)` loads a package with `loader` (`import` or `require`). */
export function evaluateScript(cwd: string, loader: string, code: string): ChildProcessHandle {
  const load = loader === 'import' ? '(name) => import(name)' : 'require';
  const script = `const load = ${load}; (async () => { ${code} })();`;
  return new ChildProcessHandle(process.execPath, ['--eval', script], { cwd });
}

export function readBuiltFiles(extension: string): { name: string; code: string }[] {
  const dist = join(packageDirectory, 'dist');
  const names = fs.readdirSync(dist).filter((name) => name.endsWith(extension));
  return names.map((name) => ({ name, code: fs.readFileSync(join(dist, name), 'utf8') }));
}
