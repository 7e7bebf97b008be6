import { fileURLToPath } from 'node:url';
import type { Plugin } from 'vite';
import { launchChromium } from '../../examples/support/chromium.ts';
import { serveModule } from '../../examples/support/module-page.ts';
import type { Settings } from './measure.ts';
import type * as Page from './page.ts';
import './resolve-package.ts';
import type { RowResult } from './results.ts';
import { getContender } from './row.ts';

declare const subject: typeof Page;

/** Takes precedence over the `paths` in tsconfig.json, which lead to the source. */
const RESOLVE_BUILT_PACKAGE: Plugin = {
  name: 'resolve-built-package',
  enforce: 'pre',
  resolveId: {
    filter: { id: /^rx-activity(\/|$)/ },
    handler: (specifier) => fileURLToPath(import.meta.resolve(specifier)),
  },
};

/** Measures the headline rows and the `needsBrowser` rows in Chromium, each contender in a new page. */
export async function measureInChromium(
  results: readonly RowResult[],
  settings: Settings,
): Promise<RowResult[]> {
  const server = await serveModule('benchmarks/harness/page.ts', 'production', [RESOLVE_BUILT_PACKAGE]);
  const browser = await launchChromium();
  const title = `In Chromium ${browser.version().split('.')[0]}`;
  const suite = { title, file: 'chromium', module: server.url, rows: [] };
  const measured: RowResult[] = [];
  try {
    for (const {
      row,
      size,
      suite: { file },
    } of results) {
      if (!row.headline && !row.needsBrowser) continue;
      const entries = Object.entries(row.contenders).filter(([name]) => !getContender(row, name).needsNode);
      const measurements: RowResult['measurements'] = new Map();
      for (const [name] of entries) {
        const page = await browser.newPage();
        await page.goto(server.url);
        const job = [file, row.name, name, settings] as const;
        measurements.set(name, await page.evaluate((args) => subject.measureRow(...args), job));
        await page.close();
      }
      const inPage = {
        ...row,
        name: `${file}/${row.name}`,
        headline: false,
        contenders: Object.fromEntries(entries),
      };
      measured.push({ suite, row: inPage, size, measurements });
    }
    return measured;
  } finally {
    await browser.close();
    server.close();
  }
}
