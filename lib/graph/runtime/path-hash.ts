import { computeFingerprint } from '../../checkpoint/values/fingerprint.ts';

// Edges, partitions and branches use the steps from 0, and the output of a container's handler `-1 - depth`.
export const HANDLER_STEP = -1000;
export const GUARD_ERROR_STEP = -1001;

/**
 * A 64-bit hash of the path that tokens have taken from a stable root: an acknowledged input, a partition or a
 * branch. Work that runs again gets the same hash for the same path, in whatever order concurrent work finishes.
 */
export class PathHash {
  private constructor(
    private readonly rootId: string,
    private readonly high: number,
    private readonly low: number,
  ) {}

  static createRoot(rootId: string): PathHash {
    return new PathHash(rootId, computeFingerprint(rootId, 1), computeFingerprint(rootId, 2));
  }

  /** The hash of tokens that have merged. It does not depend on the order of the arguments. */
  static merge(one: PathHash | undefined, other: PathHash | undefined): PathHash | undefined {
    if (one === undefined || other === undefined) return one ?? other;
    const rootId = one.rootId < other.rootId ? one.rootId : other.rootId;
    return new PathHash(rootId, (one.high + other.high) >>> 0, (one.low + other.low) >>> 0);
  }

  get digest(): string {
    return `${this.high.toString(36)}-${this.low.toString(36)}`;
  }

  /** `step` distinguishes the paths that start here: the id of an edge, or the index of a partition. */
  extend(step: number): PathHash {
    return new PathHash(this.rootId, computeFingerprint(step, this.high), computeFingerprint(step, this.low));
  }

  createRunId(nodeId: number): string {
    return `${this.rootId}/${nodeId}.${this.digest}`;
  }
}
