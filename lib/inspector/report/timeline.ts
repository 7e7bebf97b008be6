import type { NodeSummary, RunSpan, Snapshot } from '../snapshot.ts';
import { formatCount, TIME_UNITS } from './format.ts';
import { embedJson, markup, Markup, type Content } from './html.ts';
import { VIEWER } from './viewer.ts';

const MAX_TRACKS = 50;

/** In paint order, so that failures are drawn on top. */
const STATUSES = ['completed', 'running', 'dropped', 'retried', 'failed'] as const;

/** Renders a canvas per node, with the viewer script and its data. */
export function renderTimeline(snapshot: Snapshot): Content {
  const active = snapshot.nodes.filter(({ peakRunning, peakWaiting }) => peakRunning + peakWaiting > 0);
  if (active.length === 0) return false;
  const busiest = active.toSorted((first, second) => second.busyMs - first.busyMs).slice(0, MAX_TRACKS);
  const nodes = active.filter((node) => busiest.includes(node));
  const notes = [
    'Drag across to zoom in. Point at a run for its details.',
    snapshot.runsLeftOut > 0 &&
      ` The first ${formatCount(snapshot.runsLeftOut)} runs are counted but not drawn.`,
    nodes.length < active.length &&
      ` These are the ${MAX_TRACKS} busiest of ${formatCount(active.length)} nodes.`,
  ];
  return markup`<section aria-label="Timeline">
<header>
<h2>Timeline</h2><p>${notes}</p>
<button id="earlier" aria-label="Earlier">←</button><button id="later" aria-label="Later">→</button>
<button id="out" aria-label="Zoom out">−</button><button id="in" aria-label="Zoom in">+</button>
<button id="all">Show all</button>
</header>
<div id="tracks"><canvas id="axis" role="img"></canvas>${nodes.map(renderTrack)}<div id="selection" hidden></div></div>
<ul class="legend">${['waiting', ...STATUSES].map((name) => markup`<li><i style="background:var(--${name})"></i>${name}</li>`)}</ul>
<div id="tip" role="tooltip" hidden></div>
<script id="data" type="application/json">${embedJson(createViewerData(snapshot, nodes))}</script>
<script type="module">${new Markup(VIEWER)}</script>
</section>`;
}

function renderTrack({ name, peakRunning, peakWaiting }: NodeSummary): Markup {
  const slots = `${formatCount(peakRunning)} ${peakRunning === 1 ? 'slot' : 'slots'}`;
  return markup`<h3>${name} <small>${slots}, up to ${formatCount(peakWaiting)} waiting</small></h3>
<canvas class="track" role="img" aria-label="The queue and the runs of ${name}"></canvas>`;
}

function createViewerData(snapshot: Snapshot, nodes: readonly NodeSummary[]): object {
  const { durationMs, bucketMs, runs, runsLeftOut } = snapshot;
  const runsByNode = Map.groupBy(runs, (run) => run.node);
  const tracks = nodes.map(({ name, peakRunning, peakWaiting, waitingOverTime }) => ({
    slots: peakRunning,
    peakWaiting,
    waiting: waitingOverTime,
    runs: runsByNode.get(name)?.map(encodeRun) ?? [],
  }));
  const retainedFrom = runsLeftOut > 0 ? runs[0]!.end : 0;
  return { durationMs, bucketMs, retainedFrom, statuses: STATUSES, timeUnits: TIME_UNITS, tracks };
}

/** As a tuple rounded to microseconds, a run takes about 35 bytes. */
function encodeRun({ start, end, slot, status, arrival, partition, attempts, error }: RunSpan): unknown[] {
  const round = (ms: number): number => Math.round(ms * 1000) / 1000;
  const statusIndex = STATUSES.indexOf(status === 'completed' && attempts > 1 ? 'retried' : status);
  const fields = [round(start), round(end - start), slot, statusIndex, arrival, partition, attempts];
  return error ? [...fields, error] : fields;
}
