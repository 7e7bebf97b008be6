import type { NodeTotals, Snapshot } from '../snapshot.ts';
import { formatCount, formatDuration } from './format.ts';
import { markup, Markup } from './html.ts';
import { STYLES } from './styles.ts';
import { renderErrorTable, renderFlowTable, renderInvocationTable, renderNodeTable } from './tables.ts';
import { renderTimeline } from './timeline.ts';

const CONTENT_SECURITY_POLICY = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

export function renderPage(snapshot: Snapshot, title: string): string {
  const { nodes, flows, errors, invocations, durationMs } = snapshot;
  const getTotal = (key: Exclude<keyof NodeTotals, 'name'>): number =>
    nodes.reduce((sum, node) => sum + node[key], 0);
  const unfinished = getTotal('waiting') + getTotal('running');
  return markup`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="${CONTENT_SECURITY_POLICY}">
<title>${title}</title>
<style>${new Markup(STYLES)}</style>
<h1>${title}</h1>
<dl>${[
    renderTotal('Duration', formatDuration(durationMs)),
    renderTotal('Completed', formatCount(getTotal('completed'))),
    renderTotal('Failed', formatCount(getTotal('failed')), getTotal('failed') > 0 ? 'failed' : ''),
    renderTotal('Dropped', formatCount(getTotal('dropped'))),
    renderTotal('Retries', formatCount(getTotal('retries'))),
    unfinished > 0 && renderTotal('Unfinished', formatCount(unfinished)),
  ]}</dl>
${nodes.length === 0 && markup`<section>Nothing was recorded. Give the nodes the <code>monitor</code> option, and call <code>inspect</code> before the flow starts.</section>`}
${renderTimeline(snapshot)}
${renderNodeTable(nodes)}
${renderFlowTable(flows)}
${renderErrorTable(errors)}
${renderInvocationTable(invocations, getTotal('invocations'))}
</html>
`.source;
}

function renderTotal(label: string, value: string, className = ''): Markup {
  return markup`<div><dt>${label}</dt><dd class="${className}">${value}</dd></div>`;
}
