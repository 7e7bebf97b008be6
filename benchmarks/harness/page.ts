// The page in which contenders run in Chromium.
import chunks from '../cases/chunks.ts';
import fork from '../cases/fork.ts';
import indexeddb from '../cases/indexeddb.ts';
import { measure, type Measurement, type Platform, type Settings } from './measure.ts';

const SUITES = { chunks, fork, indexeddb };

const BROWSER: Platform = {
  nextTurn: () => new Promise((resolve) => setTimeout(resolve)),
  check(result, expected) {
    if (result !== expected) throw new Error(`expected ${String(expected)}, but got ${String(result)}`);
  },
};

export function measureRow(
  file: string,
  name: string,
  contender: string,
  settings: Settings,
): Promise<Measurement> {
  const row = SUITES[file as keyof typeof SUITES].rows.find((candidate) => candidate.name === name)!;
  return measure(row, contender, settings, BROWSER);
}
