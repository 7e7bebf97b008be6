import { createReadStream, createWriteStream } from 'node:fs';
import { mkdir, readdir, rename, rm } from 'node:fs/promises';
import type { IncomingMessage, RequestListener, ServerResponse } from 'node:http';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';

const PATH = /^\/(?<id>[\da-f-]{36})(?:\/(?<chunk>\d{1,9}))?$/;

/**
 * Stores each upload as a directory of numbered chunks. Every request is idempotent.
 *
 *     PUT    /:id         opens an upload, and returns the indexes of its stored chunks
 *     PUT    /:id/:chunk  stores a chunk, after `delayMs`: loopback is otherwise too fast to observe
 *     GET    /:id         returns the concatenated chunks
 *     DELETE /:id
 */
export function createUploadApi(root: string, delayMs: number): RequestListener {
  async function handleRequest(request: IncomingMessage, response: ServerResponse): Promise<unknown> {
    const { id, chunk } = PATH.exec(request.url ?? '')?.groups ?? {};
    if (id === undefined) return response.writeHead(404).end();
    const directory = join(root, id);
    switch (`${request.method} ${chunk === undefined ? 'upload' : 'chunk'}`) {
      case 'PUT upload':
        await mkdir(directory, { recursive: true });
        return response.end(JSON.stringify(await listChunks(directory)));
      case 'PUT chunk':
        await sleep(delayMs);
        await storeChunk(request, join(directory, chunk!), join(root, `${crypto.randomUUID()}.part`));
        return response.end();
      case 'GET upload':
        return sendUpload(directory, response);
      case 'DELETE upload':
        await rm(directory, { recursive: true, force: true, maxRetries: 3 });
        return response.end();
      default:
        return response.writeHead(405).end();
    }
  }

  return (request, response) => {
    handleRequest(request, response).catch((error: NodeJS.ErrnoException) => {
      if (response.headersSent) response.destroy();
      else response.writeHead(error.code === 'ENOENT' ? 404 : 500).end(error.code);
    });
  };
}

async function listChunks(directory: string): Promise<number[]> {
  return (await readdir(directory)).map(Number).sort((one, other) => one - other);
}

/** Writes to `tempPath` and then renames it, so that a partial chunk is never visible. */
async function storeChunk(request: IncomingMessage, path: string, tempPath: string): Promise<void> {
  try {
    await pipeline(request, createWriteStream(tempPath));
    await rename(tempPath, path);
  } finally {
    await rm(tempPath, { force: true });
  }
}

async function sendUpload(directory: string, response: ServerResponse): Promise<void> {
  const chunks = await listChunks(directory);
  response.writeHead(200, { 'content-type': 'application/octet-stream' });
  await pipeline(async function* () {
    for (const chunk of chunks) yield* createReadStream(join(directory, String(chunk)));
  }, response);
}
