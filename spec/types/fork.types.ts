import { fork, iterative, parseForkConfig, type Context, type ForkNode } from 'rx-activity';
import { map, of, type Observable } from 'rxjs';
import { expectTypeOf } from 'vitest';

declare const numbers$: Observable<number>;
type Of<T> = Observable<T>;

// The record type is inferred from the pipe, and the output type from the result of the step.
numbers$.pipe(
  fork((n, ctx) => {
    expectTypeOf(n).toEqualTypeOf<number>();
    expectTypeOf(ctx).toEqualTypeOf<Context>();
  }),
);
expectTypeOf(numbers$.pipe(fork((n) => `${n}`))).toEqualTypeOf<Of<string>>();
expectTypeOf(numbers$.pipe(fork(async (n) => `${n}`))).toEqualTypeOf<Of<string>>();
expectTypeOf(numbers$.pipe(fork((n) => of(`${n}`)))).toEqualTypeOf<Of<string>>();
expectTypeOf(numbers$.pipe(fork((n) => [n]))).toEqualTypeOf<Of<number[]>>();
expectTypeOf(numbers$.pipe(fork(async (n) => of(n)))).toEqualTypeOf<Of<number>>();
expectTypeOf(numbers$.pipe(fork(async () => {}))).toEqualTypeOf<Of<never>>();
expectTypeOf(numbers$.pipe(fork((n) => (n > 0 ? n : undefined)))).toEqualTypeOf<Of<number>>();
expectTypeOf(numbers$.pipe(fork((n) => (n > 0 ? n : null)))).toEqualTypeOf<Of<number | null>>();
expectTypeOf(numbers$.pipe(fork((n) => (n > 0 ? of(n) : Promise.resolve(true))))).toEqualTypeOf<
  Of<number | boolean>
>();
const halves = fork(async function* (n: number) {
  yield n / 2;
});
expectTypeOf(halves).toEqualTypeOf<ForkNode<number, number>>();

// Types are inferred through a chain, and through a body that is a node.
const lengths$ = numbers$.pipe(
  fork((n) => `${n}`),
  map((text) => text.length),
  fork((length) => [length]),
);
expectTypeOf(lengths$).toEqualTypeOf<Of<number[]>>();
expectTypeOf(numbers$.pipe(fork(fork((n) => `${n}`)))).toEqualTypeOf<Of<string>>();
expectTypeOf(lengths$.pipe(fork(iterative((chunk) => chunk.join())))).toEqualTypeOf<Of<string[]>>();

// Option callbacks receive the record type, and the output type includes the result of onError.
const recovered$ = numbers$.pipe(
  fork((n) => n + 1, {
    ...parseForkConfig('{}'),
    key: (n) => expectTypeOf(n).toEqualTypeOf<number>(),
    meta: (n) => ({ checked: expectTypeOf(n).toEqualTypeOf<number>() }),
    retry: { count: 1, when: (error) => expectTypeOf(error).toBeUnknown() },
    onError: async (error, n) => {
      expectTypeOf(error).toBeUnknown();
      expectTypeOf(n).toEqualTypeOf<number>();
      return `${n}`;
    },
  }),
);
expectTypeOf(recovered$).toEqualTypeOf<Of<number | string>>();
expectTypeOf(numbers$.pipe(fork((n) => n, { onError: () => {} }))).toEqualTypeOf<Of<number>>();

// @ts-expect-error the input type of the step does not match
numbers$.pipe(fork((text: string) => text));
// @ts-expect-error the input type of the node does not match
of('a').pipe(fork(halves));
// @ts-expect-error unknown option
fork(halves, { maxWaitTime: 30 });
// @ts-expect-error a fork has no aggregate
fork(halves, { output: 'aggregate' });
// @ts-expect-error only a partition can end its invocation
fork((_: number, { final }) => void final);
