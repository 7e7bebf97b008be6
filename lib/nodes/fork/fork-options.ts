import type { Context } from '../../core/context.ts';
import { DefinitionError } from '../../core/errors.ts';
import type { RateOptions } from '../../scheduling/rate-limiter.ts';
import type { CommonOptions } from '../common-options.ts';
import type { DeduplicationOptions } from '../deduplication/with-deduplication.ts';

/** Limits and policies that apply to each key separately. */
export interface PerKeyOptions {
  /** How many records of one key run at once. Default 1. */
  readonly maxParallelTasks?: number | undefined;
  /** Limits the starts of one key, retries included, in a sliding window. */
  readonly rate?: RateOptions | undefined;
  /** How many records may wait for one key. `overflow` says which one fails. Default: no limit. */
  readonly maxQueued?: number | undefined;
  /**
   * What a record does when its key is busy. `'queue'` (the default) waits. `'keepLatest'` replaces the key's waiting
   * record, `'switch'` also aborts its running one, and `'ignore'` is dropped.
   */
  readonly whenBusy?: 'queue' | 'keepLatest' | 'switch' | 'ignore' | undefined;
  /** Whether a failure makes the later records of its key fail unstarted, until `resetKey`. Default false. */
  readonly stopOnError?: boolean | undefined;
}

export interface ForkOptions<In, Fallback = never, Notification = unknown>
  extends
    CommonOptions<In, In, Fallback, Context<NoInfer<Notification>>, Notification>,
    DeduplicationOptions<In> {
  /** How many branches run at once, from 1 to 1024. Default 8. */
  readonly maxParallelTasks?: number | undefined;
  /** How long a record may wait for a slot before it fails with `SlotTimeoutError`. Default 0: no limit. */
  readonly maxWaitMs?: number | undefined;
  /** How many records may wait, for sources that cannot. Default: no limit. */
  readonly maxQueued?: number | undefined;
  /** Which record fails with `QueueFullError`: the new one (the default), or the oldest waiting one. */
  readonly overflow?: 'reject' | 'dropOldest' | undefined;
  /** Emit results as they come (the default), or in input order. */
  readonly output?: 'each' | 'ordered' | undefined;
  /** Bounds ordered output's lead, `pull`'s lookahead for keys and priorities, and released retries. Default 1024. */
  readonly window?: number | undefined;
  /** Records with one key run one at a time, in order. Keys are compared as a `Map` compares them. */
  readonly key?: ((input: In) => unknown) | undefined;
  /** Changes what `key` allows for each key. */
  readonly perKey?: PerKeyOptions | undefined;
  /** A waiting record with a higher number starts first, but never ahead of an earlier one with its key. Default 0. */
  readonly priority?: ((input: In) => number) | undefined;
  /** Whose `AsyncLocalStorage` stores a branch sees: the flow's own (the default), or its sender's. */
  readonly asyncContext?: 'flow' | 'sender' | undefined;
}

export function createOrderedPriorityError(label: string): DefinitionError {
  return new DefinitionError(
    `${label}: a priority changes the start order, so it cannot be combined with output 'ordered'; use output 'each'`,
  );
}

/** Rejects options that are valid separately and contradict each other. */
export function validateForkCombinations(
  label: string,
  { key, perKey, priority, output }: Pick<ForkOptions<never>, 'key' | 'perKey' | 'priority' | 'output'>,
): void {
  if (priority !== undefined && output === 'ordered') throw createOrderedPriorityError(label);
  if (perKey !== undefined && key === undefined)
    throw new DefinitionError(
      `${label}: perKey needs key; add a function such as key: (record) => record.tenant`,
    );
  if (perKey?.maxQueued !== undefined && (perKey.whenBusy ?? 'queue') !== 'queue')
    throw new DefinitionError(
      `${label}: perKey.whenBusy '${perKey.whenBusy}' keeps no queue for a key; remove perKey.maxQueued`,
    );
}
