import { lawOf, type Law } from '../law.ts';
import { MAIN_STEP, type Arrival, type Run, type Trace } from '../trace.ts';
import { formatCount, getLabel, formatShort, serialize } from '../format.ts';

export interface ProvenanceOptions {
  /** If given, every chunk but an arrival's last must have this size. */
  readonly chunkSize?: number | undefined;
}

/** Each run has consecutive tokens of one arrival, that arrival's common input, and a unique id. */
export function provenance({ chunkSize }: ProvenanceOptions = {}): Law {
  function* findViolations(trace: Trace): Iterable<string> {
    const runs = trace.runs.filter((run) => run.step === MAIN_STEP && run.items.length > 0);
    for (const run of runs) {
      const violation = checkTokens(run, chunkSize) ?? checkContext(run, trace) ?? checkId(run, runs);
      if (violation !== undefined) yield `${getLabel(run)} ${violation}`;
    }
  }
  return lawOf('provenance', findViolations, MAIN_STEP);
}

function checkTokens({ items }: Run, chunkSize: number | undefined): string | undefined {
  const { arrival, offset } = items[0]!;
  if (items.some((item) => item.arrival !== arrival)) return 'has tokens of more than one arrival';
  if (items.some((item, index) => item.offset !== offset + index))
    return 'has tokens that are not consecutive';
  const expected = Math.min(chunkSize ?? items.length, arrival.items.length - offset);
  return items.length === expected ? undefined : `has ${formatCount(items.length, 'token')}, not ${expected}`;
}

function checkContext({ items, ctx }: Run, { arrivals }: Trace): string | undefined {
  if (ctx?.common === undefined) return undefined;
  const { arrival, offset } = items[0]!;
  // The flow may transform an arrival upstream, so only a value of another arrival is a violation.
  const isForeign = (value: unknown, getParts: (input: unknown) => unknown[]): boolean => {
    const containsValue = ({ input }: Arrival): boolean =>
      getParts(input).some((part) => serialize(part) === serialize(value));
    return !containsValue(arrival) && arrivals.some(containsValue);
  };
  if (ctx.input !== arrival.input && (ctx.input === undefined || isForeign(ctx.input, (input) => [input])))
    return `has ${formatShort(ctx.input)} as its ctx.input`;
  if (ctx.provenance.offset !== offset) return `has the offset ${ctx.provenance.offset}, not ${offset}`;
  const foreign = ctx.common.filter((value) =>
    isForeign(value, (input) => (Array.isArray(input) ? input : [])),
  );
  if (foreign.length === 0) return undefined;
  return `has ${formatShort(foreign)} from another arrival in its ctx.common`;
}

function checkId(run: Run, runs: Run[]): string | undefined {
  for (const other of runs) {
    if (run.ctx === undefined || other.ctx === undefined) continue;
    const isRepeat = other.items[0] === run.items[0];
    if (isRepeat === (other.ctx.provenance.id === run.ctx.provenance.id)) continue;
    return isRepeat ? 'got another id when it ran again' : `has the same id as ${getLabel(other)}`;
  }
  return undefined;
}
