import { globSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, it } from 'vitest';
import { PROJECT_ROOT } from '../../examples/support/processes.ts';
import { findTypeErrors } from '../support/tsc.ts';

// A type assertion does nothing at run time, so every file that has one is compiled here.
const TYPE_ASSERTION = /\b(expectTypeOf|assertType)[(<]|\/[/*] *@ts-expect-error/;

const paths = globSync('spec/**/*.{ts,tsx}', { cwd: PROJECT_ROOT }).filter(
  (path) => path.endsWith('.types.ts') || TYPE_ASSERTION.test(readFileSync(join(PROJECT_ROOT, path), 'utf8')),
);

let errors: string[];
beforeAll(async () => {
  errors = await findTypeErrors(PROJECT_ROOT, paths);
}, 120_000);

it('finds type assertions outside this directory', () => {
  expect(paths.filter((path) => !path.endsWith('.types.ts'))).not.toEqual([]);
});

it('compiles every file that has a type assertion', () => {
  expect(errors).toEqual([]);
});
