// Creates an empty directory tree for each test, with helpers that index it and verify the manifest.
import { execFileSync } from 'node:child_process';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { afterEach, beforeEach } from 'vitest';
import { runCommand, startScript } from '../../examples/support/processes.ts';
import { createTempDirectory } from '../../examples/support/temp-directory.ts';

export const MAIN = 'examples/index-tree/main.ts';

export let tempDirectory: string;
export let tree: string;
export let manifest: string;

beforeEach(() => {
  tempDirectory = createTempDirectory().path;
  tree = join(tempDirectory, 'tree');
  manifest = join(tempDirectory, 'manifest');
  fs.mkdirSync(tree);
});

// Unlike fs.rm, chmod and rm handle paths longer than PATH_MAX.
afterEach(() => void execFileSync('sh', ['-c', 'chmod -R u+rwx "$0" && rm -rf "$0"', tempDirectory]));

export const setManifestPath = (path: string) => void (manifest = path);
export const createArguments = (...more: string[]) => [tree, '--manifest', manifest, ...more];
export const startIndexer = (...more: string[]) => startScript(MAIN, createArguments(...more));
export const readManifestLines = () => fs.readFileSync(manifest, 'latin1').split('\n').slice(0, -1);
export const verifyManifest = () => runCommand('sha256sum', ['--check', '--strict', '--quiet', manifest]);
export const writeTreeFile = (name: string, content = name) => fs.writeFileSync(join(tree, name), content);

export function getSha256sumLines(): string[] {
  const command = [tree, '-type', 'f', '!', '-name', 'manifest*', '-exec', 'sha256sum', '{}', '+'];
  return execFileSync('find', command, { encoding: 'latin1' }).split('\n').slice(0, -1).sort();
}
