import { createReadStream } from 'node:fs';
import { constants, open, type FileHandle } from 'node:fs/promises';
import { RESTART_HINT } from './checkpoint.ts';
import { toBytes, type Entry, type RawPath } from './walk.ts';

const UNREADABLE = '# unreadable: ';
const ESCAPES: Readonly<Record<string, string>> = { '\\': '\\\\', '\n': '\\n', '\r': '\\r' };

const escapePath = (path: RawPath): string => path.replace(/[\\\n\r]/g, (character) => ESCAPES[character]!);

/** Formats a line as `sha256sum` does: a leading backslash indicates that the name contains escapes. */
export function formatHashLine(path: RawPath, hash: string): string {
  const name = escapePath(path);
  return `${name === path ? '' : '\\'}${hash}  ${name}\n`;
}

/** Formats a comment, which `sha256sum -c` ignores, so that the manifest has one line per entry. */
export function formatUnreadableLine(path: RawPath, reason: string): string {
  return `${UNREADABLE}${escapePath(path)} (${reason})\n`;
}

function isLineForEntry(line: string, { path }: Entry): boolean {
  const hash = /^\\?([0-9a-f]{64})/.exec(line)?.[1];
  const reason = /\(([^(]*)\)\n$/.exec(line)?.[1] ?? '';
  return line === (hash === undefined ? formatUnreadableLine(path, reason) : formatHashLine(path, hash));
}

/** The manifest file. Lines are written at a line index, so rewriting a chunk is idempotent. */
export class Manifest {
  /** The path and the reason of each entry that has no hash. */
  readonly unreadable: string[] = [];
  length = 0;
  private byteCount = 0;
  private isPositioned = false;
  private readonly path: string;
  private readonly file: FileHandle;
  private readonly walkEntries: () => AsyncIterator<Entry, void>;

  private constructor(path: string, file: FileHandle, walkEntries: () => AsyncIterator<Entry, void>) {
    this.path = path;
    this.file = file;
    this.walkEntries = walkEntries;
  }

  static async open(path: string, walkEntries: () => AsyncIterator<Entry, void>): Promise<Manifest> {
    return new Manifest(path, await open(path, constants.O_RDWR | constants.O_CREAT), walkEntries);
  }

  /**
   * Resolves after the lines are synced to disk, because the checkpoint must never be ahead of the manifest.
   */
  async write(position: number, lines: readonly string[]): Promise<void> {
    if (!this.isPositioned) await this.truncateToLineCount(position);
    const block = Buffer.from(lines.join(''), 'latin1');
    for (let writtenBytes = 0; writtenBytes < block.length;) {
      writtenBytes += (
        await this.file.write(block, writtenBytes, block.length - writtenBytes, this.byteCount + writtenBytes)
      ).bytesWritten;
    }
    await this.file.datasync();
    for (const line of lines) this.recordLine(line);
  }

  close(): Promise<void> {
    return this.file.close();
  }

  /** Verifies the first `count` lines, and truncates what follows them, such as a partial line. */
  private async truncateToLineCount(count: number): Promise<void> {
    const entries = this.walkEntries();
    for await (const line of this.readLines()) {
      if (this.length === count) break;
      const { value: entry } = await entries.next();
      if (!entry || !isLineForEntry(line, entry)) break;
      this.recordLine(line);
    }
    if (this.length < count) {
      throw new Error(
        `Line ${this.length + 1} of ${this.path} is not as the interrupted run left it. ${RESTART_HINT}`,
      );
    }
    await this.file.truncate(this.byteCount);
    this.isPositioned = true;
  }

  private async *readLines(): AsyncGenerator<string> {
    let partialLine = '';
    for await (const block of createReadStream(this.path, 'latin1')) {
      const lines = (partialLine + (block as string)).split('\n');
      partialLine = lines.pop()!;
      for (const line of lines) yield `${line}\n`;
    }
  }

  private recordLine(line: string): void {
    this.length++;
    this.byteCount += line.length;
    if (line.startsWith(UNREADABLE)) {
      this.unreadable.push(toBytes(line.slice(UNREADABLE.length)).toString().trimEnd());
    }
  }
}
