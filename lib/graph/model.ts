import type { CommonOptions } from '../nodes/common-options.ts';
import type { Checkpoint } from '../nodes/expansion/checkpoint-hooks.ts';
import type { ForkOptions } from '../nodes/fork/fork-options.ts';
import type { GraphContext } from './contexts.ts';

/** The maximum nesting depth of containers. The activity's own nodes are at depth 0. */
export const MAX_DEPTH = 64;

/** The boolean options. JSON lists them in a node's `options`, and diagrams show them as stereotypes. */
export const FLAGS = ['interleave', 'reentrant', 'waitForAny'] as const;

/** A user callback. Only the builder's types check its signature. */
export type Callback = (...parameters: unknown[]) => unknown;

export type ErrorClass<E = unknown> = abstract new (...parameters: never[]) => E;

/** A graph as plain data. It refers to token and event types by name, and to callbacks by value. */
export interface GraphModel {
  readonly name: string;
  readonly nodes: readonly NodeModel[];
  readonly handlers?: readonly HandlerModel[] | undefined;
  readonly options?: ActivityOptions | undefined;
}

/** The builder records these on a node of any kind. Validation rejects those that the kind does not support. */
interface NodeSettings {
  readonly flows?: readonly FlowModel[] | undefined;
  readonly handlers?: readonly HandlerModel[] | undefined;
  readonly options?: ContainerOptionsModel | undefined;
}

type NamedNode =
  | { readonly kind: 'action'; readonly body: Callback }
  // It fires on any one of `events`.
  | { readonly kind: 'acceptEvent'; readonly events: readonly string[]; readonly body?: Callback }
  | { readonly kind: 'timeEvent'; readonly delayMs: number; readonly body?: Callback }
  // `type` is that of every outgoing flow, and so is absent for a decision on control.
  | { readonly kind: 'decision'; readonly type?: string }
  | { readonly kind: 'merge' | 'join' | 'split' | 'dataStore' | 'final' | 'activityFinal' }
  | { readonly kind: 'structured'; readonly nodes: readonly NodeModel[] }
  | PartitionedModel;

type UnnamedNode =
  { readonly kind: 'initial' } | { readonly kind: 'inputPin' | 'outputPin'; readonly type: string };

export type NodeModel = NodeSettings & (UnnamedNode | (NamedNode & { readonly name: string }));

export interface FlowModel {
  /** The token type that the flow reads from its source. Absent for a control flow. */
  readonly type?: string | undefined;
  /** A node name, or the output pin of that type in the source's scope. */
  readonly target: string | { readonly outputPin: string };
  readonly guard?: Callback | undefined;
  readonly transform?: { readonly to: string; readonly map: Callback } | undefined;
  /** Default 1. */
  readonly weight?: number | undefined;
  /** The else flow of a decision. */
  readonly else?: boolean | undefined;
}

export interface HandlerModel {
  /** If absent, the handler matches any thrown value. */
  readonly error?: ErrorClass | undefined;
  readonly handle: Callback;
}

/** A container whose body runs once per chunk of the tokens of `type`, or in a fork once per token. */
export interface PartitionedModel {
  readonly kind: 'parallel' | 'iterative' | 'fork';
  readonly type: string;
  readonly nodes: readonly NodeModel[];
}

type NodeOptions = CommonOptions<never, never, never, never>;

export interface ActionOptions extends Pick<NodeOptions, 'retry' | 'timeoutMs' | 'abortTimeoutMs'> {
  /** Fire on any incoming flow. By default a node waits for all of them. */
  readonly waitForAny?: boolean | undefined;
  readonly reentrant?: boolean | undefined;
  /** The maximum number of concurrent firings of a reentrant action. */
  readonly maxConcurrency?: number | undefined;
}

export type Hook = (ctx: GraphContext) => unknown;

export interface Hooks {
  /** Runs once per invocation, before anything inside it. */
  readonly onInitialize?: Hook | undefined;
  /** Runs once per successful invocation, after everything inside it and before its output is routed. */
  readonly onFinalize?: Hook | undefined;
}

/** Runtime objects that are not part of the graph's structure. */
type RuntimeOptions = Pick<NodeOptions, 'monitor' | 'scheduler' | 'errorLog' | 'notify'>;

export interface ActivityOptions extends Hooks, RuntimeOptions {
  /** From `durable()`: the instance resumes from its stored state after a restart. */
  readonly checkpoint?: Checkpoint | undefined;
}

type ForkSettings = Omit<ForkOptions<never>, Exclude<keyof NodeOptions, 'rate'> | 'key' | 'id' | 'dedupeMs'>;

/** The options of all container kinds. Validation rejects those that a kind does not support. */
export interface ContainerOptionsModel extends Hooks, RuntimeOptions, ActionOptions, ForkSettings {
  readonly interleave?: boolean | undefined;
  readonly chunkSize?: number | undefined;
  readonly key?: Callback | undefined;
  readonly meta?: Callback | undefined;
  readonly onError?: Callback | undefined;
}
