import { createBackoff, createLimiter, mapBatches, type Limiter } from 'rx-activity';
import { HttpError, isTransientError, postJson } from '../support/http-client.ts';
import { countTokens, type Quota } from './embedding-api.ts';

export interface TextLine {
  readonly line: number;
  readonly text: string;
}

const getTokenCount = ({ text }: TextLine): number => countTokens(text);

/** Create one limiter for each API key, and share it between all the jobs that use the key. */
export function createQuotaLimiter({ requests, tokens, perMs }: Quota): Limiter<TextLine[]> {
  return createLimiter({
    rates: [
      { limit: requests, perMs },
      { limit: tokens, perMs, cost: (batch) => batch.reduce((sum, item) => sum + getTokenCount(item), 0) },
    ],
  });
}

/** Embeds texts in batches. Each attempt, including a retry, counts against both quotas of `limiter`. */
export function createEmbedder(
  url: string,
  limiter: Limiter<TextLine[]>,
  reportFailure: (error: unknown, input: TextLine) => void,
) {
  return mapBatches(
    async (batch: TextLine[], { signal }) => {
      try {
        const embeddings = await postJson<number[][]>(
          url,
          batch.map(({ text }) => text),
          signal,
        );
        return embeddings.map((embedding, index) => ({ ...batch[index]!, embedding }));
      } catch (error) {
        // Retry-After applies to the API key, so it pauses every batch, and not only this one.
        if (error instanceof HttpError) limiter.pauseFor(error.retryAfterMs);
        throw error;
      }
    },
    {
      maxSize: 32,
      maxWeight: 1000,
      weight: getTokenCount,
      maxParallelTasks: 4,
      limiter,
      timeoutMs: 30_000,
      retry: { count: 5, delayMs: createBackoff({ baseMs: 100 }), when: isTransientError },
      onError: reportFailure,
    },
  );
}
