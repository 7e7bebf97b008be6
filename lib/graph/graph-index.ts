import type { Definition } from '../core/definition.ts';
import {
  MAX_DEPTH,
  type ContainerOptionsModel,
  type FlowModel,
  type GraphModel,
  type NodeModel,
} from './model.ts';

const LONG_LIVED_KINDS: readonly string[] = ['acceptEvent', 'timeEvent', 'fork'];
const NON_JOINING_KINDS: readonly string[] = [
  'merge',
  'split',
  'decision',
  'dataStore',
  'final',
  'activityFinal',
];
const NO_OPTIONS: ContainerOptionsModel = {};

/** A flow of the model, with the path from its source's scope to its target's. */
export class Edge {
  /** The token types before and after its transformation. Both are `undefined` for a control flow. */
  readonly inputType: string | undefined;
  readonly outputType: string | undefined;
  readonly weight: number;
  /** Its index in `target.incoming`. */
  readonly index: number;
  /** Whether its tokens stay when the target fires, as those of a data store do. */
  readonly retainsTokens: boolean;
  /** Innermost first. */
  readonly exitedContainers: Vertex[] = [];
  /** Outermost first. */
  readonly enteredContainers: Vertex[] = [];

  constructor(
    /** Its index in `GraphIndex.edges`. */
    readonly id: number,
    readonly model: FlowModel,
    readonly source: Vertex,
    readonly target: Vertex,
  ) {
    this.inputType = model.type;
    this.outputType = model.transform?.to ?? model.type;
    this.weight = model.weight ?? 1;
    this.index = target.incoming.push(this) - 1;
    this.retainsTokens = source.kind === 'dataStore' && target.kind !== 'outputPin';
    source.outgoing.push(this);
    source.hasGuards ||= source.kind === 'decision' || (model.guard ?? model.transform) !== undefined;
    for (let from = source.parent!, to = target.parent!; from !== to;) {
      if (from.depth >= to.depth) {
        this.exitedContainers.push(from);
        from = from.parent!;
      } else {
        this.enteredContainers.unshift(to);
        to = to.parent!;
      }
    }
  }
}

/** A node with its parent, children and edges. The root is a structured node that represents the activity. */
export class Vertex {
  readonly kind: NodeModel['kind'];
  readonly name: string;
  readonly options: ContainerOptionsModel;
  /** The number of ancestors, including the root. */
  readonly depth: number;
  /** Its index in `parent.children`. */
  readonly index: number;
  readonly children: Vertex[] = [];
  readonly incoming: Edge[] = [];
  readonly outgoing: Edge[] = [];
  /** The first pin of each type in a container. */
  readonly pins: Record<'inputPin' | 'outputPin', Map<string, Vertex>> | undefined;
  readonly waitsForAny: boolean;
  /** Whether errors from its body reach its operator's `retry` or `onError` before any handler. */
  readonly isErrorBoundary: boolean;
  /** Whether its output passes a decision, a guard or a transformation, and so needs a `RoutingTask`. */
  hasGuards = false;
  /** Whether it contains an event node or a fork, for which a sender does not wait. */
  hasLongLivedNodes = false;
  /** From `defineGraph`: a container's operator. For other nodes, the name and the inherited options of their runs. */
  definition!: Definition;
  /** From `defineGraph`: a container's initial nodes and persistent event nodes. */
  startNodes!: readonly Vertex[];
  /** From `defineGraph`: the edges from all input pins of a container. Their guards run as those of `primaryInputPin`. */
  inputEdges!: readonly Edge[];
  primaryInputPin: Vertex | undefined = undefined;

  constructor(
    /** Its index in `GraphIndex.vertices`. */
    readonly id: number,
    readonly model: NodeModel,
    readonly parent: Vertex | undefined,
  ) {
    const { waitForAny, retry, onError } = (this.options = model.options ?? NO_OPTIONS);
    this.kind = model.kind;
    this.name = getNodeName(model, parent);
    this.depth = parent === undefined ? 0 : parent.depth + 1;
    this.index = parent === undefined ? 0 : parent.children.push(this) - 1;
    this.pins = 'nodes' in model ? { inputPin: new Map(), outputPin: new Map() } : undefined;
    this.waitsForAny = waitForAny || !('name' in model) || NON_JOINING_KINDS.includes(model.kind);
    this.isErrorBoundary = this.pins !== undefined && (retry ?? onError) !== undefined;
    if (LONG_LIVED_KINDS.includes(model.kind))
      for (const scope of this.ancestors()) scope.hasLongLivedNodes = true;
  }

  /** Whether it is an event node with no incoming flow, which is always armed. */
  get isPersistent(): boolean {
    return (this.kind === 'acceptEvent' || this.kind === 'timeEvent') && this.incoming.length === 0;
  }

  /** Yields the enclosing containers, innermost first. */
  *ancestors(): Generator<Vertex> {
    for (let vertex = this.parent; vertex !== undefined; vertex = vertex.parent) yield vertex;
  }
}

/** A model with resolved names. Validation reads it before the interpreter does, so it accepts invalid models. */
export class GraphIndex {
  readonly root: Vertex;
  /** All nodes in preorder, starting with `root`. */
  readonly vertices: Vertex[] = [];
  readonly edges: Edge[] = [];
  /** The first node of each name. */
  readonly verticesByName = new Map<string, Vertex>();
  /** The flows whose target does not exist. */
  readonly unresolvedEdges: Pick<Edge, 'source' | 'model'>[] = [];

  constructor(graph: GraphModel) {
    this.root = this.addVertex({ ...graph, kind: 'structured' }, undefined);
    for (const source of this.vertices.slice(1)) {
      for (const flow of source.model.flows ?? []) this.addEdge(source, flow);
    }
  }

  private addVertex(model: NodeModel, parent: Vertex | undefined): Vertex {
    const vertex = new Vertex(this.vertices.length, model, parent);
    this.vertices.push(vertex);
    if (parent !== undefined) {
      if ('name' in model) this.verticesByName.getOrInsert(model.name, vertex);
      else if (model.kind !== 'initial') parent.pins![model.kind].getOrInsert(model.type, vertex);
    }
    if ('nodes' in model && vertex.depth <= MAX_DEPTH) {
      for (const child of model.nodes) this.addVertex(child, vertex);
    }
    return vertex;
  }

  private addEdge(source: Vertex, model: FlowModel): void {
    const target =
      typeof model.target === 'string'
        ? this.verticesByName.get(model.target)
        : source.parent!.pins!.outputPin.get(model.target?.outputPin);
    if (target === undefined) this.unresolvedEdges.push({ source, model });
    else this.edges.push(new Edge(this.edges.length, model, source, target));
  }
}

/** Pins and initial nodes get names such as `inputPin(Row)` and `batch.initial`. Checkpoints store these. */
function getNodeName(model: NodeModel, parent: Vertex | undefined): string {
  if ('name' in model) return model.name;
  const localName = model.kind === 'initial' ? 'initial' : `${model.kind}(${model.type})`;
  return parent?.parent === undefined ? localName : `${String(parent.name)}.${localName}`;
}

export function isExpansion({ model }: Vertex): boolean {
  return model.kind === 'parallel' || model.kind === 'iterative';
}
