import type { Arrival } from '../../nodes/expansion/arrival.ts';
import type { CheckpointSession } from '../session.ts';
import { computeFingerprint } from '../values/fingerprint.ts';

/** The fingerprint of an arrival's tokens. Lazily read tokens are added chunk by chunk. */
export class ArrivalDigest {
  /** Valid once the checkpoint is open. */
  value = 0;
  readonly isLazy: boolean;

  /** With `isStored`, an array of tokens is not hashed, because it is restored from the checkpoint. */
  constructor(
    private readonly session: CheckpointSession,
    { chunks: { tokens }, common }: Arrival,
    isStored: boolean,
  ) {
    this.isLazy = tokens === undefined;
    if (isStored) return;
    session.onOpen(() => (this.value = session.getFingerprint(tokens, session.getFingerprint(common))));
  }

  add(chunk: readonly unknown[]): void {
    if (this.isLazy) this.value = this.session.getFingerprint(chunk, this.value);
  }

  /** Adds this digest to `sum`. Addition is commutative, so arrivals may finish in any order. */
  addToSum(sum: number, position: number): number {
    return (sum + computeFingerprint(position, this.value)) >>> 0;
  }
}
