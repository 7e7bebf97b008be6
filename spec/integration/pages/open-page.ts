import type { Browser, Page } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { launchChromium } from '../../../examples/support/chromium.ts';

export interface WatchedPage {
  readonly page: Page;
  /** Uncaught errors and `console.error` lines. A test fails if any are left at its end. */
  readonly problems: string[];
}

/** Launches Chromium for the spec file. Returns a function that opens a page in a new browser context. */
export function usePages(): () => Promise<WatchedPage> {
  let browser: Browser;
  beforeAll(async () => void (browser = await launchChromium()));
  afterAll(() => browser.close());
  return async () => {
    const profile = await browser.newContext({ viewport: { width: 1080, height: 800 } });
    const page = await profile.newPage();
    const problems: string[] = [];
    page.on('pageerror', (error) => problems.push(error.message));
    page.on('console', (line) => line.type() === 'error' && problems.push(line.text()));
    onTestFinished(async () => {
      await profile.close();
      expect(problems).toEqual([]);
    });
    return { page, problems };
  };
}
