import { toDefinition } from '../../core/node-body.ts';
import type { Node, NodeRef, OutputOf, Step } from '../../core/node-types.ts';
import { createOperator } from '../../core/pipe.ts';
import { validateOptions } from '../../options/validate-options.ts';
import {
  allowInfinity,
  createDurationValidator,
  createIntegerValidator,
  createRequiredValidator,
  functionValidator,
  nonEmptyStringValidator,
} from '../../options/validators.ts';
import type { Source } from '../../sources/cursor.ts';
import { readArguments, type Select } from '../selection.ts';
import { BatchInstance } from './batch-instance.ts';

export interface BatchOptions<Arrival, Item, Out> {
  /** Called once, after the batch's last branch and after the batch before it. `outputs` are in input order. */
  readonly commit: (records: Item[], outputs: Out[], arrival: Arrival) => unknown;
  /** Called instead, when the batch or an earlier one has failed, or the flow is stopped. */
  readonly rollback?: ((records: Item[], reason: unknown, arrival: Arrival) => unknown) | undefined;
  /** How many batches may be uncommitted at once. Default 2. */
  readonly maxOpen?: number | undefined;
  /** How long a failed batch waits for the steps that it has aborted. Default 10,000. */
  readonly abortTimeoutMs?: number | undefined;
  /** Appears in errors. */
  readonly name?: string | undefined;
}

/** Blocks inference like `NoInfer`, but resolves to `T` itself, so that `outputs.filter` narrows a union. */
type Uninferred<T> = [T][T extends unknown ? 0 : never];

type AnyBatchOptions = BatchOptions<unknown, unknown, unknown>;

/**
 * Treats each arrival as a batch, runs `body` for each of its records, and commits the batch once everything
 * that they started has ended. Batches overlap, and commit in order. An error that nothing inside the batch
 * handles rolls it back with all later ones, and ends the flow.
 *
 * @example
 * pull(pages).pipe(batch(tryCatch(fork(index), toDeadLetters), { commit: (page) => ack(page) }));
 */
export function batch<Arrival, Item, Out>(
  select: Select<Arrival, Item>,
  body: NodeRef<Item, Out>,
  options: BatchOptions<Arrival, Item, Uninferred<Out>>,
): Node<Arrival, Out>;
export function batch<Arrival, Item, Result>(
  select: Select<Arrival, Item>,
  body: Step<Item, Result>,
  options: BatchOptions<Arrival, Item, OutputOf<Result>>,
): Node<Arrival, OutputOf<Result>>;
export function batch<Item, Out>(
  body: NodeRef<Item, Out>,
  options: BatchOptions<Source<Item>, Item, Uninferred<Out>>,
): Node<Source<Item>, Out>;
export function batch<Item, Result>(
  body: Step<Item, Result>,
  options: BatchOptions<Source<Item>, Item, OutputOf<Result>>,
): Node<Source<Item>, OutputOf<Result>>;
export function batch(...values: unknown[]): Node<unknown, unknown> {
  const { label, body, options: given, select } = readArguments<AnyBatchOptions>('batch', values);
  const options = validateOptions(label, given, {
    commit: createRequiredValidator(functionValidator),
    rollback: functionValidator,
    maxOpen: createIntegerValidator(1),
    abortTimeoutMs: allowInfinity(createDurationValidator(1)),
    name: nonEmptyStringValidator,
  });
  const { commit, rollback, maxOpen = 2, abortTimeoutMs, name = 'batch' } = options;
  const config = { body: toDefinition(body, name), select, commit, rollback, maxOpen, abortTimeoutMs };
  return createOperator({
    name,
    hasInputQueue: true,
    isBackground: false,
    instantiate: (identity) => new BatchInstance(identity, config),
  });
}
