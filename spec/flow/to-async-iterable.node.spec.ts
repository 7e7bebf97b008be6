import { ReadableStream } from 'node:stream/web';
import { pull, toAsyncIterable } from 'rx-activity';
import { expect, it } from 'vitest';
import { createCounter } from '../support/index.ts';

it('toAsyncIterable is a source for ReadableStream.from', async () => {
  const endless = createCounter();
  const reader = ReadableStream.from(toAsyncIterable(pull(endless))).getReader();
  expect(await reader.read()).toEqual({ done: false, value: 1 });
  await reader.cancel();
  expect(endless).toMatchObject({ reads: 1, closes: 1 });
});
