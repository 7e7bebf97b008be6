import type { Pool } from 'pg';
import { fork, type Context, type ForkNode, type ForkOptions } from 'rx-activity';
import { z } from 'zod';

export const Order = z.object({
  reference: z.string().regex(/^[\w-]{1,64}$/),
  quantity: z.int32().positive(),
});
export type Order = z.infer<typeof Order>;

export async function createOrdersTable(pool: Pool): Promise<void> {
  await pool.query(`create table if not exists orders (
    id text primary key, reference text not null, quantity integer not null, price bigint, error text)`);
}

/** Creates the fork that fetches the price of each order and then inserts its row. */
export function createOrderProcessor(
  pool: Pool,
  pricingUrl: string,
  limits: Pick<ForkOptions<Order>, 'maxParallelTasks' | 'maxWaitMs'>,
): ForkNode<Order, never> {
  // The id is stable across retries, so the insert is idempotent if its response was lost.
  async function insertOrder(
    order: Order,
    ctx: Context,
    price: number | null,
    error: string | null,
  ): Promise<void> {
    const values = [ctx.provenance.id, order.reference, order.quantity, price, error];
    await pool.query('insert into orders values ($1, $2, $3, $4, $5) on conflict (id) do nothing', values);
  }

  async function priceAndSave(order: Order, ctx: Context): Promise<void> {
    const response = await fetch(`${pricingUrl}?quantity=${order.quantity}`, { signal: ctx.signal });
    const responseBody = await response.text();
    if (!response.ok) throw new Error(`the pricing service responded with ${response.status}`);
    await insertOrder(order, ctx, Number(responseBody), null);
  }

  return fork(priceAndSave, {
    ...limits,
    name: 'orders',
    timeoutMs: 10_000,
    retry: { count: 3, delayMs: (attempt) => 100 * 2 ** attempt },
    // The client has already received 202, so an order that cannot be priced is still stored.
    onError: (error, order, ctx) => insertOrder(order, ctx, null, String(error)),
    errorLog: (error, order) => console.error('Could not save', order, error),
  });
}
