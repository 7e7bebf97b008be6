import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createReadStream } from 'node:fs';
import { createInterface } from 'node:readline';
import { PassThrough, Readable } from 'node:stream';
import { batch, fork, InputError, iterative, parallel, pull } from 'rx-activity';
import { concat, firstValueFrom, map, mergeAll, of, type Observable } from 'rxjs';
import { describe, expect, it } from 'vitest';
import { collectValues, yieldToEventLoop, createRange } from '../support/index.ts';

type Lines = AsyncIterable<string>;

const createLineReader = (numbers: number[]) =>
  createInterface({ input: Readable.from(numbers.map((n) => `${n}\r\n`)) });
const resolveNextTurn = <T>(value: T) => yieldToEventLoop().then(() => value);

describe('a readline interface', () => {
  const readers: [string, (files: Lines[]) => Observable<string>][] = [
    [
      'pull',
      (files) =>
        concat(...files.map((file) => pull(file))).pipe(fork(resolveNextTurn, { output: 'ordered' })),
    ],
    [
      'iterative',
      (files) =>
        of(...files).pipe(
          iterative((lines) => resolveNextTurn(lines), { chunkSize: 500 }),
          mergeAll(),
          mergeAll(),
        ),
    ],
    [
      'parallel',
      (files) =>
        of(...files).pipe(parallel(([line]) => line!, { onInitialize: yieldToEventLoop, output: 'each' })),
    ],
    ['batch', (files) => of(...files).pipe(batch((line) => line, { commit: yieldToEventLoop, maxOpen: 1 }))],
  ];

  describe.each([3, 3000])('of %i lines', (length) => {
    it.each(readers)('loses no line while it is queued in %s', async (_, read) => {
      const files = [0, 1, 2].map((index) =>
        createLineReader(createRange(index * length + 1, (index + 1) * length)),
      );
      expect(await collectValues(read(files).pipe(map((line) => Number(line))))).toEqual(
        createRange(1, 3 * length),
      );
    });
  });

  it('is rejected if it closed before it was read', async () => {
    const lines = createLineReader([1]);
    await once(lines, 'close');
    expect(() => pull(lines)).toThrow(InputError);
    await expect(collectValues(of(lines).pipe(iterative(resolveNextTurn)))).rejects.toThrow(
      /its lines are gone/,
    );
  });

  it('is closed on unsubscribe, together with its file stream', async () => {
    const input = createReadStream(import.meta.filename, { highWaterMark: 100 });
    const lines = createInterface({ input });
    const closed = once(lines, 'close');
    await firstValueFrom(pull(lines));
    await closed;
    expect([input.destroyed, input.readableEnded]).toEqual([true, false]);
  });

  it('does not destroy an input that is not a file stream', async () => {
    const input = new PassThrough();
    input.write('a\n'.repeat(3000));
    expect(await firstValueFrom(pull(createInterface({ input })))).toBe('a');
    expect(input.destroyed).toBe(false);
  });
});

describe('a pull that is subscribed late', () => {
  it('emits the output of a child process that has exited', async () => {
    const child = spawn(process.execPath, ['--print', '"done"']);
    const output$ = pull<Buffer>(child.stdout);
    await once(child, 'exit');
    await yieldToEventLoop();
    expect((await collectValues(output$)).join('')).toBe('done\n');
  });

  it('emits the error of a stream that has failed', async () => {
    const stream = createReadStream(`${import.meta.filename}.missing`);
    const bytes$ = pull(stream);
    await new Promise<void>((resolve) => stream.on('close', resolve));
    await expect(collectValues(bytes$)).rejects.toMatchObject({ code: 'ENOENT' });
  });
});
