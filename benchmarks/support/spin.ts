export interface Task {
  readonly seed: number;
  readonly rounds: number;
}

/** CPU-bound work for a worker thread. */
export default function spin({ seed, rounds }: Task): number {
  let state = seed + 1;
  for (let round = 0; round < rounds; round++) {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
  }
  return state >>> 24;
}
