import { execFileSync, spawnSync } from 'node:child_process';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { PROJECT_ROOT, startScript, getUnprivilegedUser } from '../../examples/support/processes.ts';
import {
  createArguments,
  verifyManifest,
  tempDirectory,
  startIndexer,
  readManifestLines,
  getSha256sumLines,
  MAIN,
  manifest,
  setManifestPath,
  writeTreeFile,
  tree,
} from './index-tree-fixture.ts';

const isCheckoutWorldReadable =
  spawnSync('test', ['-r', join(PROJECT_ROOT, MAIN)], getUnprivilegedUser()).status === 0;

describe('the index-tree example', () => {
  it('writes the same lines as sha256sum for any file name, and skips symbolic links and FIFOs', async () => {
    fs.mkdirSync(join(tree, 'deep/er\n/empty'), { recursive: true });
    const names = ['a b ', ' *c', 'back\\slash', 'new\nline', 'return\r', '-', '#', 'é😀', 'deep/er\n/f'];
    for (const name of names) writeTreeFile(name);
    writeTreeFile('empty', '');
    writeTreeFile('several blocks', 'x'.repeat(200_000));
    fs.writeFileSync(Buffer.from([...Buffer.from(`${tree}/`), 0xff, 0xfe]), 'not UTF-8');
    fs.symlinkSync(tree, join(tree, 'loop'));
    fs.symlinkSync('nowhere', join(tree, 'dangling'));
    execFileSync('mkfifo', [join(tree, 'pipe')]);

    const { code, stdout, stderr } = await startIndexer().exited;

    expect(code).toBe(0);
    expect(stdout).toContain('Indexed 12 files, 0 unreadable');
    expect(stderr).toContain('100% | 12/12 files');
    expect(stderr).not.toContain('\x1b');
    expect(readManifestLines().sort()).toEqual(getSha256sumLines());
    await verifyManifest();
  });

  it('replaces an existing manifest inside the tree, and excludes it from the index', async () => {
    writeTreeFile('a');
    writeTreeFile('manifest', 'stale\n'.repeat(100));
    fs.symlinkSync(tree, join(tempDirectory, 'alias'));
    setManifestPath(join(tempDirectory, 'alias/manifest'));
    await startIndexer().waitForSuccess();
    expect(readManifestLines()).toEqual(getSha256sumLines());
  });

  it('empties the manifest for an empty tree', async () => {
    fs.writeFileSync(manifest, 'stale\n');
    expect(await startIndexer().waitForSuccess()).toContain('Indexed 0 files');
    expect(readManifestLines()).toEqual([]);
  });

  it.runIf(isCheckoutWorldReadable)(
    'reports unreadable paths, indexes the others and exits with code 1',
    async () => {
      for (const name of ['a', 'secret', 'z']) writeTreeFile(name);
      fs.chmodSync(join(tree, 'secret'), 0);
      fs.mkdirSync(join(tree, 'locked'), { mode: 0 });
      fs.chmodSync(tempDirectory, 0o777);

      const { code, stdout, stderr } = await startScript(MAIN, createArguments(), getUnprivilegedUser())
        .exited;

      expect(stderr).toContain(`Could not read ${tree}/locked (EACCES)`);
      expect(stderr).toContain(`Could not read ${tree}/secret (EACCES)`);
      expect(stdout).toContain('Indexed 2 files, 2 unreadable');
      expect(code).toBe(1);
      await verifyManifest();
    },
  );

  it('reports a directory whose path exceeds PATH_MAX, even when run as root', async () => {
    writeTreeFile('z');
    execFileSync('mkdir', ['-p', `${'d'.repeat(200)}/`.repeat(25)], { cwd: tree });
    const { code, stderr } = await startIndexer().exited;
    expect(stderr).toContain('(ENAMETOOLONG)');
    expect(code).toBe(1);
    await verifyManifest();
  });

  it.each([
    [
      'a missing directory',
      () => [join(tempDirectory, 'missing'), '--manifest', manifest],
      'missing does not exist',
    ],
    ['a file as the directory', () => [manifest, '--manifest', manifest], 'is not a directory'],
    ['a directory as the manifest', () => [tree, '--manifest', tempDirectory], 'is not a regular file'],
    [
      'a report in a missing directory',
      () => createArguments('--report', join(tempDirectory, 'no/r')),
      'no does not exist',
    ],
    [
      'the manifest as the report',
      () => createArguments('--report', manifest),
      'would overwrite the manifest',
    ],
    ['two directories', () => createArguments(tempDirectory), 'Expected one directory'],
    ['an unknown option', () => createArguments('--fast'), "Unknown option '--fast'"],
  ])('rejects %s, and preserves the existing manifest', async (_, args, message) => {
    fs.writeFileSync(manifest, 'old\n');
    const { code, stderr } = await startScript(MAIN, args()).exited;
    expect(stderr).toContain(message);
    expect(code).toBe(2);
    expect(readManifestLines()).toEqual(['old']);
  });

  it('writes a report, and excludes it from the manifest', async () => {
    for (const name of ['a', 'report.html']) writeTreeFile(name);
    await startIndexer('--report', join(tree, 'report.html')).waitForSuccess();
    expect(fs.readFileSync(join(tree, 'report.html'), 'utf8')).toMatch(/^<!doctype html>[^]*hash[^]*write/i);
    expect(readManifestLines()).toHaveLength(1);
  });
});
