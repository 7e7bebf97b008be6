import { context, metrics, trace } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import {
  AggregationTemporality,
  InMemoryMetricExporter,
  MeterProvider,
  PeriodicExportingMetricReader,
} from '@opentelemetry/sdk-metrics';
import {
  TracerProvider,
  InMemorySpanExporter,
  SimpleSpanProcessor,
  type ReadableSpan,
} from '@opentelemetry/sdk-trace';

/** Starts an SDK with in-memory exporters. Returns a function that prints the spans and metrics. */
export function startConsoleSdk(): () => Promise<void> {
  const spanExporter = new InMemorySpanExporter();
  const metricExporter = new InMemoryMetricExporter(AggregationTemporality.CUMULATIVE);
  const meterProvider = new MeterProvider({
    readers: [new PeriodicExportingMetricReader({ exporter: metricExporter })],
  });
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  trace.setGlobalTracerProvider(
    new TracerProvider({ spanProcessors: [new SimpleSpanProcessor({ exporter: spanExporter })] }),
  );
  metrics.setGlobalMeterProvider(meterProvider);

  return async () => {
    printTree(spanExporter.getFinishedSpans());
    await meterProvider.shutdown();
    console.log();
    for (const { descriptor, dataPoints } of metricExporter.getMetrics().at(-1)!.scopeMetrics[0]!.metrics) {
      for (const { attributes, value } of dataPoints) {
        const formattedValue = typeof value === 'number' ? value : `longest ${value.max?.toFixed(3)} s`;
        console.log(`${descriptor.name} (${Object.values(attributes).join(', ')}): ${formattedValue}`);
      }
    }
  };
}

function printTree(spans: readonly ReadableSpan[], parentId?: string, indent = ''): void {
  for (const span of spans.filter(({ parentSpanContext }) => parentSpanContext?.spanId === parentId)) {
    console.log(indent + span.name);
    printTree(spans, span.spanContext().spanId, `${indent}  `);
  }
}
