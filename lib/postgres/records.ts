import { MAX_WRITE_LENGTH } from '../checkpoint/store.ts';
import type { RunQuery } from './pool.ts';
import { BEGIN_WRITE, COUNT_BYTES, READ, WRITE } from './statements.ts';

type Changes = ReadonlyMap<string, string | undefined>;

/** The changes of one statement. `length` is the total length of their names and texts. */
interface WritePart {
  readonly removedNames: string[];
  readonly names: string[];
  readonly texts: string[];
  length: number;
}

export async function readRecords(runQuery: RunQuery, id: Buffer): Promise<Map<string, string>> {
  const [size] = (await runQuery(COUNT_BYTES, [id])) as [{ byte_count: string | null }];
  if (size.byte_count === null) return new Map();
  const rows = (await runQuery(READ, [id], Number(size.byte_count))) as { name: string; text: string }[];
  return new Map(rows.map(({ name, text }) => [name, text]));
}

/** Applies `changes` in one transaction. Returns false if `ownership`, the first parameters of `WRITE`, is stale. */
export async function writeRecords(
  runQuery: RunQuery,
  ownership: unknown[],
  changes: Changes,
): Promise<boolean> {
  const parts = splitChanges(changes);
  const writePart = async ({ removedNames, names, texts, length }: WritePart): Promise<boolean> =>
    (await runQuery(WRITE, [...ownership, removedNames, names, texts], length)).length > 0;
  if (parts.length === 1) return writePart(parts[0]!);
  await runQuery(BEGIN_WRITE);
  // The first statement locks the key's row, so the owner cannot change between statements.
  let isOwner = true;
  for (const part of parts) isOwner &&= await writePart(part);
  await runQuery(isOwner ? 'COMMIT' : 'ROLLBACK');
  return isOwner;
}

/** `pg` sends an array parameter as one string, whose length is limited. */
function splitChanges(changes: Changes): WritePart[] {
  const createPart = (): WritePart => ({ removedNames: [], names: [], texts: [], length: 0 });
  let part = createPart();
  const parts = [part];
  for (const [name, text] of changes) {
    const length = name.length + (text?.length ?? 0);
    if (part.length > 0 && part.length + length > MAX_WRITE_LENGTH) parts.push((part = createPart()));
    part.length += length;
    (text === undefined ? part.removedNames : part.names).push(name);
    if (text !== undefined) part.texts.push(text);
  }
  return parts;
}
