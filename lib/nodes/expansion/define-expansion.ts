import {
  getDefinition,
  type AnyHandler,
  type AnyStep,
  type NodeIdentity,
  type NodeInstance,
} from '../../core/definition.ts';
import { DefinitionError } from '../../core/errors.ts';
import type { Node } from '../../core/node-types.ts';
import { createOperator } from '../../core/pipe.ts';
import { validateOptions } from '../../options/validate-options.ts';
import {
  allowInfinity,
  booleanValidator,
  createEnumValidator,
  createIntegerValidator,
  createValidator,
  functionValidator,
  isObject,
  type Validators,
} from '../../options/validators.ts';
import { DEFAULT_WINDOW } from '../../scheduling/reorder-buffer.ts';
import type { PoolSettings } from '../../scheduling/worker-pool.ts';
import { createCommonValidators, definePooledNode, type AnyCommonOptions } from '../common-options.ts';
import { readArguments } from '../selection.ts';
import { CHECKPOINT } from './checkpoint-hooks.ts';
import type { ExpansionConfig } from './expansion-config.ts';
import { ExpansionInstance } from './expansion-instance.ts';
import type { ParallelOptions } from './options.ts';

type AnyOptions = ParallelOptions<unknown, unknown, unknown>;

/** The implementation that a `Checkpoint` carries. */
export interface Checkpointer {
  /** Returns the instance in front of `expansion`, which gives each arrival its `checkpoint`. */
  withCheckpoint(expansion: ExpansionInstance): NodeInstance;
}

export const EXPANSION_VALIDATORS = /* @__PURE__ */ ((): Record<'iterative' | 'parallel', Validators> => {
  const iterative: Validators = {
    chunkSize: createIntegerValidator(1),
    interleave: booleanValidator,
    reentrant: booleanValidator,
    onInitialize: functionValidator,
    onFinalize: functionValidator,
    output: createEnumValidator('aggregate', 'each', 'ordered'),
    maxFailures: allowInfinity(createIntegerValidator(0)),
    checkpoint: createValidator('the result of durable()', (value) => isObject(value) && CHECKPOINT in value),
    ...createCommonValidators(),
  };
  const limit = allowInfinity(createIntegerValidator(1));
  const maxConcurrency = createValidator(
    'an integer of 1 or more, or -1 for no limit',
    (n) => n === -1 || limit.accepts(n),
  );
  return { iterative, parallel: { maxConcurrency, window: limit, ...iterative } };
})();

export function defineExpansion(
  kind: keyof typeof EXPANSION_VALIDATORS,
  values: readonly unknown[],
): Node<unknown, never, never> {
  const { label, body, options: given, select } = readArguments<AnyOptions>(kind, values);
  const isSequential = kind === 'iterative';
  if (isSequential && given?.maxConcurrency !== undefined) {
    throw new DefinitionError(
      `${label}: maxConcurrency (set to ${given.maxConcurrency}) does not apply, since chunks run one at a time; use parallel`,
    );
  }
  const options = validateOptions(label, given, EXPANSION_VALIDATORS[kind]);
  const { maxConcurrency = -1, maxFailures = Infinity, output = 'aggregate' } = options;
  if (options.interleave && options.reentrant) {
    throw new DefinitionError(
      `${label}: interleave and reentrant are both true, but an arrival either joins the open invocation or gets its own; remove one`,
    );
  }
  if (maxFailures > 0 && maxFailures < Infinity && options.onError === undefined) {
    throw new DefinitionError(
      `${label}: maxFailures (set to ${maxFailures}) counts handled failures; add onError`,
    );
  }
  const limit = isSequential ? 1 : maxConcurrency === -1 ? Infinity : maxConcurrency;
  const config: ExpansionConfig = {
    isSequential,
    select,
    meta: options.meta,
    chunkSize: options.chunkSize ?? 1,
    arrivals: options.interleave ? 'interleave' : options.reentrant ? 'reentrant' : 'serial',
    // One at a time is in order already.
    output: limit === 1 && output === 'ordered' ? 'each' : output,
    window: options.window ?? Math.max(DEFAULT_WINDOW, limit),
    onInitialize: options.onInitialize,
    onFinalize: options.onFinalize,
    onError: options.onError as AnyHandler | undefined,
    maxFailures,
    abortSettings: { abortTimeoutMs: options.abortTimeoutMs, scheduler: options.scheduler },
  };
  const checkpointer = options.checkpoint?.[CHECKPOINT] as Checkpointer | undefined;
  const step = options.retry || options.onError ? withChunkCopy(body) : body;
  const instantiate = (identity: NodeIdentity, settings: PoolSettings): NodeInstance => {
    const expansion = new ExpansionInstance(config, identity, settings);
    return checkpointer?.withCheckpoint(expansion) ?? expansion;
  };
  const definition = definePooledNode(kind, step, limit, options as AnyCommonOptions, instantiate);
  return createOperator(checkpointer === undefined ? definition : { ...definition, startsWithFlow: true });
}

/** A step may modify its chunk, as with `shift`. The next attempt and `onError` need the original. */
function withChunkCopy(body: unknown): unknown {
  const step: AnyStep = (chunk, ctx) => (body as AnyStep)((chunk as unknown[]).slice(), ctx);
  return getDefinition(body) === undefined ? step : body;
}
