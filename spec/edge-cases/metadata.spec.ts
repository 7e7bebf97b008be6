import { fork, start, transaction, tryCatch, type Context, type Meta } from 'rx-activity';
import { describe, expect, it } from 'vitest';
import { RecordingDatabase } from '../support/index.ts';

async function runWithMeta<T>(meta: Meta, step: (ctx: Context) => T): Promise<T> {
  const { result } = await start(fork((_: null, ctx) => ({ value: step(ctx) }))).send(null, { meta });
  return (await result)[0]!.value;
}

describe('a snapshot of metadata', () => {
  it('preserves cycles and shared references, including in a Map and a Set', async () => {
    const [map, set, shared] = [new Map<string, unknown>(), new Set<unknown>(), {}];
    const meta = { map: map.set('self', map), set: set.add(set), pair: [shared, shared], root: {} };
    meta.root = meta;
    const copy = (await runWithMeta(meta, (ctx) => ctx.meta)) as typeof meta;
    expect(copy.map).not.toBe(map);
    expect(copy.map.get('self')).toBe(copy.map);
    expect(copy.set.has(copy.set)).toBe(true);
    expect(copy.pair[0]).toBe(copy.pair[1]);
    expect(copy.root).toBe(copy);
  });

  it('shares subclasses of Map and Set by reference, and copies an object with no prototype', async () => {
    const meta = {
      map: new (class extends Map {})(),
      set: new (class extends Set {})(),
      nullPrototype: Object.create(null) as object,
      none: null,
    };
    const copy = await runWithMeta(meta, (ctx) => ctx.meta);
    expect(copy.map).toBe(meta.map);
    expect(copy.set).toBe(meta.set);
    expect(copy.nullPrototype).not.toBe(meta.nullPrototype);
    expect(copy.none).toBeNull();
  });

  it('structurally shares the values that an update does not modify', async () => {
    const meta = { object: { a: {} }, map: new Map([['a', {}]]), set: new Set([{}]) };
    const getNestedValues = (ctx: Context) => {
      const { object, map, set } = ctx.meta as typeof meta;
      return [object.a, map.get('a'), [...set][0]];
    };
    const [before, after] = await runWithMeta(meta, (ctx) => {
      const parts = getNestedValues(ctx);
      ctx.updateMeta((draft) => {
        const { object, map, set } = draft as typeof meta;
        Object.assign(object, { b: 1 });
        map.set('b', {});
        set.add({});
      });
      return [parts, getNestedValues(ctx)];
    });
    expect(after.map((part, index) => part === before[index])).toEqual([true, true, true]);
  });
});

it('a handler receives the metadata as updated by the body of a failed transaction', async () => {
  const body = (_: number, ctx: Context) => {
    ctx.updateMeta(() => ({ stage: 'insert' }));
    throw new Error('conflict');
  };
  const node = tryCatch(transaction(new RecordingDatabase(), body), (_error, _input, ctx) => ctx.meta);
  expect(await start(node).send(1)).toEqual([{ stage: 'insert' }]);
});
