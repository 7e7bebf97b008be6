import {
  END_OF_TRACE,
  happenedBy,
  isRunning,
  isWaiting,
  MAIN_STEP,
  succeeded,
  type Item,
  type Moment,
  type Run,
  type Trace,
} from './trace.ts';
import { getLabel, joinLabels, truncate, formatShort } from './format.ts';

const MAX_COLUMNS = 24;
const MAX_LABEL_LENGTH = 40;
const MAX_EVENTS = 60;
const OUTCOME_SYMBOLS = { completed: 'o', failed: 'x', cancelled: '/', crashed: '!' };
const LEGEND = '. waiting   = running   o completed   x failed   / cancelled';

export interface TraceEvent extends Moment {
  readonly text: string;
}

/** The events of `trace` as text, in chronological order. */
export function eventsOf(trace: Trace): TraceEvent[] {
  const events: TraceEvent[] = [];
  const addEvent = (moment: Moment | undefined, text: string): void => {
    if (moment !== undefined) events.push({ at: moment.at, tick: moment.tick, text });
  };
  for (const arrival of trace.arrivals) {
    const { arrived, cancelled, send } = arrival;
    addEvent(arrived, `${getLabel(arrival)} ${send ? 'is sent' : 'arrives'}`);
    addEvent(cancelled, `${getLabel(arrival)} is cancelled`);
    addEvent(send?.rejected, `the send of ${getLabel(arrival)} rejects with ${formatShort(send?.error)}`);
  }
  for (const run of trace.runs) {
    addEvent(run.started, `${getLabel(run)} starts`);
    addEvent(run.aborted, `${getLabel(run)} is aborted`);
    addEvent(run.ended, `${getLabel(run)} ends: ${run.outcome}`);
  }
  for (const { items, input, error, ...moment } of trace.reports)
    addEvent(moment, `reported for ${joinLabels(items) || formatShort(input)}: ${formatShort(error)}`);
  for (const output of trace.outputs) addEvent(output, `output ${formatShort(output.value)}`);
  for (const note of trace.notes)
    addEvent(note, note.data === undefined ? note.label : `${note.label} ${formatShort(note.data)}`);
  for (const crash of trace.crashes) addEvent(crash, 'the process crashes and restarts');
  addEvent(trace.sourceCompleted, 'the source completes');
  const { end } = trace;
  const ending = end?.how === 'errored' ? `fails with ${formatShort(end.error)}` : `is ${end?.how}`;
  addEvent(end, `the stream ${ending}`);
  return events.sort((first, second) => first.tick - second.tick);
}

/** Renders `trace` with a row per input and per other step, and a column per event time. */
export function timeline(trace: Trace): string {
  const events = eventsOf(trace);
  const times = [...new Set(events.map(({ at }) => at))].slice(0, MAX_COLUMNS);
  const width = Math.max(4, ...times.map((at) => String(at).length + 1));
  const columns = times.map((at) => events.findLast((event) => event.at === at)!);
  // The outcome at `moment`, padded with the state until the next column.
  const renderCell = (runs: Run[], item: Item | undefined, moment: Moment): string => {
    const outcome = runs.findLast((run) => run.ended?.at === moment.at)?.outcome;
    const isQueued = item !== undefined && isWaiting(item, moment);
    const idleState = isQueued && !happenedBy(trace.end, moment) ? '.' : ' ';
    const isRejected = runs.length === 0 && item?.reports[0]?.at === moment.at;
    const isArriving = isQueued && item.arrival.arrived.at === moment.at;
    const symbol = outcome ? OUTCOME_SYMBOLS[outcome] : isRejected ? 'x' : isArriving ? '.' : '';
    return symbol.padEnd(width, runs.some((run) => isRunning(run, moment)) ? '=' : idleState);
  };
  const renderCells = (runs: Run[], item?: Item): string =>
    columns.map((moment) => renderCell(runs, item, moment)).join('');
  const rows = [
    ['ms', times.map((at) => String(at).padEnd(width)).join(''), ''],
    ...trace.items.map((item) => [getLabel(item), renderCells(item.runs, item), describeStatus(item, trace)]),
    ...[...groupOtherRuns(trace)]
      .slice(0, MAX_EVENTS)
      .map(([label, runs]) => [label, renderCells(runs), runs.at(-1)!.outcome ?? 'still running']),
  ].map(([label, ...rest]) => [truncate(label!, MAX_LABEL_LENGTH), ...rest]);
  const margin = Math.max(...rows.map(([label]) => label!.length));
  const timeWidth = String(events.slice(0, MAX_EVENTS).at(-1)?.at).length;
  return [
    ...rows.map(([label, cells, status]) => `${label!.padEnd(margin)}  ${cells} ${status}`.trimEnd()),
    `${' '.repeat(margin)}  ${LEGEND}${trace.crashes.length > 0 ? '   ! crashed' : ''}`,
    '',
    ...events.slice(0, MAX_EVENTS).map(({ at, text }) => `${String(at).padStart(timeWidth)} ms  ${text}`),
    ...(events.length > MAX_EVENTS ? [`and ${events.length - MAX_EVENTS} more events`] : []),
  ].join('\n');
}

/** A row for each input of a named step, and one for all the calls of a hook. */
function groupOtherRuns({ runs }: Trace): Map<string, Run[]> {
  const otherRuns = runs.filter(({ step }) => step !== MAIN_STEP);
  return Map.groupBy(otherRuns, (run) => (run.items.length === 0 ? run.step : getLabel(run)));
}

function describeStatus(item: Item, { end }: Trace): string {
  const lastRun = item.runs.at(-1);
  const error = item.reports[0]?.error ?? item.arrival.send?.error;
  if (item.outputs.length > 0)
    return item.outputs.length === 1 ? 'emitted' : `emitted ${item.outputs.length} times`;
  if (item.arrival.cancelled !== undefined) return 'cancelled';
  if (item.arrival.forfeited !== undefined) return 'not accepted before the crash';
  if (error !== undefined) return `reported: ${error instanceof Error ? error.name : formatShort(error)}`;
  if (lastRun === undefined) return end === undefined ? 'still waiting' : 'never started';
  if (isRunning(lastRun, END_OF_TRACE)) return 'still running';
  return succeeded(lastRun) ? 'completed, not emitted' : lastRun.aborted ? 'aborted' : `${lastRun.outcome}`;
}
