import { DefinitionError, fork, parseForkConfig, start } from 'rx-activity';
import { describe, expect, it } from 'vitest';
import { ManualStep, useVirtualClock, trackPromise } from '../../support/index.ts';

const TEXT = '{\n  "MaxParallelTasks": 4,\n  "MaxWaitTime": 30\n}\n';

describe('parseForkConfig', () => {
  it.each([
    ['an object', { MaxParallelTasks: 4, MaxWaitTime: 30 }],
    ['JSON text', TEXT],
    ['text with a byte order mark', `\uFEFF${TEXT}`],
    ['text with CRLF', TEXT.replaceAll('\n', '\r\n')],
    ['text with both', `\uFEFF${TEXT.replaceAll('\n', '\r\n')}`],
    [
      'a Buffer, or a Uint8Array in a browser',
      globalThis.Buffer?.from(TEXT) ?? new TextEncoder().encode(TEXT),
    ],
    ['an ArrayBuffer', new TextEncoder().encode(TEXT).buffer],
    ['bytes with a byte order mark', new TextEncoder().encode(`\uFEFF${TEXT}`)],
  ])('parses %s', (_, config) => {
    expect(parseForkConfig(config)).toEqual({ maxParallelTasks: 4, maxWaitMs: 30_000 });
  });

  it('defaults to eight slots and no wait timeout', () => {
    expect(parseForkConfig({})).toEqual({ maxParallelTasks: 8, maxWaitMs: 0 });
  });

  it('returns options that fork applies', async () => {
    const clock = useVirtualClock();
    const { send } = start(
      fork(new ManualStep().step, parseForkConfig({ MaxParallelTasks: 1, MaxWaitTime: 2 })),
    );
    await send(1);
    const second = trackPromise(send(2));
    await clock.advance(1999);
    expect(second.state).toBe('pending');
    await clock.advance(1);
    expect(second.error).toMatchObject({ code: 503 });
  });

  it.each([
    [{ MaxParallelTasks: 0 }, /MaxParallelTasks.*1 to 1024.*0/],
    [{ MaxParallelTasks: 1025 }, /MaxParallelTasks.*1025/],
    [{ MaxParallelTasks: '8' }, /MaxParallelTasks.*"8"/],
    [{ MaxWaitTime: -1 }, /MaxWaitTime.*-1/],
    [{ MaxWaitTime: 1.5 }, /MaxWaitTime.*integer.*1\.5/],
    [{ MaxWaitTime: null }, /MaxWaitTime.*null/],
    [{ maxWaitTime: 1 }, /use MaxWaitTime/],
    ['{"MaxWaitTime":', /not JSON/],
    ['', /not JSON/],
    ['[]', /must be an object/],
    [null, /must be an object/],
  ])('rejects %j', (config, message) => {
    expect(() => parseForkConfig(config)).toThrow(DefinitionError);
    expect(() => parseForkConfig(config)).toThrow(message);
  });

  it('rejects bytes that are not UTF-8', () => {
    const utf16 = Uint16Array.from(`\uFEFF${TEXT}`, (character) => character.charCodeAt(0));
    expect(() => parseForkConfig(new Uint8Array(utf16.buffer))).toThrow(
      new DefinitionError('parseForkConfig: the bytes are not UTF-8; save the file as UTF-8'),
    );
  });

  it('rejects input larger than 8 MiB', () => {
    expect(() => parseForkConfig(new Uint8Array(2 ** 23 + 1))).toThrow(
      new DefinitionError('parseForkConfig: the input has 8388609 bytes, but the limit is 8388608'),
    );
  });

  it('rejects a Promise instead of parsing it as an empty configuration', () => {
    expect(() => parseForkConfig(Promise.resolve(TEXT))).toThrow(DefinitionError);
  });
});
