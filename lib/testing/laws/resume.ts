import type { Law } from '../law.ts';
import type { Trace } from '../trace.ts';
import { truncate, formatShort, serialize } from '../format.ts';

export interface ResumeOptions {
  /** Compares the elements of emitted arrays, for flows that group results by their timing, as `interleave` does. */
  readonly flatten?: boolean | undefined;
}

/**
 * A flow that crashes and resumes emits the same outputs as without crashes, possibly with duplicates. Requires the
 * `crashes` option.
 */
export function resume({ flatten = false }: ResumeOptions = {}): Law {
  const serializeOutputs = ({ outputs }: Trace): string[] =>
    outputs.flatMap(({ value }) =>
      flatten && Array.isArray(value) ? value.map(serialize) : [serialize(value)],
    );
  return {
    name: 'resume',
    needsCrashes: true,
    async check(trace, rerun) {
      const { crashes, end, arrivals } = trace;
      // Progress before a cancellation depends on timing, which a crash changes.
      const isCancelled = (candidate: Trace): boolean =>
        candidate.end?.how === 'stopped' || candidate.arrivals.some(({ cancelled }) => cancelled);
      if (crashes.length === 0 || isCancelled(trace)) return undefined;
      const baseline = await rerun();
      if (baseline.end?.how !== 'completed' || isCancelled(baseline)) return undefined;
      if (end?.how === 'errored')
        return `the stream failed with ${formatShort(end.error)}, but not without the crash`;
      const [actual, expected] = [serializeOutputs(trace), serializeOutputs(baseline)];
      const missing = expected.find((text) => countText(actual, text) < countText(expected, text));
      if (missing !== undefined)
        return `${truncate(missing)} is emitted without the crash, but was lost with it`;
      // A forfeited input may still have been persisted.
      const extra = actual.find((text) => !expected.includes(text));
      if (extra === undefined || arrivals.some(({ forfeited }) => forfeited)) return undefined;
      return `${truncate(extra)} was emitted, but is not without the crash`;
    },
  };
}

const countText = (texts: string[], text: string): number => texts.filter((other) => other === text).length;
