import type { Context } from '../../core/context.ts';
import { DefinitionError } from '../../core/errors.ts';
import type { Meta } from '../../core/meta.ts';
import type { Provenance } from '../../core/provenance.ts';
import { getNodeLabel, validateOptions } from '../../options/validate-options.ts';
import {
  allowInfinity,
  createDurationValidator,
  createIntegerValidator,
  createRequiredValidator,
  createValidator,
  functionValidator,
} from '../../options/validators.ts';
import { DEFAULT_WINDOW } from '../../scheduling/reorder-buffer.ts';
import { validateForkCombinations, type ForkOptions, type PerKeyOptions } from '../fork/fork-options.ts';
import { DEFAULT_PARALLEL_TASKS, FORK_VALIDATORS } from '../fork/fork.ts';

/** The options of a fork that `mapBatches` applies to single records. It passes the others to its fork of batches. */
export const RECORD_OPTION_NAMES = [
  'asyncContext',
  'dedupeMs',
  'id',
  'key',
  'maxQueued',
  'maxWaitMs',
  'meta',
  'onError',
  'output',
  'overflow',
  'perKey',
  'priority',
] as const;

type RecordOptionName = (typeof RECORD_OPTION_NAMES)[number];

/** The options of `mapBatches`. Slots, retries, timeouts and limiters apply to batches, and the rest to records. */
export interface MapBatchesOptions<In, Fallback = never, Notification = unknown>
  extends
    Omit<ForkOptions<In[], never, Notification>, RecordOptionName>,
    Pick<ForkOptions<In, Fallback, Notification>, RecordOptionName> {
  /** The most records in a batch. */
  readonly maxSize: number;
  /** How long the first record of a batch waits for more. Default 0: one turn of the event loop. */
  readonly maxDelayMs?: number | undefined;
  /** The most total `weight` in a batch. A record that is heavier goes alone. */
  readonly maxWeight?: number | undefined;
  /** The share of `maxWeight` that a record takes, such as its bytes. */
  readonly weight?: ((input: In) => number) | undefined;
  /** A batch holds one key, and the batches of one key run one at a time, in order. */
  readonly key?: ((input: In) => unknown) | undefined;
  /** Changes what `key` allows for each key. `maxQueued` counts records, and the other limits count batches. */
  readonly perKey?: Omit<PerKeyOptions, 'whenBusy'> | undefined;
}

/** One element of `ctx.records`. */
export interface BatchRecord {
  readonly meta: Readonly<Meta>;
  readonly provenance: Provenance;
}

declare abstract class BatchContextGetters {
  /** The metadata and provenance of each record, in the order of the batch. */
  abstract get records(): readonly BatchRecord[];
}

/** The `ctx` of a step of `mapBatches`. Its own `meta` and `provenance` are those of the batch, and of no sender. */
export interface BatchContext<Notification = unknown> extends Context<Notification>, BatchContextGetters {}

export type AnyMapBatchesOptions = MapBatchesOptions<unknown, unknown>;

/** `window`, whose default lets every slot have a full batch, and another that waits. */
export function getWindow({
  window,
  maxSize,
  maxParallelTasks = DEFAULT_PARALLEL_TASKS,
}: AnyMapBatchesOptions): number {
  return Math.max(window ?? Math.max(DEFAULT_WINDOW, 2 * maxSize * maxParallelTasks), maxSize);
}

/** Returns a validated copy of `given`. */
export function validateMapBatchesOptions(given: AnyMapBatchesOptions): AnyMapBatchesOptions {
  const label = getNodeLabel('mapBatches', given);
  const options = validateOptions(label, given, {
    maxSize: createRequiredValidator(createIntegerValidator(1)),
    maxDelayMs: createDurationValidator(0),
    maxWeight: allowInfinity(
      createValidator('a number above 0', (value) => Number.isFinite(value) && (value as number) > 0),
    ),
    weight: functionValidator,
    ...FORK_VALIDATORS,
  });
  const { maxWeight, weight, maxDelayMs = 0, maxWaitMs = 0 } = options;
  const { whenBusy = 'queue' }: PerKeyOptions = options.perKey ?? {};
  validateForkCombinations(label, options);
  if (maxWeight !== undefined && weight === undefined)
    throw new DefinitionError(
      `${label}: maxWeight needs weight; add a function such as weight: (record) => record.length`,
    );
  if (weight !== undefined && maxWeight === undefined)
    throw new DefinitionError(`${label}: weight needs maxWeight; add the most total weight of a batch`);
  if (maxWaitMs > 0 && maxWaitMs <= maxDelayMs)
    throw new DefinitionError(
      `${label}: maxWaitMs (${maxWaitMs}) includes the time in which a batch fills; set it above maxDelayMs (${maxDelayMs})`,
    );
  if (whenBusy !== 'queue')
    throw new DefinitionError(
      `${label}: perKey.whenBusy '${whenBusy}' keeps at most one waiting record for a key, so no batch could form; use fork`,
    );
  return options;
}
