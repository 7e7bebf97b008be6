import { existsSync, readFileSync } from 'node:fs';
import { cpus, totalmem, type } from 'node:os';
import { PARTS } from './profile.ts';
import {
  formatCells,
  formatNumber,
  getRowId,
  getPrimaryCost,
  formatProfileCells,
  evaluateTargets,
  type RowResult,
} from './results.ts';

const START = '<!-- results:start -->';
const END = '<!-- results:end -->';

/** Returns `page` with the results between its markers, or appended if it has no markers. */
export function insertResults(page: string, results: readonly RowResult[]): string {
  const section = [START, describeMachine(), ...formatTables(results), ...formatProfiles(results), END].join(
    '\n\n',
  );
  const start = page.indexOf(START);
  const end = page.indexOf(END, start);
  if (start === -1 || end === -1) return `${page}\n${section}\n`;
  return page.slice(0, start) + section + page.slice(end + END.length);
}

function describeMachine(): string {
  const readJson = <T>(path: string): T => JSON.parse(readFileSync(path, 'utf8')) as T;
  const { devDependencies } = readJson<{ devDependencies: object }>('benchmarks/package.json');
  const versions = ['rxjs', ...Object.keys(devDependencies)]
    .filter((name) => !name.startsWith('@types/'))
    .map((name) => {
      const manifest = ['benchmarks', '.'].map((root) => `${root}/node_modules/${name}/package.json`);
      return `${name} ${readJson<{ version: string }>(manifest.find((path) => existsSync(path))!).version}`;
    });
  const hardware = `${cpus().length} cores of ${cpus()[0]?.model.trim()}, ${Math.round(totalmem() / 2 ** 30)} GiB`;
  return `Measured on ${hardware}, ${type()}, Node ${process.versions.node}, with ${versions.join(', ')}.`;
}

const formatTableRow = (cells: readonly string[]): string => `| ${cells.join(' | ')} |`;

function formatProfiles(results: readonly RowResult[]): string[] {
  const rows = results.flatMap((result) => {
    const allowed = evaluateTargets(result, results).flatMap(({ met, allowed }) => (met ? [] : allowed));
    if (result.profile === undefined || allowed.length === 0) return [];
    const costs = [Math.min(...allowed), getPrimaryCost(result)!].map(formatNumber);
    return formatTableRow([`\`${getRowId(result)}\``, ...costs, ...formatProfileCells(result)]);
  });
  const header = ['Row', 'Allowed', 'Measured', ...PARTS, 'Our costliest files'];
  const alignment = ['---', ...header.slice(2).map(() => '--:'), '---'];
  return [
    '### Profiles of the rows that miss a target',
    [formatTableRow(header), formatTableRow(alignment), ...rows].join('\n'),
  ];
}

function formatTables(results: readonly RowResult[]): string[] {
  return [...new Set(results.map(({ suite }) => suite))].flatMap((suite) => [
    `### ${suite.title}`,
    [
      formatTableRow(['Work', 'Contender', 'Cost per item', 'Over ours', 'Targets']),
      formatTableRow(['---', '---', '--:', '--:', '---']),
      ...results
        .filter((result) => result.suite === suite)
        .flatMap((result) => {
          const work = [result.row.title, `\`${getRowId(result)}\``];
          const targetResults = evaluateTargets(result, results).map(
            ({ target, measured, met }) => `${target}: ${met ? 'met' : '**missed**'} (${measured})`,
          );
          const contenders = [...result.measurements.keys()].map((name) => formatCells(result, name));
          return formatTableRow([
            work.join('<br>'),
            contenders.map(([name, , , notes]) => (notes ? `${name} (${notes})` : name)).join('<br>'),
            contenders.map(([, cost]) => cost).join('<br>'),
            contenders.map(([, , ratio]) => ratio).join('<br>'),
            targetResults.join('<br>'),
          ]);
        }),
    ].join('\n'),
  ]);
}
