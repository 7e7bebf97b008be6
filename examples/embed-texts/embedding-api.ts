import { hash } from 'node:crypto';
import { json } from 'node:stream/consumers';
import type { HttpHandler, HttpReply } from '../support/http-server.ts';

/** The most requests and tokens in any `perMs` milliseconds. */
export interface Quota {
  readonly requests: number;
  readonly tokens: number;
  readonly perMs: number;
}

export const countTokens = (text: string): number => Math.ceil(text.length / 4);

export const computeEmbedding = (text: string): number[] =>
  Array.from(new Int8Array(hash('sha256', text, 'buffer').subarray(0, 8)), (byte) => byte / 128);

const createTooManyRequestsReply = (retryAfter: string): HttpReply => ({
  status: 429,
  headers: { 'retry-after': retryAfter },
});

/**
 * Simulates a third-party API that maps a JSON array of texts to their embeddings. A request above `quota` gets 429
 * with a delay in seconds. Of every 20 other requests, one gets 500, and one gets 429 with a date.
 */
export function createEmbeddingApi(quota: Quota): HttpHandler {
  let usages: { expiresAt: number; tokenCount: number }[] = [];
  let requestCount = 0;
  return async (request) => {
    const texts = (await json(request)) as string[];
    const tokenCount = texts.reduce((sum, text) => sum + countTokens(text), 0);
    if (tokenCount > quota.tokens) return { status: 413 };

    const now = performance.now();
    usages = usages.filter(({ expiresAt }) => expiresAt > now);
    const totalTokenCount = usages.reduce((sum, usage) => sum + usage.tokenCount, tokenCount);
    if (usages.length >= quota.requests || totalTokenCount > quota.tokens)
      return createTooManyRequestsReply(String(Math.ceil((usages[0]!.expiresAt - now) / 1000)));
    usages.push({ expiresAt: now + quota.perMs, tokenCount });

    requestCount++;
    if (requestCount % 20 === 5) return { status: 500 };
    if (requestCount % 20 === 15)
      return createTooManyRequestsReply(new Date(Date.now() + 2000).toUTCString());
    return { body: JSON.stringify(texts.map(computeEmbedding)) };
  };
}
