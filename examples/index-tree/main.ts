import { existsSync, realpathSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { basename, dirname, join, relative } from 'node:path';
import { Presets, SingleBar } from 'cli-progress';
import { createMonitor, pull, type Monitor } from 'rx-activity';
import { inspect } from 'rx-activity/inspector';
import { count, lastValueFrom } from 'rxjs';
import { InterruptedError, createInterruptSignal } from '../support/interruption.ts';
import { CheckpointFile, formatError } from './checkpoint.ts';
import { indexTree, type Job } from './index-tree.ts';
import { Manifest } from './manifest.ts';
import { readOptions, USAGE, type Options } from './options.ts';
import { joinRawPath, toRawPath, walkTree, type Entry } from './walk.ts';

type TreeWalker = () => AsyncGenerator<Entry, void>;

/** Returns the real path of `file`, which need not exist yet. */
const resolveRealPath = (file: string): string =>
  existsSync(file) ? realpathSync(file) : join(realpathSync(dirname(file)), basename(file));

/** Returns a function that traverses `directory`, excluding `outputFiles`. */
function createTreeWalker(directory: string, outputFiles: readonly string[]): TreeWalker {
  const root = toRawPath(directory);
  const excludedPaths = outputFiles.map((file) =>
    joinRawPath(root, toRawPath(relative(realpathSync(directory), resolveRealPath(file)))),
  );
  return () => walkTree(root, new Set(excludedPaths));
}

async function runIndexJob(
  walkEntries: TreeWalker,
  job: Pick<Job, 'manifest' | 'store' | 'monitor'>,
): Promise<void> {
  const total = await lastValueFrom(pull(walkEntries()).pipe(count()));
  const interruption = createInterruptSignal();
  const format = '{bar} {percentage}% | {value}/{total} files | {duration_formatted}';
  const bar = new SingleBar({ format, noTTYOutput: true, linewrap: true }, Presets.shades_classic);
  bar.start(total, 0);
  try {
    const job$ = indexTree({
      ...job,
      entries: walkEntries(),
      interruption,
      onProgress: (n) => bar.update(n),
    });
    await lastValueFrom(job$, { defaultValue: undefined });
    // Truncates the manifest if no chunk was written: the tree is empty, or a resumed run had no work left.
    await job.manifest.write(total, []);
  } finally {
    bar.stop();
    for (const entry of job.manifest.unreadable) console.error(`Could not read ${entry}`);
  }
}

async function main(options: Options, monitor?: Monitor): Promise<number> {
  const checkpoint = new CheckpointFile(resolveRealPath(options.manifest));
  const outputFiles = [options.manifest, ...checkpoint.paths].concat(options.report ?? []);
  const walkEntries = createTreeWalker(options.directory, outputFiles);
  const manifest = await Manifest.open(options.manifest, walkEntries);
  try {
    if (!options.resume) await checkpoint.clear();
    await runIndexJob(walkEntries, { manifest, store: checkpoint.store, monitor });
    await checkpoint.remove();
    const { length, unreadable } = manifest;
    console.log(`Indexed ${length - unreadable.length} files, ${unreadable.length} unreadable.`);
    console.log(`Check them with: sha256sum -c --quiet ${options.manifest}`);
    return unreadable.length === 0 ? 0 : 1;
  } catch (error) {
    if (!(error instanceof InterruptedError)) throw error;
    console.log(`${error.message}. To resume, run again with --resume.`);
    return error.exitCode;
  } finally {
    await manifest.close();
  }
}

async function mainWithReport(options: Options, report: string): Promise<number> {
  const monitor = createMonitor();
  const inspector = inspect(monitor);
  try {
    return await main(options, monitor);
  } finally {
    await writeFile(report, inspector.toHtml({ title: `Index of ${options.directory}` }));
    console.log(`Wrote the report ${report}`);
  }
}

try {
  const options = readOptions();
  if (options.help) console.log(USAGE);
  else process.exitCode = await (options.report ? mainWithReport(options, options.report) : main(options));
} catch (error) {
  console.error(formatError(error));
  process.exitCode = 2;
}
