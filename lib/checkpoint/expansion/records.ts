import type { Meta } from '../../core/meta.ts';
import type { Provenance } from '../../core/provenance.ts';

// The records of a `parallel` or `iterative`. Every name and record type in this file is part of format 1.
//
//   head                                 a Head
//   arrivals/<arrival>                   an ArrivalRecord
//   inputs/<arrival>                     an InputRecord, if the arrival is not replayed
//   open/<arrival>/<partition>           present while the partition is unfinished
//   open/<arrival>/<partition>/<hash>    how many times it has sent that input to its own node
//   invocations/<invocation>             an InvocationRecord
//   outputs/<invocation>/<index>         one partition's part of the aggregate

export const HEAD = 'head';

export interface Head {
  /** The index of the next arrival. */
  arrivals: number;
  invocations: number;
  /** The number of recorded replayed arrivals. Those without an {@link ArrivalRecord} have finished. */
  replayed: number;
  /** The sum of the digests of the finished replayed arrivals. */
  finished: number;
}

export interface ArrivalRecord {
  id: string;
  /** The index in the replayed source, or `null` if the input is stored. */
  position: number | null;
  invocation: number | null;
  firstIndex: number;
  /** The number of chunks that have started. */
  started: number;
  /** The digest of all tokens if they are an array, or else of the chunks that have started. */
  digest: number;
  /** `truncated`: no more chunks will start. `gone`: ended before its last token was read, so it has no digest. */
  state: 'open' | 'truncated' | 'gone';
}

export interface InputRecord {
  readonly input: unknown;
  readonly meta: Readonly<Meta>;
  parent?: Provenance;
  /** The array that `select` returned. */
  tokens?: readonly unknown[];
}

export interface InvocationRecord {
  isInitialized: boolean;
  isSealed: boolean;
  failures: number;
  partitions: number;
}
