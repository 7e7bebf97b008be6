import { noop } from '../util/noop.ts';

/** The destination of outputs. */
export interface Sink {
  onOutput(value: unknown): void;
  /** Discards the outputs of a failed attempt that have not been forwarded yet. */
  discardOutputs?(): void;
  /** Retained while an input that a run has sent to its own node may still produce outputs for this sink. */
  readonly taskGroup?: { retain(): void; release(): void } | undefined;
}

export const NULL_SINK: Sink = { onOutput: noop };
