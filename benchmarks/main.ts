import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { format, resolveConfig } from 'prettier';
import { renderChart } from './harness/chart.ts';
import type { Job } from './harness/child.ts';
import { loadSuites } from './harness/load.ts';
import { insertResults } from './harness/markdown.ts';
import { getRowSize } from './harness/measure.ts';
import { printProfile, printRow, printSummary } from './harness/print.ts';
import { readProfile } from './harness/profile.ts';
import {
  getRowId,
  getPrimaryContender,
  getTargetPeers,
  SHARED_SUFFIX,
  evaluateTargets,
  type RowResult,
} from './harness/results.ts';
import { isOurs } from './harness/row.ts';
import { runJobs } from './harness/run-jobs.ts';

const USAGE = `npm run bench -- [rows...] [options]

  rows           fork, fork/pull or 'fork/*/10000'. Default: all
  --only NAME    only the contenders whose names contain NAME; may be repeated
  --budget MS    how long to sample each contender (300)
  --baseline DIR also measure our contenders with the built package in DIR
  --quick        one small run each, as a smoke test
  --shared       also time the rows in one process that has already run them all
  --chromium     also run the headline rows in Chromium, and those of IndexedDB
  --write        write the tables and the chart of docs/benchmarks.md, with a profile of each miss
  --profile      print the cost of rx-activity by part, and save the CPU profiles in benchmarks/.cache/profiles
  --list         list the rows`;

/** The peers of the other suites enable async hooks, which would slow down all later promises. */
const SHARING_SUITES = [
  'batches',
  'chunks',
  'fork',
  'limits',
  'options',
  'pipelines',
  'priority',
  'requests',
  'scopes',
  'send',
];

const { values: options, positionals: filters } = parseArgs({
  allowPositionals: true,
  options: {
    only: { type: 'string', multiple: true, default: [''] },
    budget: { type: 'string', default: '300' },
    baseline: { type: 'string' },
    quick: { type: 'boolean', default: false },
    shared: { type: 'boolean' },
    chromium: { type: 'boolean' },
    write: { type: 'boolean' },
    profile: { type: 'boolean' },
    list: { type: 'boolean' },
    help: { type: 'boolean' },
  },
});
const settings = { budgetMs: Number(options.budget), quick: options.quick };
if (options.help || !(settings.budgetMs > 0) || (options.write && (options.quick || options.baseline))) {
  console.log(USAGE);
  process.exit(options.help ? 0 : 2);
}

const baselineDirectory = options.baseline && resolve(process.env.INIT_CWD ?? '', options.baseline);
if (baselineDirectory && !existsSync(join(baselineDirectory, 'dist/index.js'))) {
  console.error(`--baseline must be a built package, but ${baselineDirectory} has no dist/index.js.`);
  process.exit(2);
}

process.chdir(join(import.meta.dirname, '..'));
const cacheDirectory = resolve('benchmarks/.cache');
mkdirSync(cacheDirectory, { recursive: true });
process.on('SIGINT', () => process.exit(130));

const results: RowResult[] = (await loadSuites(filters.length > 0 ? filters : ['*'])).flatMap((suite) =>
  suite.rows.map((row) => ({ suite, row, size: getRowSize(row, options.quick), measurements: new Map() })),
);
if (results.length === 0) {
  console.error(`No row matches ${filters.join(' or ')}. See --list.`);
  process.exitCode = 2;
} else if (options.list) {
  for (const result of results) console.log(`${getRowId(result).padEnd(40)}${result.row.title}`);
} else {
  console.log('Each line gives the median cost per item, and that cost over ours.');
  for (const result of results) if (!result.row.needsBrowser) await measureInSeparateProcesses(result);
  if (options.shared) await measureInSharedProcess();
  if (options.chromium) await measureInBrowser();
  if (!options.quick) printSummary(results);
  if (options.write && !process.exitCode) await writeDocs();
}

function createJob({ suite, row }: RowResult, contender: string): Job {
  return { module: suite.module, row: row.name, contender, settings };
}

async function measureContender(
  result: RowResult,
  contender: string,
  label: string,
  packageDirectory?: string,
): Promise<void> {
  try {
    const [measurement] = await runJobs([createJob(result, contender)], { packageDirectory });
    result.measurements.set(label, measurement!);
  } catch (error) {
    console.error(`FAILED ${getRowId(result)}, ${label}: ${(error as Error).message}`);
    process.exitCode = 1;
  }
}

async function measureInSeparateProcesses(result: RowResult): Promise<void> {
  for (const contender of Object.keys(result.row.contenders)) {
    if (!options.only.some((part) => contender.includes(part))) continue;
    await measureContender(result, contender, contender);
    if (baselineDirectory && isOurs(contender))
      await measureContender(result, contender, `${contender}, baseline`, baselineDirectory);
  }
  if (result.measurements.size > 0) printRow(result, results, !options.quick);
  const isMiss = evaluateTargets(result, results).some(({ met }) => !met);
  const isTimed = result.row.rankBy === undefined && result.measurements.has(getPrimaryContender(result.row));
  if (isTimed && (options.profile || (options.write && isMiss))) await profileRow(result);
}

/** Profiles in a separate run, because the profiler adds overhead. */
async function profileRow(result: RowResult): Promise<void> {
  const name = `${getRowId(result).replace(/\W+/g, '-')}.cpuprofile`;
  const profileDirectory = join(cacheDirectory, 'profiles');
  const flags = [
    '--cpu-prof',
    '--cpu-prof-interval=200',
    `--cpu-prof-dir=${profileDirectory}`,
    `--cpu-prof-name=${name}`,
  ];
  await runJobs([createJob(result, getPrimaryContender(result.row))], { nodeOptions: flags });
  result.profile = readProfile(join(profileDirectory, name));
  printProfile(result);
}

/** The first pass makes the call sites polymorphic, as they are in an application that uses many features. */
async function measureInSharedProcess(): Promise<void> {
  const timed = results.filter(({ row, measurements }) => row.rankBy === undefined && measurements.size > 0);
  const entries = timed.flatMap((result) => {
    const peers = SHARING_SUITES.includes(result.suite.file) ? getTargetPeers(result) : [];
    const fastPeers = peers.filter((name) => (result.measurements.get(name)?.samples ?? 0) > 1);
    return [getPrimaryContender(result.row), ...fastPeers].map((name) => ({ result, name }));
  });
  const jobs = entries.map(({ result, name }) => createJob(result, name));
  const firstPass = jobs.map((job) => ({
    ...job,
    settings: { ...settings, budgetMs: settings.budgetMs / 5 },
  }));
  const measurements = (await runJobs([...firstPass, ...jobs])).slice(jobs.length);
  console.log('\nIn one process that has already run every row:');
  entries.forEach(({ result, name }, index) =>
    result.measurements.set(name + SHARED_SUFFIX, measurements[index]!),
  );
  for (const result of timed) printRow(result, results, false);
}

async function measureInBrowser(): Promise<void> {
  const { measureInChromium } = await import('./harness/chromium.ts');
  for (const result of await measureInChromium(results, settings)) {
    results.push(result);
    printRow(result, results, !options.quick);
  }
}

async function writeDocs(): Promise<void> {
  const path = 'docs/benchmarks.md';
  const page = insertResults(
    existsSync(path) ? readFileSync(path, 'utf8') : '# Benchmarks\n',
    results.filter(({ measurements }) => measurements.size > 0),
  );
  mkdirSync('docs/images', { recursive: true });
  writeFileSync(path, await format(page, { ...(await resolveConfig(path)), filepath: path }));
  writeFileSync('docs/images/benchmarks.svg', renderChart(results));
}
