import { InputError, iterative, ofType, parallel, start, tryCatch } from 'rx-activity';
import { from, NEVER, of } from 'rxjs';
import { describe, expect, it, vi } from 'vitest';
import {
  collectValues,
  toAsyncGenerator,
  recordNotifications,
  createCounter,
  flushTasks,
  ManualStep,
  throwValue,
  createRange,
  toWebStream,
  reusedCollections,
} from '../../support/index.ts';
import { EXPANSION_NODES } from './expansion-nodes.ts';

const echo = <T>(chunk: T[]) => chunk;

describe.each(EXPANSION_NODES)('the chunks of %s', (kind, createExpansion) => {
  it('contain one token by default', () => {
    expect(recordNotifications(of([1, 2]).pipe(createExpansion(echo))).values).toEqual([[[1], [2]]]);
  });

  it('contain every token exactly once', () => {
    const [chunks] = recordNotifications(
      of(createRange(1, 100)).pipe(createExpansion(echo, { chunkSize: 5 })),
    ).values;
    expect(chunks).toHaveLength(20);
    expect(chunks!.flat()).toEqual(createRange(1, 100));
  });

  it('never span arrivals, and a partial last chunk starts immediately', async () => {
    const manualStep = new ManualStep<number[]>();
    const recorded = recordNotifications(
      of(createRange(1, 5), createRange(6, 8)).pipe(
        createExpansion(manualStep.step, { chunkSize: 2, interleave: true }),
      ),
    );
    await manualStep.finishAll();
    expect(recorded.values).toEqual([[[1, 2], [3, 4], [5], [6, 7], [8]]]);
  });

  it.each([
    ['a Set', () => new Set([1, 2, 3])],
    ['a generator', () => createCounter(3)],
    ['an async iterable', () => toAsyncGenerator([1, 2, 3])],
    ['a web stream', () => toWebStream([1, 2, 3])],
  ])('are read from %s', async (_, createCollection) => {
    expect(await collectValues(of(createCollection()).pipe(createExpansion(echo, { chunkSize: 2 })))).toEqual(
      [[[1, 2], [3]]],
    );
  });

  it('keep undefined and null tokens', () => {
    expect(recordNotifications(of([undefined, null]).pipe(createExpansion(echo))).values).toEqual([
      [[undefined], [null]],
    ]);
  });

  it.each(reusedCollections)('are unaffected when the sender mutates its %s', async (_, createCollection) => {
    const { collection, items, reuse } = createCollection();
    const { send } = start(createExpansion(async (chunk: unknown[]) => chunk));
    const replies = [send(collection), send(collection)];
    reuse();
    expect((await Promise.all(replies)).flat(2)).toEqual([...items, ...items]);
  });

  it('are intact for each attempt and for onError when the body mutates them', async () => {
    const attempts: number[][] = [];
    const emptyChunkAndThrow = (chunk: number[]) => {
      attempts.push(chunk.splice(0));
      throw new Error('boom');
    };
    const node = createExpansion(emptyChunkAndThrow, {
      chunkSize: 2,
      retry: { count: 1 },
      onError: (_, chunk) => chunk,
    });
    expect(await collectValues(of([1, 2]).pipe(node))).toEqual([[[1, 2]]]);
    expect(attempts).toEqual([
      [1, 2],
      [1, 2],
    ]);
  });

  it('close an iterator that was dropped before its first read', () => {
    const close = vi.fn(() => Promise.resolve({ done: true as const, value: undefined }));
    const events = {
      next: () => new Promise<never>(() => {}),
      return: close,
      [Symbol.asyncIterator]: () => events,
    };
    recordNotifications(of([1], events).pipe(createExpansion((_: number[]) => NEVER))).unsubscribe();
    expect(close).toHaveBeenCalledOnce();
  });

  it('are read from the result of select, with the arrival in ctx.input', () => {
    const node = createExpansion(
      (page: { title: string; rows: number[] }) => page.rows,
      ([n], { input, common }) => `${input.title}${n}${common.length}`,
    );
    const recorded = recordNotifications(
      of({ title: 'a', rows: [1, 2] }, { title: 'b', rows: [3] }).pipe(node),
    );
    expect(recorded.values).toEqual([['a10', 'a20'], ['b30']]);
  });

  it('receive the common input of their own arrival only', async () => {
    const node = createExpansion(ofType(Number), async (chunk, { common }) => [...chunk, ...common], {
      chunkSize: 2,
      interleave: true,
    });
    const [chunks] = await collectValues(of([1, 2, 3, 'first'], [4, 5, 6]).pipe(node));
    expect(chunks).toEqual([[1, 2, 'first'], [3, 'first'], [4, 5], [6]]);
  });

  it.each([['text'], [7], [null], [undefined], [{ rows: [] }], [Promise.resolve([1])]])(
    'fail with InputError for the arrival %o',
    (arrival) => {
      const recorded = recordNotifications(
        from([[1], arrival as never, [2]]).pipe(createExpansion(echo, { name: 'rows' })),
      );
      expect(recorded.values).toEqual([[[1]]]);
      expect(recorded.error).toBeInstanceOf(InputError);
      expect(String(recorded.error)).toMatch(new RegExp(`${kind} "rows".*iterable`));
    },
  );

  it('fail only their own arrival when select throws', async () => {
    const node = createExpansion((n: number) => (n === 2 ? throwValue('bad') : [n]), echo);
    expect(await collectValues(of(1, 2, 3).pipe(tryCatch(node, (error) => error)))).toEqual([
      [[1]],
      'bad',
      [[3]],
    ]);
  });

  it('propagate an error of the source, and emit no aggregate', async () => {
    const error = new Error('read');
    async function* generateThenThrow() {
      yield 1;
      throw error;
    }
    const recorded = recordNotifications(of(generateThenThrow()).pipe(createExpansion(echo)));
    await flushTasks();
    expect(recorded).toMatchObject({ values: [], error });
  });
});

describe('chunks of an infinite arrival', () => {
  it('are read only when a slot is free, and the source is closed on unsubscribe', async () => {
    const manualStep = new ManualStep<number[]>();
    const source = createCounter();
    const recorded = recordNotifications(
      of(source).pipe(parallel(manualStep.step, { chunkSize: 2, maxConcurrency: 2 })),
    );
    expect(source.reads).toBe(4);
    await manualStep.finish([1, 2]);
    expect(source.reads).toBe(6);
    recorded.unsubscribe();
    expect(source.closes).toBe(1);
  });

  it('stop, and the source is closed, when a partition fails', async () => {
    const source = createCounter();
    await expect(
      collectValues(of(source).pipe(iterative(([n]) => (n === 3 ? throwValue('bad') : n)))),
    ).rejects.toBe('bad');
    expect(source).toMatchObject({ reads: 3, closes: 1 });
  });
});

describe('ofType', () => {
  class Photo {}
  class Selfie extends Photo {}
  const [photo, selfie, date, error] = [new Photo(), new Selfie(), new Date(0), new TypeError()];
  const mixed = [photo, 1, 'a', null, selfie, undefined, true, date, error];

  it.each([
    ['a class, with its subclasses', ofType(Photo), [photo, selfie]],
    ['a built-in class', ofType(Date), [date]],
    ['Error', ofType(Error), [error]],
    ['String', ofType(String), ['a']],
    ['Number', ofType(Number), [1]],
    ['Boolean', ofType(Boolean), [true]],
    ['an arrow guard', ofType((item: unknown) => item === null), [null]],
    [
      'a guard that is a function expression',
      ofType(function (item: unknown) {
        return typeof item === 'string';
      }),
      ['a'],
    ],
  ])('selects by %s, and puts the other items in ctx.common', (_, select, expected: unknown[]) => {
    const node = iterative<Iterable<unknown>, unknown, unknown>(
      select,
      (chunk, { common }) => [chunk, common],
      {
        chunkSize: 9,
      },
    );
    expect(recordNotifications(of(mixed).pipe(node)).values).toEqual([
      [[expected, mixed.filter((item) => !expected.includes(item))]],
    ]);
  });

  it('runs no partition for an arrival without a matching item', () => {
    expect(recordNotifications(of(['a']).pipe(parallel(ofType(Photo), echo))).values).toEqual([[]]);
  });
});
