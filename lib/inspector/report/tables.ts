import type { ErrorGroup, FlowCount, InvocationSpan, NodeSummary } from '../snapshot.ts';
import { formatCount, formatDuration } from './format.ts';
import { markup, type Content } from './html.ts';

const MAX_INVOCATION_ROWS = 200;

interface Column<Row> {
  readonly heading: string;
  readonly kind: 'text' | 'figure';
  readonly renderCell: (row: Row) => Content;
  /** If defined, the column is omitted unless it is true for some row. */
  readonly hasValue?: (row: Row) => boolean;
}

function createTextColumn<Row>(heading: string, renderCell: (row: Row) => Content): Column<Row> {
  return { heading, kind: 'text', renderCell };
}

/** `false` renders an empty cell. */
type GetFigure<Row> = (row: Row) => number | false;

function createCountColumn<Row>(heading: string, getCount: GetFigure<Row>, className = ''): Column<Row> {
  const renderCount = (count: number | false): Content =>
    count !== false &&
    markup`<span class="${count === 0 ? 'faint' : className}">${formatCount(count)}</span>`;
  const hasValue = (row: Row): boolean => Boolean(getCount(row));
  return { heading, kind: 'figure', renderCell: (row) => renderCount(getCount(row)), hasValue };
}

function createTimeColumn<Row>(heading: string, getMs: GetFigure<Row>): Column<Row> {
  const renderTime = (ms: number | false): Content => ms !== false && formatDuration(ms);
  return { heading, kind: 'figure', renderCell: (row) => renderTime(getMs(row)) };
}

function renderTable<Row>(
  title: string,
  rows: readonly Row[],
  allColumns: readonly Column<Row>[],
  note = '',
): Content {
  if (rows.length === 0) return false;
  const columns = allColumns.filter(({ hasValue }) => hasValue === undefined || rows.some(hasValue));
  const renderCells = (row: Row): Content =>
    columns.map(({ kind, renderCell }) => markup`<td class="${kind}">${renderCell(row)}</td>`);
  return markup`<section aria-label="${title}">
<header><h2>${title}</h2><p>${note}</p></header>
<div class="scroll" tabindex="0"><table>
<thead><tr>${columns.map(({ kind, heading }) => markup`<th class="${kind}">${heading}</th>`)}</tr></thead>
<tbody>${rows.map((row) => markup`<tr>${renderCells(row)}</tr>`)}</tbody>
</table></div>
</section>`;
}

export function renderNodeTable(nodes: readonly NodeSummary[]): Content {
  return renderTable('Nodes', nodes, [
    createTextColumn('Node', (node) => node.name),
    createCountColumn('Firings', (node) => node.firings),
    createCountColumn('Invocations', (node) => node.invocations),
    createCountColumn('Completed', (node) => node.completed),
    createCountColumn('Failed', (node) => node.failed, 'failed'),
    createCountColumn('Dropped', (node) => node.dropped),
    createCountColumn('Retries', (node) => node.retries),
    createCountColumn('Stranded', (node) => node.stranded, 'failed'),
    createCountColumn('Running', (node) => node.running),
    createCountColumn('Waiting', (node) => node.waiting),
    createCountColumn('Most running', (node) => node.peakRunning),
    createCountColumn('Most waiting', (node) => node.peakWaiting),
    createTimeColumn('Mean run', (node) => node.timedRuns > 0 && node.busyMs / node.timedRuns),
    createTimeColumn('Longest run', (node) => node.timedRuns > 0 && node.longestMs),
  ]);
}

export function renderFlowTable(flows: readonly FlowCount[]): Content {
  const maxCount = Math.max(...flows.map((flow) => flow.count));
  const renderBar = ({ count }: FlowCount): Content =>
    markup`<div class="bar"><div style="width:${(100 * count) / maxCount}%"></div></div>`;
  return renderTable('Flows', flows, [
    createTextColumn('From', (flow) => flow.from),
    createTextColumn('To', (flow) => flow.to),
    createTextColumn('Carries', (flow) => flow.token ?? markup`<span class="faint">control</span>`),
    createCountColumn('Tokens', (flow) => flow.count),
    createTextColumn('', renderBar),
  ]);
}

export function renderErrorTable(errors: readonly ErrorGroup[]): Content {
  const sorted = errors.toSorted((first, second) => second.count - first.count);
  return renderTable('Errors', sorted, [
    createTextColumn('Error', ({ message, stack }) =>
      stack === undefined
        ? message
        : markup`<details><summary>${message}</summary><pre>${stack}</pre></details>`,
    ),
    createTextColumn('Node', (group) => group.node),
    createTextColumn(
      'Effect',
      ({ effect }) => markup`<span class="${effect === 'retried' ? effect : 'failed'}">${effect}</span>`,
    ),
    createCountColumn('Count', (group) => group.count),
    createTimeColumn('First', (group) => group.first),
    createTimeColumn('Last', (group) => group.last),
  ]);
}

export function renderInvocationTable(invocations: readonly InvocationSpan[], total: number): Content {
  const shown = invocations.slice(-MAX_INVOCATION_ROWS);
  const columns: Column<InvocationSpan>[] = [
    createTextColumn('Node', (span) => span.node),
    createTextColumn('Invocation', (span) => `${span.invocation}${span.isOpen ? ' (open)' : ''}`),
    // A graph's runs are counted on its nodes, so 0 would be misleading.
    createCountColumn('Runs', (span) => span.runs > 0 && span.runs),
    createCountColumn('Failed', (span) => span.runs > 0 && span.failed, 'failed'),
    createTimeColumn('Start', (span) => span.start),
    createTimeColumn('Length', (span) => span.end - span.start),
  ];
  const note = shown.length < total ? `The last ${shown.length} of ${formatCount(total)}` : '';
  return renderTable('Invocations', shown, columns, note);
}
