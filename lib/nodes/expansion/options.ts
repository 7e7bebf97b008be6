import type { Context, PartitionContext } from '../../core/context.ts';
import type { Node, NodeRef, OutputOf, Step } from '../../core/node-types.ts';
import type { Source } from '../../sources/cursor.ts';
import type { CommonOptions } from '../common-options.ts';
import type { Select } from '../selection.ts';
import type { Checkpoint } from './checkpoint-hooks.ts';

export type OutputMode = 'aggregate' | 'each' | 'ordered';

export interface IterativeOptions<
  Arrival,
  Token,
  Fallback = never,
  Mode extends OutputMode = OutputMode,
  Notification = unknown,
> extends CommonOptions<
  Arrival,
  Token[],
  Fallback,
  PartitionContext<Arrival, unknown, NoInfer<Notification>>,
  Notification
> {
  /** Tokens to a partition. Each arrival is chunked alone, so its last chunk may be short. Default 1. */
  readonly chunkSize?: number | undefined;
  /** Later arrivals join the open invocation and share its limit. */
  readonly interleave?: boolean | undefined;
  /** Each arrival gets its own invocation at once. */
  readonly reentrant?: boolean | undefined;
  /** Runs once per invocation, before its first partition. */
  readonly onInitialize?: ((ctx: Context<NoInfer<Notification>>) => unknown) | undefined;
  /** Runs once per successful invocation, after its last partition and before the aggregate. */
  readonly onFinalize?: ((ctx: Context<NoInfer<Notification>>) => unknown) | undefined;
  /** One array per invocation (the default), or results one by one: as they come, or in input order. */
  readonly output?: Mode | undefined;
  /** How many failed partitions of one invocation `onError` may stand in for. Default: no limit. */
  readonly maxFailures?: number | undefined;
  /** From `durable()`: the work goes on where it was after a restart. */
  readonly checkpoint?: Checkpoint | undefined;
}

export interface ParallelOptions<
  Arrival,
  Token,
  Fallback = never,
  Mode extends OutputMode = OutputMode,
  Notification = unknown,
> extends IterativeOptions<Arrival, Token, Fallback, Mode, Notification> {
  /** How many partitions of one invocation run at once. Default -1: no limit. */
  readonly maxConcurrency?: number | undefined;
  /** How far ordered output may run ahead. Default 1024, or `maxConcurrency` if that is more. */
  readonly window?: number | undefined;
}

export type ExpansionNode<Arrival, Out, Mode> = Node<Arrival, Mode extends 'aggregate' ? Out[] : Out, Out[]>;

// Both are inferred from the pipe. An intersection would do that too, but not for a union of sources.
type SourceLike<Arrival, Token> = [Arrival] extends [Source<Token>] ? Arrival : Source<Token>;

type OptionsOf<
  Kind,
  Arrival,
  Token,
  Fallback,
  Mode extends OutputMode,
  Notification,
> = Kind extends 'parallel'
  ? ParallelOptions<Arrival, Token, Fallback, Mode, Notification>
  : IterativeOptions<Arrival, Token, Fallback, Mode, Notification>;

/** The ways to call `parallel` and `iterative`: with a node or a step as the body, with `select` or without. */
export interface ExpansionFactory<Kind extends 'parallel' | 'iterative'> {
  <Arrival, Token, Out, Fallback = never, Mode extends OutputMode = 'aggregate', Notification = unknown>(
    select: Select<Arrival, Token>,
    body: NodeRef<Token[], Out>,
    options?: OptionsOf<Kind, Arrival, Token, Fallback, Mode, Notification>,
  ): ExpansionNode<Arrival, Out | OutputOf<NoInfer<Fallback>>, NoInfer<Mode>>;
  <Arrival, Token, Result, Fallback = never, Mode extends OutputMode = 'aggregate', Notification = unknown>(
    select: Select<Arrival, Token>,
    body: Step<Token[], Result, PartitionContext<Arrival, unknown, NoInfer<Notification>>>,
    options?: OptionsOf<Kind, Arrival, Token, Fallback, Mode, Notification>,
  ): ExpansionNode<Arrival, OutputOf<Result> | OutputOf<NoInfer<Fallback>>, NoInfer<Mode>>;
  <Token, Out, Fallback = never, Mode extends OutputMode = 'aggregate', Notification = unknown>(
    body: NodeRef<Token[], Out>,
    options?: OptionsOf<Kind, Source<Token>, Token, Fallback, Mode, Notification>,
  ): ExpansionNode<Source<Token>, Out | OutputOf<NoInfer<Fallback>>, NoInfer<Mode>>;
  <
    Token,
    Result,
    Fallback = never,
    Mode extends OutputMode = 'aggregate',
    Arrival = Source<Token>,
    Notification = unknown,
  >(
    body: Step<Token[], Result, PartitionContext<Arrival, unknown, NoInfer<Notification>>>,
    options?: OptionsOf<Kind, Arrival, Token, Fallback, Mode, Notification>,
  ): ExpansionNode<SourceLike<Arrival, Token>, OutputOf<Result> | OutputOf<NoInfer<Fallback>>, NoInfer<Mode>>;
}
