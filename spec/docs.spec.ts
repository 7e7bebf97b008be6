import { execFile } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { transformWithOxc } from 'vite';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { readCodeBlocks, listPages, type CodeBlock } from './support/code-blocks.ts';
import { findBrokenLinks, listLinks } from './support/links.ts';
import { findTypeErrors } from './support/tsc.ts';

// DOCS=fork checks only the pages whose path contains "fork".
const root = fileURLToPath(new URL('..', import.meta.url));
const pages = listPages(root).filter((page) => page.includes(process.env.DOCS ?? ''));
const blocks = pages.flatMap((page) => readCodeBlocks(root, page));
const checkedBlocks = blocks.filter(({ mode }) => mode !== 'no-check');
const runnableBlocks = blocks.filter(({ mode }) => mode === '');

let tempDirectory: string;

const getBlockName = ({ page, line }: CodeBlock) => `${page}:${line}`;
const getBlockDirectory = (block: CodeBlock) => join(tempDirectory, getBlockName(block).replace(/\W/g, '-'));
const getSourcePath = (block: CodeBlock) => join(getBlockDirectory(block), `block.${block.language}`);

/** Node strips types but does not transform JSX. Returns the path of the JavaScript file. */
async function transformJsx(block: CodeBlock): Promise<string> {
  const path = join(getBlockDirectory(block), 'block.js');
  writeFileSync(path, (await transformWithOxc(block.code, getSourcePath(block))).code);
  return path;
}

async function runBlock(block: CodeBlock): Promise<string> {
  const path = block.language === 'tsx' ? await transformJsx(block) : getSourcePath(block);
  const options = {
    cwd: getBlockDirectory(block),
    env: { ...process.env, FORCE_COLOR: '0' },
    timeout: 50_000,
  };
  return (await promisify(execFile)(process.execPath, [path], options)).stdout;
}

beforeAll(async () => {
  // Inside the project, so that the blocks resolve its dependencies, and `rx-activity` to dist/.
  mkdirSync(join(root, '.cache'), { recursive: true });
  tempDirectory = mkdtempSync(join(root, '.cache', 'docs-'));
  for (const block of checkedBlocks) {
    mkdirSync(getBlockDirectory(block));
    // Leading blank lines align the compiler's line numbers with those of the page.
    writeFileSync(getSourcePath(block), '\n'.repeat(block.line) + block.code);
  }
});

afterAll(() => rmSync(tempDirectory, { recursive: true, force: true }));

describe('the code in the documentation', () => {
  it('is fenced as runnable, no-run or no-check', () => {
    expect(blocks.length).toBeGreaterThan(0);
    expect(blocks.filter(({ mode }) => !['', 'no-run', 'no-check'].includes(mode)).map(getBlockName)).toEqual(
      [],
    );
  });

  it.skipIf(checkedBlocks.length === 0)('type-checks against the built declarations', async () => {
    const compilerOptions = { moduleDetection: 'force', paths: {} };
    expect(await findTypeErrors(root, checkedBlocks.map(getSourcePath), compilerOptions)).toEqual([]);
  });

  for (const block of runnableBlocks) {
    it.concurrent(`${getBlockName(block)} runs`, async ({ expect }) => {
      await expect(runBlock(block)).resolves.toEqual(block.output ?? expect.any(String));
    });
  }
});

describe('the links in the documentation', () => {
  it.each(pages)('resolve from %s', (page) => expect(findBrokenLinks(root, page)).toEqual([]));

  it('include every page in the README', () => {
    const linked = listLinks(root, 'README.md');
    expect(pages.filter((page) => page !== 'README.md' && !linked.includes(page))).toEqual([]);
  });
});
