import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { PassThrough, Readable } from 'node:stream';
import { batch, fork, iterative, pull, type Source } from 'rx-activity';
import { of, take } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { collectValues } from '../support/index.ts';

const CONSUMED = { name: 'InputError', message: expect.stringContaining('already been consumed') as string };

function* generateRows() {
  yield* ['a', 'b', 'c'];
}

async function* generateRowsAsync() {
  yield* generateRows();
}

describe.each<[string, () => Source<string>]>([
  ['a generator', generateRows],
  ['an async generator', generateRowsAsync],
  ['an array iterator', () => ['a', 'b', 'c'].values()],
  ['a Node stream', () => Readable.from(generateRows())],
  ['a web stream', () => new Blob(['abc']).stream().pipeThrough(new TextDecoderStream())],
  ['a readline interface', () => createInterface({ input: Readable.from(['a\nb\nc\n']) })],
])('%s', (_, createSource) => {
  it.each([1, Infinity])(
    'fails a second subscription to pull after the first took %d values',
    async (takenCount) => {
      const rows$ = pull(createSource());
      await collectValues(rows$.pipe(take(takenCount)));
      await expect(collectValues(rows$)).rejects.toMatchObject(CONSUMED);
    },
  );

  it('fails a concurrent subscription without affecting the first', async () => {
    const rows$ = pull(createSource());
    const [first, second] = await Promise.allSettled([collectValues(rows$), collectValues(rows$)]);
    expect(first.status === 'fulfilled' && first.value.join('')).toBe('abc');
    expect(second).toMatchObject({ reason: CONSUMED });
  });

  it('fails as the arrival of a second node', async () => {
    const arrivals$ = of(createSource());
    await collectValues(arrivals$.pipe(iterative(String)));
    await expect(collectValues(arrivals$.pipe(batch(String, { commit() {} })))).rejects.toMatchObject({
      name: 'InputError',
    });
  });
});

it('a retry fails if the step returns the generator that the first attempt consumed', async () => {
  const rows = (async function* () {
    yield 1;
    throw new Error('transient');
  })();
  const outputs = await collectValues(
    of(0).pipe(fork(() => rows, { retry: { count: 1 }, onError: (error) => error })),
  );
  expect(outputs).toMatchObject([1, CONSUMED]);
});

it('a collection can be pulled any number of times', async () => {
  const rows$ = pull(new Set([1, 2]));
  expect([await collectValues(rows$), await collectValues(rows$)]).toEqual([
    [1, 2],
    [1, 2],
  ]);
});

describe('a readline interface that has already read from its input', () => {
  function openLines() {
    const input = new PassThrough();
    input.write('header\na\n');
    return { input, lines: createInterface({ input }) };
  }

  it('is rejected by pull and as an arrival', async () => {
    const { lines } = openLines();
    await once(lines, 'line');
    expect(() => pull(lines)).toThrow(/those lines are lost/);
    await expect(collectValues(of(lines).pipe(iterative(String)))).rejects.toThrow(/those lines are lost/);
  });

  it('is readable if its iterator has buffered the lines', async () => {
    const { input, lines } = openLines();
    await lines[Symbol.asyncIterator]().next();
    const rows$ = pull(lines);
    input.end('b\n');
    expect(await collectValues(rows$)).toEqual(['a', 'b']);
  });
});
