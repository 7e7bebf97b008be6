import type { Durability } from '../../checkpoint/durable.ts';
import type { Instrumentation } from '../../core/instrumentation.ts';
import type { Edge, Vertex } from '../graph-index.ts';

/** A validated graph in the form that the interpreter reads. All instances share it. */
export interface GraphPlan {
  readonly root: Vertex;
  readonly nodes: readonly Vertex[];
  readonly edges: readonly Edge[];
  readonly instrumentation: Instrumentation | undefined;
  readonly durability: Durability | undefined;
  /** Whether one token can be on two edges. If not, firings skip deduplication. */
  readonly canDuplicateTokens: boolean;
  /** Whether tokens can still be in the graph after their input has returned to its caller. */
  readonly canDropTokens: boolean;
  /** With a checkpoint, the containers in which timing can decide which tokens meet in a firing or an invocation. */
  readonly racyContainers: ReadonlySet<Vertex>;
}
