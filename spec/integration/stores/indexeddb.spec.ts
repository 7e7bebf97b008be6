import type { Browser, Page } from 'playwright-core';
import { indexedDbStore } from 'rx-activity/indexeddb';
import { afterAll, beforeAll, beforeEach, describe, expect, it } from 'vitest';
import { launchChromium } from '../../../examples/support/chromium.ts';
import { serveModule, type ModulePage } from '../../../examples/support/module-page.ts';
import type { CheckpointStore } from '../../../lib/checkpoint/store.ts';
import { createChanges, describeStore, readRecords } from '../../stores/conformance.ts';
import { History } from './history.ts';
import { JOBS, PARTITION_COUNT, type JobName } from './jobs.ts';

declare const subject: typeof import('./store-page.ts');

let browser: Browser;
let site: ModulePage;
let tab: Page;
let otherTab: Page;
let database = '';

beforeAll(async () => {
  [browser, site] = await Promise.all([
    launchChromium(),
    serveModule('spec/integration/stores/store-page.ts'),
  ]);
  const profile = await browser.newContext();
  [tab, otherTab] = [await profile.newPage(), await profile.newPage()];
  await Promise.all([tab.goto(site.url), otherTab.goto(site.url)]);
});

afterAll(async () => {
  site.close();
  await browser.close();
});

beforeEach(({ task }) => void (database = task.id));

/** A proxy for the store in `page`. Data and the fields of errors are transferred as JSON. */
function createRemoteStore(page: Page): CheckpointStore {
  const rejectWith = (failure: string) =>
    Promise.reject(Object.assign(new Error(), JSON.parse(failure) as object));
  return {
    async open(key, options) {
      if (options?.validate) {
        // A callback cannot cross into the page. One in the page rejects with the records, which `validate` gets here.
        const message = await page.evaluate(
          ([name, key]) =>
            subject
              .indexedDbStore(name)
              .open(key, {
                validate(records) {
                  throw new subject.CheckpointError('CHECKPOINT_DAMAGED', key, JSON.stringify([...records]));
                },
              })
              .then(String, (error: Error) => error.message),
          [database, key] as const,
        );
        options.validate(new Map(JSON.parse(message.slice(message.indexOf('['))) as [string, string][]));
      }
      const session = await page.evaluateHandle(
        ([name, key]) => subject.indexedDbStore(name).open(JSON.parse(key) as string),
        [database, JSON.stringify(key)] as const,
      );
      const records = await session.evaluate((it) => JSON.stringify([...it.records]));
      return {
        records: new Map(JSON.parse(records) as [string, string][]),
        async write(changes) {
          const failure = await session.evaluate(
            (it, entries) =>
              it
                .write(
                  new Map(
                    (JSON.parse(entries) as [string, string | null][]).map(([name, text]) => [
                      name,
                      text ?? undefined,
                    ]),
                  ),
                )
                .catch((error: Error) => JSON.stringify({ ...error, message: error.message })),
            JSON.stringify([...changes]),
          );
          if (failure) await rejectWith(failure);
        },
        close: () => session.evaluate((it) => it.close()),
      };
    },
  };
}

describeStore('indexedDbStore in two tabs', async () => [
  createRemoteStore(tab),
  createRemoteStore(otherTab),
]);

describe('indexedDbStore', () => {
  it('applies nothing of a write that fails halfway', async () => {
    const code = await tab.evaluate(async (name) => {
      const session = await subject.indexedDbStore(name).open('job');
      const uncloneable = Symbol() as never;
      return session
        .write(new Map(Object.entries({ a: '1', b: uncloneable })))
        .catch((error: { code: string }) => error.code);
    }, database);
    expect(code).toBe('CHECKPOINT_STORE_FAILED');
    expect(await readRecords(createRemoteStore(otherTab), 'job')).toEqual({});
  });

  it('lets the database be deleted, and fails the next write', async () => {
    const session = await createRemoteStore(tab).open('job');
    await otherTab.evaluate((name) => subject.deleteDB(name), database);
    await expect(session.write(createChanges({ a: '1' }))).rejects.toMatchObject({
      code: 'CHECKPOINT_STORE_FAILED',
    });
    await session.close();
    expect(await tab.evaluate(() => indexedDB.databases())).not.toContainEqual(
      expect.objectContaining({ name: database }),
    );
  });

  it.each(['before', 'during'])('reconnects if the connection closes %s a transaction', async (phase) => {
    const session = await createRemoteStore(tab).open('job');
    await tab.evaluate((phase) => {
      const { transaction } = Object.getOwnPropertyDescriptors(IDBDatabase.prototype);
      IDBDatabase.prototype.transaction = function (this: IDBDatabase, ...args) {
        Object.defineProperty(IDBDatabase.prototype, 'transaction', transaction);
        const tx = phase === 'during' ? this.transaction(...args) : undefined;
        this.close();
        queueMicrotask(() => tx?.abort());
        return tx ?? this.transaction(...args);
      };
    }, phase);
    await session.write(createChanges({ a: '1' }));
    expect(await readRecords(createRemoteStore(otherTab), 'job')).toEqual({ a: '1' });
    await session.close();
  });

  it("rejects the application's own database", async () => {
    await tab.evaluate(async (name) => (await subject.openDB(name, 3)).close(), database);
    await expect(createRemoteStore(tab).open('job')).rejects.toThrow(
      'Pass the name of a database that is used only for checkpoints',
    );
  });

  it('can be created without IndexedDB, as in server rendering, and rejects when opened', async () => {
    await expect(indexedDbStore('jobs').open('job')).rejects.toThrow('indexedDB is not defined');
  });
});

describe('a job in a page', () => {
  it.each(Object.keys(JOBS) as JobName[])('resumes after each reload: %s', async (name) => {
    const history = await History.create(name);
    for (const runCount of [1, 100, 137, 150, Infinity]) {
      const reloaded = runCount < PARTITION_COUNT && tab.waitForEvent('load');
      const jobArguments = [name, database, history.nextPage, runCount] as const;
      await tab.evaluate((jobArguments) => subject.runUntilReload(...jobArguments), jobArguments);
      await reloaded;
      history.addLog(await tab.evaluate(() => subject.takeLog()));
      if (history.hasAllOutputs) break;
    }
    expect(history.processLogs.length).toBeGreaterThan(2);
    history.assertConsistent();
  });
});
