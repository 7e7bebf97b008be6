import type { ActionContext, EventContext } from '../contexts.ts';
import type { ActionOptions, ErrorClass, Hook } from '../model.ts';
import type { EventType, OutputPin, TokenType } from '../tokens.ts';
import type {
  ControlFlowOptions,
  FlowOptions,
  ForkOptions,
  Handler,
  IterativeOptions,
  ParallelOptions,
  StructuredOptions,
} from './options.ts';
import type {
  ActionWiring,
  ControlDecisionWiring,
  DecisionWiring,
  InitialWiring,
  Literal,
  PinWiring,
  Wiring,
} from './wiring-types.ts';

// A builder's type accumulates the declared names (N), the names of flow targets (T), and the value
// types of its input pins (I) and output pins (O). Plain unions keep type checking fast for hundreds of nodes.

type NextBuilder<Kind, N, T, I, O> = Kind extends 'activity'
  ? ActivityBuilder<N, T, I, O>
  : ContainerBuilder<N, T, I, O>;

type WiringCallback<Start, End> = (node: Start) => End | void;

/** A body that is built with statements and returns nothing may declare any name. */
type BodyCallback<N, T> = (body: ContainerBuilder) => ContainerBuilder<N, T, never, never> | void;

type AnyEventType = Omit<EventType<never>, 'of'> & { readonly of: (value: never) => unknown };
type EventPayload<E> = E extends EventType<infer Payload> ? Payload : never;

/** Adds nodes to a scope. Each method mutates the builder and returns it. */
export interface ScopeBuilder<Kind, N, T, I, O> {
  /** Emits control when the scope starts. */
  initial<To = never>(
    wire: WiringCallback<InitialWiring, InitialWiring<To>>,
  ): NextBuilder<Kind, N, T | To, I, O>;
  /** Receives the scope's input tokens of `type`. */
  inputPin<V, To = never>(
    type: TokenType<V>,
    wire?: WiringCallback<PinWiring<V>, PinWiring<V, To>>,
  ): NextBuilder<Kind, N, T | To, Kind extends 'activity' ? I | V : I, O>;
  /** Emits tokens of `type`: immediately from the activity, and from a container when it has drained. */
  outputPin<V>(type: TokenType<V>): NextBuilder<Kind, N, T, I, Kind extends 'activity' ? O | V : O>;
  /** Runs `body` each time its incoming flows are ready. The result of `body` is awaited and discarded. */
  action<Name extends string, To = never>(
    name: Name,
    body: (ctx: ActionContext) => unknown,
    wire?: WiringCallback<ActionWiring, ActionWiring<To>>,
    options?: ActionOptions,
  ): NextBuilder<Kind, N | Name, T | To, I, O>;
  /** An action that waits for an event: once each time its incoming flows arm it, or with none, every time. */
  acceptEvent<Name extends string, E extends AnyEventType, To = never>(
    name: Name,
    events: E | readonly E[],
    body?: (ctx: EventContext<EventPayload<E>>) => unknown,
    wire?: WiringCallback<ActionWiring, ActionWiring<To>>,
    options?: ActionOptions,
  ): NextBuilder<Kind, N | Name, T | To, I, O>;
  /** An action that fires `delayMs` after its incoming flows arm it, or with none, every `delayMs`. */
  timeEvent<Name extends string, To = never>(
    name: Name,
    delayMs: number,
    body?: (ctx: ActionContext) => unknown,
    wire?: WiringCallback<ActionWiring, ActionWiring<To>>,
    options?: ActionOptions,
  ): NextBuilder<Kind, N | Name, T | To, I, O>;
  /** Routes control to the first flow whose guard passes. */
  decision<Name extends string, To = never>(
    name: Name,
    wire: WiringCallback<ControlDecisionWiring, ControlDecisionWiring<To>>,
  ): NextBuilder<Kind, N | Name, T | To, I, O>;
  /** Routes each token to the first flow whose guard passes. */
  decision<Name extends string, V, To = never>(
    name: Name,
    type: TokenType<V>,
    wire: WiringCallback<DecisionWiring<V>, DecisionWiring<V, To>>,
  ): NextBuilder<Kind, N | Name, T | To, I, O>;
  /** Forwards the tokens of any incoming flow. */
  merge: RelayMethod<Kind, N, T, I, O>;
  /** Waits for all incoming flows, then forwards all their tokens. */
  join: RelayMethod<Kind, N, T, I, O>;
  /** Forwards incoming tokens to every outgoing flow. */
  split: RelayMethod<Kind, N, T, I, O>;
  /** Retains incoming tokens, and offers all of them at each firing of its targets. */
  dataStore: RelayMethod<Kind, N, T, I, O>;
  /** Ends this scope, and cancels all other work in it. */
  final<Name extends string>(name: Name): NextBuilder<Kind, N | Name, T, I, O>;
  /** Ends the whole instance, from any depth. */
  activityFinal<Name extends string>(name: Name): NextBuilder<Kind, N | Name, T, I, O>;
  /** Runs a nested graph once for each firing. */
  structured<Name extends string, Inner = string, To = never>(
    name: Name,
    build: BodyCallback<Inner, To>,
    options?: StructuredOptions,
  ): NextBuilder<Kind, N | Name | Inner, T | To, I, O>;
  /** Runs a nested graph for each chunk of the tokens of `type`, concurrently. */
  parallel: ExpansionMethod<ParallelOptions, Kind, N, T, I, O>;
  /** Runs a nested graph for each chunk of the tokens of `type`, one at a time. */
  iterative: ExpansionMethod<IterativeOptions, Kind, N, T, I, O>;
  /** Runs a nested graph in the background for each token of `type`. Emits control when all have a slot. */
  fork<Name extends string, V, Inner = string, To = never>(
    name: Name,
    type: TokenType<V>,
    build: BodyCallback<Inner, To>,
    options?: ForkOptions<NoInfer<V>>,
  ): NextBuilder<Kind, N | Name | Inner, T | To, I, O>;
  /** Handles errors of `errorClass` from any descendant node. Only the failing branch stops. */
  catch<E>(errorClass: ErrorClass<E>, handler: Handler<E>): NextBuilder<Kind, N, T, I, O>;
  /** Handles any value that a descendant node throws. */
  catch(handler: Handler<unknown>): NextBuilder<Kind, N, T, I, O>;
  /** Runs once per invocation, before anything inside it. */
  onInitialize(hook: Hook): NextBuilder<Kind, N, T, I, O>;
  /** Runs once per successful invocation, after everything inside it and before its output is routed. */
  onFinalize(hook: Hook): NextBuilder<Kind, N, T, I, O>;
}

type ExpansionMethod<Options, Kind, N, T, I, O> = <Name extends string, V, Inner = string, To = never>(
  name: Name,
  type: TokenType<V>,
  build: BodyCallback<Inner, To>,
  options?: Options,
) => NextBuilder<Kind, N | Name | Inner, T | To, I, O>;

type RelayMethod<Kind, N, T, I, O> = <Name extends string, To = never>(
  name: Name,
  wire: WiringCallback<Wiring, Wiring<To>>,
) => NextBuilder<Kind, N | Name, T | To, I, O>;

// eslint-disable-next-line @typescript-eslint/no-empty-object-type -- an interface, so that messages show its name
export interface ActivityBuilder<N = never, T = never, I = never, O = never> extends ScopeBuilder<
  'activity',
  N,
  T,
  I,
  O
> {}

/** Builds a container's body and outgoing flows. */
export interface ContainerBuilder<N = never, T = never, I = never, O = never> extends ScopeBuilder<
  'container',
  N,
  T,
  I,
  O
> {
  /** Routes the container's output of `type` to `target`. */
  flow<V, Target extends string = never, U = V>(
    type: TokenType<V>,
    target: Target | OutputPin<NoInfer<U>>,
    options?: FlowOptions<NoInfer<V>, U>,
  ): ContainerBuilder<N, T | Literal<Target>, I, O>;
  /** Sends control to `target` when an invocation completes. */
  controlFlow<Target extends string>(
    target: Target,
    options?: ControlFlowOptions,
  ): ContainerBuilder<N, T | Literal<Target>, I, O>;
  /** Later arrivals join the open invocation. */
  interleave(): ContainerBuilder<N, T, I, O>;
  /** Each arrival starts its own invocation immediately. */
  reentrant(): ContainerBuilder<N, T, I, O>;
  /** Fires the container on any incoming flow, instead of waiting for all. */
  waitForAny(): ContainerBuilder<N, T, I, O>;
}
