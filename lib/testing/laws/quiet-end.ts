import { lawOf, type Law } from '../law.ts';
import { happenedBy, isRunning, STORE_STEPS } from '../trace.ts';
import { getLabel, formatShort } from '../format.ts';

export interface QuietEndOptions {
  /** The steps and hooks that may start after the end, such as a rollback. */
  readonly except?: readonly string[] | undefined;
}

/**
 * After the stream ends or is stopped, nothing starts or is emitted, active runs are aborted, every `send` settles, and
 * no timer or listener remains.
 */
export function quietEnd({ except = [] }: QuietEndOptions = {}): Law {
  return lawOf('quiet end', function* ({ end, runs, outputs, arrivals, rests, leftovers }) {
    if (end === undefined) return;
    const afterEnd = `after the stream ${end.how === 'stopped' ? 'was stopped' : `had ${end.how}`}`;
    const idleMoment = rests.find(({ tick }) => tick > end.tick) ?? end;
    for (const run of runs.filter(({ step }) => !except.includes(step) && step !== STORE_STEPS.write)) {
      if (!happenedBy(run.started, end)) yield `${getLabel(run)} started ${afterEnd}`;
      if (run.abortable && isRunning(run, idleMoment) && !happenedBy(run.aborted, idleMoment)) {
        yield `${getLabel(run)} was still running ${afterEnd}, and was not aborted`;
      }
    }
    for (const output of outputs)
      if (!happenedBy(output, end)) yield `${formatShort(output.value)} was emitted ${afterEnd}`;
    for (const arrival of arrivals) {
      if (arrival.send && !happenedBy(arrival.send.settled, idleMoment))
        yield `the send of ${getLabel(arrival)} was left pending ${afterEnd}`;
    }
    if (leftovers.length > 0) yield `not released ${afterEnd}: ${leftovers.join(', ')}`;
  });
}
