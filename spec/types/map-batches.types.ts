import { createLimiter, mapBatches, start, type Branch } from 'rx-activity';
import type { Observable } from 'rxjs';
import { expectTypeOf } from 'vitest';

declare const numbers$: Observable<number>;
declare const formatAll: (records: number[]) => Promise<(string | Error | undefined)[]>;

// The record type comes from the pipe, and the output type from the elements of the result.
expectTypeOf(
  numbers$.pipe(mapBatches(async (records) => records.map((n) => n > 0), { maxSize: 2 })),
).toEqualTypeOf<Observable<boolean>>();
expectTypeOf(numbers$.pipe(mapBatches(formatAll, { maxSize: 2 }))).toEqualTypeOf<Observable<string>>();
expectTypeOf(numbers$.pipe(mapBatches(async () => {}, { maxSize: 2 }))).toEqualTypeOf<Observable<never>>();
expectTypeOf(start(mapBatches(formatAll, { maxSize: 2 })).send(1)).toEqualTypeOf<Promise<Branch<string>>>();

// A result that only resembles an Error is an output.
expectTypeOf(
  numbers$.pipe(mapBatches((records) => records.map(() => ({ name: 'a', message: 'b' })), { maxSize: 2 })),
).toEqualTypeOf<Observable<{ name: string; message: string }>>();

// The options of records take one record, and a limiter's cost takes the batch.
expectTypeOf(
  numbers$.pipe(
    mapBatches(formatAll, {
      maxSize: 2,
      maxWeight: 10,
      weight: (record) => record,
      key: (record) => record.toFixed(),
      id: (record) => record,
      onError: (_error, record) => [record],
      limiter: createLimiter({
        rates: [{ limit: 9, perMs: 1, cost: (records: number[]) => records.length }],
      }),
    }),
  ),
).toEqualTypeOf<Observable<string | number[]>>();

const recordLimiter = createLimiter({ rates: [{ limit: 9, perMs: 1, cost: (record: number) => record }] });
// @ts-expect-error The cost of a batch takes an array.
mapBatches(formatAll, { maxSize: 2, limiter: recordLimiter });
// @ts-expect-error maxSize is required.
mapBatches(formatAll, {});
// @ts-expect-error The result must be an array or nothing.
mapBatches(async (records: number[]) => records.length, { maxSize: 2 });
// @ts-expect-error whenBusy has no meaning for batches.
mapBatches(formatAll, { maxSize: 2, key: String, perKey: { whenBusy: 'switch' } });
