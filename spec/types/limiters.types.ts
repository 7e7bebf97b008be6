import type { Redis } from 'ioredis';
import { createBackoff, createLimiter, fork, iterative, parallel, type Limiter } from 'rx-activity';
import { createRedisLimiter } from 'rx-activity/redis';
import type { Observable } from 'rxjs';
import { expectTypeOf } from 'vitest';

declare const pages$: Observable<{ text: string; url: string }>;
declare const lists$: Observable<number[]>;
declare const client: Redis;

const anyInput = createLimiter({ maxConcurrency: 2, rates: [{ limit: 1, perMs: 1 }] });
const byText = createLimiter({
  rates: [
    { limit: 1, perMs: 1 },
    { limit: 9, perMs: 1, cost: ({ text }: { text: string }) => text.length },
  ],
});
const byChunk = createRedisLimiter(client, {
  name: 'a',
  rates: [{ limit: 9, perMs: 1, cost: (chunk: number[]) => chunk.length }],
});
expectTypeOf(anyInput).toEqualTypeOf<Limiter>();
expectTypeOf(byText).toEqualTypeOf<Limiter<{ text: string }>>();
expectTypeOf(byChunk).toEqualTypeOf<Limiter<number[]>>();

// A limiter does not affect the inferred input, and fits any subtype of what its cost takes.
expectTypeOf(pages$.pipe(fork((page) => page.url, { limiter: anyInput }))).toEqualTypeOf<
  Observable<string>
>();
expectTypeOf(pages$.pipe(fork((page) => page.url, { limiter: byText }))).toEqualTypeOf<Observable<string>>();
expectTypeOf(lists$.pipe(parallel(([n]) => n!, { limiter: byChunk }))).toEqualTypeOf<Observable<number[]>>();
lists$.pipe(iterative((chunk) => chunk, { limiter: byChunk, retry: { count: 1, delayMs: createBackoff() } }));

// @ts-expect-error A number has no text.
fork((n: number) => n, { limiter: byText });
// @ts-expect-error A page is not a chunk.
pages$.pipe(fork(() => 1, { limiter: byChunk }));
// @ts-expect-error A chunk has no text.
lists$.pipe(parallel((chunk) => chunk, { limiter: byText }));
// @ts-expect-error A cost is synchronous.
createLimiter({ rates: [{ limit: 1, perMs: 1, cost: async () => 1 }] });
// @ts-expect-error The name is required.
createRedisLimiter(client, { maxConcurrency: 1 });
