import type { Vertex } from '../graph-index.ts';
import type { FlowModel } from '../model.ts';
import { formatNodeLabel, quoteName, type ReportProblem } from './problems.ts';

type Types = ReadonlySet<string | undefined>;

const RELAY_KINDS: readonly string[] = ['merge', 'join', 'split', 'dataStore', 'decision'];

const describeType = (type: string | undefined): string => (type === undefined ? 'control' : quoteName(type));

/** Checks that the type of each flow matches the outputs of its source and the inputs of its target. */
export function checkTypes(vertex: Vertex, report: ReportProblem): void {
  const { model, incoming, pins } = vertex;
  const { flows = [] } = model;
  const incomingTypes = new Set(incoming.map(({ outputType }) => outputType));
  for (const flow of flows) {
    const message = findFlowProblem(vertex, flow, incomingTypes);
    if (message !== undefined) report(vertex, message);
  }
  if (model.kind === 'decision' && flows.filter((flow) => flow.else).length > 1) {
    report(vertex, 'it has more than one else flow; keep one');
  }
  for (const { source, outputType } of incoming) {
    const mismatch = findDeliveryMismatch(vertex, outputType);
    if (mismatch === undefined) continue;
    report(
      vertex,
      `a flow from ${formatNodeLabel(source.model)} delivers ${describeType(outputType)}, but ${mismatch}`,
    );
  }
  // `checkReachability` reports a container that has no incoming flow.
  if (!('nodes' in model) || incoming.length === 0) return;
  if (model.kind !== 'structured' && !incomingTypes.has(model.type) && !pins!.inputPin.has(model.type)) {
    report(
      vertex,
      `its token type is ${quoteName(model.type)}, but no flow delivers that type; add a flow and an input pin`,
    );
  }
  for (const [type, pin] of pins!.inputPin) {
    if (!incomingTypes.has(type))
      report(pin, 'no flow delivers this type to the container; add one, or remove the pin');
  }
}

/** Returns why the vertex does not accept `type`, if it does not. */
function findDeliveryMismatch({ model, pins }: Vertex, type: string | undefined): string | undefined {
  if (model.kind === 'outputPin' && type !== model.type)
    return `only ${quoteName(model.type)} is allowed; change the flow's type, or transform it`;
  if (model.kind === 'decision' && type !== model.type) {
    return model.type === undefined
      ? `the decision has no token type; use decision(name, ${type}, …)`
      : `its token type is ${quoteName(model.type)}; change the flow's type`;
  }
  if (type === undefined)
    return model.kind === 'dataStore' ? 'a data store accepts only tokens; use a typed flow' : undefined;
  return pins?.inputPin.has(type) === false
    ? `it has no input pin for that type; add .inputPin(${type})`
    : undefined;
}

function findFlowProblem(vertex: Vertex, flow: FlowModel, incomingTypes: Types): string | undefined {
  const { type } = flow;
  if (flow.else && vertex.kind !== 'decision') return 'only a decision has an else flow; use a guard';
  if (flow.else && flow.guard !== undefined) return 'its else flow has a guard; remove the guard';
  if (type === undefined && flow.transform !== undefined) return 'a control flow has a transform; remove it';
  const mismatch = findReadMismatch(vertex, type, incomingTypes);
  return mismatch && `a flow reads ${describeType(type)} from it, but ${mismatch}`;
}

/** Returns why the vertex does not emit `type`, if it does not. */
function findReadMismatch(
  { model, pins }: Vertex,
  type: string | undefined,
  incomingTypes: Types,
): string | undefined {
  if (model.kind === 'initial' || model.kind === 'inputPin' || model.kind === 'decision') {
    const outputType = model.kind === 'initial' ? undefined : model.type;
    return type === outputType ? undefined : `it emits only ${describeType(outputType)}; change the flow`;
  }
  if (type === undefined)
    return model.kind === 'dataStore' ? 'it emits only tokens; use a typed flow' : undefined;
  if (pins?.outputPin.has(type) === false)
    return `it has no output pin for that type; add .outputPin(${type})`;
  return RELAY_KINDS.includes(model.kind) && incomingTypes.size > 0 && !incomingTypes.has(type)
    ? 'no incoming flow delivers that type; add one, or change this flow'
    : undefined;
}
