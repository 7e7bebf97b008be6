import { createInputChangedError } from '../../../checkpoint/errors.ts';
import type { ReplayVerifier } from '../../../checkpoint/replay-buffer.ts';
import type { CheckpointSession } from '../../../checkpoint/session.ts';
import { computeFingerprint } from '../../../checkpoint/values/fingerprint.ts';
import { COMPLETED, createDroppedOutcome, createFailedOutcome } from '../../../core/outcome.ts';
import type { Input } from '../input.ts';
import type { GraphCheckpoint } from './graph-checkpoint.ts';

/** Fingerprints a replayed `input`, or checks that a live one can be stored. Returns false if it has ended `input`. */
export function prepareInput(session: CheckpointSession, input: Input): boolean {
  const { environment } = input.call;
  try {
    if (session.isReplayed(environment))
      session.onOpen(() => (input.fingerprint = session.getFingerprint(input.value)));
    else session.encodeValue([input.value, environment.meta], 'an input');
  } catch (error) {
    input.end(createFailedOutcome(error));
    return false;
  }
  const { abortState } = session.flow;
  // A cancelled input stays in the replay buffer, because a replayed source emits it again.
  if (abortState === undefined) input.call.cancellable = { abort: (reason) => input.cancel(reason) };
  else input.end(createDroppedOutcome(abortState.reason));
  return abortState === undefined;
}

/** Skips the inputs that the graph had received before the restart, and compares their digest with the stored one. */
export function createReplayVerifier({ session, head }: GraphCheckpoint): ReplayVerifier<Input> {
  const { replayed: expectedCount, digest: expectedDigest } = head;
  let count = 0;
  let digest = 0;
  return {
    get isComplete() {
      return count === expectedCount;
    },
    verify({ fingerprint }) {
      digest = computeFingerprint(fingerprint, digest);
      if (++count < expectedCount || digest === expectedDigest) return true;
      throw createInputChangedError(session.key, `its first ${count} emissions have other tokens or events`);
    },
    onVerified: (input) => input.end(COMPLETED),
    describeProgress: () => `${count} of the ${expectedCount} recorded emissions`,
  };
}
