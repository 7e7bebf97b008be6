import {
  fork,
  iterative,
  mapBatches,
  parallel,
  type Context,
  type ForkOptions,
  type PartitionContext,
} from 'rx-activity';
import { of, Subject } from 'rxjs';
import { describe, expect, expectTypeOf, it } from 'vitest';
import { collectValues } from '../support/index.ts';

const notify = (_percent: number) => {};

describe('the value of ctx.publish', () => {
  it('has the type of the parameter of notify, in steps, handlers and hooks', () => {
    of('a').pipe(
      fork((_, { publish }) => void expectTypeOf(publish).parameter(0).toBeNumber(), {
        key: (record) => record.length,
        notify,
        onError: (_, __, { publish }) => void expectTypeOf(publish).parameter(0).toBeNumber(),
      }),
    );
    of(['a']).pipe(
      parallel((_, { publish }) => void expectTypeOf(publish).parameter(0).toBeNumber(), {
        notify: new Subject<number>(),
        onFinalize: ({ publish }) => expectTypeOf(publish).parameter(0).toBeNumber(),
      }),
    );
    mapBatches((_: string[], { publish }) => void expectTypeOf(publish).parameter(0).toBeNumber(), {
      maxSize: 2,
      notify,
    });
    // @ts-expect-error The parameter of `notify` is a number.
    iterative((rows: string[], ctx) => ctx.publish(rows), { notify: (done: number) => done });
    // @ts-expect-error The step publishes strings.
    fork((record: string, ctx: Context<string>) => ctx.publish(record), { notify });
  });

  it('is unknown without notify', () => {
    fork((_: string, { publish }) => expectTypeOf(publish).parameter(0).toBeUnknown());
  });

  it('needs no type argument on an annotated step or on annotated options', async () => {
    const published: number[] = [];
    const options: ForkOptions<number> = { notify: (value: number) => published.push(value) };
    const step = (value: number, ctx: Context) => ctx.publish(value);
    parallel((_: number[], ctx: PartitionContext) => ctx.publish(1), { notify });
    fork<number, void>(step, { notify });
    await collectValues(of(1).pipe(fork(step, options)));
    expect(published).toEqual([1]);
  });
});
