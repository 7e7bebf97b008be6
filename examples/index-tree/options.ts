import { statSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { parseArgs } from 'node:util';

export const USAGE = `Usage: npm start -- [directory] [options]

Writes the SHA-256 of every regular file below the directory (default: node_modules) to a manifest.

  --manifest FILE  where to write it (default: manifest.sha256)
  --resume         resume an interrupted or killed run that used the same manifest
  --report FILE    also write an HTML report of the run
  --help           show this text

Exit code: 0 all indexed, 1 some files unreadable, 2 the job failed, 130 interrupted.`;

export interface Options {
  readonly directory: string;
  readonly manifest: string;
  readonly resume: boolean;
  readonly report?: string;
  readonly help: boolean;
}

export function readOptions(): Options {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: {
      manifest: { type: 'string', default: 'manifest.sha256' },
      resume: { type: 'boolean', default: false },
      report: { type: 'string' },
      help: { type: 'boolean', short: 'h', default: false },
    },
  });
  const [directory = 'node_modules', ...extraArguments] = positionals;
  if (extraArguments.length > 0)
    throw new Error(`Expected one directory, but got ${positionals.length}. See --help.`);
  const options = { ...values, directory };
  if (!options.help) checkPaths(options);
  return options;
}

function checkPaths({ directory, manifest, report }: Options): void {
  checkDirectory(directory);
  for (const file of report === undefined ? [manifest] : [manifest, report]) {
    checkDirectory(dirname(file));
    const stats = statSync(resolve(file), { throwIfNoEntry: false });
    if (stats?.isFile() === false) throw new Error(`${file} is not a regular file`);
  }
  if (report !== undefined && resolve(report) === resolve(manifest)) {
    throw new Error('The report would overwrite the manifest');
  }
}

function checkDirectory(path: string): void {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (stats === undefined) throw new Error(`${path} does not exist`);
  if (!stats.isDirectory()) throw new Error(`${path} is not a directory`);
}
