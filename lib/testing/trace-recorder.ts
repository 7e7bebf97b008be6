import type { Provenance } from '../core/provenance.ts';
import { ItemIndex, OUTPUT_PRIORITY, getReportPriority, getStartPriority } from './item-index.ts';
import { MAIN_STEP, type Arrival, type Feed, type Item, type Moment, type Run, type Trace } from './trace.ts';

/** How `checkFlow` maps the values in the flow to its inputs. */
export interface ItemOptions<In> {
  /** The items of an input. Default: the elements of an array, and any other input itself. */
  readonly itemsOf?: ((input: In) => Iterable<unknown>) | undefined;
  /** The id of an item that is an object, for flows that change it. Default: the object itself, or an equal one. */
  readonly idOf?: ((item: In extends readonly (infer Token)[] ? Token : In) => unknown) | undefined;
}

export class TraceRecorder {
  readonly trace: Trace;
  private readonly inputs: ItemIndex;
  private readonly results: ItemIndex;
  private tick = 0;

  constructor(
    feed: Feed,
    private readonly options: ItemOptions<unknown>,
    private readonly now: () => number,
  ) {
    this.inputs = new ItemIndex(options.idOf);
    this.results = new ItemIndex(options.idOf);
    this.trace = {
      feed,
      arrivals: [],
      items: [],
      runs: [],
      reports: [],
      outputs: [],
      notes: [],
      rests: [],
      crashes: [],
      leftovers: [],
    };
  }

  createMoment(): Moment {
    return { at: this.now(), tick: this.tick++ };
  }

  addArrival(input: unknown): Arrival {
    const { arrivals, items } = this.trace;
    const arrival: Arrival = { index: arrivals.length, input, items: [], arrived: this.createMoment() };
    const values = this.options.itemsOf?.(input) ?? (Array.isArray(input) ? (input as unknown[]) : [input]);
    arrivals.push(arrival);
    for (const value of values) {
      const offset = arrival.items.length;
      const item: Item = {
        index: items.length,
        value,
        arrival,
        offset,
        runs: [],
        allRuns: [],
        reports: [],
        outputs: [],
      };
      items.push(item);
      arrival.items.push(item);
      this.inputs.add(value, [item]);
    }
    if (arrival.items[0]?.value !== input) this.inputs.add(input, arrival.items);
    return arrival;
  }

  /** The items in a step's `input`, which holds inputs or results of the previous step. */
  findItems(input: unknown, step: string, provenance: Provenance | undefined): Item[] | undefined {
    const priority = getStartPriority(step, provenance);
    return this.inputs.find(input, priority) ?? this.results.find(input, [...priority, ...OUTPUT_PRIORITY]);
  }

  startRun(details: Pick<Run, 'step' | 'input' | 'items' | 'abortable' | 'ctx'>): Run {
    const run: Run = { ...details, started: this.createMoment(), leaks: [] };
    this.trace.runs.push(run);
    if (run.step === MAIN_STEP) for (const item of run.items) item.runs.push(run);
    for (const item of run.items) item.allRuns.push(run);
    for (const { arrival } of run.items) this.markAccepted(arrival, run.started);
    return run;
  }

  markAccepted(arrival: Arrival, moment = this.createMoment()): void {
    arrival.accepted ??= moment;
    arrival.forfeited = undefined;
  }

  endRun(run: Run, outcome: NonNullable<Run['outcome']>, value?: unknown): void {
    run.ended = this.createMoment();
    run.outcome = outcome;
    if (outcome === 'failed') run.error = value;
    if (outcome !== 'completed') return;
    run.result = value;
    if (value !== undefined && run.items.length > 0) this.results.add(value, run.items);
  }

  addReport(error: unknown, input: unknown): void {
    const items =
      this.inputs.find(input, getReportPriority(error)) ?? this.results.find(input, OUTPUT_PRIORITY) ?? [];
    const report = { ...this.createMoment(), error, input, items };
    this.trace.reports.push(report);
    for (const item of items) item.reports.push(report);
  }

  addOutput(value: unknown): void {
    const recognized: Item[] = [];
    const items =
      this.results.find(value, OUTPUT_PRIORITY, recognized) ??
      this.inputs.find(value, OUTPUT_PRIORITY) ??
      recognized;
    const output = { ...this.createMoment(), value, items };
    this.trace.outputs.push(output);
    for (const item of items) item.outputs.push(output);
  }

  addNote(label: string, data?: unknown): void {
    this.trace.notes.push({ ...this.createMoment(), label, data });
  }

  addCrash(isLive: boolean): void {
    const { trace } = this;
    for (const run of trace.runs) if (run.ended === undefined) this.endRun(run, 'crashed');
    const moment = this.createMoment();
    trace.crashes.push(moment);
    trace.sourceCompleted = undefined;
    for (const arrival of trace.arrivals) {
      if (arrival.send !== undefined) arrival.send.settled ??= moment;
      if (isLive && arrival.accepted === undefined) arrival.forfeited ??= moment;
    }
  }
}
