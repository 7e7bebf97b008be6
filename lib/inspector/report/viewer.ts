/**
 * The script that paints the timeline. A string, because a bundler could make a stringified function depend on its
 * helpers. A spec type-checks it.
 */
export const VIEWER = String.raw`
const getElement = (id) => document.getElementById(id);
const { durationMs, bucketMs, retainedFrom, statuses, timeUnits, tracks } = JSON.parse(getElement('data').textContent);
const [area, axis, tip, selection] = ['tracks', 'axis', 'tip', 'selection'].map(getElement);
const QUEUE_HEIGHT = 36, SLOTS_TOP = 42, MAX_SLOTS_HEIGHT = 192, MAX_ROW_HEIGHT = 14, MIN_SPAN_MS = 0.01;
const totalMs = durationMs || 1;
let from = 0, spanMs = totalMs, width = 0, dragStart;

document.querySelectorAll('.track').forEach((canvas, index) => {
  const track = tracks[index];
  track.canvas = canvas;
  track.rows = Math.min(track.slots, MAX_SLOTS_HEIGHT);
  track.rowHeight = Math.min(MAX_ROW_HEIGHT, Math.floor(MAX_SLOTS_HEIGHT / track.rows));
  track.runs = track.runs
    .map(([start, ms, slot, status, arrival, partition, attempts, error]) => {
      const row = Math.floor((slot * track.rows) / track.slots);
      return { start, ms, slot, row, status, arrival, partition, attempts, error };
    })
    .sort((first, second) => first.status - second.status || first.row - second.row || first.start - second.start);
});

const getColour = (name) => getComputedStyle(area).getPropertyValue('--' + name);
const timeToX = (time) => ((time - from) / spanMs) * width;
const xToTime = (x) => from + (x / width) * spanMs;
const getUnit = (ms) => timeUnits.find(([size]) => ms >= size) ?? [1, 'ms'];
const formatTime = (ms, [size, name], digits) => Number((ms / size).toPrecision(digits)) + ' ' + name;

function resetCanvas(canvas, height) {
  canvas.style.height = height + 'px';
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const ctx = canvas.getContext('2d');
  ctx.scale(devicePixelRatio, devicePixelRatio);
  return ctx;
}

function paintAxis() {
  const ctx = resetCanvas(axis, 20), unit = getUnit(spanMs / 2), roughMs = (spanMs * 90) / width;
  const power = unit[0] * 10 ** Math.floor(Math.log10(roughMs / unit[0]));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= roughMs);
  ctx.font = '11px ' + getComputedStyle(area).fontFamily;
  ctx.fillStyle = getColour('faint');
  for (let tick = Math.ceil(from / step); tick * step < from + spanMs; tick++) {
    const x = Math.round(timeToX(tick * step)), label = formatTime(tick * step, unit, 12);
    ctx.fillRect(x, 4, 1, 16);
    if (x + 5 + ctx.measureText(label).width < width) ctx.fillText(label, x + 5, 14);
  }
  axis.ariaLabel = 'From ' + formatTime(from, unit, 6) + ' to ' + formatTime(from + spanMs, unit, 6);
}

function getWaitingCount({ waiting }, x) {
  const first = Math.floor(xToTime(x) / bucketMs);
  return Math.max(0, ...waiting.slice(first, Math.max(first + 1, Math.floor(xToTime(x + 1) / bucketMs))));
}

/** The pixel range of a run: at least 1 wide, with a trailing gap if wider than 3. */
function getExtent({ start, ms }) {
  const left = Math.min(Math.floor(timeToX(start)), start <= from + spanMs ? width - 1 : Infinity);
  const length = Math.floor(timeToX(start + ms)) - left;
  return [left, left + (length > 3 ? length - 1 : Math.max(1, length))];
}

function paintTrack(track) {
  const { rows, rowHeight, runs, peakWaiting } = track;
  const ctx = resetCanvas(track.canvas, SLOTS_TOP + rows * rowHeight), colours = statuses.map(getColour);
  const barHeight = rowHeight > 3 ? rowHeight - 1 : rowHeight;
  ctx.fillStyle = getColour('well');
  ctx.fillRect(0, 0, width, QUEUE_HEIGHT);
  // Hatch the range of evicted runs, because an empty row means an idle slot.
  const retainedX = Math.min(width, Math.max(0, timeToX(retainedFrom)));
  for (let row = 0; row < rows; row++) ctx.fillRect(retainedX, SLOTS_TOP + row * rowHeight, width, barHeight);
  for (let x = 0; x < retainedX; x += 6) ctx.fillRect(x, SLOTS_TOP, 2, rows * rowHeight);
  ctx.fillStyle = getColour('waiting');
  for (let x = 0; x < width; x++)
    ctx.fillRect(x, QUEUE_HEIGHT, 1, -Math.ceil((getWaitingCount(track, x) / peakWaiting) * QUEUE_HEIGHT));
  // Runs are sorted by status, row and time, so those that fall on painted pixels can be skipped.
  let status, row, painted;
  for (const run of runs) {
    if (run.status !== status) ctx.fillStyle = colours[run.status];
    if (run.status !== status || run.row !== row) [status, row, painted] = [run.status, run.row, 0];
    const extent = getExtent(run), left = Math.max(extent[0], painted), right = Math.min(extent[1], width);
    if (right <= left) continue;
    ctx.fillRect(left, SLOTS_TOP + row * rowHeight, right - left, barHeight);
    painted = right;
  }
}

function setRange(newFrom, newSpanMs) {
  spanMs = Math.min(totalMs, Math.max(MIN_SPAN_MS, newSpanMs));
  from = Math.max(0, Math.min(newFrom, totalMs - spanMs));
  width = area.clientWidth;
  if (width === 0) return;
  paintAxis();
  tracks.forEach(paintTrack);
}

function getTooltip(track, x, y) {
  if (y < SLOTS_TOP) return getWaitingCount(track, x).toLocaleString('en-US') + ' waiting';
  const row = Math.floor((y - SLOTS_TOP) / track.rowHeight);
  const isNear = (extent, tolerance) => extent[0] - tolerance <= x && x < extent[1] + tolerance;
  const findRun = (tolerance) => track.runs.findLast((run) => run.row === row && isNear(getExtent(run), tolerance));
  const run = findRun(0) ?? findRun(2);
  if (run === undefined) return xToTime(x) < retainedFrom ? 'These runs are no longer kept' : '';
  const attempts = run.attempts > 1 ? ', ' + run.attempts + ' attempts' : '';
  const lines = [
    statuses[run.status] + ', ' + formatTime(run.ms, getUnit(run.ms), 3) + attempts,
    'arrival ' + run.arrival + ', partition ' + run.partition + ', slot ' + run.slot,
    run.error,
  ];
  return lines.filter(Boolean).join('\n');
}

const getPointerX = (event) => Math.max(0, Math.min(width, event.clientX - area.getBoundingClientRect().left));
const getDragRange = (event) => [Math.min(dragStart, getPointerX(event)), Math.abs(dragStart - getPointerX(event))];
const zoom = (factor) => setRange(from + (spanMs * (1 - factor)) / 2, spanMs * factor);

area.onpointerdown = (event) => {
  if (event.button !== 0) return;
  dragStart = getPointerX(event);
  area.setPointerCapture(event.pointerId);
};
area.onpointermove = (event) => {
  const track = tracks.find(({ canvas }) => canvas === event.target);
  tip.textContent = track === undefined ? '' : getTooltip(track, Math.floor(getPointerX(event)), event.offsetY);
  tip.hidden = tip.textContent === '';
  tip.style.left = Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20) + 'px';
  tip.style.top = Math.min(event.clientY + 16, innerHeight - tip.offsetHeight) + 'px';
  selection.hidden = dragStart === undefined;
  [selection.style.left, selection.style.width] = getDragRange(event).map((pixels) => pixels + 'px');
};
area.onpointerup = (event) => {
  const [left, length] = getDragRange(event);
  if (length > 4) setRange(xToTime(left), (length / width) * spanMs);
};
area.onlostpointercapture = () => ([dragStart, selection.hidden] = [undefined, true]);
area.onpointerleave = () => (tip.hidden = true);
getElement('in').onclick = () => zoom(1 / 4);
getElement('out').onclick = () => zoom(4);
getElement('earlier').onclick = () => setRange(from - spanMs / 2, spanMs);
getElement('later').onclick = () => setRange(from + spanMs / 2, spanMs);
getElement('all').onclick = () => setRange(0, totalMs);
onresize = matchMedia('(prefers-color-scheme: dark)').onchange = () => setRange(from, spanMs);
setRange(0, totalMs);
`;
