import { fork, InputError, iterative, parallel, start, type Context, type Meta } from 'rx-activity';
import { of } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { collectValues, flushTasks, ManualStep, throwValue } from '../support/index.ts';

async function createContextWithMeta(meta: Meta): Promise<Context> {
  const manualStep = new ManualStep();
  await start(fork(manualStep.step)).send(1, { meta });
  await flushTasks();
  return manualStep.ctx(1);
}

describe('metadata', () => {
  it('is empty by default', async () => {
    expect(await collectValues(of(1).pipe(fork((_, { meta }) => meta)))).toEqual([{}]);
  });

  it("neither freezes nor aliases the caller's collections", async () => {
    const item = { n: 1 };
    const original = { list: [item], map: new Map([['k', item]]), set: new Set([item]) };
    const expected = structuredClone(original);
    const ctx = await createContextWithMeta(original);
    item.n = 2;
    original.list.pop();
    original.map.clear();
    original.set.clear();
    expect(ctx.meta).toEqual(expected);
  });

  it('shares class instances and typed arrays by reference, unfrozen', async () => {
    const handles = {
      controller: new AbortController(),
      bytes: new Uint8Array(1),
      url: new URL('file:///a'),
    };
    const ctx = await createContextWithMeta({ handles });
    ctx.updateMeta((draft) => void ((draft.handles as Meta).other = 1));
    for (const [name, handle] of Object.entries(handles)) {
      expect((ctx.meta.handles as Meta)[name]).toBe(handle);
      expect(Object.isFrozen(handle)).toBe(false);
    }
  });

  it('is deeply immutable', async () => {
    const { meta } = await createContextWithMeta({ list: [1], map: new Map() });
    expect(() => ((meta as Meta).x = 1)).toThrow();
    expect(() => (meta.list as number[]).push(2)).toThrow();
    expect(() => (meta.map as Map<number, number>).set(1, 1)).toThrow();
  });

  it('has Maps and Sets that successive recipes can update', async () => {
    const ctx = await createContextWithMeta({ map: new Map(), set: new Set() });
    for (const n of [1, 2]) {
      ctx.updateMeta((draft) => {
        (draft.map as Map<number, number>).set(n, n);
        (draft.set as Set<number>).add(n);
      });
    }
    expect([[...(ctx.meta.map as Map<number, number>).keys()], [...(ctx.meta.set as Set<number>)]]).toEqual([
      [1, 2],
      [1, 2],
    ]);
  });

  it('copies what a recipe assigns', async () => {
    const ctx = await createContextWithMeta({});
    const original = { list: [1] };
    ctx.updateMeta((draft) => void (draft.own = original));
    original.list.push(2);
    expect(ctx.meta).toEqual({ own: { list: [1] } });
  });

  it('is unchanged when a recipe throws', async () => {
    const ctx = await createContextWithMeta({ n: 1 });
    expect(() => ctx.updateMeta((draft) => ((draft.n = 2), throwValue('bad')))).toThrow('bad');
    expect(ctx.meta).toEqual({ n: 1 });
  });

  it('may be cyclic', async () => {
    const node: Meta = {};
    node.self = node;
    const ctx = await createContextWithMeta({ node });
    ctx.updateMeta((draft) => void (draft.other = node));
    expect(ctx.meta).toEqual({ node, other: node });
    expect(ctx.meta.node).not.toBe(node);
  });

  it('keeps a key called __proto__ as data', async () => {
    const { meta } = await createContextWithMeta(JSON.parse('{"__proto__":{"admin":true}}') as Meta);
    expect([Object.keys(meta), meta.admin]).toEqual([['__proto__'], undefined]);
  });

  it('is isolated between partitions', async () => {
    const node = iterative(
      ([n]: number[], ctx) => {
        ctx.updateMeta((draft) => void (draft.seen as number[]).push(n!));
        return ctx.meta;
      },
      { interleave: true, meta: (arrival) => ({ arrival, seen: [] }) },
    );
    expect((await collectValues(of([1, 2], [3]).pipe(node))).flat()).toEqual([
      { arrival: [1, 2], seen: [1] },
      { arrival: [1, 2], seen: [2] },
      { arrival: [3], seen: [3] },
    ]);
  });

  it('propagates through ctx.send as a snapshot, and never back to the sender', async () => {
    const inner = parallel(async (_: number[], ctx) => {
      await flushTasks();
      ctx.updateMeta((draft) => void (draft.inner = true));
      return ctx.meta;
    });
    const outer = fork(async (_: number, ctx) => {
      ctx.updateMeta((draft) => void (draft.step = 1));
      const reply = ctx.send(inner, [1]);
      ctx.updateMeta((draft) => void (draft.step = 2));
      return [...(await reply), ctx.meta];
    });
    expect(await collectValues(of(1).pipe(outer))).toEqual([[{ step: 1, inner: true }, { step: 2 }]]);
  });

  it("from a sender takes precedence over the node's meta option", async () => {
    const { send } = start(
      iterative((_: number[], ctx) => ctx.meta, { meta: () => ({ a: 'node', b: 'node' }) }),
    );
    expect(await send([1], { meta: { a: 'sender' } })).toEqual([{ a: 'sender', b: 'node' }]);
  });

  it('does not propagate to the next operator of a pipe', async () => {
    const tagged = fork((n: number) => n, { meta: () => ({ tenant: 'acme' }) });
    expect(
      await collectValues(
        of(1).pipe(
          tagged,
          fork((_, { meta }) => meta),
        ),
      ),
    ).toEqual([{}]);
  });

  it('must be a plain object', async () => {
    const node = fork(() => {}, { meta: () => 'tenant' as never, onError: (error) => error });
    expect(await collectValues(of(1).pipe(node))).toEqual([expect.any(InputError)]);
    await expect(createContextWithMeta(new Map() as never)).rejects.toThrow(/meta.*plain object.*Map/);
  });
});
