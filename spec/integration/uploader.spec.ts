import { randomBytes } from 'node:crypto';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Page, Route } from 'playwright-core';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { findFreePort } from '../../examples/support/ports.ts';
import { startScript, type ChildProcessHandle } from '../../examples/support/processes.ts';
import { createTempDirectory } from '../../examples/support/temp-directory.ts';
import { CHUNK_BYTES } from '../../examples/uploader/app/server.ts';
import { createRange } from '../support/index.ts';
import { usePages } from './pages/open-page.ts';

const openPage = usePages();
const [sourceDirectory, uploadDirectory] = [createTempDirectory(), createTempDirectory()];
let server: ChildProcessHandle;
let url: string;

beforeAll(async () => {
  const settings = {
    PORT: String(await findFreePort()),
    UPLOAD_FOLDER: uploadDirectory.path,
    UPLOAD_DELAY_MS: '0',
  };
  server = startScript('examples/uploader/main.ts', [], { env: { ...process.env, ...settings } });
  [url] = await server.waitFor(/http:\S+/);
});

afterAll(async () => {
  await server.kill();
  sourceDirectory.remove();
  uploadDirectory.remove();
});

const expectPolled = <T>(read: () => T) => expect.poll(read, { timeout: 30_000 });

/** Runs in the page. An IndexedDB read waits for earlier writes. */
function readCheckpoint(): Promise<string> {
  return new Promise((resolve) => {
    const openRequest = indexedDB.open('uploader-queue');
    openRequest.onsuccess = () => {
      const readRequest = openRequest.result.transaction('records').objectStore('records').getAll();
      readRequest.onsuccess = () => resolve(readRequest.result.join());
    };
  });
}

/** The page object of the uploader. It intercepts chunk requests until the test forwards them. */
class UploaderPage {
  /** The chunk index of each request so far. */
  readonly requestedChunks: number[] = [];
  private readonly interceptedRoutes: Route[] = [];
  private isIntercepting = true;

  constructor(readonly page: Page) {}

  async open(): Promise<this> {
    await this.page.route(/\/uploads\/[^/]+\/\d+$/, async (route) => {
      this.requestedChunks.push(Number(route.request().url().split('/').pop()));
      if (this.isIntercepting) this.interceptedRoutes.push(route);
      else await route.continue();
    });
    await this.page.goto(url);
    return this;
  }

  async selectFiles(chunksByName: Record<string, number>): Promise<void> {
    for (const [name, chunks] of Object.entries(chunksByName)) {
      writeFileSync(join(sourceDirectory.path, name), randomBytes(chunks * CHUNK_BYTES));
    }
    const paths = Object.keys(chunksByName).map((name) => join(sourceDirectory.path, name));
    await this.page.getByLabel('Drop files here').setInputFiles(paths);
  }

  async forwardRequests(count: number): Promise<void> {
    for (let index = 0; index < count; index++) await (await this.takeInterceptedRoute()).continue();
  }

  async forwardAllRequests(): Promise<void> {
    this.isIntercepting = false;
    await this.forwardRequests(this.interceptedRoutes.length);
  }

  async takeInterceptedRoute(): Promise<Route> {
    await expectPolled(() => this.interceptedRoutes.length).toBeGreaterThan(0);
    return this.interceptedRoutes.shift()!;
  }

  /** Waits for the displayed counts, and for one intercepted request per running chunk. */
  async waitForCounts(running: number, waiting: number): Promise<void> {
    await expectPolled(() => this.page.getByTestId('stats').innerText()).toBe(
      `${running} running, ${waiting} waiting`,
    );
    await expectPolled(() => this.interceptedRoutes.length).toBe(running);
  }

  /** Waits for a stable checkpoint first, because a reload during a write can repeat a completed chunk. */
  async reload(): Promise<void> {
    let previous: unknown;
    await expectPolled(async () => previous === (previous = await this.page.evaluate(readCheckpoint))).toBe(
      true,
    );
    this.interceptedRoutes.length = this.requestedChunks.length = 0;
    await this.page.reload();
  }

  async cancel(name: string): Promise<void> {
    await this.getRow(name).getByRole('button', { name: 'Cancel' }).click();
    await this.getRow(name).waitFor({ state: 'detached' });
  }

  getRow(name: string) {
    return this.page.getByRole('listitem', { name, exact: true });
  }

  getProgress(): Promise<string[]> {
    const bars = this.page.locator('progress');
    return bars.evaluateAll((all: HTMLProgressElement[]) => all.map(({ value, max }) => `${value}/${max}`));
  }

  async isIntact(name: string): Promise<boolean> {
    const href = await this.getRow(name).getByRole('link', { name: 'Download' }).getAttribute('href');
    const response = await this.page.request.get(new URL(href!, this.page.url()).href);
    return (await response.body()).equals(readFileSync(join(sourceDirectory.path, name)));
  }
}

const openUploader = async () => new UploaderPage((await openPage()).page).open();

describe('the uploader, in Chromium', () => {
  it('uploads files intact, with progress for each', async () => {
    const app = await openUploader();
    const names = ['<b>ü & "q".bin', 'empty', 'last'];
    await app.selectFiles({ [names[0]!]: 2.5, empty: 0, last: 4 });
    await app.waitForCounts(3, 5);
    await app.forwardRequests(2);
    await expectPolled(() => app.getProgress()).toEqual(['2/3', '0/1', '0/4']);
    await app.forwardAllRequests();
    for (const name of names) expect(await app.isIntact(name)).toBe(true);
    expect(app.requestedChunks).toHaveLength(8);
  });

  it('pauses, and applies the concurrency of the slider', async () => {
    const app = await openUploader();
    await app.selectFiles({ film: 16 });
    await app.waitForCounts(3, 13);
    await app.page.getByRole('button', { name: 'Pause' }).click();
    await app.forwardRequests(3);
    await app.waitForCounts(0, 13);
    await app.page.getByRole('slider').fill('5');
    await app.page.getByRole('button', { name: 'Resume' }).click();
    await app.waitForCounts(5, 8);
    await app.page.getByRole('slider').press('Home');
    await app.forwardRequests(5);
    await app.waitForCounts(1, 7);
    await app.forwardAllRequests();
    expect(await app.isIntact('film')).toBe(true);
  });

  it('cancels one file, aborts its requests, and does not restore it after a reload', async () => {
    const app = await openUploader();
    const before = readdirSync(uploadDirectory.path).length;
    const aborted: string[] = [];
    app.page.on('requestfailed', (request) => /\/\d+$/.test(request.url()) && aborted.push(request.url()));
    await app.selectFiles({ cancelled: 9, retained: 4 });
    await app.waitForCounts(3, 10);
    await app.cancel('cancelled');
    await expectPolled(() => aborted).toHaveLength(3);
    await expectPolled(() => app.requestedChunks).toHaveLength(6);
    await expectPolled(() => readdirSync(uploadDirectory.path)).toHaveLength(before + 1);
    await app.reload();
    await app.forwardAllRequests();
    expect(await app.isIntact('retained')).toBe(true);
    expect(await app.getProgress()).toEqual(['4/4']);
    expect(app.requestedChunks).toHaveLength(4);
  });

  it('resumes after a reload without resending a completed chunk', async () => {
    const app = await openUploader();
    await app.selectFiles({ first: 10, second: 2 });
    await app.forwardRequests(6);
    await app.waitForCounts(3, 3);
    await app.reload();
    await app.waitForCounts(3, 3);
    await expectPolled(() => app.getProgress()).toEqual(['6/10', '0/2']);
    await app.forwardAllRequests();
    expect([await app.isIntact('first'), await app.isIntact('second')]).toEqual([true, true]);
    expect(app.requestedChunks.toSorted()).toEqual([0, 1, ...createRange(6, 9)]);
  });

  it('cancels a file that was resumed', async () => {
    const app = await openUploader();
    await app.selectFiles({ retained: 4, cancelled: 5 });
    await app.waitForCounts(3, 6);
    await app.reload();
    await app.waitForCounts(3, 6);
    await app.cancel('cancelled');
    await app.forwardAllRequests();
    await app.waitForCounts(0, 0);
    expect(await app.isIntact('retained')).toBe(true);
    expect(app.requestedChunks).toHaveLength(4);
  });

  it('transfers ownership to a second tab', async () => {
    const first = await openUploader();
    await first.selectFiles({ shared: 5 });
    await first.waitForCounts(3, 2);
    const second = await new UploaderPage(await first.page.context().newPage()).open();
    await second.waitForCounts(3, 2);
    await first.forwardRequests(1);
    expect(await first.page.getByRole('alert').innerText()).toContain('Another tab has taken over');
    await second.forwardAllRequests();
    expect(await second.isIntact('shared')).toBe(true);
  });

  it('marks a file whose chunk fails every attempt, uploads the others, and retries only that chunk', async () => {
    const { page, problems } = await openPage();
    const app = await new UploaderPage(page).open();
    await page.getByRole('slider').fill('1');
    await app.selectFiles({ failing: 2, succeeding: 1 });
    for (let attempt = 0; attempt < 3; attempt++)
      await (await app.takeInterceptedRoute()).fulfill({ status: 503 });
    await app.forwardAllRequests();
    expect(await app.isIntact('succeeding')).toBe(true);
    expect(await app.getRow('failing').innerText()).toContain('The server responded with 503');
    await app.getRow('failing').getByRole('button', { name: 'Retry' }).click();
    expect(await app.isIntact('failing')).toBe(true);
    expect(app.requestedChunks).toEqual([0, 0, 0, 1, 0, 0]);
    expect(problems.splice(0)).toEqual(Array(3).fill(expect.stringContaining('503')));
  });
});
