import { metrics, trace, type MeterProvider, type TracerProvider } from '@opentelemetry/api';
import { INSTRUMENTATION, type Instrumentation } from '../core/instrumentation.ts';
import { createMonitor, type Monitor } from '../flow/monitor.ts';
import { validateOptions } from '../options/validate-options.ts';
import { createMethodValidator } from '../options/validators.ts';
import { MetricsRecorder } from './metrics-recorder.ts';
import { SpanRecorder } from './span-recorder.ts';

export interface TracedMonitorOptions {
  /** Default: the global one. */
  readonly tracerProvider?: TracerProvider | undefined;
  /** Default: the global one, as it is when the first input arrives. */
  readonly meterProvider?: MeterProvider | undefined;
}

const SCOPE = 'rx-activity';

/**
 * Creates a monitor that also reports to OpenTelemetry: a span for each invocation, partition and branch, which is
 * active in the step, and metrics for the work that waits and runs.
 *
 * @example
 * const orders = start(fork(callSlowApi, { name: 'orders', monitor: createTracedMonitor() }));
 */
export function createTracedMonitor(options: TracedMonitorOptions = {}): Monitor {
  validateOptions('createTracedMonitor', options, {
    tracerProvider: createMethodValidator('a TracerProvider', 'getTracer'),
    meterProvider: createMethodValidator('a MeterProvider', 'getMeter'),
  });
  const { tracerProvider = trace, meterProvider = metrics } = options;
  const monitor = createMonitor();
  // `events$` would not do: its events do not always come on the sender's stack, and cannot enter a run's context.
  const instrumentation = monitor[INSTRUMENTATION] as Instrumentation;
  instrumentation.addListener(new SpanRecorder(tracerProvider.getTracer(SCOPE)));
  instrumentation.addListener(new MetricsRecorder(() => meterProvider.getMeter(SCOPE)));
  return monitor;
}
