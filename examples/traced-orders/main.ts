// Three requests each send an order to a fork with two slots. Prints their traces, and then the metrics.
//
//   node examples/traced-orders/main.ts
import { setTimeout as sleep } from 'node:timers/promises';
import { trace } from '@opentelemetry/api';
import { fork, parallel, start } from 'rx-activity';
import { createTracedMonitor } from 'rx-activity/otel';
import { startConsoleSdk } from './console-sdk.ts';

const printReport = startConsoleSdk();
const tracer = trace.getTracer('shop');
const monitor = createTracedMonitor();

// Simulates an instrumented client. Its span becomes a child of the partition's span through async context.
const reserveItems = (items: string[]): Promise<void> =>
  tracer.startActiveSpan(`reserve ${items.join(', ')}`, (span) => sleep(20).finally(() => span.end()));

const reserve = parallel(reserveItems, { name: 'stock', chunkSize: 2, reentrant: true, monitor });
const orders = start(fork(reserve, { name: 'orders', maxParallelTasks: 2, monitor }));

const postOrder = (items: string[]): Promise<unknown> =>
  tracer.startActiveSpan('POST /orders', (span) => orders.send(items).finally(() => span.end()));

await Promise.all([['tea', 'milk', 'honey'], ['bread'], ['figs', 'salt']].map(postOrder));
await orders.drain();
await printReport();
