import { context, type Span } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import { TracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from '@opentelemetry/sdk-trace';
import { createTracedMonitor } from 'rx-activity/otel';
import { onTestFinished } from 'vitest';

class Reader extends MetricReader {
  protected async onShutdown() {}
  protected async onForceFlush() {}
}

/** The real SDK for one test, with a monitor that reports to it. */
export function startSdk() {
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  onTestFinished(() => context.disable());
  const exporter = new InMemorySpanExporter();
  const reader = new Reader();
  const tracerProvider = new TracerProvider({ spanProcessors: [new SimpleSpanProcessor({ exporter })] });
  const meterProvider = new MeterProvider({ readers: [reader] });
  const tracer = tracerProvider.getTracer('spec');
  const getSpans = () => exporter.getFinishedSpans();

  /** A span's name, and for a run its arrival and partition. */
  function getLabel(spanId: string | undefined): string {
    const span = getSpans().find((candidate) => candidate.spanContext().spanId === spanId);
    if (span === undefined) return spanId === undefined ? 'none' : 'unfinished';
    const position = ['arrival', 'partition'].flatMap((key) => span.attributes[`rx_activity.${key}`] ?? []);
    return `${span.name} ${(position as number[]).join('.')}`.trim();
  }

  return {
    tracerProvider,
    meterProvider,
    monitor: createTracedMonitor({ tracerProvider, meterProvider }),
    getSpans,
    findSpans: (name: string) => getSpans().filter((span) => span.name === name),
    /** Calls `callback` in a new active span, which ends immediately. */
    runInSpan: <T>(name: string, callback: () => T): T =>
      tracer.startActiveSpan(name, (span: Span) => {
        span.end();
        return callback();
      }),
    /** A line for each span that has a parent or a link. */
    listRelations: () =>
      getSpans()
        .filter((span) => span.parentSpanContext || span.links.length > 0)
        .map((span) => {
          const links = span.links.map((link) => `, linked to ${getLabel(link.context.spanId)}`).join('');
          return `${getLabel(span.spanContext().spanId)} < ${getLabel(span.parentSpanContext?.spanId)}${links}`;
        })
        .sort(),
    /** Each series by its metric's name and its attributes' values. */
    collectMetrics: async (): Promise<Record<string, unknown>> => {
      const { scopeMetrics } = (await reader.collect()).resourceMetrics;
      const series = scopeMetrics
        .flatMap(({ metrics }) => metrics)
        .flatMap(({ descriptor, dataPoints }) =>
          dataPoints.map(({ attributes, value }) => [
            [descriptor.name, ...(Object.values(attributes) as string[])].join(' '),
            value,
          ]),
        );
      return Object.fromEntries(series) as Record<string, unknown>;
    },
  };
}
