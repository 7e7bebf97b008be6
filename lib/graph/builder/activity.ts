import { createGraph, type Graph } from '../graph.ts';
import type { ActivityOptions, GraphModel } from '../model.ts';
import type { Problem } from '../validation/problems.ts';
import { ScopeBuilderImpl } from './builder-impl.ts';
import type { ActivityBuilder } from './scope-types.ts';

/** `unknown` if every target is declared. Otherwise a string literal type, which appears in the compile error. */
type CheckTargets<Names, Targets> = [Targets] extends [Names]
  ? unknown
  : `A flow targets '${Exclude<Targets, Names> & string}', but no node has that name`;

/**
 * Builds and validates a graph of named nodes connected by typed flows. Each subscription is one
 * instance, and each emission of the source is a batch of tokens for the input pins, or an event.
 *
 * @example
 * const double = activity('double', (a) => a
 *   .inputPin(Count, (n) => n.flow('twice'))
 *   .action('twice', (c) => c.outputRange(Count, c.tokens(Count).map((n) => n * 2)), (n) => n
 *     .flow(Count, outputPin(Count)))
 *   .outputPin(Count));
 * of([1, 2].map(Count.of)).pipe(double, only(Count));
 */
export function activity<Names = string, Targets = never, In = unknown, Out = unknown>(
  name: string,
  build: (
    builder: ActivityBuilder,
  ) => (ActivityBuilder<Names, Targets, In, Out> & NoInfer<CheckTargets<Names, Targets>>) | void,
  options?: ActivityOptions,
): Graph<NoInfer<In>, NoInfer<Out>> {
  const problems: Problem[] = [];
  const model = { name };
  const builder = new ScopeBuilderImpl(problems, model, options, 0);
  builder.invokeCallback(build);
  return createGraph(model as GraphModel, problems);
}
