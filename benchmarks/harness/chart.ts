import { formatCells, getCost, type RowResult } from './results.ts';
import { getContender, isOurs } from './row.ts';

const WIDTH = 760;
const LABEL_WIDTH = 220;
const BAR_WIDTH = 340;
const LINE_HEIGHT = 20;

const renderText = (x: number, y: number, content: string, attributes = ''): string =>
  `<text x="${x}" y="${y}" ${attributes}>${content.replaceAll('&', '&amp;').replaceAll('<', '&lt;')}</text>`;

/**
 * Renders a bar chart for each headline row. A bar's length is its throughput relative to the fastest
 * contender.
 */
export function renderChart(results: readonly RowResult[]): string {
  const parts = [
    renderText(16, 24, 'Throughput: longer is faster. Labels give the time per item.', 'fill="#57606a"'),
  ];
  let y = 30;
  for (const result of results.filter(({ row }) => row.headline)) {
    y += LINE_HEIGHT * 1.5;
    parts.push(renderText(16, y, result.row.title.replaceAll('`', ''), 'font-weight="bold"'));
    const ranked = Object.keys(result.row.contenders)
      .filter((name) => result.measurements.has(name))
      .map((name) => ({ name, cost: getCost(result, name)! }))
      .sort((one, other) => one.cost - other.cost);
    for (const { name, cost } of ranked) {
      y += LINE_HEIGHT;
      const width = Math.max(1, Math.round((BAR_WIDTH * ranked[0]!.cost) / cost));
      const color = isOurs(name)
        ? '#0969da'
        : getContender(result.row, name).isLowerBound
          ? '#d8dee4'
          : '#8c959f';
      const [, time, , notes] = formatCells(result, name);
      parts.push(
        renderText(LABEL_WIDTH - 8, y, name, 'text-anchor="end"'),
        `<rect x="${LABEL_WIDTH}" y="${y - 12}" width="${width}" height="15" rx="2" fill="${color}"/>`,
        renderText(LABEL_WIDTH + width + 6, y, notes ? `${time} (${notes})` : time, 'fill="#57606a"'),
      );
    }
  }
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${y + LINE_HEIGHT}" role="img" font-family="sans-serif" font-size="13" fill="#1f2328">`,
    '<title>Throughput of rx-activity and its peers</title>',
    '<rect width="100%" height="100%" fill="#fff"/>',
    ...parts,
    '</svg>\n',
  ].join('\n');
}
