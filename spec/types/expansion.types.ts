import { fork, iterative, ofType, parallel } from 'rx-activity';
import { from, type Observable } from 'rxjs';
import { expectTypeOf } from 'vitest';

interface Page {
  title: string;
  rows: number[];
}
declare class Photo {
  width: number;
}
declare const lists$: Observable<number[]>;
declare const pages$: Observable<Page>;
declare const mixed$: Observable<(Photo | string)[]>;
declare const getTotal: (chunk: number[]) => Promise<string>;
type Of<T> = Observable<T>;

// The types of the chunk and the arrival are inferred from the pipe.
lists$.pipe(
  parallel((chunk, { input }) => {
    expectTypeOf(chunk).toEqualTypeOf<number[]>();
    expectTypeOf(input).toEqualTypeOf<number[]>();
  }),
);
expectTypeOf(lists$.pipe(parallel(async (chunk) => chunk.join()))).toEqualTypeOf<Of<string[]>>();
expectTypeOf(lists$.pipe(iterative((chunk) => chunk, { chunkSize: 2 }))).toEqualTypeOf<Of<number[][]>>();
expectTypeOf(lists$.pipe(iterative((chunk) => from(chunk)))).toEqualTypeOf<Of<number[]>>();
expectTypeOf(lists$.pipe(parallel(fork((chunk) => chunk.join())))).toEqualTypeOf<Of<string[]>>();

// An arrival can be any kind of source, or a union of kinds.
declare const sets$: Observable<Set<number>>;
declare const frozen$: Observable<readonly number[]>;
declare const streams$: Observable<ReadableStream<number>>;
declare const either$: Observable<number[] | AsyncIterable<number>>;
expectTypeOf(sets$.pipe(parallel((chunk) => chunk))).toEqualTypeOf<Of<number[][]>>();
expectTypeOf(frozen$.pipe(parallel((chunk) => chunk))).toEqualTypeOf<Of<number[][]>>();
expectTypeOf(streams$.pipe(parallel((chunk) => chunk))).toEqualTypeOf<Of<number[][]>>();
expectTypeOf(either$.pipe(parallel((chunk) => chunk))).toEqualTypeOf<Of<number[][]>>();
expectTypeOf(either$.pipe(parallel(getTotal))).toEqualTypeOf<Of<string[]>>();
const totals = iterative(getTotal);
expectTypeOf(sets$.pipe(totals)).toEqualTypeOf<Of<string[]>>();
expectTypeOf(either$.pipe(totals)).toEqualTypeOf<Of<string[]>>();

// The output type depends on the `output` option, and includes the result of onError.
expectTypeOf(lists$.pipe(parallel(getTotal, { output: 'each' }))).toEqualTypeOf<Of<string>>();
expectTypeOf(lists$.pipe(iterative(getTotal, { output: 'ordered' }))).toEqualTypeOf<Of<string>>();
const recovered$ = lists$.pipe(parallel(getTotal, { onError: (_, chunk) => chunk }));
expectTypeOf(recovered$).toEqualTypeOf<Of<(string | number[])[]>>();

// select determines the token type, and ctx.input has the type of the arrival.
const titled$ = pages$.pipe(
  iterative(
    (page) => page.rows,
    (rows, { input }) => ({ rows, input }),
    { output: 'each', meta: (page) => ({ title: page.title }) },
  ),
);
expectTypeOf(titled$).toEqualTypeOf<Of<{ rows: number[]; input: Page }>>();
expectTypeOf(pages$.pipe(parallel((page) => page.rows, fork(getTotal)))).toEqualTypeOf<Of<string[]>>();

const isText = (item: unknown) => typeof item === 'string';
expectTypeOf(mixed$.pipe(parallel(ofType(Photo), (chunk) => chunk))).toEqualTypeOf<Of<Photo[][]>>();
expectTypeOf(mixed$.pipe(parallel(ofType(String), (chunk) => chunk))).toEqualTypeOf<Of<string[][]>>();
expectTypeOf(mixed$.pipe(parallel(ofType(isText), (chunk) => chunk))).toEqualTypeOf<Of<string[][]>>();

// @ts-expect-error a page is not iterable
pages$.pipe(parallel(getTotal));
// @ts-expect-error the token type does not match
mixed$.pipe(parallel(getTotal));
// @ts-expect-error the body receives a chunk, not a token
lists$.pipe(parallel((n: number) => n));
// @ts-expect-error iterative has no maxConcurrency option
iterative(getTotal, { maxConcurrency: 2 });
