import { chainNodes, fork, mapBatches, parallel, start, tryCatch, type Branch } from 'rx-activity';
import { map, type Observable } from 'rxjs';
import { expectTypeOf } from 'vitest';

declare const numbers$: Observable<number>;
const format = fork((n: number) => `${n}`);
const measure = fork((text: string) => text.length);

// Each stage infers its input from the one before, and the first from the pipe.
expectTypeOf(
  numbers$.pipe(
    chainNodes(
      fork((n) => n.toFixed()),
      fork((text) => text.split('')),
      parallel((chunk) => chunk[0]!.length),
      fork((lengths) => lengths.length),
      mapBatches((counts) => counts.map((count) => count > 0), { maxSize: 2 }),
      fork((isPositive) => ({ isPositive })),
      fork(({ isPositive }) => (isPositive ? 1 : 0)),
      fork((bit) => new Date(bit)),
      fork((date) => date.toISOString()),
      fork((text) => BigInt(text.length)),
    ),
  ),
).toEqualTypeOf<Observable<bigint>>();

// A chain with a fork replies with a branch, and any other with its outputs.
const count = parallel((chunk: string[]) => chunk.length);
expectTypeOf(start(chainNodes(format, measure)).send(1)).toEqualTypeOf<Promise<Branch<number>>>();
expectTypeOf(start(chainNodes(chainNodes(format, measure), format)).send(1)).toEqualTypeOf<
  Promise<Branch<string>>
>();
expectTypeOf(
  start(
    chainNodes(
      count,
      parallel((chunk) => `${chunk[0]}`),
    ),
  ).send(['a']),
).toEqualTypeOf<Promise<string[][]>>();
expectTypeOf(numbers$.pipe(tryCatch(chainNodes(format, measure), () => null))).toEqualTypeOf<
  Observable<number | null>
>();

// A stage may take more than the one before emits, but not less.
chainNodes(
  format,
  fork((value: string | number) => value),
);
// @ts-expect-error The second stage takes numbers.
chainNodes(format, format);
const mixed = fork((n: number) => (n > 0 ? n : 'none'));
// @ts-expect-error The second stage takes only one member of the union.
chainNodes(mixed, format);
// @ts-expect-error An RxJS operator is not a node.
chainNodes(format, map(Number));

// What a stage takes does not widen the output of the one before.
expectTypeOf(
  numbers$.pipe(
    chainNodes(
      fork((n: number) => [`${n}`]),
      count,
    ),
  ),
).toEqualTypeOf<Observable<number[]>>();
