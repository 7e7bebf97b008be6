// HTTP listener -> 202 -> fork -> slow HTTP service -> database writer.
//
//   node examples/http-listener/main.ts [--port 0] [--slots 8] [--max-wait-ms 30000] [--delay-ms 500]
//
// It writes to --database URL, or else to a temporary PostgreSQL. SIGTERM and Ctrl-C drain.
import { parseArgs } from 'node:util';
import pg from 'pg';
import { start } from 'rx-activity';
import { listenOnLoopback, LOOPBACK } from '../support/ports.ts';
import { startPostgres } from '../support/postgres.ts';
import { createListener } from './listener.ts';
import { createOrdersTable, createOrderProcessor } from './orders.ts';
import { createPricingService } from './pricing-service.ts';

const { values: options } = parseArgs({
  options: {
    port: { type: 'string', default: '0' },
    slots: { type: 'string', default: '8' },
    'max-wait-ms': { type: 'string', default: '30000' },
    'delay-ms': { type: 'string', default: '500' },
    database: { type: 'string' },
  },
});

const tempPostgres = options.database === undefined ? await startPostgres({ detached: true }) : undefined;
const pool = new pg.Pool({ connectionString: options.database ?? tempPostgres?.url });
pool.on('error', (error) => console.error(`An idle database connection failed: ${error.message}`));
await createOrdersTable(pool);

const pricing = createPricingService(Number(options['delay-ms']));
const pricingUrl = `http://${LOOPBACK}:${await listenOnLoopback(pricing)}`;

const limits = { maxParallelTasks: Number(options.slots), maxWaitMs: Number(options['max-wait-ms']) };
const orders = start(createOrderProcessor(pool, pricingUrl, limits));
const listener = createListener(orders.send);
const url = `http://${LOOPBACK}:${await listenOnLoopback(listener, Number(options.port))}/orders`;

const signalled = new Promise((resolve) => process.on('SIGTERM', resolve).on('SIGINT', resolve));
console.log(`Listening on ${url}\nTry: curl -i -d '{"reference":"first","quantity":2}' ${url}`);
await signalled;

listener.close();
console.log('Drained:', JSON.stringify(await orders.drain({ timeoutMs: 60_000 })));
listener.closeAllConnections();
pricing.close();
await pool.end();
await tempPostgres?.stop();
