import { batch, fork, transaction, tryCatch, type Node } from 'rx-activity';
import { of, type Observable } from 'rxjs';
import { expectTypeOf } from 'vitest';

declare const numbers$: Observable<number>;
declare const lists$: Observable<number[]>;
declare const pages$: Observable<{ offset: string; rows: number[] }>;
type Of<T> = Observable<T>;

// The output type of tryCatch is the union of the outputs of its body and its handler.
expectTypeOf(
  numbers$.pipe(
    tryCatch(
      async (n) => `${n}`,
      (_, n) => [n],
    ),
  ),
).toEqualTypeOf<Of<string | number[]>>();
expectTypeOf(
  numbers$.pipe(
    tryCatch(
      fork((n) => `${n}`),
      (_, n) => of(n),
    ),
  ),
).toEqualTypeOf<Of<string | number>>();
expectTypeOf(
  numbers$.pipe(
    tryCatch(
      fork((n) => n),
      () => {},
    ),
  ),
).toEqualTypeOf<Of<number>>();

// batch, with a step and with a node, with select and without.
expectTypeOf(lists$.pipe(batch((n) => n + 1, { commit: () => {} }))).toEqualTypeOf<Of<number>>();
lists$.pipe(
  batch(async (n) => `${n}`, {
    commit: (records, outputs) =>
      expectTypeOf({ records, outputs }).toEqualTypeOf<{ records: number[]; outputs: string[] }>(),
    rollback: (records, reason) =>
      expectTypeOf({ records, reason }).toEqualTypeOf<{ records: number[]; reason: unknown }>(),
  }),
);
const nested$ = lists$.pipe(
  batch(
    tryCatch(
      fork((n) => `${n}`),
      () => null,
    ),
    {
      commit: (_, outputs) => expectTypeOf(outputs).toEqualTypeOf<(string | null)[]>(),
    },
  ),
);
expectTypeOf(nested$).toEqualTypeOf<Of<string | null>>();
const selected$ = pages$.pipe(
  batch(
    (page) => page.rows,
    (n) => [n],
    {
      commit: (_, outputs, { offset }) =>
        expectTypeOf({ outputs, offset }).toEqualTypeOf<{ outputs: number[][]; offset: string }>(),
    },
  ),
);
expectTypeOf(selected$).toEqualTypeOf<Of<number[]>>();
const forked$ = pages$.pipe(
  batch(
    (page) => page.rows,
    fork((n) => [n]),
    { commit: () => {} },
  ),
);
expectTypeOf(forked$).toEqualTypeOf<Of<number[]>>();

// A filter in commit narrows a union of outputs.
declare const indexNode: Node<number, { kind: 'indexed'; id: number } | { kind: 'failed'; error: Error }>;
batch(indexNode, {
  commit: (_, outputs) =>
    expectTypeOf(outputs.filter((output) => output.kind === 'failed')).toEqualTypeOf<
      { kind: 'failed'; error: Error }[]
    >(),
});
pages$.pipe(
  batch(
    (page) => page.rows,
    tryCatch(
      fork((id) => ({ id })),
      (error) => ({ error }),
    ),
    {
      commit: (_, outputs) =>
        expectTypeOf(outputs.filter((output) => 'error' in output)).toEqualTypeOf<{ error: unknown }[]>(),
    },
  ),
);
// The body alone determines the output type.
expectTypeOf(
  lists$.pipe(
    batch(
      fork((n) => `${n}`),
      { commit: (_: number[], outputs: unknown[]) => outputs },
    ),
  ),
).toEqualTypeOf<Of<string>>();
// @ts-expect-error commit does not accept the body's outputs
batch(indexNode, { commit: (_: number[], outputs: string[]) => outputs });

// transaction infers the handle type, including from an overloaded method.
interface Handle {
  query(sql: string): Promise<string[]>;
}
declare const plain: { transaction<T>(work: (handle: Handle) => Promise<T>): Promise<T> };
declare const overloaded: {
  transaction<T>(work: (handle: Handle) => Promise<T>): Promise<T>;
  transaction<T>(isolation: string, work: (handle: Handle) => Promise<T>): Promise<T>;
  transaction(options?: { readOnly: boolean }): Promise<Handle>;
};
expectTypeOf(numbers$.pipe(transaction(plain, (n, ctx) => ctx.transaction.query(`${n}`)))).toEqualTypeOf<
  Of<string[]>
>();
expectTypeOf(numbers$.pipe(transaction(overloaded, (_, ctx) => ctx.transaction))).toEqualTypeOf<Of<Handle>>();
expectTypeOf(
  numbers$.pipe(
    transaction(
      plain,
      fork((n) => `${n}`),
    ),
  ),
).toEqualTypeOf<Of<string>>();

// @ts-expect-error commit is required
batch((n: number) => n, {});
// @ts-expect-error a number is not a batch
numbers$.pipe(batch((n: number) => n, { commit: () => {} }));
// @ts-expect-error the object has no transaction method
transaction({}, (n: number) => n);
