import { randomUUID } from 'node:crypto';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { findFreePort, LOOPBACK } from './ports.ts';
import { ChildProcessHandle, findProgram } from './processes.ts';
import { createTempDirectory } from './temp-directory.ts';

export interface Redis {
  /** A connection string. It stays the same across restarts. */
  readonly url: string;
  /** Simulates a crash, calls `whileDown`, and waits until the server has recovered. */
  restart(whileDown?: () => unknown): Promise<void>;
  /** Deletes the persisted data. Call it while the server is down. */
  deleteData(): void;
  /** Stops the server and deletes its data. */
  stop(): Promise<void>;
}

/** Starts a temporary Redis on a free loopback port, with the append-only file enabled. */
export async function startRedis(): Promise<Redis> {
  const program = findProgram('redis-server', 'redis-server');
  const dataDirectory = createTempDirectory();
  const password = randomUUID();
  const port = await findFreePort();
  const accessFlags = ['--bind', LOOPBACK, '--port', String(port), '--requirepass', password];
  const storageFlags = ['--dir', dataDirectory.path, '--save', '', '--appendonly', 'yes'];
  let server: ChildProcessHandle;

  async function launchServer(): Promise<void> {
    server = new ChildProcessHandle(program, [...accessFlags, ...storageFlags]);
    await server.waitFor(/ready to accept connections/i);
  }

  try {
    await launchServer();
  } catch (error) {
    dataDirectory.remove();
    throw error;
  }

  return {
    url: `redis://:${password}@${LOOPBACK}:${port}`,
    async restart(whileDown) {
      await server.kill('SIGKILL');
      try {
        await whileDown?.();
      } finally {
        await launchServer();
      }
    },
    deleteData() {
      // Redis 7 uses a directory, and earlier versions use one file.
      for (const name of ['appendonlydir', 'appendonly.aof'])
        rmSync(join(dataDirectory.path, name), { recursive: true, force: true });
    },
    async stop() {
      await server.kill('SIGKILL');
      dataDirectory.remove();
    },
  };
}
