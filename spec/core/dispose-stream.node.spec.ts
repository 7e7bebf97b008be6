import { PassThrough } from 'node:stream';
import { fork } from 'rx-activity';
import { of } from 'rxjs';
import { expect, it } from 'vitest';
import { collectValues } from '../support/index.ts';

it.each([
  ['destroy()', (stream: PassThrough) => stream.destroy()],
  ['destroy() in an async function', async (stream: PassThrough) => stream.destroy()],
])('does not read the stream that a dispose callback returns from %s', async (_, closeStream) => {
  const stream = new PassThrough();
  const node = fork((input: number, ctx) => (ctx.onDispose(() => closeStream(stream)), input));
  expect(await collectValues(of(1).pipe(node))).toEqual([1]);
  expect(stream.destroyed).toBe(true);
});
