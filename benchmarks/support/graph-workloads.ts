/** Runs a built graph, and returns its result. */
export type PreparedRun = () => Promise<number>;

export type Step = (value: number) => Promise<number>;

type Build = (size: number, step: Step) => PreparedRun | Promise<PreparedRun>;

/** One engine's builders for the three graph workloads. */
export interface GraphWorkloads {
  /** Passes 0 through `size` nodes in sequence. */
  readonly chain: Build;
  /** Passes 0 to `size` concurrent nodes, and sums their results when all have completed. */
  readonly fanOut: Build;
  /** Runs one node concurrently on each integer below `size`, and sums the results. */
  readonly map: Build;
}
