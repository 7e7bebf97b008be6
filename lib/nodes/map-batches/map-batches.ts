import type { Context } from '../../core/context.ts';
import { getDefinition, NodeIdentity, type Definition } from '../../core/definition.ts';
import type { OutputOf, Step } from '../../core/node-types.ts';
import { createOperator } from '../../core/pipe.ts';
import { getRun, RunContext } from '../../core/run-context.ts';
import { RunDelegate, type Run } from '../../core/run.ts';
import { getNodeLabel, validateValue } from '../../options/validate-options.ts';
import { createValidator, functionValidator } from '../../options/validators.ts';
import { LIMITER, type LimiterRef } from '../../policies/node-limiter.ts';
import { withDeduplication } from '../deduplication/with-deduplication.ts';
import type { ForkOptions } from '../fork/fork-options.ts';
import { fork, FORK_VALIDATORS, type ForkNode } from '../fork/fork.ts';
import { BatchBuffer } from './batch-buffer.ts';
import {
  RECORD_OPTION_NAMES,
  validateMapBatchesOptions,
  type AnyMapBatchesOptions,
  type BatchContext,
  type BatchRecord,
  type MapBatchesOptions,
} from './map-batches-options.ts';
import { batchesByInputs, type RecordBatch } from './record-batch.ts';

type BatchResult = readonly unknown[] | undefined | void;

// Any type with a `name` and a `message` is assignable to `Error`, but only an error also declares a `stack`.
type ExcludeErrors<Element> = Element extends Error
  ? 'stack' extends keyof Element
    ? never
    : Element
  : Element;

/** The outputs of `mapBatches`: the elements of its step's array, apart from errors. */
export type BatchOutputOf<Result> =
  Awaited<Result> extends infer Results
    ? Results extends readonly (infer Element)[]
      ? Exclude<ExcludeErrors<Element>, undefined | void>
      : never
    : never;

type AnyBatchStep = Step<unknown[], unknown, BatchContext>;

/**
 * Gathers single records into batches, and runs `step` for each batch in the background, as a fork does. The step
 * returns one result for each record, in order, or nothing. Each result is emitted alone, and an `Error` among them
 * fails only its record.
 *
 * ```text
 * source       ab-c------|      maxSize 2, maxDelayMs 3, two frames a batch
 * mapBatches   ---(AB)-C-|
 * ```
 *
 * @example
 * pull(rows).pipe(mapBatches(insertRows, { maxSize: 500, maxDelayMs: 50, maxParallelTasks: 4 }));
 */
export function mapBatches<
  In,
  Result extends BatchResult | PromiseLike<BatchResult>,
  Fallback = never,
  Notification = unknown,
>(
  step: Step<In[], Result, BatchContext<NoInfer<Notification>>>,
  options: MapBatchesOptions<In, Fallback, Notification>,
): ForkNode<In, BatchOutputOf<Result> | OutputOf<NoInfer<Fallback>>>;
export function mapBatches(step: AnyBatchStep, options: AnyMapBatchesOptions): ForkNode<unknown, unknown> {
  const label = getNodeLabel('mapBatches', options);
  validateValue(label, 'the step', step, createValidator('a function', functionValidator.accepts));
  const validOptions = validateMapBatchesOptions(options);
  const forkDefinition = defineBatchFork(step, validOptions);
  return createOperator({
    ...forkDefinition,
    instantiate: (identity) =>
      withDeduplication(
        new BatchBuffer(
          identity,
          validOptions,
          forkDefinition.instantiate(new NodeIdentity(forkDefinition, identity.flow)),
        ),
        identity,
        validOptions,
      ),
  });
}

const getBatch = (run: Run): RecordBatch => run.call.observer as RecordBatch;

/** The fork whose inputs are the batches. */
function defineBatchFork(step: AnyBatchStep, options: AnyMapBatchesOptions): Definition {
  const { name = 'mapBatches', key, perKey, limiter } = options;
  const recordOptionNames: readonly string[] = RECORD_OPTION_NAMES;
  const batchOptions: ForkOptions<unknown[]> = Object.fromEntries(
    Object.entries(options).filter(
      ([option]) => option in FORK_VALIDATORS && !recordOptionNames.includes(option),
    ),
  );
  const runBatch = (_inputs: unknown[], ctx: Context): unknown => {
    const run = getRun(ctx);
    const batch = getBatch(run);
    if (!batch.hasStarted) batch.owner.sealBatch(batch);
    // A copy, so that a retry has every record even if the step has modified the array.
    return step(batch.inputs.slice(), new BatchRunContext(run));
  };
  return getDefinition(
    fork(runBatch, {
      ...batchOptions,
      name,
      key: key && ((inputs): unknown => batchesByInputs.get(inputs)!.keyBatches.key),
      limiter: limiter && trackCosts(limiter),
      perKey: perKey && { ...perKey, maxQueued: undefined },
      onError: (error) => new RunDelegate((run) => getBatch(run).handleError(run, error)),
    }),
  )!;
}

/** A batch can grow while it waits for a permit, so it must know that its cost has been computed. */
function trackCosts(limiter: LimiterRef<unknown[]>): LimiterRef<unknown[]> {
  const state = limiter[LIMITER];
  const rates = state.rates.map(({ cost, ...rate }) => ({
    ...rate,
    cost:
      cost &&
      ((inputs: unknown[]): number => {
        const batch = batchesByInputs.get(inputs)!;
        batch.hasCost = !batch.hasStarted;
        return cost(inputs);
      }),
  }));
  return { [LIMITER]: { ...state, rates } };
}

class BatchRunContext extends RunContext implements BatchContext {
  #records: readonly BatchRecord[] | undefined;

  get records(): readonly BatchRecord[] {
    const run = getRun(this);
    return (this.#records ??= getBatch(run)
      .getRecords()
      .map((record) => ({ meta: record.meta, provenance: record.getProvenance(run.attempt) })));
  }
}
