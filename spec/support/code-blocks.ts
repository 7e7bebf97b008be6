import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

export interface CodeBlock {
  readonly page: string;
  /** The line of the opening fence. */
  readonly line: number;
  readonly language: string;
  /** The word after the language: empty, `no-run` or `no-check`. */
  readonly mode: string;
  readonly code: string;
  /** The expected stdout, from the trailing `// => ` lines. */
  readonly output: string | undefined;
}

const FENCED = /^(?<indent> *)```(?<language>tsx?|typescript)\b(?<mode>.*)\n(?<code>[^]*?)^\k<indent>```/gm;
const OUTPUT = /(?:^\/\/ =>.*\n)+(?![^])/m;

export function listPages(root: string): string[] {
  const docs = readdirSync(join(root, 'docs'), { recursive: true, encoding: 'utf8' });
  const pages = [
    ...readdirSync(root).filter((name) => name === 'README.md'),
    ...docs.map((name) => `docs/${name}`),
  ];
  return pages.filter((name) => name.endsWith('.md'));
}

export function readCodeBlocks(root: string, page: string): CodeBlock[] {
  const text = readFileSync(join(root, page), 'utf8').replaceAll('\r\n', '\n');
  return [...text.matchAll(FENCED)].map(({ groups, index }) => {
    const code = groups!.code!.replace(new RegExp(`^${groups!.indent}`, 'gm'), '');
    return {
      page,
      line: text.slice(0, index).split('\n').length,
      language: groups!.language === 'tsx' ? 'tsx' : 'ts',
      mode: groups!.mode!.trim(),
      code,
      output: OUTPUT.exec(code)?.[0].replace(/^\/\/ => ?/gm, ''),
    };
  });
}
