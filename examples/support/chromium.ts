import { chromium, type Browser } from 'playwright-core';
import { findProgram } from './processes.ts';

/** Starts headless Chromium from the path in `CHROMIUM`, or else from PATH. */
export function launchChromium(): Promise<Browser> {
  return chromium.launch({
    executablePath: process.env.CHROMIUM ?? findProgram('chromium', 'chromium'),
    args: ['--disable-gpu', '--disable-quic'],
  });
}
