import { UnhandledErrors } from '../core/errors.ts';
import { formatFull, joinLabels, formatShort } from './format.ts';
import type { Law, Rerun, Violation } from './law.ts';
import { END_OF_TRACE, isRunning, isWaiting, type Trace } from './trace.ts';

/** Detects a hang or an unexpected error, with which a faulty flow could satisfy every law vacuously. */
export function checkEnding(trace: Trace, mayFailWith?: (error: unknown) => boolean): Violation | undefined {
  const { end } = trace;
  if (end === undefined) return { law: 'no hang', message: describeHang(trace) };
  const isExpected = (error: unknown): boolean =>
    trace.runs.some((run) => run.outcome === 'failed' && run.error === error) ||
    mayFailWith?.(error) === true ||
    (error instanceof Error && error.cause !== undefined && isExpected(error.cause)) ||
    (error instanceof UnhandledErrors && error.errors.every(isExpected));
  if (end.how !== 'errored' || isExpected(end.error)) return undefined;
  return {
    law: 'no unexpected error',
    message: `the stream failed with an error that no run of work threw. If it is expected, set mayFailWith.\n${formatFull(end.error)}`,
    cause: end.error,
  };
}

export async function checkLaws(
  laws: readonly Law[],
  trace: Trace,
  rerun: Rerun,
): Promise<Violation | undefined> {
  for (const law of laws) {
    try {
      const result: unknown = await law.check(trace, rerun);
      if (typeof result === 'string') return { law: law.name, message: result };
      if (result === false) return { law: law.name, message: 'its check returned false' };
    } catch (cause) {
      return { law: law.name, message: cause instanceof Error ? cause.message : formatShort(cause), cause };
    }
  }
  return undefined;
}

export function describeHang(
  { items, runs, arrivals, sourceCompleted }: Trace,
  ...remarks: string[]
): string {
  const pending = {
    'Still waiting to start': items.filter((item) => isWaiting(item, END_OF_TRACE)),
    'Still running': runs.filter((run) => isRunning(run, END_OF_TRACE)),
    'Sends not settled': arrivals.filter(({ send }) => send !== undefined && send.settled === undefined),
  };
  const details = Object.entries(pending)
    .filter(([, subjects]) => subjects.length > 0)
    .map(([label, subjects]) => `${label}: ${joinLabels(subjects)}.`);
  if (sourceCompleted === undefined) details.push('The source has not been read to its end.');
  if (details.length === 0) details.push('The source has completed, and no input waits or runs.');
  return `the stream never ends. ${[...remarks, ...details].join(' ')}`;
}
