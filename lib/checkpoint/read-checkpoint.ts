import { CheckpointError, CLEAR_CHECKPOINT_HINT } from './errors.ts';
import { ChecksumTable } from './checksum-table.ts';
import { checkSignature, IDENTITY, type Identity, type Signature } from './identity.ts';
import type { Codec } from './values/codec.ts';

export interface CheckpointContents {
  readonly records: ReadonlyMap<string, string>;
  readonly checksums: ChecksumTable;
  /** `undefined` for an empty checkpoint. */
  readonly identity: Identity | undefined;
  /** The decoded values, by path. */
  readonly values: Map<string, unknown>;
}

/** Verifies and decodes `records`. Throws a `CheckpointError` if a node with `signature` cannot resume them. */
export function readCheckpoint(
  key: string,
  records: ReadonlyMap<string, string>,
  signature: Signature,
  codec: Codec,
): CheckpointContents {
  const checksums = new ChecksumTable();
  const payloads = checksums.verifyRecords(key, records);
  const identityText = payloads.get(IDENTITY);
  const identity = identityText === undefined ? undefined : (JSON.parse(identityText) as Identity);
  if (identity !== undefined) checkSignature(key, identity.signature, signature);
  payloads.delete(IDENTITY);
  try {
    const values = new Map(payloads.entries().map(([path, payload]) => [path, codec.decode(payload)]));
    return { records, checksums, identity, values };
  } catch (cause) {
    const problem = `it cannot be read: ${(cause as Error).message}. Restore the classes that wrote it, or ${CLEAR_CHECKPOINT_HINT}`;
    throw new CheckpointError('CHECKPOINT_DEFINITION_CHANGED', key, problem, { cause });
  }
}
