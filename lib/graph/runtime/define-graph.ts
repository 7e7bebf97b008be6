import type { Durability } from '../../checkpoint/durable.ts';
import type { Definition } from '../../core/definition.ts';
import { INSTRUMENTATION, type Instrumentation } from '../../core/instrumentation.ts';
import { toErrorLog, toNotify } from '../../nodes/common-options.ts';
import { CHECKPOINT } from '../../nodes/expansion/checkpoint-hooks.ts';
import type { Edge, GraphIndex, Vertex } from '../graph-index.ts';
import type { ActivityOptions } from '../model.ts';
import { defineContainer } from './containers/define-container.ts';
import { GraphInstance } from './graph-instance.ts';
import type { GraphPlan } from './plan.ts';

/** Compiles a validated graph into a plan, and returns the node that interprets it. */
export function defineGraph({ root, vertices: nodes, edges }: GraphIndex): Definition {
  const options: ActivityOptions = root.options;
  root.definition = {
    name: root.name,
    hasInputQueue: true,
    isBackground: false,
    startsWithFlow: true,
    errorLog: toErrorLog(options.errorLog),
    notify: toNotify(options.notify),
    scheduler: options.scheduler,
    instantiate: (identity) => new GraphInstance(plan, identity),
  };
  for (const node of nodes) {
    if (node.pins !== undefined) assignEntryPoints(node);
    if (node.parent === undefined) continue;
    const inherited = node.parent.definition;
    node.definition = node.pins ? defineContainer(node, inherited) : { ...inherited, name: node.name };
  }
  const plan: GraphPlan = {
    root,
    nodes,
    edges,
    instrumentation: options.monitor?.[INSTRUMENTATION] as Instrumentation | undefined,
    durability: options.checkpoint?.[CHECKPOINT] as Durability | undefined,
    canDuplicateTokens: nodes.some(canDuplicateTokens),
    canDropTokens: root.hasLongLivedNodes || edges.some(canHoldTokens),
    racyContainers: findRacyContainers(options.checkpoint === undefined ? [] : nodes),
  };
  plan.instrumentation?.registerLimit(Infinity);
  return root.definition;
}

function assignEntryPoints(container: Vertex): void {
  const pins = [...container.pins!.inputPin.values()];
  container.startNodes = container.children.filter((node) => node.kind === 'initial' || node.isPersistent);
  container.inputEdges = pins.flatMap(({ outgoing }) => outgoing);
  container.primaryInputPin = pins[0];
  if (pins.some(({ hasGuards }) => hasGuards)) pins[0]!.hasGuards = true;
}

function canHoldTokens({ weight, enteredContainers, target }: Edge): boolean {
  return weight > 1 || enteredContainers.length > 0 || (target.incoming.length > 1 && !target.waitsForAny);
}

/** A race needs a node that accumulates tokens, and one that can send them to it more than once. */
function findRacyContainers(nodes: readonly Vertex[]): Set<Vertex> {
  const accumulating = new Set<Vertex>();
  const repeating = new Set<Vertex>();
  const racy = new Set<Vertex>();
  // Each node comes after its container, so this visits the nodes inside a container first.
  for (const node of nodes.toReversed()) {
    const { parent, incoming, outgoing } = node;
    if (accumulating.has(node) && repeating.has(node)) racy.add(node);
    if (parent === undefined) continue;
    if (accumulating.has(node) || node.options.interleave || incoming.some(canHoldTokens))
      accumulating.add(parent);
    if (repeating.has(node) || node.kind === 'fork' || (node.waitsForAny && incoming.length > 1))
      repeating.add(parent);
    for (const { exitedContainers, target } of outgoing)
      if (exitedContainers.length > 0) repeating.add(target.parent!);
  }
  return racy;
}

function canDuplicateTokens({ model, outgoing, parent }: Vertex): boolean {
  if (model.kind === 'dataStore') return true;
  // Common input reaches every partition.
  if (model.kind === 'inputPin' && 'type' in parent!.model && parent!.model.type !== model.type) return true;
  if (outgoing.length < 2 || model.kind === 'decision') return false;
  const types = outgoing.flatMap(({ inputType }) => inputType ?? []);
  return new Set(types).size < types.length;
}
