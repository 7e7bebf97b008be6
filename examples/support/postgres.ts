import { randomUUID } from 'node:crypto';
import { existsSync, readdirSync, realpathSync } from 'node:fs';
import { chown, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { findFreePort, LOOPBACK } from './ports.ts';
import { ChildProcessHandle, findProgram, runCommand, getUnprivilegedUser } from './processes.ts';
import { createTempDirectory } from './temp-directory.ts';

export interface Postgres {
  /** A connection string for the superuser. It stays the same across restarts. */
  readonly url: string;
  /** Simulates a crash, calls `whileDown`, and waits until the server has recovered. */
  restart(whileDown?: () => unknown): Promise<void>;
  /** Stops the server and deletes its data. */
  stop(): Promise<void>;
}

const DEBIAN_VERSIONS = '/usr/lib/postgresql';

/** Debian installs the server binaries outside PATH, in one directory per version. */
function findBinaryDirectory(): string {
  const versions = existsSync(DEBIAN_VERSIONS) ? readdirSync(DEBIAN_VERSIONS) : [];
  const directories = versions
    .sort((a, b) => Number(b) - Number(a))
    .map((v) => join(DEBIAN_VERSIONS, v, 'bin'));
  return dirname(realpathSync(findProgram('initdb', 'postgresql', directories)));
}

/**
 * Starts a temporary PostgreSQL on a free loopback port, with its default durability. A `detached` server
 * does not receive Ctrl-C, so it stays available while its clients drain.
 */
export async function startPostgres({ detached = false } = {}): Promise<Postgres> {
  const binaryDirectory = findBinaryDirectory();
  const { path: dataDirectory, remove: removeDataDirectory } = createTempDirectory();
  const password = randomUUID();
  const port = await findFreePort();
  // PostgreSQL does not run as root.
  const user = getUnprivilegedUser();
  const options = { ...user, cwd: dataDirectory };
  let server: ChildProcessHandle;

  async function launchServer(): Promise<void> {
    const args = ['-D', 'data', '-h', LOOPBACK, '-p', String(port), '-k', ''];
    server = new ChildProcessHandle(join(binaryDirectory, 'postgres'), args, { ...options, detached });
    await server.waitFor(/ready to accept connections/);
  }

  try {
    await writeFile(join(dataDirectory, 'password'), password);
    if (user)
      for (const path of [dataDirectory, join(dataDirectory, 'password')])
        await chown(path, user.uid, user.gid);
    const accessFlags = ['--username=postgres', '--pwfile=password', '--auth=scram-sha-256'];
    const clusterFlags = ['--pgdata=data', '--encoding=UTF8', '--locale=C', '--no-sync'];
    await runCommand(join(binaryDirectory, 'initdb'), [...accessFlags, ...clusterFlags], options);
    await launchServer();
  } catch (error) {
    removeDataDirectory();
    throw error;
  }

  return {
    url: `postgres://postgres:${password}@${LOOPBACK}:${port}/postgres`,
    async restart(whileDown) {
      await server.kill('SIGQUIT');
      await whileDown?.();
      await launchServer();
    },
    async stop() {
      await server.kill('SIGQUIT');
      removeDataDirectory();
    },
  };
}
