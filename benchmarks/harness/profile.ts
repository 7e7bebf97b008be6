import { readFileSync } from 'node:fs';
import type { Profiler, Runtime } from 'node:inspector';

export const PARTS = ['Ours', 'RxJS', 'Collector', 'The rest'] as const;

/** The distribution of a contender's CPU time, as fractions of 1. */
export interface Profile {
  readonly parts: Readonly<Record<(typeof PARTS)[number], number>>;
  /** The library's files, in descending order of cost. */
  readonly files: readonly (readonly [file: string, share: number])[];
}

const FILES_SHOWN = 3;
const DIST_URL = new URL('../../dist/', import.meta.url).href;

/** Reads the second half of a CPU profile, to exclude warm-up. */
export function readProfile(path: string): Profile {
  const { nodes, samples = [] } = JSON.parse(readFileSync(path, 'utf8')) as Profiler.Profile;
  const sources = new Map<string, string[]>();
  const sourceByNodeId = new Map(nodes.map(({ id, callFrame }) => [id, getSourceFile(callFrame, sources)]));
  const warmSamples = samples.slice(samples.length / 2);
  const parts = { Ours: 0, RxJS: 0, Collector: 0, 'The rest': 0 };
  const files = new Map<string, number>();
  for (const id of warmSamples) {
    const source = sourceByNodeId.get(id)!;
    const part = getPart(source);
    parts[part] += 1 / warmSamples.length;
    if (part === 'Ours') files.set(source, (files.get(source) ?? 0) + 1 / warmSamples.length);
  }
  return { parts, files: [...files].sort(([, one], [, other]) => other - one).slice(0, FILES_SHOWN) };
}

/** Returns the source file of a call frame. In a bundle, the nearest preceding path comment names it. */
function getSourceFile(
  { url, lineNumber, functionName }: Runtime.CallFrame,
  sources: Map<string, string[]>,
): string {
  if (!url.startsWith(DIST_URL)) return url || functionName;
  if (!sources.has(url)) sources.set(url, readFileSync(new URL(url), 'utf8').split('\n'));
  const heading = sources
    .get(url)!
    .findLast((line, lineIndex) => lineIndex <= lineNumber && /^\/\/ \S+\.ts$/.test(line));
  return heading?.slice('// '.length) ?? url;
}

function getPart(source: string): (typeof PARTS)[number] {
  if (source.startsWith('lib/') || /^node:.*async_hooks/.test(source)) return 'Ours';
  if (source.includes('/node_modules/rxjs/')) return 'RxJS';
  return source === '(garbage collector)' ? 'Collector' : 'The rest';
}
