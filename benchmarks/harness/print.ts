import { PARTS } from './profile.ts';
import {
  formatCells,
  getRowId,
  formatProfileCells,
  evaluateTargets,
  type RowResult,
  type TargetResult,
} from './results.ts';

const formatTargetResult = ({ target, measured, met }: TargetResult): string =>
  `${met ? 'met   ' : 'MISSED'} ${target}: ${measured}`;

export function printRow(result: RowResult, all: readonly RowResult[], printsTargets: boolean): void {
  console.log(`\n${getRowId(result)}: ${result.row.title}`);
  for (const contender of result.measurements.keys()) {
    const [name, cost, ratio, notes] = formatCells(result, contender);
    console.log(`  ${name.padEnd(44)}${cost.padStart(16)}${ratio.padStart(10)}  ${notes}`.trimEnd());
  }
  if (printsTargets)
    for (const targetResult of evaluateTargets(result, all))
      console.log(`  ${formatTargetResult(targetResult)}`);
}

export function printProfile(result: RowResult): void {
  const cells = formatProfileCells(result);
  const parts = PARTS.map((part, index) => `${part} ${cells[index]}`);
  console.log(`  In ns: ${parts.join(', ')}. Of ours: ${cells.at(-1)}`);
}

export function printSummary(results: readonly RowResult[]): void {
  const targetResults = results.flatMap((result) =>
    evaluateTargets(result, results).map((targetResult) => ({ id: getRowId(result), ...targetResult })),
  );
  const missed = targetResults.filter(({ met }) => !met);
  console.log(`\n${targetResults.length - missed.length} of ${targetResults.length} targets met.`);
  for (const targetResult of missed)
    console.log(`  ${targetResult.id.padEnd(36)} ${formatTargetResult(targetResult)}`);
}
