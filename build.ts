// Builds dist/ unless it matches its inputs. Every script that loads dist/ runs this first.
// A git install builds through `postprepare`: npm would run `prepare` twice, and warn about it on every install.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, globSync, readFileSync, rmSync, writeFileSync } from 'node:fs';

const INPUT_PATTERNS = [
  'lib/**/*.{ts,js,json}',
  'package{,-lock}.json',
  'ts{config*.json,up.config.ts}',
  'build.ts',
];
const INPUT_HASH_PATH = 'dist/input-hash.txt';
const DECLARATION_DIRECTORY = '.cache/declarations';
const TSC_PATH = 'node_modules/@typescript/native/bin/tsc';

function hashInputs(): string {
  const hash = createHash('sha256');
  for (const path of globSync(INPUT_PATTERNS).sort()) hash.update(`\0${path}\0`).update(readFileSync(path));
  return hash.digest('hex');
}

async function buildPackage(): Promise<void> {
  const { build } = await import('tsup');
  const { getEntryPoints } = await import('./tsup.config.ts');
  await build({ silent: true });

  // tsup only bundles the declarations: TypeScript 7 emits them many times faster than the compiler API.
  rmSync(DECLARATION_DIRECTORY, { recursive: true, force: true });
  const tscArguments = ['--project', 'tsconfig.build.json', '--outDir', DECLARATION_DIRECTORY];
  execFileSync(process.execPath, [TSC_PATH, ...tscArguments], { stdio: 'inherit' });
  await build({
    config: false,
    entry: getEntryPoints(DECLARATION_DIRECTORY, '.d.ts'),
    format: 'esm',
    dts: { only: true },
    external: [/^node:/],
    silent: true,
  });
}

process.chdir(import.meta.dirname);
const inputHash = hashInputs();
if (!existsSync(INPUT_HASH_PATH) || readFileSync(INPUT_HASH_PATH, 'utf8') !== inputHash) {
  rmSync('dist', { recursive: true, force: true });
  await buildPackage();
  writeFileSync(INPUT_HASH_PATH, inputHash);
}
