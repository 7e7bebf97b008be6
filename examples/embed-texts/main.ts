// Embeds each line of a UTF-8 file, or 1,000 sample texts, under a quota of requests and a quota of tokens.
//
//   node examples/embed-texts/main.ts [texts.txt] [--out embeddings.ndjson]
//
// Ctrl-C stops reading, and writes the embeddings of the texts that were read.
import { open, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { Presets, SingleBar } from 'cli-progress';
import { pull, toAsyncIterable } from 'rx-activity';
import { startHttpServer } from '../support/http-server.ts';
import { getErrorMessage, runMain } from '../support/run-main.ts';
import { createTempDirectory } from '../support/temp-directory.ts';
import { createEmbedder, createQuotaLimiter, type TextLine } from './embedder.ts';
import { createEmbeddingApi } from './embedding-api.ts';

const QUOTA = { requests: 10, tokens: 6000, perMs: 1000 };

/** The first 500 texts are limited by the request quota, and the longer ones after them by the token quota. */
const createSampleTexts = (): string[] =>
  Array.from({ length: 1000 }, (_, index) => `Sample text ${index}. `.repeat(index < 500 ? 1 : 10));

const readLines = async (path: string): Promise<string[]> =>
  new TextDecoder('utf-8', { fatal: true }).decode(await readFile(path)).split(/\r\n?|\n/);

await runMain(async (signal) => {
  const { values, positionals } = parseArgs({ allowPositionals: true, options: { out: { type: 'string' } } });
  if (positionals.length > 1) throw new Error(`Expected one file, but got ${positionals.length}`);
  const texts = (positionals[0] === undefined ? createSampleTexts() : await readLines(positionals[0]))
    .map((text, index): TextLine => ({ line: index + 1, text }))
    .filter(({ text }) => text.trim() !== '');
  const outputPath = values.out ?? join(createTempDirectory().path, 'embeddings.ndjson');
  await using output = await open(outputPath, 'wx');
  using api = await startHttpServer(createEmbeddingApi(QUOTA));

  const format = '{bar} {value}/{total} texts | ETA {eta_formatted}';
  const bar = new SingleBar({ format, noTTYOutput: true, etaBuffer: 500 }, Presets.shades_classic);
  const counts = { embedded: 0, failed: 0 };
  const embed = createEmbedder(api.url, createQuotaLimiter(QUOTA), (error, { line }) => {
    console.error(`Line ${line}: ${getErrorMessage(error)}`);
    counts.failed++;
    bar.increment();
  });

  bar.start(texts.length, 0);
  try {
    for await (const result of toAsyncIterable(pull(texts, { signal }).pipe(embed))) {
      await output.appendFile(`${JSON.stringify(result)}\n`);
      counts.embedded++;
      bar.increment();
    }
  } finally {
    bar.stop();
  }
  console.log(
    `Embedded ${counts.embedded} of ${texts.length} texts in ${outputPath}. ${counts.failed} failed.`,
  );
  return counts.failed;
});
