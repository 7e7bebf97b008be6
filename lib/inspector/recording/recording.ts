import { RingBuffer } from '../../util/ring-buffer.ts';
import type { MonitorEvent } from '../../flow/monitor-events.ts';
import type { FlowCount, InvocationSpan, RunSpan, Snapshot } from '../snapshot.ts';
import { ErrorTable } from './error-table.ts';
import { getBucketMs } from './max-time-series.ts';
import { NodeRecord, type EndStatus } from './node-record.ts';
import { OVERFLOW_KEY, type Mutable } from './tables.ts';

const MAX_NODES = 1000;
const MAX_FLOWS = 10_000;
const MAX_INVOCATIONS = 1000;
const CLOCK_TOLERANCE_MS = 1000;

const getRealTime = (): number => performance.timeOrigin + performance.now();

type EventOf<Type> = MonitorEvent & { readonly type: Type };

/** Aggregates events into exact totals and a bounded amount of detail. */
export class Recording {
  private readonly nodes = new Map<string, NodeRecord>();
  private readonly flows = new Map<string, Mutable<FlowCount>>();
  private readonly errors = new ErrorTable();
  private readonly runs = new RingBuffer<RunSpan>();
  private readonly invocations = new RingBuffer<InvocationSpan>();
  private readonly openInvocations = new Map<string, Mutable<InvocationSpan>>();
  private startTime: number | undefined = undefined;
  private time = 0;
  private isRealTime = false;

  constructor(private readonly maxRuns: number) {}

  add(event: MonitorEvent): void {
    if (this.startTime === undefined)
      this.isRealTime = Math.abs(event.at - getRealTime()) < CLOCK_TOLERANCE_MS;
    // A scheduler's clock is not monotonic.
    const time = (this.time = Math.max(this.time, event.at - (this.startTime ??= event.at)));
    const node = this.getNode(event.node);
    switch (event.type) {
      case 'queued':
        return node.changeWaiting(time, event.count);
      case 'refused':
        this.errors.add(node.name, 'refused', event.error, time, event.count);
        node.totals.failed += event.count;
        return node.changeWaiting(time, -event.count);
      case 'withdrawn':
        node.totals.dropped += event.count;
        return node.changeWaiting(time, -event.count);
      case 'started':
        return node.startRun(time, event.provenance);
      case 'retried':
        this.errors.add(node.name, 'retried', event.error, time);
        return node.retryRun(event.provenance);
      case 'completed':
      case 'failed':
      case 'dropped':
        return this.endRun(node, event, event.type);
      case 'opened':
        return this.openInvocation(node, event);
      case 'closed':
        return this.closeInvocation(event);
      case 'offered':
        return this.countFiring(node, event);
      case 'stranded':
        node.totals.stranded += event.tokens.length + event.control;
    }
  }

  /** Extends unfinished work to the current real time, because a hung run emits no event. */
  advanceToNow(): void {
    const isBusy = [...this.nodes.values()].some(({ totals }) => totals.running + totals.waiting > 0);
    if (isBusy && this.isRealTime) this.time = Math.max(this.time, getRealTime() - this.startTime!);
  }

  createSnapshot(): Snapshot {
    const { time } = this;
    const nodes = [...this.nodes.values()];
    const openSpans = [...this.openInvocations.values()].map((span) => ({ ...span, end: time }));
    return {
      durationMs: time,
      bucketMs: getBucketMs(time),
      nodes: nodes.map((node) => node.getSummary(time)),
      runs: listItems(this.runs).concat(nodes.flatMap((node) => node.getOpenRuns(time))),
      runsLeftOut: nodes.reduce((sum, { totals }) => sum + totals.timedRuns, 0) - this.runs.size,
      invocations: listItems(this.invocations).concat(openSpans),
      errors: this.errors.toArray(),
      flows: [...this.flows.values()].map((flow) => ({ ...flow })),
    };
  }

  private getNode(name: string): NodeRecord {
    const key = this.nodes.size < MAX_NODES || this.nodes.has(name) ? name : OVERFLOW_KEY;
    return this.nodes.get(key) ?? this.nodes.getOrInsert(key, new NodeRecord(key));
  }

  private endRun(node: NodeRecord, event: EventOf<EndStatus | 'retried'>, status: EndStatus): void {
    const { time } = this;
    const error =
      event.type === 'failed' ? this.errors.add(node.name, 'failed', event.error, time) : undefined;
    const run = node.endRun(time, event.provenance, status, error);
    if (run !== undefined) this.runs.push(run);
    if (this.runs.size > this.maxRuns) this.runs.shift();
    if (this.openInvocations.size === 0) return;
    const invocation = this.openInvocations.get(getInvocationKey(event, event.provenance.invocation));
    if (invocation === undefined) return;
    invocation.runs++;
    if (event.type === 'failed') invocation.failed++;
  }

  private openInvocation(node: NodeRecord, event: EventOf<'opened' | 'closed'>): void {
    const { invocation } = event;
    const span = { node: node.name, invocation, start: this.time, end: 0, isOpen: true, runs: 0, failed: 0 };
    this.openInvocations.set(getInvocationKey(event, invocation), span);
    node.totals.invocations++;
  }

  private closeInvocation(event: EventOf<'opened' | 'closed'>): void {
    const key = getInvocationKey(event, event.invocation);
    const span = this.openInvocations.get(key);
    this.openInvocations.delete(key);
    if (span !== undefined) this.invocations.push({ ...span, end: this.time, isOpen: false });
    if (this.invocations.size > MAX_INVOCATIONS) this.invocations.shift();
  }

  private countFiring(node: NodeRecord, { node: to, fires, flows }: EventOf<'offered'>): void {
    if (!fires) return;
    node.totals.firings++;
    for (const { from, token, count } of flows) {
      if (count === 0) continue;
      const key = JSON.stringify([from, to, token]);
      const fits = this.flows.size < MAX_FLOWS || this.flows.has(key);
      const flow = fits ? { from, to, token } : { from: OVERFLOW_KEY, to: OVERFLOW_KEY, token: OVERFLOW_KEY };
      this.flows.getOrInsert(fits ? key : OVERFLOW_KEY, { ...flow, count: 0 }).count += count;
    }
  }
}

function getInvocationKey({ instance }: MonitorEvent, invocation: number): string {
  return `${invocation} ${instance}`;
}

const listItems = <T>(items: RingBuffer<T>): T[] =>
  Array.from({ length: items.size }, (_, index) => items.get(index)!);
