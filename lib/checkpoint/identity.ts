import { formatValue } from '../core/errors.ts';
import { CheckpointError, CLEAR_CHECKPOINT_HINT } from './errors.ts';

/** The properties of a node that its stored work depends on. The keys are stored, and appear in error messages. */
export type Signature = Readonly<Record<string, string | number | boolean>>;

/** Identifies a checkpoint and its node. It is stored once, as JSON. */
export interface Identity {
  readonly id: string;
  readonly signature: Signature;
  /**
   * Selects version 2 of the fingerprint, with the tags of the classes that were registered when the checkpoint was
   * created. A checkpoint that was created in format 1 has none, and keeps version 1.
   */
  readonly fingerprint?: { readonly version: 2; readonly classTags: readonly string[] };
}

export const IDENTITY = 'identity';

export function checkSignature(key: string, stored: Signature, current: Signature): void {
  const changed = Object.keys({ ...stored, ...current }).find((name) => stored[name] !== current[name]);
  if (changed === undefined) return;
  const formatEntry = (value: unknown): string => (value === undefined ? 'absent' : formatValue(value));
  const problem =
    `${changed} was ${formatEntry(stored[changed])} and is now ${formatEntry(current[changed])}. ` +
    `Revert the change until the stored work has finished, or ${CLEAR_CHECKPOINT_HINT}`;
  throw new CheckpointError('CHECKPOINT_DEFINITION_CHANGED', key, problem);
}
