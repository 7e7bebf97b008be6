import { isMarkedAsUntransferable } from 'node:worker_threads';
import { formatValue, InputError } from '../core/errors.ts';
import { getTransferables, isMovable, unwrapMovable } from './movable.ts';

/** The buffers of queued runs, which are not detached until a thread receives the run. */
const reserved = /* @__PURE__ */ new WeakSet<object>();

/** Unwraps piscina's `move` from `input` or its elements, and merges those transferables with `listed`. */
export function extractTransfers(input: unknown, listed: unknown): { input: unknown; transfers: object[] } {
  if (!Array.isArray(listed))
    throw new InputError(`threads: transfer must return an array, but it returned ${formatValue(listed)}`);
  const isChunk = Array.isArray(input) && input.some(isMovable);
  const wrapped = (isChunk ? (input as unknown[]) : [input]).filter(isMovable);
  const candidates = new Set(wrapped.flatMap(getTransferables).concat(listed as object[]));
  // Small Buffers share one untransferable ArrayBuffer, so they are copied.
  const transfers = [...candidates].filter((item) => !isMarkedAsUntransferable(item));
  return { input: isChunk ? input.map(unwrapMovable) : unwrapMovable(input), transfers };
}

/**
 * Rejects a detached or reserved buffer. `postMessage` would report only an "object of unsupported type". Returns a
 * function that releases the reservation, so that the buffers of a run that never started can be reused.
 */
export function reserveBuffers(items: readonly object[]): () => void {
  const buffers = items.filter((item) => item instanceof ArrayBuffer);
  if (buffers.some((buffer) => reserved.has(buffer) || buffer.detached)) {
    throw new InputError(
      'threads: a buffer of this input has already been transferred, by an earlier attempt or by another run. ' +
        'Give each run a buffer of its own, or let it be copied',
    );
  }
  for (const buffer of buffers) reserved.add(buffer);
  return () => buffers.forEach((buffer) => reserved.delete(buffer));
}
