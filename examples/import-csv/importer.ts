import { chainNodes, createBackoff, fork, mapBatches, type Context } from 'rx-activity';
import { isTransientError, postJson } from '../support/http-client.ts';
import type { Order, PricedOrder } from './orders.ts';
import type { CsvRecord } from './read-csv.ts';

/** Validates each record, looks up prices in batches, and inserts in batches. Emits the stored orders. */
export function createImporter(
  url: string,
  parseOrder: (record: CsvRecord) => Order,
  onError: (error: unknown, record: { readonly line: number }) => void,
) {
  // An `Error` among the results of a batch fails only its own record.
  async function addPrices(orders: Order[], { signal }: Context): Promise<(PricedOrder | Error)[]> {
    const prices = await postJson<(number | null)[]>(
      `${url}/prices`,
      orders.map(({ sku }) => sku),
      signal,
    );
    return orders.map((order, index) => {
      const price = prices[index] ?? undefined;
      return price === undefined
        ? new Error(`sku "${order.sku}" is unknown`)
        : { ...order, totalCents: price * order.quantity };
    });
  }

  async function insertOrders(orders: PricedOrder[], { signal }: Context): Promise<(PricedOrder | Error)[]> {
    const areStored = await postJson<boolean[]>(`${url}/orders`, orders, signal);
    return orders.map((order, index) =>
      areStored[index] ? order : new Error(`id "${order.id}" is already stored with other values`),
    );
  }

  const batchOptions = {
    maxSize: 500,
    maxDelayMs: 50,
    timeoutMs: 30_000,
    retry: { count: 3, delayMs: createBackoff({ baseMs: 100 }), when: isTransientError },
    onError,
  };
  return chainNodes(
    fork(parseOrder, { onError }),
    // Ordered lookups and one insert at a time keep the file's order, so the first row with an id is the one stored.
    mapBatches(addPrices, { ...batchOptions, maxParallelTasks: 4, output: 'ordered' }),
    mapBatches(insertOrders, { ...batchOptions, maxParallelTasks: 1 }),
  );
}
