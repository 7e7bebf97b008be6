import type { Provenance } from '../../core/provenance.ts';
import type { NodeSummary, NodeTotals, RunSpan } from '../snapshot.ts';
import { MaxTimeSeries } from './max-time-series.ts';
import type { Mutable } from './tables.ts';

export type EndStatus = Exclude<RunSpan['status'], 'running'>;

/** The totals, the queue and the open runs of the nodes of one name. */
export class NodeRecord {
  readonly totals: Mutable<NodeTotals>;
  private readonly waitingSeries = new MaxTimeSeries();
  /** A retried run reuses the ids of its previous attempt, whose branches may still be running. */
  private readonly openRunsById = new Map<string, Mutable<RunSpan>[]>();
  // The slot numbers in events repeat across invocations and flows, and are 0 without a limit.
  private readonly freeSlots: number[] = [];

  constructor(readonly name: string) {
    this.totals = {
      name,
      waiting: 0,
      running: 0,
      completed: 0,
      failed: 0,
      dropped: 0,
      retries: 0,
      invocations: 0,
      peakWaiting: 0,
      peakRunning: 0,
      timedRuns: 0,
      busyMs: 0,
      longestMs: 0,
      firings: 0,
      stranded: 0,
    };
  }

  changeWaiting(time: number, delta: number): void {
    const { totals } = this;
    // Work queued before `inspect` was called is dequeued without having been counted.
    totals.waiting = Math.max(0, totals.waiting + delta);
    totals.peakWaiting = Math.max(totals.peakWaiting, totals.waiting);
    this.waitingSeries.set(time, totals.waiting);
  }

  startRun(time: number, { id, arrival, partition }: Provenance): void {
    const { totals } = this;
    const run: Mutable<RunSpan> = {
      node: this.name,
      slot: this.freeSlots.pop() ?? totals.running,
      start: time,
      end: time,
      status: 'running',
      arrival,
      partition,
      attempts: 1,
      error: undefined,
    };
    this.openRunsById.getOrInsertComputed(id, () => []).push(run);
    totals.peakRunning = Math.max(totals.peakRunning, ++totals.running);
    this.changeWaiting(time, -1);
  }

  /** Returns undefined if the run started before `inspect` was called. */
  endRun(time: number, provenance: Provenance, status: EndStatus, error?: string): RunSpan | undefined {
    const { totals } = this;
    totals[status]++;
    const runs = this.openRunsById.get(provenance.id) ?? [];
    const index = runs.findIndex(({ arrival }) => arrival === provenance.arrival);
    if (index < 0) return undefined;
    if (runs.length === 1) this.openRunsById.delete(provenance.id);
    const run = runs.splice(index, 1)[0]!;
    run.end = time;
    run.status = status;
    run.attempts = provenance.attempt;
    run.error = error;
    this.freeSlots.push(run.slot);
    totals.running--;
    totals.timedRuns++;
    totals.busyMs += time - run.start;
    totals.longestMs = Math.max(totals.longestMs, time - run.start);
    return run;
  }

  retryRun({ id, arrival, attempt }: Provenance): void {
    const run = this.openRunsById.get(id)?.find((candidate) => candidate.arrival === arrival);
    if (run !== undefined) run.attempts = attempt + 1;
    this.totals.retries++;
  }

  getSummary(time: number): NodeSummary {
    return { ...this.totals, waitingOverTime: this.waitingSeries.getBuckets(time) };
  }

  getOpenRuns(time: number): RunSpan[] {
    return [...this.openRunsById.values()].flat().map((run) => ({ ...run, end: time }));
  }
}
