import { mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

export interface TempDirectory {
  readonly path: string;
  readonly remove: () => void;
}

export function createTempDirectory(): TempDirectory {
  const path = realpathSync(mkdtempSync(join(tmpdir(), 'rx-activity-')));
  return { path, remove: () => rmSync(path, { recursive: true, force: true }) };
}
