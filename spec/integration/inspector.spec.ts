import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { Page } from 'playwright-core';
import { createMonitor, fork, iterative, parallel } from 'rx-activity';
import { inspect } from 'rx-activity/inspector';
import { map, of, range, timer, VirtualTimeScheduler } from 'rxjs';
import { afterAll, describe, expect, it, vi } from 'vitest';
import { startScript } from '../../examples/support/processes.ts';
import { createTempDirectory } from '../../examples/support/temp-directory.ts';
import { throwValue, createRange } from '../support/index.ts';
import { usePages } from './pages/open-page.ts';

const openPage = usePages();
const directory = createTempDirectory();
const file = join(directory.path, 'report.html');
afterAll(directory.remove);

async function openReport(html: string): Promise<Page> {
  const { page, problems } = await openPage();
  writeFileSync(file, html);
  page.on(
    'request',
    (request) => request.isNavigationRequest() || problems.push(`requested ${request.url()}`),
  );
  await page.goto(pathToFileURL(file).href);
  return page;
}

async function readRows(page: Page, table: string): Promise<string[][]> {
  const rows = await page.getByRole('region', { name: table }).getByRole('row').all();
  return Promise.all(rows.map((row) => row.locator('th, td').allInnerTexts()));
}

/** The position of the first failure-coloured pixel on the first track. */
function findFailure(page: Page): Promise<{ x: number; y: number } | undefined> {
  return page.evaluate(() => {
    const canvas = document.querySelector<HTMLCanvasElement>('.track')!;
    const { data } = canvas.getContext('2d')!.getImageData(0, 0, canvas.width, canvas.height);
    const index = new Uint32Array(data.buffer).indexOf(0xff452fd9);
    return index < 0 ? undefined : { x: index % canvas.width, y: Math.floor(index / canvas.width) + 1 };
  });
}

async function hoverFailure(page: Page): Promise<string> {
  await page
    .locator('.track')
    .first()
    .hover({ position: (await findFailure(page))! });
  return page.getByRole('tooltip').innerText();
}

describe('the report, in Chromium', () => {
  it('shows one failure among 100,000 runs, and zooms in on it', async () => {
    const monitor = createMonitor();
    const { toHtml } = inspect(monitor);
    const scheduler = new VirtualTimeScheduler();
    const step = (n: number) =>
      timer(8, scheduler).pipe(map(() => n === 60_003 && throwValue(new Error('the one'))));
    range(100_000)
      .pipe(fork(step, { name: 'work', onError: () => undefined, monitor, scheduler }))
      .subscribe();
    scheduler.flush();
    const html = toHtml();
    const page = await openReport(html);

    expect(html.length).toBeLessThan(4_000_000);
    expect(await page.locator('*').count()).toBeLessThan(200);
    expect(await readRows(page, 'Nodes')).toEqual([
      ['Node', 'Completed', 'Failed', 'Most running', 'Most waiting', 'Mean run', 'Longest run'],
      ['work', '99,999', '1', '8', '100,000', '8 ms', '8 ms'],
    ]);
    expect(await hoverFailure(page)).toMatch(/^failed, 8 ms\narrival 60003, .*\nError: the one$/);

    const { x, y, width } = (await page.locator('.track').boundingBox())!;
    const getAxisLabel = () => page.locator('#axis').getAttribute('aria-label');
    await page.mouse.move(x + width / 2, y + 10);
    expect(await page.getByRole('tooltip').innerText()).toMatch(/^(49,9|50,0)\d\d waiting$/);
    await page.mouse.down();
    await page.mouse.move(x + width * 0.75, y + 10);
    await page.mouse.up();
    expect(await getAxisLabel()).toBe('From 50 s to 75 s');
    expect(((await findFailure(page))!.x / width) * 25 + 50).toBeCloseTo(60, 1);
    await page.getByRole('button', { name: 'Zoom in' }).click();
    expect(await getAxisLabel()).toBe('From 59.375 s to 65.625 s');
    await page.getByRole('button', { name: 'Later' }).click();
    expect(await findFailure(page)).toBeUndefined();
    await page.getByRole('button', { name: 'Show all' }).click();
    expect(await getAxisLabel()).toBe('From 0 s to 100 s');
  });

  it('fits 100,000 concurrent runs on a screen', async () => {
    const monitor = createMonitor();
    const { toHtml } = inspect(monitor);
    const settlers: (() => void)[] = [];
    const step = ([n]: number[]) =>
      new Promise<void>((resolve, reject) =>
        settlers.push(n === 77_777 ? () => reject(new Error('wide')) : resolve),
      );
    const done = of(createRange(0, 99_999))
      .pipe(parallel(step, { onError: () => undefined, monitor }))
      .forEach(() => {});
    await vi.waitFor(() => expect(settlers).toHaveLength(100_000), 60_000);
    settlers.forEach((settle) => settle());
    await done;
    const page = await openReport(toHtml());
    expect((await page.locator('.track').boundingBox())!.height).toBeLessThan(300);
    expect(await page.getByRole('heading', { level: 3 }).innerText()).toContain('100,000 slots');
    expect(await findFailure(page)).toBeDefined();
  });

  it('escapes titles, names and errors', async () => {
    const text = `</script></title><!--<script><img src=x> "a" 'b' &amp; $& \${c} ü 日本`;
    const monitor = createMonitor();
    const { toHtml } = inspect(monitor);
    of([1])
      .pipe(iterative(() => throwValue(new Error(text)), { name: text, onError: () => undefined, monitor }))
      .subscribe();
    const page = await openReport(toHtml({ title: text }));

    expect([await page.title(), await page.locator('h1').innerText()]).toEqual([text, text]);
    expect((await readRows(page, 'Errors'))[1]!.slice(0, 2)).toEqual([`Error: ${text}`, text]);
    expect((await readRows(page, 'Invocations'))[1]![0]).toBe(text);
    expect(await page.locator('.track').getAttribute('aria-label')).toContain(text);
    expect(await hoverFailure(page)).toContain(text);
    expect([await page.locator('img').count(), await page.locator('script').count()]).toEqual([0, 2]);
  });

  it('distinguishes evicted runs from idle time', async () => {
    const monitor = createMonitor();
    const { toHtml } = inspect(monitor, { maxRuns: 2 });
    const scheduler = new VirtualTimeScheduler();
    of(createRange(1, 10))
      .pipe(iterative(() => timer(10, scheduler), { monitor, scheduler }))
      .subscribe();
    scheduler.flush();
    const page = await openReport(toHtml());
    await page.locator('.track').hover({ position: { x: 100, y: 48 } });
    expect(await page.getByRole('tooltip').innerText()).toBe('These runs are no longer kept');
  });

  it('shows a usage hint when it is empty', async () => {
    const page = await openReport(inspect(createMonitor()).toHtml());
    expect(await page.locator('section').innerText()).toMatch(/^Nothing was recorded/);
  });

  it('is written by the example', async () => {
    await startScript('examples/inspector/main.ts', [directory.path]).waitForSuccess();
    const page = await openReport(readFileSync(file, 'utf8'));
    expect((await readRows(page, 'Errors')).map((row) => row.slice(0, 4))).toEqual([
      ['Error', 'Node', 'Effect', 'Count'],
      ['Error: 502 Bad Gateway', 'fetch price', 'retried', '13'],
      ['RangeError: The product has no price', 'fetch price', 'failed', '4'],
    ]);
  });
});
