import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { startHttpServer, type HttpHandler } from '../../examples/support/http-server.ts';
import { createTempDirectory } from '../../examples/support/temp-directory.ts';

/** Returns a path in a directory that is removed after the test. With `content`, it also writes the file. */
export function createTestPath(content?: string | Uint8Array): string {
  const directory = createTempDirectory();
  onTestFinished(directory.remove);
  const path = join(directory.path, 'file');
  if (content !== undefined) writeFileSync(path, content);
  return path;
}

/** Returns the origin of a loopback server that is closed after the test. */
export async function startTestServer(handleRequest: HttpHandler): Promise<string> {
  const server = await startHttpServer(handleRequest);
  onTestFinished(() => server[Symbol.dispose]());
  return server.url;
}
