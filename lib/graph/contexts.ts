import type { Context } from '../core/context.ts';
import type { TokenType } from './tokens.ts';

// As in `Context`, the members are getters of classes, so that the type of `{ ...ctx }` omits them.

declare abstract class GraphContextGetters {
  /** Shared by the whole instance of the graph. */
  abstract get values(): Map<string, unknown>;
}

/** The `ctx` of guards, transformations and hooks. Its members may be destructured. */
export interface GraphContext extends Context, GraphContextGetters {}

declare abstract class ActionContextGetters {
  /** The values of this firing's tokens of one type, in order. */
  abstract get tokens(): <T>(type: TokenType<T>) => T[];
  /** Emits a new token. Output is routed when the action returns. */
  abstract get output(): <T>(type: TokenType<T>, value: NoInfer<T>) => void;
  abstract get outputRange(): <T>(type: TokenType<T>, values: Iterable<NoInfer<T>>) => void;
  /** Re-emits this firing's tokens of one type with their identity, so that a later join deduplicates them. */
  abstract get forward(): <T>(type: TokenType<T>) => void;
}

/** The `ctx` of an action. */
export interface ActionContext extends GraphContext, ActionContextGetters {}

/** The `ctx` of an accept-event node. */
export interface EventContext<Payload> extends ActionContext {
  /** The value of the event. */
  readonly event: Payload;
  /** The name of the event's type. */
  readonly eventType: string;
}

/** The `ctx` of an error handler. `tokens` returns the tokens of the firing that failed. */
export interface HandlerContext extends ActionContext {
  /** The name of the node that failed. */
  readonly origin: string;
  /** The name of the node that the handler is attached to. */
  readonly protectedNode: string;
}
