import type { LoadedSuite } from './load.ts';
import type { Measurement } from './measure.ts';
import { PARTS, type Profile } from './profile.ts';
import { getContender, isOurs, type Row, type Target } from './row.ts';

export interface RowResult {
  readonly suite: LoadedSuite;
  readonly row: Row;
  /** The size that the row ran at. */
  readonly size: number;
  readonly measurements: Map<string, Measurement>;
  /** The profile of the first rx-activity contender. */
  profile?: Profile;
}

export interface TargetResult {
  readonly target: string;
  readonly measured: string;
  readonly met: boolean;
  /** The maximum cost that meets the target. */
  readonly allowed: number;
}

/** The name suffix of a contender that was measured in the process that runs every row. */
export const SHARED_SUFFIX = ', shared process';

export const getRowId = ({ suite, row }: Pick<RowResult, 'suite' | 'row'>): string =>
  `${suite.file}/${row.name}`;

export const formatNumber = (value: number): string =>
  value.toLocaleString('en-US', { maximumSignificantDigits: 3 });

export const formatRatio = (ratio: number): string => `${formatNumber(ratio)}×`;

/** Returns the measure that the row compares. Lower is better. */
export function getCost({ row, measurements }: RowResult, contender: string | undefined): number | undefined {
  const measurement = measurements.get(contender ?? '');
  return row.rankBy === undefined ? measurement?.nsPerItem : measurement?.measures[row.rankBy];
}

/** Targets and ratios refer to the first of our contenders. */
export const getPrimaryContender = (row: Row): string => Object.keys(row.contenders).find(isOurs)!;

export const getPrimaryCost = (result: RowResult): number | undefined =>
  getCost(result, getPrimaryContender(result.row));

const getTargets = (row: Row): readonly Target[] => row.targets ?? [{ times: 2 }];

/** The peers that the row's targets name. */
export function getTargetPeers(result: RowResult): string[] {
  const named = getTargets(result.row).map(
    (target) => 'times' in target && (target.than ?? findFastestPeer(result)),
  );
  return [...new Set(named)].filter((name) => typeof name === 'string');
}

function findFastestPeer(result: RowResult): string | undefined {
  const peers = Object.keys(result.row.contenders).filter(
    (name) => !isOurs(name) && !getContender(result.row, name).isLowerBound,
  );
  if (!peers.every((name) => result.measurements.has(name))) return undefined;
  return peers.sort((one, other) => getCost(result, one)! - getCost(result, other)!)[0];
}

/** Evaluates the targets whose contenders have all been measured. */
export function evaluateTargets(result: RowResult, all: readonly RowResult[]): TargetResult[] {
  const ours = getPrimaryCost(result);
  if (ours === undefined) return [];
  const evaluateCostLimit = (limit: number, reference: string, cost: number | undefined): TargetResult[] =>
    cost === undefined
      ? []
      : [
          {
            target: `within ${limit}× of ${reference}`,
            measured: formatRatio(ours / cost),
            met: ours / cost <= limit,
            allowed: cost * limit,
          },
        ];
  return getTargets(result.row).flatMap((target) => {
    if ('atMost' in target) {
      const { atMost, measure = result.row.rankBy! } = target;
      const value = result.measurements.get(getPrimaryContender(result.row))!.measures[measure]!;
      const limit = `at most ${formatNumber(atMost)} ${measure}`;
      return [{ target: limit, measured: formatNumber(value), met: value <= atMost, allowed: atMost }];
    }
    if ('of' in target) return evaluateCostLimit(target.within, target.of, getCost(result, target.of));
    if ('ofRow' in target) {
      const other = all.find(({ suite, row }) => suite === result.suite && row.name === target.ofRow);
      return other
        ? evaluateCostLimit(target.within, `its cost in ${getRowId(other)}`, getPrimaryCost(other))
        : [];
    }
    const peer = target.than ?? findFastestPeer(result);
    const cost = getCost(result, peer);
    if (cost === undefined) return [];
    const ratio = cost / ours;
    return [
      {
        target: `${target.times}× ${peer}`,
        measured: formatRatio(ratio),
        met: ratio >= target.times,
        allowed: cost / target.times,
      },
    ];
  });
}

/** Returns the table cells of `contender`: name, cost, cost relative to rx-activity, and notes. */
export function formatCells(result: RowResult, contender: string): [string, string, string, string] {
  const { size, samples, measures } = result.measurements.get(contender)!;
  const { rankBy } = result.row;
  const cost = getCost(result, contender)!;
  const isSharedPeer = contender.endsWith(SHARED_SUFFIX) && !isOurs(contender);
  const ours = getCost(result, getPrimaryContender(result.row) + (isSharedPeer ? SHARED_SUFFIX : ''));
  const notes = [
    ...(size < result.size ? [`at ${size.toLocaleString('en-US')}`] : []),
    ...(samples === 1 && rankBy === undefined ? ['one sample'] : []),
    ...Object.entries(measures).flatMap(([name, value]) =>
      name === rankBy ? [] : `${formatNumber(value)} ${name}`,
    ),
  ];
  const ratio = ours !== undefined && ours > 0 ? formatRatio(cost / ours) : '';
  return [contender, `${formatNumber(cost)} ${rankBy ?? 'ns'}`, ratio, notes.join(', ')];
}

/** Returns the table cells of the profile: the cost per part, and then the most expensive files. */
export function formatProfileCells(result: RowResult): string[] {
  const { parts, files } = result.profile!;
  const cost = (share: number): string =>
    formatNumber(Number((share * getPrimaryCost(result)!).toPrecision(2)));
  const costliest = files.map(([file, share]) => `${file.replace(/^.*\/|\.ts$/g, '')} ${cost(share)}`);
  return [...PARTS.map((part) => cost(parts[part])), costliest.join(', ')];
}
