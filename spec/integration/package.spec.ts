import * as fs from 'node:fs';
import { isBuiltin } from 'node:module';
import { basename, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { runInNewContext } from 'node:vm';
import ts from 'typescript';
import { build } from 'vite';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { runCommand } from '../../examples/support/processes.ts';
import { readCodeBlocks, listPages } from '../support/code-blocks.ts';
import { compileFiles, getTypeErrors } from '../support/compiler.ts';
import { findBrokenLinks } from '../support/links.ts';
import { findTypeErrors } from '../support/tsc.ts';
import {
  minimalProject,
  readBuiltFiles,
  cloneDirectory,
  createFullProject,
  entries,
  evaluateScript,
  fullProject,
  tempDirectory,
  installProject,
  manifest,
  optionalPeers,
  packageDirectory,
  packClone,
  readmeExample,
  runReadmeExample,
} from './package-projects.ts';

const DOUBLE = `from([1, 2, 3]).pipe(fork(async (n) => n * 2), toArray()).subscribe((all) => console.log(all.join()));`;
const DOUBLE_MODULE = `import { fork } from 'rx-activity'; import { from, toArray } from 'rxjs'; ${DOUBLE}`;

const TOP_LEVEL_DECLARATION = /^(const|let|function|async function|class)\b/gm;

const META_AUGMENTATION = `import { fork } from 'rx-activity';
  declare module 'rx-activity' { interface Meta { tenant?: string } }
  fork((_: number, { meta }): string | undefined => meta.tenant);`;

/** Returns the optional peers that the built file `name` imports, directly or transitively. */
function getImportedPeers(name: string): string[] {
  const { code } = readBuiltFiles(name).find((file) => file.name === name)!;
  const imports = [...code.matchAll(/(?:^import |\bfrom )['"]([^'"]+)/gm)].map(([, path]) => path!);
  return imports.flatMap((path) =>
    path.startsWith('./') ? getImportedPeers(path.slice(2)) : optionalPeers.filter((peer) => peer === path),
  );
}

function findAnyTypes(node: ts.Node): string[] {
  if (node.kind === ts.SyntaxKind.AnyKeyword) return [node.parent.getText()];
  return node.getChildren().flatMap(findAnyTypes);
}

const README_RESULT = { stdout: readmeExample.output, stderr: '' };

let tarball: string;
let installWarnings: string;
beforeAll(async () => {
  await runCommand('npm', ['start'], {
    cwd: cloneDirectory,
    env: { ...process.env, npm_config_engine_strict: 'true' },
  });
  tarball = await packClone();
  installWarnings = await installProject(minimalProject, 'rxjs', tarball);
  createFullProject();
});
afterAll(tempDirectory.remove);

describe('npm start in a fresh clone', () => {
  it('writes a manifest of every file in node_modules, which sha256sum accepts', async () => {
    const report = await runCommand('sha256sum', ['--check', '--strict', 'manifest.sha256'], {
      cwd: cloneDirectory,
    });
    const paths = await runCommand('find', ['node_modules', '-type', 'f'], { cwd: cloneDirectory });
    expect(report.replaceAll(': OK\n', '\n').split('\n').sort()).toEqual(paths.split('\n').sort());
  });

  it('rebuilds dist/ only after its inputs change', async () => {
    const [sourcePath, builtPath] = [
      join(cloneDirectory, 'lib/index.ts'),
      join(cloneDirectory, 'dist/index.js'),
    ];
    const runStart = () => runCommand('npm', ['start', '--', '--help'], { cwd: cloneDirectory });
    const { mtimeMs } = fs.statSync(builtPath);
    await runStart();
    expect(fs.statSync(builtPath).mtimeMs).toBe(mtimeMs);

    fs.appendFileSync(sourcePath, 'export const addedExport = 1;\n');
    await runStart();
    expect(fs.readFileSync(builtPath, 'utf8')).toContain('addedExport');
  });
});

describe('the package, built from the last commit', () => {
  it('installs with no warning', () => expect(installWarnings).toBe(''));

  it("runs the README's first example", async () => {
    expect(await runReadmeExample(minimalProject)).toEqual(README_RESULT);
  });

  it('installs beside the current release of each peer and of better-sqlite3, with no warning', async () => {
    const names = ['rxjs', 'better-sqlite3', ...optionalPeers];
    const specifiers = names.map((name) => `${name}@${manifest.devDependencies[name]}`);
    // The script that npm would warn about belongs to a dependency of BullMQ.
    const flag = '--ignore-scripts';
    expect(await installProject(join(tempDirectory.path, 'with-peers'), flag, tarball, ...specifiers)).toBe(
      '',
    );
  });

  it('contains the manual and the target of every link in it', () => {
    const pages = listPages(packageDirectory);
    expect(pages).toEqual(listPages(cloneDirectory));
    expect(pages.flatMap((page) => findBrokenLinks(packageDirectory, page))).toEqual([]);
  });

  it('passes publint', () =>
    runCommand('npx', ['--no', '--', 'publint', '--strict', tarball], { cwd: cloneDirectory }));

  it('passes are-the-types-wrong', () =>
    runCommand('npx', ['--no', '--', 'attw', '--profile', 'esm-only', tarball], { cwd: cloneDirectory }));

  it.each(['package-lock.json', 'benchmarks/package-lock.json'])('has no resolved URL in %s', (path) => {
    expect(fs.readFileSync(join(cloneDirectory, path), 'utf8')).not.toMatch(/"resolved":/);
  });

  it('has no any in its types', () => {
    const files = readBuiltFiles('.d.ts').map(({ name, code }) =>
      ts.createSourceFile(name, code, ts.ScriptTarget.Latest, true),
    );
    expect(files.length).toBeGreaterThanOrEqual(entries.length);
    expect(files.flatMap(findAnyTypes)).toEqual([]);
  });

  it("passes the type tests in a user's project, on TypeScript 6 and 7, with keys added to Meta", async () => {
    const directory = join(cloneDirectory, 'spec/types');
    const names = fs.readdirSync(directory).filter((name) => name.endsWith('.types.ts'));
    for (const name of names) fs.cpSync(join(directory, name), join(fullProject, `${name}.mts`));
    for (const name of ['meta.mts', 'meta.cts']) fs.writeFileSync(join(fullProject, name), META_AUGMENTATION);
    const files = fs.globSync(join(fullProject, '*.{mts,cts}'));
    const options = { declaration: true, verbatimModuleSyntax: false, paths: {} };

    const program = compileFiles(files, options);
    expect(files.flatMap((file) => getTypeErrors(program, file))).toEqual([]);
    expect(await findTypeErrors(fullProject, files, options)).toEqual([]);
  });

  it('has valid declarations without skipLibCheck', async () => {
    const files = fs.globSync(join(fullProject, 'node_modules/rx-activity/dist/*.d.ts'));
    const errors = await findTypeErrors(fullProject, files, { skipLibCheck: false, paths: {} });
    expect(errors.filter((error) => !/^\.\.\/clone\/node_modules\//.test(error))).toEqual([]);
  });

  it("lets a user's project with `declaration` export every inferred type in the manual", async () => {
    const blocks = listPages(cloneDirectory).flatMap((page) => readCodeBlocks(cloneDirectory, page));
    const directory = join(fullProject, 'manual');
    fs.mkdirSync(directory);
    fs.writeFileSync(join(directory, 'package.json'), '{ "type": "module" }');
    for (const { page, line, language, code } of blocks.filter(({ mode }) => mode !== 'no-check')) {
      const fileName = `${basename(page, '.md')}-${line}.${language}`;
      fs.writeFileSync(join(directory, fileName), code.replace(TOP_LEVEL_DECLARATION, 'export $&'));
    }
    const files = fs.globSync(join(directory, '*.{ts,tsx}'));
    expect(await findTypeErrors(fullProject, files, { declaration: true, paths: {} })).toEqual([]);
  });

  it.each(entries)('returns the same instance of %s from require() and import()', async (entry) => {
    const code = `const [required, imported] = [require('${entry}'), await import('${entry}')];
      assert.deepStrictEqual(Object.keys(required), Object.keys(imported));
      for (const name in imported) assert.strictEqual(required[name], imported[name]);`;
    expect(await evaluateScript(fullProject, 'require', code).exited).toMatchObject({ code: 0, stderr: '' });
  });

  it.each(['function getCurrentEmission(', 'function createUniqueId(', '"INVALID_DEFINITION"'])(
    'has one copy of the runtime for all entry points, identified by %s',
    (text) => expect(readBuiltFiles('.js').filter(({ code }) => code.includes(text))).toHaveLength(1),
  );

  describe.each(['import', 'require'])('by %s', (loader) => {
    it('runs a flow with only its required dependencies', async () => {
      const imports = `const { fork } = await load('rx-activity'), { from, toArray } = await load('rxjs');`;
      expect(await evaluateScript(minimalProject, loader, imports + DOUBLE).waitForSuccess()).toBe('2,4,6\n');
    });

    it.each(entries)('loads %s', async (entry) => {
      const count = `process.stdout.write(String(Object.keys(await load('${entry}')).length))`;
      expect(Number(await evaluateScript(fullProject, loader, count).waitForSuccess())).toBeGreaterThan(0);
    });

    it.each(entries)('loads %s without the optional peers, or names the missing peer', async (entry) => {
      const requiredPeers = getImportedPeers(`${entry.split('/')[1] ?? 'index'}.js`);
      const { code, stderr } = await evaluateScript(minimalProject, loader, `await load('${entry}')`).exited;

      if (requiredPeers.length === 0) expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
      else expect(requiredPeers).toContain(/Cannot find (?:package|module) '(.+?)'/.exec(stderr)?.[1]);
    });

    it('does not export its internal files', async () => {
      const { stderr } = await evaluateScript(
        minimalProject,
        loader,
        `await load('rx-activity/dist/index.js')`,
      ).exited;
      expect(stderr).toContain('ERR_PACKAGE_PATH_NOT_EXPORTED');
    });

    it('throws the error classes of the main entry point from another entry point', async () => {
      const code = `const { DefinitionError } = await load('rx-activity'), { durable } = await load('rx-activity/checkpoint');
        try { durable({}); } catch (error) { console.log(String(error instanceof DefinitionError)); }`;
      expect(await evaluateScript(minimalProject, loader, code).waitForSuccess()).toBe('true\n');
    });
  });

  it('bundles for browsers with no Node module, and runs with no Node global', async () => {
    fs.writeFileSync(join(minimalProject, 'app.js'), DOUBLE_MODULE);
    const imported = new Set<string>();
    await build({
      root: minimalProject,
      configFile: false,
      logLevel: 'error',
      plugins: [{ name: 'record-imports', enforce: 'pre', resolveId: (id) => void imported.add(id) }],
      build: { rolldownOptions: { input: 'app.js', output: { format: 'iife', entryFileNames: 'app.js' } } },
    });
    expect(imported).toContain('immer');
    expect([...imported].filter(isBuiltin)).toEqual([]);

    const consoleErrors = await new Promise((log) => {
      const browser = { console: { log }, queueMicrotask, setTimeout, clearTimeout, crypto, AbortController };
      runInNewContext(fs.readFileSync(join(minimalProject, 'dist/app.js'), 'utf8'), browser);
    });
    expect(consoleErrors).toBe('2,4,6');
  });

  it("installs from a git URL with no warning, and runs the README's first example", async () => {
    const project = join(tempDirectory.path, 'from-git');
    expect(await installProject(project, 'rxjs', `git+${pathToFileURL(cloneDirectory).href}`)).toBe('');
    expect(await runReadmeExample(project)).toEqual(README_RESULT);
    expect(fs.readdirSync(join(project, 'node_modules/rx-activity/dist'))).toEqual(
      fs.readdirSync(join(packageDirectory, 'dist')),
    );
  });
});
