import { DefinitionError } from '../core/errors.ts';

/** In bytes, or in characters for a string. The parsed data can take 30 times as much memory. */
const MAX_JSON_SIZE = 8 * 1024 * 1024;

/** Parses `input` if it is JSON text or UTF-8 bytes, and returns any other value unchanged. */
export function parseJson(owner: string, input: unknown): unknown {
  if (typeof input === 'string') {
    checkSize(owner, input.length, 'characters');
    return parseText(owner, input);
  }
  if (ArrayBuffer.isView(input) || input instanceof ArrayBuffer) {
    checkSize(owner, input.byteLength, 'bytes');
    return parseText(owner, decodeUtf8(owner, input));
  }
  return input;
}

function checkSize(owner: string, size: number, unit: string): void {
  if (size > MAX_JSON_SIZE) {
    throw new DefinitionError(`${owner}: the input has ${size} ${unit}, but the limit is ${MAX_JSON_SIZE}`);
  }
}

function decodeUtf8(owner: string, bytes: ArrayBufferView | ArrayBuffer): string {
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch (cause) {
    throw new DefinitionError(`${owner}: the bytes are not UTF-8; save the file as UTF-8`, { cause });
  }
}

function parseText(owner: string, text: string): unknown {
  try {
    // `trim` also removes a byte order mark.
    return JSON.parse(text.trim());
  } catch (cause) {
    throw new DefinitionError(`${owner}: the text is not JSON: ${(cause as Error).message}`, { cause });
  }
}
