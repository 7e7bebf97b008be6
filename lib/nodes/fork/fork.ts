import type { Context } from '../../core/context.ts';
import type { Branch, Node, NodeRef, OutputOf, Step } from '../../core/node-types.ts';
import { createOperator } from '../../core/pipe.ts';
import { getNodeLabel, validateOptions, validateValue } from '../../options/validate-options.ts';
import {
  allowInfinity,
  booleanValidator,
  createDurationValidator,
  createEnumValidator,
  createIntegerValidator,
  createObjectValidator,
  functionValidator,
  stepOrNodeValidator,
  type Validators,
} from '../../options/validators.ts';
import { createCommonValidators, definePooledNode } from '../common-options.ts';
import { DEDUPLICATION_VALIDATORS, withDeduplication } from '../deduplication/with-deduplication.ts';
import { createRateValidator } from '../limiter-options.ts';
import { ForkInstance } from './fork-instance.ts';
import { validateForkCombinations, type ForkOptions } from './fork-options.ts';

export type ForkNode<In, Out> = Node<In, Out, Branch<Out>>;

export const DEFAULT_PARALLEL_TASKS = 8;
export const MAX_PARALLEL_TASKS = 1024;

export const FORK_VALIDATORS = /* @__PURE__ */ ((): Validators => ({
  maxParallelTasks: createIntegerValidator(1, MAX_PARALLEL_TASKS),
  maxWaitMs: allowInfinity(createDurationValidator(0)),
  maxQueued: allowInfinity(createIntegerValidator(0)),
  overflow: createEnumValidator('reject', 'dropOldest'),
  output: createEnumValidator('each', 'ordered'),
  window: allowInfinity(createIntegerValidator(1)),
  key: functionValidator,
  perKey: createObjectValidator('an object such as { maxParallelTasks: 2 }', {
    maxParallelTasks: createIntegerValidator(1, MAX_PARALLEL_TASKS),
    rate: createRateValidator(),
    maxQueued: allowInfinity(createIntegerValidator(0)),
    whenBusy: createEnumValidator('queue', 'keepLatest', 'switch', 'ignore'),
    stopOnError: booleanValidator,
  }),
  priority: functionValidator,
  asyncContext: createEnumValidator('flow', 'sender'),
  ...DEDUPLICATION_VALIDATORS,
  ...createCommonValidators(),
}))();

/**
 * Runs `branch` for each record in the background, a bounded number at a time, and emits the results as they
 * come. A failed branch ends neither the stream nor another branch.
 *
 * ```text
 * source   abc------|      two slots, three frames a branch
 * fork     ---AB-C--|
 * ```
 *
 * @example
 * pull(rows).pipe(fork((row, { signal }) => save(row, signal), { maxParallelTasks: 2 }));
 */
export function fork<In, Out, Fallback = never, Notification = unknown>(
  branch: NodeRef<In, Out>,
  options?: ForkOptions<In, Fallback, Notification>,
): ForkNode<In, Out | OutputOf<NoInfer<Fallback>>>;
export function fork<In, Result, Fallback = never, Notification = unknown>(
  branch: Step<In, Result, Context<NoInfer<Notification>>>,
  options?: ForkOptions<In, Fallback, Notification>,
): ForkNode<In, OutputOf<Result> | OutputOf<NoInfer<Fallback>>>;
export function fork(
  branch: unknown,
  options: ForkOptions<unknown, unknown> = {},
): ForkNode<unknown, unknown> {
  const label = getNodeLabel('fork', options);
  validateValue(label, 'the branch', branch, stepOrNodeValidator);
  const validOptions = validateOptions(label, options, FORK_VALIDATORS);
  validateForkCombinations(label, validOptions);
  const limit = validOptions.maxParallelTasks ?? DEFAULT_PARALLEL_TASKS;
  return createOperator(
    definePooledNode('fork', branch, limit, validOptions, (identity, settings) =>
      withDeduplication(new ForkInstance(identity, validOptions, settings), identity, validOptions),
    ),
  );
}
