import { readdirSync } from 'node:fs';
import { basename } from 'node:path';
import { pathToFileURL } from 'node:url';
import './resolve-package.ts';
import type { Suite } from './row.ts';

export interface LoadedSuite extends Suite {
  readonly file: string;
  /** The URL of its case file. */
  readonly module: string;
}

/** A filter is a prefix of path segments, such as `fork` or `fork/pull`, in which `*` is a wildcard. */
function matchesFilter(id: string, filter: string): boolean {
  const pattern = filter.replace(/[^\w*]/g, '\\$&').replaceAll('*', '.*');
  return new RegExp(`^${pattern}(/|$)`).test(id);
}

/** Imports the case files that `filters` select, and returns their selected rows. */
export async function loadSuites(filters: readonly string[]): Promise<LoadedSuite[]> {
  const files = readdirSync('benchmarks/cases')
    .map((name) => basename(name, '.ts'))
    .filter((file) => filters.some((filter) => matchesFilter(file, filter.split('/')[0]!)));
  const suites: LoadedSuite[] = [];
  for (const file of files) {
    const module = pathToFileURL(`benchmarks/cases/${file}.ts`).href;
    const { title, rows } = ((await import(module)) as { default: Suite }).default;
    const selected = rows.filter(({ name }) =>
      filters.some((filter) => matchesFilter(`${file}/${name}`, filter)),
    );
    if (selected.length > 0) suites.push({ file, module, title, rows: selected });
  }
  return suites;
}
