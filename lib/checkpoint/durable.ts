import type { Flow } from '../core/flow.ts';
import { CHECKPOINT, type Checkpoint } from '../nodes/expansion/checkpoint-hooks.ts';
import type { Checkpointer } from '../nodes/expansion/define-expansion.ts';
import { validateOptions } from '../options/validate-options.ts';
import {
  createEnumValidator,
  createMethodValidator,
  createValidator,
  isObject,
  createRequiredValidator,
  nonEmptyStringValidator,
  type Validators,
} from '../options/validators.ts';
import { createStoreError } from './errors.ts';
import { withCheckpoint } from './expansion/with-checkpoint.ts';
import { createInterruptGuard } from './interrupt-guard.ts';
import { waitForKeyRelease } from './key-release.ts';
import { CheckpointSession, type AcknowledgeMode, type SourceKind } from './session.ts';
import type { CheckpointStore } from './store.ts';
import { createCodec, type Classes } from './values/codec.ts';

export interface DurableOptions {
  readonly store: CheckpointStore;
  /** Identifies the job. One flow at a time owns a key. */
  readonly key: string;
  /**
   * `'replayed'`: after a restart the source emits the same arrivals again, so only progress is stored.
   * `'live'`: arrivals are emitted once, so each is stored before it is accepted.
   */
  readonly source: SourceKind;
  /** The classes whose instances may be stored, each under a name that never changes. */
  readonly classes?: Classes | undefined;
  /**
   * `'onSettle'` (the default): an output is processed once it has settled in the next node. `'onEmit'`: one that no
   * node receives is processed once it is emitted, so a crash loses what RxJS operators and subscribers still hold.
   */
  readonly acknowledge?: AcknowledgeMode | undefined;
}

/** The implementation behind a `Checkpoint`. */
export interface Durability extends Checkpointer {
  createSession(flow: Flow): CheckpointSession;
}

const KEY_VALIDATORS = /* @__PURE__ */ ((): Validators => ({
  store: createRequiredValidator(createMethodValidator('a store, such as sqliteStore(path)', 'open')),
  key: createRequiredValidator(nonEmptyStringValidator),
}))();

/**
 * Creates the `checkpoint` option of `parallel`, `iterative` and `activity`, which resumes unfinished work
 * after a crash or a stop.
 *
 * @example
 * const checkpoint = durable({ store: sqliteStore('jobs.db'), key: 'import', source: 'replayed' });
 * of(rows).pipe(iterative(save, { chunkSize: 100, checkpoint }));
 */
export function durable(options: DurableOptions): Checkpoint {
  validateOptions('durable', options, {
    ...KEY_VALIDATORS,
    source: createRequiredValidator(createEnumValidator('replayed', 'live')),
    classes: createValidator('an object of classes by name', isObject),
    acknowledge: createEnumValidator('onSettle', 'onEmit'),
  });
  const { store, key, source, classes, acknowledge = 'onSettle' } = options;
  const settings = { store, key, source, acknowledge, codec: createCodec(classes) };
  const durability: Durability = {
    createSession(flow) {
      if (source === 'replayed') flow.sourceOperator = createInterruptGuard(flow);
      return new CheckpointSession(settings, flow);
    },
    withCheckpoint: (expansion) =>
      withCheckpoint(expansion, durability.createSession(expansion.identity.flow)),
  };
  return { [CHECKPOINT]: durability };
}

/**
 * Deletes the records under `key`, so that the next flow starts from the beginning. The current owner is fenced off.
 */
export async function clearCheckpoint(store: CheckpointStore, key: string): Promise<void> {
  validateOptions('clearCheckpoint', { store, key }, KEY_VALIDATORS);
  try {
    await waitForKeyRelease(store, key);
    const session = await store.open(key);
    const changes = new Map(Array.from(session.records.keys(), (name) => [name, undefined]));
    await session.write(changes).finally(() => session.close());
  } catch (error) {
    throw createStoreError(key, 'clear', error);
  }
}
