import * as fs from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import * as fc from 'fast-check';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { ChildProcessHandle, PROJECT_ROOT } from '../../../examples/support/processes.ts';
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
} from '../../examples/index-tree-fixture.ts';
import { bundleProgram } from './bundle.ts';

/** A thousand files, of which the 200th keeps the job busy while a test interrupts it. */
function createSlowTree(): void {
  for (let n = 1000; n < 2000; n++) writeTreeFile(String(n));
  fs.truncateSync(join(tree, '1200'), 2 ** 28);
}

const waitForLineCount = (count: number) =>
  vi.waitFor(() => expect(readManifestLines().length).toBeGreaterThanOrEqual(count), {
    timeout: 50_000,
    interval: 5,
  });

const waitForSlowFile = () => waitForLineCount(192);

async function killAtSlowFile() {
  createSlowTree();
  const job = startIndexer();
  await waitForSlowFile();
  expect((await job.kill('SIGKILL')).signal).toBe('SIGKILL');
}

describe('the index-tree example, interrupted', () => {
  it('drains on Ctrl-C under npm start, which delivers the signal twice', async () => {
    createSlowTree();
    const args = ['start', '--ignore-scripts', '--', ...createArguments()];
    const npm = new ChildProcessHandle('npm', args, { cwd: PROJECT_ROOT, detached: true });
    await waitForSlowFile();
    process.kill(-npm.process.pid!, 'SIGINT');

    expect((await npm.exited).stdout).toContain('Interrupted by SIGINT');
    expect(readManifestLines()[200]).toMatch(/ {2}.*\/1200$/);
    expect(readManifestLines().length).toBeLessThan(1000);
    await verifyManifest();

    await startIndexer('--resume').waitForSuccess();
    expect(readManifestLines().sort()).toEqual(getSha256sumLines());
  });

  it('resumes after a kill without hashing again what was written, and leaves no checkpoint', async () => {
    setManifestPath(join(tree, 'manifest'));
    await killAtSlowFile();
    // A hash that is kept must be the old one: this one is wrong.
    const marked = readManifestLines().with(0, '0'.repeat(64) + readManifestLines()[0]!.slice(64));
    fs.writeFileSync(manifest, `${marked.join('\n')}\nhalf a li`);

    expect(await startIndexer('--resume').waitForSuccess()).toContain('Indexed 1000 files');

    expect(readManifestLines()[0]).toBe(marked[0]);
    expect(readManifestLines().slice(1).sort()).toEqual(
      getSha256sumLines().filter((line) => !line.endsWith('/1000')),
    );
    expect(fs.readdirSync(tree).filter((name) => name.startsWith('manifest'))).toEqual(['manifest']);
  });

  it('rejects --resume after a change to an indexed file, and restarts from the beginning without it', async () => {
    await killAtSlowFile();
    fs.truncateSync(join(tree, '1200'));
    const expectResumeError = async () => {
      const { code, stderr } = await startIndexer('--resume').exited;
      expect([code, stderr]).toEqual([2, expect.stringContaining('Run again without --resume')]);
      return stderr;
    };
    writeTreeFile('1003', 'changed');
    const before = readManifestLines();
    expect(await expectResumeError()).toContain('has changed');
    expect(readManifestLines()).toEqual(before);

    for (const name of fs.readdirSync(tempDirectory).filter((name) => name.includes('checkpoint'))) {
      fs.writeFileSync(join(tempDirectory, name), 'not a database'.repeat(100));
    }
    expect(await expectResumeError()).toContain('is damaged');

    await startIndexer().waitForSuccess();
    expect(readManifestLines().sort()).toEqual(getSha256sumLines());
  });

  it('rejects --resume if a line of the manifest is missing', async () => {
    await killAtSlowFile();
    fs.writeFileSync(manifest, `${readManifestLines().toSpliced(4, 1).join('\n')}\n`);
    const { code, stderr } = await startIndexer('--resume').exited;
    expect(stderr).toContain(`Line 5 of ${manifest} is not as the interrupted run left it`);
    expect(code).toBe(2);
  });

  it('writes the correct manifest after kills at random times', async () => {
    const program = await bundleProgram(MAIN);
    onTestFinished(program.remove);
    for (let n = 1000; n < 3000; n++) writeTreeFile(String(n));
    fs.writeFileSync(manifest, 'stale\n'.repeat(50));
    const lengths = new Set<number>();
    const delaysMs = await fc.sample(fc.noBias(fc.nat(40)), { seed: 2, numRuns: 15 });
    for (const [runIndex, delayMs] of delaysMs.entries()) {
      const job = program.start(createArguments('--resume'));
      await job.waitFor(/files/);
      await waitForLineCount(runIndex * 100);
      await sleep(delayMs);
      const { code, signal, stderr } = await job.kill('SIGKILL');
      expect(signal ?? code, stderr).toBeOneOf(['SIGKILL', 0]);
      lengths.add(readManifestLines().length);
    }
    await program.start(createArguments('--resume')).waitForSuccess();
    expect(lengths.size).toBeGreaterThan(1);
    expect(readManifestLines().sort()).toEqual(getSha256sumLines());
  });
});
