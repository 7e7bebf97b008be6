import type { DatabaseSync } from 'node:sqlite';
import { json } from 'node:stream/consumers';
import type { HttpHandler } from '../support/http-server.ts';
import type { PricedOrder } from './orders.ts';

const PRICES_IN_CENTS = new Map(Object.entries({ PEN: 150, INK: 900, PAD: 425 }));

/**
 * `POST /prices` maps SKUs to prices or null. `POST /orders` inserts in one transaction, and returns whether each
 * order is stored. It is idempotent, so a retry or a second import of the same file adds no row.
 */
export function createOrderService(database: DatabaseSync): HttpHandler {
  database.exec(`CREATE TABLE IF NOT EXISTS orders (
    id TEXT PRIMARY KEY, sku TEXT NOT NULL, quantity INTEGER NOT NULL, note TEXT NOT NULL, total_cents INTEGER NOT NULL
  ) STRICT`);
  // An identical row counts as one change, and a different row with the same id as none.
  const insert =
    database.prepare(`INSERT INTO orders VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET sku = sku
    WHERE (sku, quantity, note) = (excluded.sku, excluded.quantity, excluded.note)`);

  function insertOrders(orders: PricedOrder[]): boolean[] {
    database.exec('BEGIN IMMEDIATE');
    try {
      const areStored = orders.map(
        ({ id, sku, quantity, note, totalCents }) =>
          insert.run(id, sku, quantity, note, totalCents).changes === 1,
      );
      database.exec('COMMIT');
      return areStored;
    } finally {
      if (database.isTransaction) database.exec('ROLLBACK');
    }
  }

  return async (request) => {
    const body = await json(request);
    if (request.url === '/orders') return { body: JSON.stringify(insertOrders(body as PricedOrder[])) };
    if (request.url !== '/prices') return { status: 404 };
    return { body: JSON.stringify((body as string[]).map((sku) => PRICES_IN_CENTS.get(sku) ?? null)) };
  };
}
