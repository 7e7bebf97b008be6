import { fork, type Context } from 'rx-activity';
import { runStep } from 'rx-activity/testing';
import { of } from 'rxjs';
import { describe, expect, expectTypeOf, it } from 'vitest';
import { createFlowResource } from '../../lib/core/flow-resource.ts';

describe('runStep', () => {
  it('returns the outputs of each kind of result', async () => {
    const { outputs } = await runStep(async (text: string) => text.length, 'four');
    expectTypeOf(outputs).toEqualTypeOf<number[]>();
    expect(outputs).toEqual([4]);
    expect((await runStep((n: number) => of(n, n + 1), 1)).outputs).toEqual([1, 2]);
    expect((await runStep(() => undefined, 1)).outputs).toEqual([]);
  });

  it('records the ctx calls of the step', async () => {
    const meta = { visits: 1 };
    const result = await runStep(
      (_: null, ctx) => {
        ctx.updateMeta((draft) => void (draft.visits = 2));
        ctx.publish('half way');
        ctx.final();
      },
      null,
      { meta },
    );
    expect(result).toEqual({
      outputs: [],
      meta: { visits: 2 },
      published: ['half way'],
      sent: [],
      final: true,
    });
    expect(meta).toEqual({ visits: 1 });
  });

  it('exposes the options on ctx', async () => {
    const options = { arrival: null, common: ['header'], transaction: 'trx', provenance: { attempt: 3 } };
    const { outputs } = await runStep(
      (_: number[], { input, common, transaction, provenance }) => [
        input,
        common,
        transaction,
        provenance.attempt,
        typeof provenance.id,
      ],
      [1],
      options,
    );
    expect(outputs).toEqual([[null, ['header'], 'trx', 3, 'string']]);
  });

  it('awaits the disposers, and rejects with the error of the step', async () => {
    const error = new Error('no');
    let isDisposed = false;
    const step = (_: number, ctx: Context) => {
      ctx.onDispose(() => Promise.resolve().then(() => (isDisposed = true)));
      throw error;
    };
    await expect(runStep(step, 1)).rejects.toBe(error);
    expect(isDisposed).toBe(true);
  });

  it('runs the target of ctx.send, unless the send option stubs it', async () => {
    const mails: string[] = [];
    const mail = fork((to: string) => void mails.push(to));
    const step = async (to: string, ctx: Context) => void (await ctx.send(mail, to));
    expect((await runStep(step, 'ann')).sent).toEqual([{ node: mail, input: 'ann' }]);
    expect((await runStep(step, 'bob', { send: () => [] })).sent).toEqual([{ node: mail, input: 'bob' }]);
    expect(mails).toEqual(['ann']);
  });

  it('rejects with the error of a branch that the step forked', async () => {
    const error = new Error('later');
    const failing = fork(() => Promise.reject(error));
    await expect(runStep(async (_: number, ctx) => void (await ctx.send(failing, 1)), 1)).rejects.toBe(error);
  });

  it('aborts ctx.signal when options.signal aborts', async () => {
    const controller = new AbortController();
    let abortReason: unknown;
    const step = (_: number, { signal }: Context) =>
      new Promise((resolve) => {
        signal.onabort = () => resolve((abortReason = signal.reason));
        controller.abort('enough');
      });
    await expect(runStep(step, 1, { signal: controller.signal })).rejects.toBe('enough');
    expect(abortReason).toBe('enough');
  });

  it('closes the flow resources of the step', async () => {
    const closed: string[] = [];
    const getPool = createFlowResource(
      () => 'pool',
      (pool) => closed.push(pool),
    );
    expect((await runStep((_: number, ctx) => getPool(ctx), 1)).outputs).toEqual(['pool']);
    expect(closed).toEqual(['pool']);
  });

  it('rejects a node as the step, and an unknown option', async () => {
    await expect(runStep(fork(String) as never, 1)).rejects.toThrow('runStep: the step must be a function');
    await expect(runStep(String, 1, { metadata: {} } as never)).rejects.toThrow('use meta');
  });
});
