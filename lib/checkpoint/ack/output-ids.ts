import { BufferedOutput, getCurrentEmission } from '../../core/emission.ts';
import { Run } from '../../core/run.ts';

/** Pairs `value`, the output that is being emitted, with the source of its id. */
export function captureOutput(value: unknown): BufferedOutput {
  const emission = getCurrentEmission();
  const run = emission?.emittingRun;
  if (run instanceof Run) return new BufferedOutput(value, run.getProvenance().id, run.attempt);
  const buffered = emission?.bufferedOutput;
  return new BufferedOutput(value, buffered?.idPrefix ?? emission?.outputIdPrefix, buffered?.attempt);
}

/**
 * Generates output ids that are the same when the work runs again. Outputs are counted per run and attempt, because
 * concurrent runs may interleave differently. `workId` is the prefix of an output that no run emitted.
 */
export function createOutputIdGenerator(workId: string): () => string {
  const outputCounts = new Map<string, number>();
  return () => {
    const { idPrefix = workId, attempt } = captureOutput(undefined);
    const key = attempt === undefined ? idPrefix : `${idPrefix} ${attempt}`;
    const index = outputCounts.get(key) ?? 0;
    outputCounts.set(key, index + 1);
    return `${idPrefix}:${index}`;
  };
}
