import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { createTempDirectory } from '../../examples/support/temp-directory.ts';
import { VIEWER } from '../../lib/inspector/report/viewer.ts';
import { compileFiles, getTypeErrors } from '../support/compiler.ts';

it('type-checks the viewer script as browser JavaScript', () => {
  const directory = createTempDirectory();
  onTestFinished(directory.remove);
  const [viewer, misspelt] = [join(directory.path, 'viewer.mjs'), join(directory.path, 'misspelt.mjs')];
  writeFileSync(viewer, VIEWER);
  writeFileSync(misspelt, VIEWER.replace('area.clientWidth', 'area.clientWith'));
  const program = compileFiles([viewer, misspelt], {
    allowJs: true,
    checkJs: true,
    strict: false,
    noUncheckedIndexedAccess: false,
    noUnusedLocals: true,
    types: [],
  });
  expect(getTypeErrors(program, viewer, 'viewer')).toEqual([]);
  expect(getTypeErrors(program, misspelt)).toEqual([expect.stringContaining('clientWith')]);
});
