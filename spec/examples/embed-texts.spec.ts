import { readFileSync } from 'node:fs';
import { json } from 'node:stream/consumers';
import { createLimiter, pull } from 'rx-activity';
import { filter, firstValueFrom, from, merge } from 'rxjs';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { createEmbedder, createQuotaLimiter } from '../../examples/embed-texts/embedder.ts';
import { computeEmbedding, createEmbeddingApi } from '../../examples/embed-texts/embedding-api.ts';
import { postJson, type HttpError } from '../../examples/support/http-client.ts';
import { startScript } from '../../examples/support/processes.ts';
import { collectValues, throwValue } from '../support/index.ts';
import { createTestPath, startTestServer } from './fixtures.ts';

const HOUR_MS = 3_600_000;

const startExample = (...args: string[]) => startScript('examples/embed-texts/main.ts', args);
const createTexts = (count: number, tokenCount: number) =>
  Array.from({ length: count }, (_, index) => ({
    line: index + 1,
    text: String(index).padEnd(tokenCount * 4, '.'),
  }));
const createResult = (line: number, text: string) => ({ line, text, embedding: computeEmbedding(text) });

function readResults(path: string) {
  const lines = readFileSync(path, 'utf8').split('\n').slice(0, -1);
  return lines
    .map((line) => JSON.parse(line) as ReturnType<typeof createResult>)
    .sort((a, b) => a.line - b.line);
}

describe('the embedding example', () => {
  it('embeds each sample text once despite 429 and 500 responses, and shows an estimate', async () => {
    const outputPath = createTestPath();
    const { code, stdout, stderr } = await startExample('--out', outputPath).exited;
    expect([code, stdout]).toEqual([0, `Embedded 1000 of 1000 texts in ${outputPath}. 0 failed.\n`]);
    expect(stderr).toMatch(/ 1000\/1000 texts \| ETA \d+s/);
    const results = readResults(outputPath);
    expect(results).toHaveLength(1000);
    expect(results).toEqual(results.map(({ text }, index) => createResult(index + 1, text)));
  });

  it('fails only a text that exceeds the token quota, and exits with 1', async () => {
    const [inputPath, outputPath] = [
      createTestPath(`\uFEFFone\r\n\r\n${'x'.repeat(30_000)}\r\ntwo`),
      createTestPath(),
    ];
    const { code, stderr } = await startExample(inputPath, '--out', outputPath).exited;
    expect(stderr).toMatch(/^Line 3: .*6000.*7500/m);
    expect([code, readResults(outputPath)]).toEqual([1, [createResult(1, 'one'), createResult(4, 'two')]]);
  });

  it('does not overwrite an existing file', async () => {
    const path = createTestPath('one\n');
    const { code, stderr } = await startExample(path, '--out', path).exited;
    expect(stderr).toContain('file already exists');
    expect([code, readFileSync(path, 'utf8')]).toEqual([2, 'one\n']);
  });

  it('writes every text that it has read after SIGINT', async () => {
    const [inputPath, outputPath] = [createTestPath('text\n'.repeat(100_000)), createTestPath()];
    const example = startExample(inputPath, '--out', outputPath);
    await example.waitFor(/ [1-9]\d*\/100000 texts/);
    const { code, stdout } = await example.kill('SIGINT');
    const results = readResults(outputPath);
    expect([code, stdout]).toEqual([
      130,
      `Embedded ${results.length} of 100000 texts in ${outputPath}. 0 failed.\n`,
    ]);
    expect(results.at(-1)!.line).toBe(results.length);
  });
});

describe('the embedding API', () => {
  it.for([
    { requests: 2, tokens: 1000, perMs: HOUR_MS },
    { requests: 1000, tokens: 2, perMs: HOUR_MS },
  ])('responds with 429 and Retry-After above the quota %j', async (quota) => {
    const url = await startTestServer(createEmbeddingApi(quota));
    for (const text of ['one', 'two']) expect(await postJson(url, [text])).toEqual([computeEmbedding(text)]);
    await expect(postJson(url, ['six'])).rejects.toSatisfy(
      ({ status, retryAfterMs }: HttpError) => status === 429 && retryAfterMs > 0,
    );
  });
});

describe('createEmbedder', () => {
  it.for([
    { quota: { requests: 3, tokens: 100_000, perMs: HOUR_MS }, tokenCount: 1, expectedCount: 3 * 32 },
    { quota: { requests: 1000, tokens: 3000, perMs: HOUR_MS }, tokenCount: 100, expectedCount: 30 },
  ])(
    'lets two jobs together use all of $quota, and no more',
    async ({ quota, tokenCount, expectedCount }) => {
      const api = vi.fn(createEmbeddingApi(quota));
      const [url, limiter] = [await startTestServer(api), createQuotaLimiter(quota)];
      const createJob = () =>
        pull(createTexts(500, tokenCount)).pipe(createEmbedder(url, limiter, throwValue));
      const { promise, resolve } = Promise.withResolvers<void>();
      let embeddedCount = 0;
      const jobs = merge(createJob(), createJob()).subscribe(
        () => ++embeddedCount === expectedCount && resolve(),
      );
      onTestFinished(() => jobs.unsubscribe());
      await promise;
      const stats = await firstValueFrom(limiter.stats$.pipe(filter(({ running }) => running === 0)));
      expect([stats.blockedBy, api.mock.calls.length, embeddedCount]).toEqual(['rate', 3, expectedCount]);
    },
  );

  it.for([
    ['3600', HOUR_MS],
    ['Tue, 01 Jan 2030 01:00:00 GMT', HOUR_MS],
    ['Mon, 31 Dec 2029 23:00:00 GMT', 0],
    ['later', 0],
  ] as const)('handles Retry-After: %s as a pause of %i ms', async ([retryAfter, expectedMs]) => {
    vi.setSystemTime('2030-01-01T00:00:00Z');
    onTestFinished(() => void vi.useRealTimers());
    const api = vi.fn(createEmbeddingApi({ requests: 10, tokens: 10, perMs: 1 }));
    api.mockReturnValueOnce({ status: 429, headers: { 'retry-after': retryAfter } });
    const limiter = createLimiter();
    const pauseFor = vi.fn(limiter.pauseFor);
    const embed = createEmbedder(await startTestServer(api), { ...limiter, pauseFor }, throwValue);
    const job$ = from(createTexts(1, 1)).pipe(embed);
    const paused$ = limiter.stats$.pipe(
      filter(({ waiting, blockedBy }) => waiting === 1 && blockedBy === 'pause'),
    );
    await firstValueFrom(merge(job$, paused$));
    expect(pauseFor.mock.calls).toEqual([[expectedMs]]);
    expect(api).toHaveBeenCalledTimes(expectedMs === 0 ? 2 : 1);
  });

  it('reports each text of a batch that gets 400, without a retry, and embeds the other batches', async () => {
    let requestCount = 0;
    const url = await startTestServer(async (request) => {
      requestCount++;
      const texts = (await json(request)) as string[];
      return texts.length === 2 ? { status: 400 } : { body: JSON.stringify(texts.map(computeEmbedding)) };
    });
    const failedLines: number[] = [];
    const embed = createEmbedder(url, createLimiter(), (_, { line }) => void failedLines.push(line));
    expect(await collectValues(from(createTexts(34, 1)).pipe(embed))).toHaveLength(32);
    expect([failedLines, requestCount]).toEqual([[33, 34], 2]);
  });
});
