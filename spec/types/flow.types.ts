import { batch, fork, parallel, pull, start, tryCatch, type Branch, type DrainCounts } from 'rx-activity';
import type { Observable } from 'rxjs';
import { expectTypeOf } from 'vitest';

declare const rows: AsyncGenerator<string>;
declare const bytes: ReadableStream<Uint8Array>;

expectTypeOf(pull([1, 2])).toEqualTypeOf<Observable<number>>();
expectTypeOf(pull(rows)).toEqualTypeOf<Observable<string>>();
expectTypeOf(pull(bytes)).toEqualTypeOf<Observable<Uint8Array>>();

// The types of send and output$ are the reply and output types of the node.
const branch = fork(async (n: number) => `${n}`);
const chunks = parallel((chunk: number[]) => chunk.join());
expectTypeOf(start(branch).send(1)).toEqualTypeOf<Promise<Branch<string>>>();
expectTypeOf(start(branch).output$).toEqualTypeOf<Observable<string>>();
expectTypeOf(start(branch).drain()).toEqualTypeOf<Promise<DrainCounts>>();
expectTypeOf(start(chunks).send([1])).toEqualTypeOf<Promise<string[]>>();
expectTypeOf(start(chunks).output$).toEqualTypeOf<Observable<string[]>>();
expectTypeOf(start(tryCatch(branch, () => null)).send(1)).toEqualTypeOf<Promise<(string | null)[]>>();
expectTypeOf(start(batch(branch, { commit: () => {} })).send([1])).toEqualTypeOf<Promise<string[]>>();

// The same types are inferred for inline nodes.
expectTypeOf(start(fork((n: number) => [n])).send(1)).toEqualTypeOf<Promise<Branch<number[]>>>();
expectTypeOf(start(parallel((chunk: number[]) => chunk.join())).send([1])).toEqualTypeOf<Promise<string[]>>();

fork((n: number, ctx) => {
  expectTypeOf(ctx.send(branch, n)).toEqualTypeOf<Promise<Branch<string>>>();
  expectTypeOf(ctx.send(chunks, new Set([n]))).toEqualTypeOf<Promise<string[]>>();
  expectTypeOf(ctx.meta.anything).toBeUnknown();
  expectTypeOf(ctx.transaction).toBeUnknown();
  ctx.updateMeta((meta) => void (meta.step = 'parse'));

  // @ts-expect-error metadata changes only through a recipe
  ctx.meta.step = 'parse';
  // @ts-expect-error the input type does not match
  void ctx.send(branch, 'one');
  // @ts-expect-error a step is not a node
  void ctx.send((input: number) => input, n);
});

// @ts-expect-error the input type does not match
void start(branch).send('one');
// @ts-expect-error the token type does not match
void start(parallel((chunk: number[]) => chunk)).send(['one']);
// @ts-expect-error a step is not a node
start((n: number) => n);
// @ts-expect-error a number is not a source
pull(1);
