import type { ErrorClass } from '../model.ts';
import type { OutputPin, TokenType } from '../tokens.ts';
import type { ControlFlowOptions, FlowOptions, Handler } from './options.ts';

/** The string literal members of `Name`. Computed names are validated at run time. */
export type Literal<Name extends string> = Name extends unknown
  ? Record<never, never> extends Record<Name, 0>
    ? never
    : Name
  : never;

// In each interface, `Targets` accumulates the target names of the declared flows.

/** The outgoing flows of an initial node. */
export interface InitialWiring<Targets = never> {
  controlFlow<Target extends string>(
    target: Target,
    options?: ControlFlowOptions,
  ): InitialWiring<Targets | Literal<Target>>;
}

/** The outgoing flows of an input pin, whose type need not be repeated. */
export interface PinWiring<T, Targets = never> {
  flow<Target extends string = never, U = T>(
    target: Target | OutputPin<NoInfer<U>>,
    options?: FlowOptions<T, U>,
  ): PinWiring<T, Targets | Literal<Target>>;
}

/** The outgoing flows of a decision on tokens, in evaluation order. */
export interface DecisionWiring<T, Targets = never> {
  flow<Target extends string = never, U = T>(
    target: Target | OutputPin<NoInfer<U>>,
    options?: FlowOptions<T, U>,
  ): DecisionWiring<T, Targets | Literal<Target>>;
  /** Receives the tokens that pass no guard. */
  elseFlow<Target extends string = never, U = T>(
    target: Target | OutputPin<NoInfer<U>>,
    options?: Omit<FlowOptions<T, U>, 'guard'>,
  ): DecisionWiring<T, Targets | Literal<Target>>;
}

/** The outgoing flows of a decision on control, in evaluation order. */
export interface ControlDecisionWiring<Targets = never> {
  controlFlow<Target extends string>(
    target: Target,
    options?: ControlFlowOptions,
  ): ControlDecisionWiring<Targets | Literal<Target>>;
  /** Receives control when no guard passes. */
  elseFlow<Target extends string>(
    target: Target,
    options?: Omit<ControlFlowOptions, 'guard'>,
  ): ControlDecisionWiring<Targets | Literal<Target>>;
}

/** The outgoing flows of a merge, join, split or data store. */
export interface Wiring<Targets = never> {
  flow<T, Target extends string = never, U = T>(
    type: TokenType<T>,
    target: Target | OutputPin<NoInfer<U>>,
    options?: FlowOptions<NoInfer<T>, U>,
  ): Wiring<Targets | Literal<Target>>;
  controlFlow<Target extends string>(
    target: Target,
    options?: ControlFlowOptions,
  ): Wiring<Targets | Literal<Target>>;
}

/** The outgoing flows, handlers and firing mode of an action or an event node. */
export interface ActionWiring<Targets = never> {
  /** Routes the node's output tokens of `type` to `target`. */
  flow<T, Target extends string = never, U = T>(
    type: TokenType<T>,
    target: Target | OutputPin<NoInfer<U>>,
    options?: FlowOptions<NoInfer<T>, U>,
  ): ActionWiring<Targets | Literal<Target>>;
  /** Sends control to `target` when the node completes. */
  controlFlow<Target extends string>(
    target: Target,
    options?: ControlFlowOptions,
  ): ActionWiring<Targets | Literal<Target>>;
  /** Handles errors of `errorClass`. The node completes with its earlier output, plus the handler's output. */
  catch<E>(errorClass: ErrorClass<E>, handler: Handler<E>): ActionWiring<Targets>;
  /** Handles any thrown value. */
  catch(handler: Handler<unknown>): ActionWiring<Targets>;
  /** Allows concurrent firings of the node. */
  reentrant(): ActionWiring<Targets>;
  /** Fires the node on any incoming flow, instead of waiting for all. */
  waitForAny(): ActionWiring<Targets>;
}
