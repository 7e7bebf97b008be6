import { createHash } from 'node:crypto';
import { constants, open } from 'node:fs/promises';
import { toBytes, type RawPath } from './walk.ts';

const BLOCK_BYTES = 64 * 1024;

export async function hashFileContent(path: RawPath, signal: AbortSignal): Promise<string> {
  // Without O_NONBLOCK, open would block if the file has been replaced by a FIFO since it was listed.
  const file = await open(toBytes(path), constants.O_RDONLY | constants.O_NONBLOCK);
  try {
    const hash = createHash('sha256');
    const block = Buffer.allocUnsafe(BLOCK_BYTES);
    for (;;) {
      signal.throwIfAborted();
      const { bytesRead } = await file.read(block, 0, BLOCK_BYTES);
      if (bytesRead === 0) return hash.digest('hex');
      hash.update(block.subarray(0, bytesRead));
    }
  } finally {
    await file.close();
  }
}
