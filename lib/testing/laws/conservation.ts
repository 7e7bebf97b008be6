import { lawOf, type Law } from '../law.ts';
import { END_OF_TRACE, happenedBy, isWrittenOff, succeeded, type End, type Item } from '../trace.ts';
import { getLabel } from '../format.ts';

export interface ConservationOptions {
  /** Whether each result of `work` must be emitted, alone or in arrays. Default true. */
  readonly outputs?: boolean | undefined;
}

/**
 * Each input ends exactly once: its result is emitted, it is passed to `kit.report`, or its `send` or `result` rejects.
 * Inputs that are unfinished when the stream stops or fails are exempt.
 */
export function conservation({ outputs = true }: ConservationOptions = {}): Law {
  return lawOf('conservation', function* ({ items, end, crashes }) {
    for (const item of items) {
      // With crashes, processing is at least once.
      const violation =
        (crashes.length === 0 ? findDuplicate(item, outputs) : undefined) ?? findLoss(item, end, outputs);
      if (violation !== undefined) yield `${getLabel(item)} ${violation}`;
    }
  });
}

/** The report of an arrival does not duplicate the report of one of its tokens. */
function isReportedTwice({ reports, arrival, value }: Item): boolean {
  const arrivalReportCount = reports.filter(({ input }) => input === arrival.input && input !== value).length;
  return arrivalReportCount > 1 || reports.length - arrivalReportCount > 1;
}

function findDuplicate(item: Item, checksOutputs: boolean): string | undefined {
  const { runs, reports, outputs } = item;
  if (runs.slice(0, -1).some(succeeded)) return 'ran again after it had completed';
  if (runs.some((run, index) => index > 0 && !happenedBy(runs[index - 1]!.ended, run.started))) {
    return 'had two overlapping runs';
  }
  if (isReportedTwice(item)) return `was reported ${reports.length} times`;
  if (runs.some((run) => happenedBy(reports[0], run.started))) return 'started after it had been reported';
  if (!checksOutputs || outputs[0] === undefined) return undefined;
  if (outputs.length > 1) return `was emitted ${outputs.length} times`;
  if (!runs.some((run) => run.outcome === 'completed' && happenedBy(run.ended, outputs[0]!))) {
    return 'was emitted before its work had completed';
  }
  // The flow unsubscribed before the Observable completed, so it may report the run as well.
  if (runs.some(({ isCutOff }) => isCutOff)) return undefined;
  // The report of an arrival may include tokens whose results were emitted.
  return reports[0]?.items.length === 1 ? 'was both emitted and reported' : undefined;
}

function findLoss(item: Item, end: End | undefined, checksOutputs: boolean): string | undefined {
  if (end?.how !== 'completed' || isWrittenOff(item, END_OF_TRACE)) return undefined;
  const lastRun = item.runs.findLast(succeeded) ?? item.runs.at(-1);
  if (lastRun === undefined) return 'was lost: it never started, and was not reported';
  // A timeout is reported at its deadline, and its step may outlive the stream.
  if (!succeeded(lastRun) && item.arrival.send?.resultError !== undefined) return undefined;
  if (!happenedBy(lastRun.ended, end)) return 'was still running when the stream completed';
  if (!succeeded(lastRun)) return `${lastRun.aborted ? 'was aborted' : 'failed'}, and was not reported`;
  if (!checksOutputs || lastRun.result === undefined || item.outputs.length > 0) return undefined;
  return 'completed, but its result was never emitted. (If the flow changes results, pass { outputs: false }.)';
}
