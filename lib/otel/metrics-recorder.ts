import type { Attributes, Counter, Histogram, Meter, MetricOptions, UpDownCounter } from '@opentelemetry/api';
import type { Call } from '../core/call.ts';
import type { NodeIdentity } from '../core/definition.ts';
import type { Outcome } from '../core/outcome.ts';
import type { Run } from '../core/run.ts';
import { getErrorType } from './error-type.ts';
import { WaitTimes } from './wait-times.ts';

interface Instruments {
  readonly waiting: UpDownCounter;
  readonly running: UpDownCounter;
  readonly ended: Counter;
  readonly waitTime: Histogram;
  readonly runTime: Histogram;
}

// The SDK's default boundaries assume milliseconds.
const BUCKET_SECONDS = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800];

/** Records instrumentation events as metrics. The unit is a record in a fork, and a chunk in other nodes. */
export class MetricsRecorder {
  private cachedInstruments: Instruments | undefined = undefined;
  private readonly waitTimes = new WaitTimes();
  private readonly startTimes = new WeakMap<Run, number>();

  constructor(private readonly getMeter: () => Meter) {}

  onQueued(identity: NodeIdentity, call: Call, count: number): void {
    this.waitTimes.add(identity, call, count, getTimeSeconds(identity));
    this.instruments.waiting.add(count, getAttributes(identity));
  }

  onDequeued(identity: NodeIdentity, call: Call, count: number, outcome: Outcome): void {
    this.waitTimes.dequeue(identity, call, count);
    this.instruments.waiting.add(-count, getAttributes(identity));
    this.instruments.ended.add(count, getAttributes(identity, outcome));
  }

  onStarted(run: Run): void {
    const { identity } = run.owner;
    const { waiting, running, waitTime } = this.instruments;
    const attributes = getAttributes(identity);
    const now = getTimeSeconds(identity);
    this.startTimes.set(run, now);
    waiting.add(-1, attributes);
    running.add(1, attributes);
    waitTime.record(now - (this.waitTimes.dequeue(identity, run.call, 1) ?? now), attributes);
  }

  onEnded(run: Run): void {
    const { identity } = run.owner;
    const { running, ended, runTime } = this.instruments;
    const withOutcome = getAttributes(identity, run.outcome);
    running.add(-1, getAttributes(identity));
    ended.add(1, withOutcome);
    const { status, error } = run.outcome;
    runTime.record(
      getTimeSeconds(identity) - this.startTimes.get(run)!,
      status === 'failed' ? { ...withOutcome, 'error.type': getErrorType(error) } : withOutcome,
    );
  }

  // Created lazily, because a meter obtained before the SDK starts is a permanent no-op.
  private get instruments(): Instruments {
    return (this.cachedInstruments ??= createInstruments(this.getMeter()));
  }
}

function createInstruments(meter: Meter): Instruments {
  const describeCount = (description: string): MetricOptions => ({ unit: '{run}', description });
  const advice = { explicitBucketBoundaries: BUCKET_SECONDS };
  const describeTime = (description: string): MetricOptions => ({ unit: 's', advice, description });
  return {
    waiting: meter.createUpDownCounter('rx_activity.waiting', describeCount('Waiting to start')),
    running: meter.createUpDownCounter('rx_activity.running', describeCount('Under way')),
    ended: meter.createCounter('rx_activity.ended', describeCount('Ended, started or not')),
    waitTime: meter.createHistogram('rx_activity.wait.duration', describeTime('From queued to started')),
    runTime: meter.createHistogram('rx_activity.run.duration', describeTime('From started to ended')),
  };
}

function getAttributes({ definition }: NodeIdentity, outcome?: Outcome): Attributes {
  return { 'rx_activity.node': definition.name, ...(outcome && { 'rx_activity.outcome': outcome.status }) };
}

function getTimeSeconds({ definition }: NodeIdentity): number {
  return (definition.scheduler ?? performance).now() / 1000;
}
