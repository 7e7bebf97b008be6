import type { ForkOptions as ForkNodeOptions, PerKeyOptions } from '../../nodes/fork/fork-options.ts';
import type { GraphContext, HandlerContext } from '../contexts.ts';
import type { ContainerOptionsModel, Hooks } from '../model.ts';
import type { TokenType } from '../tokens.ts';

type Awaitable<T> = T | PromiseLike<T>;

export interface FlowOptions<T, U = T> {
  /** Called for each token in order. The flow carries the tokens for which it returns true. */
  readonly guard?: ((value: T, ctx: GraphContext) => Awaitable<boolean>) | undefined;
  /** Maps each token that passed the guard to a new token. */
  readonly transform?:
    | { readonly to: TokenType<U>; readonly map: (value: T, ctx: GraphContext) => Awaitable<NoInfer<U>> }
    | undefined;
  /** The minimum token count at which the target fires and consumes them all. 0 makes the flow optional. Default 1. */
  readonly weight?: number | undefined;
}

export interface ControlFlowOptions {
  readonly guard?: ((ctx: GraphContext) => Awaitable<boolean>) | undefined;
  /** The minimum number of control tokens on this flow at which the target fires. Default 1. */
  readonly weight?: number | undefined;
}

export type Handler<E> = (error: E, ctx: HandlerContext) => unknown;

export interface StructuredOptions
  extends Pick<ContainerOptionsModel, 'waitForAny' | 'interleave' | 'reentrant'>, Hooks {}

type PolicyOptionName =
  'retry' | 'timeoutMs' | 'abortTimeoutMs' | 'rate' | 'monitor' | 'scheduler' | 'errorLog' | 'notify';

export interface IterativeOptions
  extends StructuredOptions, Pick<ContainerOptionsModel, 'chunkSize' | PolicyOptionName> {}

export interface ParallelOptions extends IterativeOptions, Pick<ContainerOptionsModel, 'maxConcurrency'> {}

export interface ForkOptions<T>
  extends
    Omit<ForkNodeOptions<T>, 'name' | 'onError' | 'perKey' | 'id' | 'dedupeMs' | 'limiter'>,
    Pick<ContainerOptionsModel, 'waitForAny'> {
  /** Changes what `key` allows for each key. */
  readonly perKey?: Omit<PerKeyOptions, 'whenBusy' | 'stopOnError'> | undefined;
  /** Handles a branch that failed, after its last attempt. Its output replaces the branch's output. */
  readonly onError?: ((error: unknown, record: T, ctx: HandlerContext) => unknown) | undefined;
}
