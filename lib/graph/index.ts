export { activity } from './builder/activity.ts';
export type {
  ControlFlowOptions,
  FlowOptions,
  ForkOptions,
  IterativeOptions,
  ParallelOptions,
  StructuredOptions,
} from './builder/options.ts';
export type { ActivityBuilder, ContainerBuilder } from './builder/scope-types.ts';
export type { ActionWiring } from './builder/wiring-types.ts';
export type { ActionContext, EventContext, GraphContext, HandlerContext } from './contexts.ts';
export { DiscardedInputError, StrandedTokensError, UnmatchedEventError } from './errors.ts';
export { fromJSON } from './formats/from-json.ts';
export { toMermaid } from './formats/to-mermaid.ts';
export { toPlantUml } from './formats/to-plant-uml.ts';
export type { Registry } from './formats/references.ts';
export type { GraphJSON, NodeJSON } from './formats/schema.ts';
export { registryOf, toJSON } from './formats/to-json.ts';
export type { Graph, GraphInput } from './graph.ts';
export type { ActionOptions, ActivityOptions } from './model.ts';
export { event, only, outputPin, token } from './tokens.ts';
export type { EventOptions, EventType, GraphEvent, OutputPin, Token, TokenType } from './tokens.ts';
export { GraphDefinitionError, type Problem } from './validation/problems.ts';
