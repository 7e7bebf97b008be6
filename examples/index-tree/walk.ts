import { lstatSync } from 'node:fs';
import { readdir } from 'node:fs/promises';

/** A path with one character per byte, since a file's name need not be valid UTF-8. */
export type RawPath = string;

export const toRawPath = (path: string | Buffer): RawPath => Buffer.from(path).toString('latin1');
export const toBytes = (path: RawPath): Buffer => Buffer.from(path, 'latin1');

/** A regular file, or a file or directory that could not be read, with the reason in `problem`. */
export interface Entry {
  readonly path: RawPath;
  /** The size and modification time, so that a resumed run detects a stale hash. */
  readonly version?: string;
  readonly problem?: string;
}

export function getErrorReason(error: unknown): string {
  return (error as NodeJS.ErrnoException).code ?? String(error);
}

/** Lists a tree in a deterministic order. Like `find -type f`, it skips symbolic links, FIFOs and devices. */
export async function* walkTree(directory: RawPath, excluded: ReadonlySet<RawPath>): AsyncGenerator<Entry> {
  let children;
  try {
    children = await readdir(toBytes(directory), { encoding: 'buffer', withFileTypes: true });
  } catch (error) {
    yield { path: directory, problem: getErrorReason(error) };
    return;
  }
  for (const child of children.sort((a, b) => a.name.compare(b.name))) {
    const path = joinRawPath(directory, toRawPath(child.name));
    if (child.isDirectory()) yield* walkTree(path, excluded);
    else if (child.isFile() && !excluded.has(path)) yield createFileEntry(path);
  }
}

function createFileEntry(path: RawPath): Entry {
  try {
    const { size, mtimeMs } = lstatSync(toBytes(path));
    return { path, version: `${size} ${mtimeMs}` };
  } catch (error) {
    return { path, problem: getErrorReason(error) };
  }
}

// path.join would normalize "link/.." to a different directory, and "./-" to sha256sum's name for stdin.
export function joinRawPath(directory: RawPath, name: RawPath): RawPath {
  return directory.endsWith('/') ? directory + name : `${directory}/${name}`;
}
