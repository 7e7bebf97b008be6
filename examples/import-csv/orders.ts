import { z } from 'zod';
import type { CsvRecord } from './read-csv.ts';

const text = z.string().refine((value) => !value.includes('\uFFFD'), 'is not UTF-8; save the file as UTF-8');
const requiredText = text.min(1, 'is empty');

const OrderRow = z.object({
  id: requiredText,
  sku: requiredText,
  quantity: z
    .string()
    .regex(/^[1-9]\d{0,8}(\.00?)?$/, 'must be an integer from 1 to 999999999, in digits only')
    .transform(Number),
  note: text,
});

export type Order = z.output<typeof OrderRow> & { readonly line: number };
export type PricedOrder = Order & { readonly totalCents: number };

/** Returns a parser for the records below `header`. The order and letter case of the columns are free. */
export function createOrderParser(header: CsvRecord | void): (record: CsvRecord) => Order {
  if (!header) throw new Error('The file is empty');
  if (header.syntaxError) throw new Error(`Line ${header.line}: ${header.syntaxError}`);
  const columns = header.fields.map((name) => name.trim().toLowerCase());
  for (const name of Object.keys(OrderRow.shape)) {
    const count = columns.filter((column) => column === name).length;
    if (count !== 1)
      throw new Error(
        `Line ${header.line}: the header must have one column "${name}", but has ${count}: ${JSON.stringify(header.fields)}`,
      );
  }

  return ({ line, fields, syntaxError }) => {
    if (syntaxError) throw new Error(syntaxError);
    if (fields.length !== columns.length)
      throw new Error(`expected ${columns.length} fields, but found ${fields.length}`);
    const row = Object.fromEntries(columns.map((name, index) => [name, fields[index]]));
    const { data, error } = OrderRow.safeParse(row);
    if (data) return { ...data, line };
    const { path, message } = error.issues[0]!;
    throw new Error(`${String(path[0])} ${JSON.stringify(row[String(path[0])])} ${message}`);
  };
}
