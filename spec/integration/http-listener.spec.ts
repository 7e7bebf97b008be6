import autocannon from 'autocannon';
import pg from 'pg';
import { afterAll, afterEach, beforeAll, describe, expect, it, vi } from 'vitest';
import { STOCK, UNIT_PRICE } from '../../examples/http-listener/pricing-service.ts';
import { startPostgres, type Postgres } from '../../examples/support/postgres.ts';
import { startScript, type ChildProcessHandle } from '../../examples/support/processes.ts';

const REPORT_HEAP = `let n = 0;
  process.on('SIGUSR2', () => { gc(); setImmediate(() => { gc(); console.log('heap', n++, process.memoryUsage().heapUsed); }); });`;
const NODE_OPTIONS = `--expose-gc --import=data:text/javascript,${encodeURIComponent(REPORT_HEAP)}`;

let postgres: Postgres;
let pool: pg.Pool;
let server: ChildProcessHandle;
let url: string;
let sentCount = 0;

beforeAll(async () => {
  postgres = await startPostgres();
  pool = new pg.Pool({ connectionString: postgres.url });
});

afterEach(async () => {
  await server.kill('SIGKILL');
  await pool.query('drop table if exists orders');
});

afterAll(async () => {
  await pool.end();
  await postgres.stop();
});

async function startServer(options: Record<string, number>): Promise<void> {
  const args = Object.entries({ ...options, database: postgres.url }).map(([k, v]) => `--${k}=${v}`);
  server = startScript('examples/http-listener/main.ts', args, { env: { ...process.env, NODE_OPTIONS } });
  url = (await server.waitFor(/Listening on (\S+)\n/))[1]!;
}

/** Posts `amount` distinct orders, and returns their references grouped by response status. */
async function generateLoad(amount: number, connections: number, onAccepted?: (count: number) => void) {
  const byStatus: Record<number, string[]> & { 202: string[] } = { 202: [] };
  const order: autocannon.Request = {
    method: 'POST',
    setupRequest(request, context) {
      Object.assign(context, { reference: `order-${sentCount++}` });
      return { ...request, body: JSON.stringify({ ...context, quantity: 2 }) };
    },
    onResponse(status, _body, context) {
      (byStatus[status] ??= []).push((context as { reference: string }).reference);
      if (status === 202) onAccepted?.(byStatus[202].length);
    },
  };
  await autocannon({ url, amount, connections, timeout: 60, requests: [order] });
  return byStatus;
}

async function getSavedReferences(): Promise<string[]> {
  const query = 'select reference from orders where price = $1';
  const { rows } = await pool.query<{ reference: string }>(query, [2 * UNIT_PRICE]);
  return rows.map((row) => row.reference).sort();
}

const postBody = (body: string) => fetch(url, { method: 'POST', body });
const postOrder = (reference: string, quantity = 2) => postBody(JSON.stringify({ reference, quantity }));

describe('the http-listener example', () => {
  it('responds with 202 before the pricing service responds', async () => {
    await startServer({ 'delay-ms': 3_600_000 });
    expect((await postOrder('early')).status).toBe(202);
    expect(await getSavedReferences()).toEqual([]);
  });

  it('under overload stores exactly one row for each 202, and none for a 503', async () => {
    await startServer({ slots: 8, 'delay-ms': 50, 'max-wait-ms': 50 });
    const responses = await generateLoad(3000, 100);
    const { code, stdout } = await server.kill('SIGTERM');

    expect(Object.keys(responses)).toEqual(['202', '503']);
    expect(responses[202].length + responses[503]!.length).toBe(3000);
    expect(await getSavedReferences()).toEqual(responses[202].sort());
    expect(stdout).toContain(`"completed":${responses[202].length},"failed":${responses[503]!.length}`);
    expect(code).toBe(0);
  });

  it('drains on SIGTERM under load', async () => {
    await startServer({ slots: 8, 'delay-ms': 100 });
    const responses = await generateLoad(400, 40, (count) => count === 50 && server.process.kill('SIGTERM'));

    expect((await server.exited).code).toBe(0);
    expect(responses[202].length).toBeGreaterThan(50);
    expect(responses[202].length).toBeLessThan(400);
    expect(await getSavedReferences()).toEqual(responses[202].sort());
  });

  it('has bounded heap usage', async () => {
    await startServer({ slots: 32, 'delay-ms': 1, 'max-wait-ms': 20 });
    let acceptedCount = 0;
    const heapSizes: number[] = [];
    // Sockets and compiled code vary by about 2 MB, so the second load is large enough to amortize that
    // noise.
    const loads = [8000, 64_000] as const;
    for (const [round, amount] of loads.entries()) {
      acceptedCount += (await generateLoad(amount, 64))[202].length;
      await vi.waitFor(async () => expect(await getSavedReferences()).toHaveLength(acceptedCount), 30_000);
      server.process.kill('SIGUSR2');
      heapSizes.push(Number((await server.waitFor(new RegExp(`heap ${round} (\\d+)\n`)))[1]));
    }
    expect((heapSizes[1]! - heapSizes[0]!) / loads[1]).toBeLessThan(64);
  });

  it('saves an accepted order with its error when every pricing attempt fails', async () => {
    await startServer({ 'delay-ms': 1 });
    expect((await postOrder('too-many', STOCK + 1)).status).toBe(202);
    await server.kill('SIGTERM');
    const { rows } = await pool.query('select reference, price, error from orders');
    expect(rows).toEqual([
      { reference: 'too-many', price: null, error: 'Error: the pricing service responded with 500' },
    ]);
  });

  it('rejects a request that is not a valid order', async () => {
    await startServer({});
    const responses = [
      await postBody('{'),
      await postOrder('none', 0),
      await postBody('x'.repeat(20_000)),
      await fetch(url),
    ];
    expect(responses.map((response) => response.status)).toEqual([400, 400, 413, 404]);
    expect((await server.kill('SIGTERM')).stdout).toContain('{"completed":0,"failed":0,"dropped":0}');
  });
});
