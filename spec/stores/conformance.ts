import * as fc from 'fast-check';
import { afterEach, describe, expect, it } from 'vitest';
import { CheckpointError } from '../../lib/checkpoint/errors.ts';
import type { CheckpointStore, StoreSession } from '../../lib/checkpoint/store.ts';

export const createChanges = (records: Record<string, string | undefined>) =>
  new Map(Object.entries(records));

/** Opens `key` as a new owner, and returns its records. */
export async function readRecords(store: CheckpointStore, key: string) {
  const session = await store.open(key);
  await session.close();
  return Object.fromEntries(session.records);
}

const NOT_OWNER = { name: 'CheckpointError', code: 'CHECKPOINT_NOT_OWNER', key: 'job' };

/** The contract of every store. `createStores` returns two clients of one new, empty database. */
export function describeStore(
  name: string,
  createStores: () => Promise<readonly [CheckpointStore, CheckpointStore]>,
) {
  const sessions: StoreSession[] = [];

  async function openSession(store: CheckpointStore, key = 'job') {
    const session = await store.open(key);
    sessions.push(session);
    return session;
  }

  describe(`${name} conforms to CheckpointStore`, () => {
    afterEach(async () => {
      for (const session of sessions.splice(0)) await session.close();
    });

    it('returns the written records to the next owner, even if the previous one did not close', async () => {
      const [store, other] = await createStores();
      const session = await openSession(store);
      await session.write(createChanges({ a: '1', b: '2', c: '3' }));
      await session.write(createChanges({ a: 'one', b: undefined, missing: undefined, empty: '' }));
      await session.write(createChanges({}));
      expect(session.records.size).toBe(0);
      expect(await readRecords(other, 'job')).toEqual({ a: 'one', c: '3', empty: '' });
    });

    it('agrees with a Map over any history of writes and owners', async () => {
      const stores = await createStores();
      const change = fc.tuple(
        fc.constantFrom('a', 'A', 'a ', 'a/1'),
        fc.option(fc.string(), { nil: undefined }),
      );
      const model = new Map<string, string>();
      const sessions = await fc.sample(fc.array(fc.array(change), { maxLength: 4 }), {
        seed: 3,
        numRuns: 20,
      });
      for (const [sessionIndex, writes] of sessions.entries()) {
        const session = await openSession(stores[sessionIndex % 2]!);
        expect(session.records).toEqual(model);
        for (const write of writes) {
          await session.write(new Map(write));
          for (const [name, text] of write)
            void (text === undefined ? model.delete(name) : model.set(name, text));
        }
        if (sessionIndex % 3 === 0) await session.close();
      }
    });

    it('keeps names and texts exactly', async () => {
      const [store, other] = await createStores();
      const texts = [
        'NULL',
        '007',
        '1e3',
        ' a\r\n',
        '\\x00\\',
        '{"a",b}',
        "'); --",
        '\ufeffé😀\uffff',
        '$1 ?',
      ];
      const records = new Map([
        ...texts.map((text, n) => [`text ${n}`, text] as const),
        ...['', 'NULL', '__proto__', '1', '01', `"'\\{,}%`].map((name) => [name, name] as const),
      ]);
      await (await openSession(store)).write(records);
      expect((await openSession(other)).records).toEqual(records);
    });

    it('accepts any string as a key, and isolates keys', async () => {
      const [store, other] = await createStores();
      const longKey = (await fc.sample(fc.uuid(), { seed: 1, numRuns: 300 })).join();
      const keys = [
        'job',
        'Job',
        'job ',
        'job/1',
        'jo%',
        "'; DROP TABLE rx_activity_records; --",
        '__proto__',
      ];
      keys.push('a\0b', 'a\0c', '\ud800', '\ud801', '\ufffd', 'é', 'e\u0301', `${longKey}1`, `${longKey}2`);
      for (const [n, key] of keys.entries())
        await (await openSession(store, key)).write(createChanges({ n: String(n) }));
      for (const [n, key] of keys.entries()) expect(await readRecords(other, key)).toEqual({ n: String(n) });
    });

    it('accepts a large record, and more records in one write than a statement has parameters', async () => {
      const [store, other] = await createStores();
      const records = Object.fromEntries(Array.from({ length: 33_000 }, (_, n) => [`r${n}`, String(n)]));
      records.large = 'é'.repeat(2_000_000);
      await (await openSession(store)).write(createChanges(records));
      expect(await readRecords(other, 'job')).toEqual(records);
    });

    it('fences off the earlier owner, whose close does not affect the new owner', async () => {
      const [store, other] = await createStores();
      const first = await openSession(store);
      const second = await openSession(other);
      await expect(first.write(createChanges({ a: 'stale' }))).rejects.toMatchObject(NOT_OWNER);
      await first.close();
      await second.write(createChanges({ b: 'new' }));
      expect(await readRecords(store, 'job')).toEqual({ b: 'new' });
    });

    it('passes the records to validate, and keeps the current owner if validate throws', async () => {
      const [store, other] = await createStores();
      const owner = await openSession(store);
      await owner.write(createChanges({ a: '1' }));
      const opening = other.open('job', {
        validate(records) {
          throw new CheckpointError('CHECKPOINT_NEWER_FORMAT', 'job', `a is ${records.get('a')}`);
        },
      });
      await expect(opening).rejects.toMatchObject({
        code: 'CHECKPOINT_NEWER_FORMAT',
        message: 'checkpoint "job": a is 1',
      });
      await owner.write(createChanges({ a: '2' }));
      expect(await readRecords(other, 'job')).toEqual({ a: '2' });
    });

    it('keeps an owner fenced after its successor has cleared the key and closed', async () => {
      const [store, other] = await createStores();
      const first = await openSession(store);
      await readRecords(other, 'job');
      await expect(first.write(createChanges({ a: 'stale' }))).rejects.toMatchObject(NOT_OWNER);
      const third = await openSession(other);
      await third.write(createChanges({ a: 'new' }));
      await expect(first.write(createChanges({ a: undefined }))).rejects.toMatchObject(NOT_OWNER);
      expect(await readRecords(store, 'job')).toEqual({ a: 'new' });
    });

    it('returns to a new owner exactly the successful writes, each applied atomically', async () => {
      const [store, other] = await createStores();
      for (let round = 0; round < 10; round++) {
        const first = await openSession(store);
        await first.write(createChanges({ a: '0', b: '0' }));
        let writeCount = 0;
        const writing = (async () => {
          for (; writeCount < 20; writeCount++)
            await first.write(createChanges({ a: `${writeCount + 1}`, b: `${writeCount + 1}` }));
        })().catch((error: unknown) => expect(error).toMatchObject(NOT_OWNER));
        const [second] = await Promise.all([openSession(other), writing]);
        expect(second.records).toEqual(createChanges({ a: `${writeCount}`, b: `${writeCount}` }));
      }
    });

    it('has exactly one owner after concurrent opens of a new database', async () => {
      const stores = await createStores();
      const sessions = await Promise.all(Array.from({ length: 8 }, (_, n) => openSession(stores[n % 2]!)));
      const writes = await Promise.allSettled(
        sessions.map((session, n) => session.write(createChanges({ [n]: 'won' }))),
      );
      const winners = writes.flatMap(({ status }, n) => (status === 'fulfilled' ? String(n) : []));
      expect(winners).toHaveLength(1);
      expect(Object.keys(await readRecords(stores[0], 'job'))).toEqual(winners);
    });

    it('serves many keys concurrently', async () => {
      const stores = await createStores();
      const keys = Array.from({ length: 12 }, (_, n) => `job ${n}`);
      await Promise.all(
        keys.map(async (key, n) => {
          const session = await openSession(stores[n % 2]!, key);
          for (let step = 0; step < 5; step++)
            await session.write(createChanges({ [step]: key, [step - 1]: undefined }));
        }),
      );
      for (const key of keys) expect(await readRecords(stores[0], key)).toEqual({ 4: key });
    });
  });
}
