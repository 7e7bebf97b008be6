import crc from 'crc-32';
import { CheckpointError, CLEAR_CHECKPOINT_HINT } from './errors.ts';

/**
 * Formats 1 and 2. Each record is `checksum:payload`, where the checksum covers its name too. The header is
 * `format:count:sum`: the count of the other records and the sum of their checksums, which detect a missing one.
 * Format 2 only adds to format 1, so a checkpoint is upgraded by its next write.
 */
const FORMAT = 2;
const HEADER = 'header';

/** Adds checksums to the records of one checkpoint, and maintains the header. */
export class ChecksumTable {
  private readonly checksums = new Map<string, number>();
  private sum = 0;

  get size(): number {
    return this.checksums.size;
  }

  /** Verifies the header and the checksums of `records`, and returns their payloads. */
  verifyRecords(key: string, records: ReadonlyMap<string, string>): Map<string, string> {
    const payloads = new Map<string, string>();
    if (records.size === 0) return payloads;
    const header = records.get(HEADER);
    if (header === undefined) throw createDamagedError(key, 'its header is missing');
    const format = Number(/^\d+(?=:)/.exec(header)?.[0]);
    if (format > FORMAT) {
      const problem = `it has format ${format}, and this release reads up to format ${FORMAT}. Upgrade rx-activity, or ${CLEAR_CHECKPOINT_HINT}`;
      throw new CheckpointError('CHECKPOINT_NEWER_FORMAT', key, problem);
    }
    for (const [name, text] of records) {
      if (name === HEADER) continue;
      const payload = text.slice(text.indexOf(':') + 1);
      if (this.addChecksum(name, payload) !== text)
        throw createDamagedError(key, `its record ${name} fails its checksum`);
      payloads.set(name, payload);
    }
    const expected = this.formatHeader(format || FORMAT);
    if (header !== expected)
      throw createDamagedError(key, `its header is "${header}", but its records give "${expected}"`);
    return payloads;
  }

  /** Adds the record `name` to `changes`. An `undefined` payload deletes it. */
  addChange(changes: Map<string, string | undefined>, name: string, payload: string | undefined): void {
    const previous = this.checksums.get(name);
    if (previous !== undefined) this.sum = (this.sum - previous) >>> 0;
    if (payload !== undefined) changes.set(name, this.addChecksum(name, payload));
    else if (this.checksums.delete(name)) changes.set(name, undefined);
  }

  /** Call after the last `addChange` of a write. */
  addHeader(changes: Map<string, string | undefined>): void {
    if (changes.size > 0) changes.set(HEADER, this.size === 0 ? undefined : this.formatHeader());
  }

  private addChecksum(name: string, payload: string): string {
    const checksum = crc.str(payload, crc.bstr(name)) >>> 0;
    this.checksums.set(name, checksum);
    this.sum = (this.sum + checksum) >>> 0;
    return `${checksum.toString(36)}:${payload}`;
  }

  private formatHeader(format = FORMAT): string {
    return `${format}:${this.size}:${this.sum.toString(36)}`;
  }
}

function createDamagedError(key: string, detail: string): CheckpointError {
  const problem = `it is damaged: ${detail}. Restore the store from a backup, or ${CLEAR_CHECKPOINT_HINT}`;
  return new CheckpointError('CHECKPOINT_DAMAGED', key, problem);
}
