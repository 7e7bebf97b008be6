import { existsSync, fstatSync, readdirSync, statSync, type BigIntStats } from 'node:fs';

/** Absent on Windows, where a lock belongs to a file handle and so also excludes a second SQLite library. */
const DESCRIPTOR_DIRECTORY = '/dev/fd';

/** With more open descriptors than this, scans are spaced so that they take about 2% of the time. */
const MAX_UNTHROTTLED_DESCRIPTORS = 256;
const SCAN_INTERVAL_FACTOR = 50;

const RECOVERY_HINT = 'Open the file with node:sqlite only, or use a separate file for the store';

/**
 * POSIX locks belong to a process, so they do not exclude a second SQLite library in it, such as the one in
 * better-sqlite3. That library's commits overwrite concurrent ones, and its `close` deletes the WAL that is in use.
 */
export class WalGuard {
  private readonly wal: BigIntStats | undefined;
  private readonly walIndex: BigIntStats | undefined;
  private nextScanTime = 0;

  /** A connection must have the database at `path` open in WAL mode. */
  constructor(private readonly path: string) {
    this.wal = getStats(`${path}-wal`);
    this.walIndex = getStats(`${path}-shm`);
  }

  /** Throws if a commit would go to a deleted file. */
  assertWalExists(): void {
    if (this.walIndex !== undefined && isSameFile(this.wal, getStats(`${this.path}-wal`))) return;
    throw new Error(
      `its WAL file was deleted while in use, which happens when a second SQLite library in this process closes the database. ${RECOVERY_HINT}`,
    );
  }

  /** Each library opens the WAL index once for all of its connections, so a second descriptor is another library's. */
  assertSingleLibrary(): void {
    const startTime = performance.now();
    if (startTime < this.nextScanTime) return;
    const openFiles = listOpenFiles();
    if (openFiles.filter((file) => isSameFile(file, this.walIndex)).length > 1) {
      throw new Error(
        `a second SQLite library in this process, such as better-sqlite3, has it open, and the two do not see each other's locks. ${RECOVERY_HINT}`,
      );
    }
    if (openFiles.length > MAX_UNTHROTTLED_DESCRIPTORS)
      this.nextScanTime = startTime + SCAN_INTERVAL_FACTOR * (performance.now() - startTime);
  }

  /** Makes the next `assertSingleLibrary` scan, even if scans are throttled. */
  resetThrottle(): void {
    this.nextScanTime = 0;
  }
}

/** Whether any SQLite library in this process has a write transaction open on `path` in rollback journal mode. */
export function hasOpenRollbackJournal(path: string): boolean {
  const journal = getStats(`${path}-journal`);
  return journal !== undefined && listOpenFiles().some((file) => isSameFile(file, journal));
}

function listOpenFiles(): BigIntStats[] {
  if (!existsSync(DESCRIPTOR_DIRECTORY)) return [];
  return readdirSync(DESCRIPTOR_DIRECTORY).flatMap((descriptor) => {
    try {
      return fstatSync(Number(descriptor), { bigint: true });
    } catch {
      // The descriptor was closed after the listing, as the directory's own always is.
      return [];
    }
  });
}

function getStats(path: string): BigIntStats | undefined {
  return statSync(path, { bigint: true, throwIfNoEntry: false });
}

function isSameFile(first: BigIntStats | undefined, second: BigIntStats | undefined): boolean {
  return first !== undefined && first.ino === second?.ino && first.dev === second.dev;
}
