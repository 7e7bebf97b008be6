/* eslint @typescript-eslint/no-empty-object-type: ['error', { allowInterfaces: 'with-single-extends' }] */
import type { Meta, MetaRecipe } from './meta.ts';
import type { NodeRef } from './node-types.ts';
import type { Provenance } from './provenance.ts';

/** A method type is bivariant, so a step or options that are annotated with the default `unknown` fit any node. */
export type NotificationListener<Notification, Result> = { listen(value: Notification): Result }['listen'];

// TypeScript omits only a class's getters from the type of `{ ...ctx }`. The public types are interfaces that extend
// those classes, since an exported class would also declare a value that does not exist.

export declare abstract class ContextGetters<Notification = unknown> {
  /** Aborts when this run is cancelled. */
  abstract get signal(): AbortSignal;
  /** This run's metadata: a frozen snapshot. */
  abstract get meta(): Readonly<Meta>;
  /** Changes this run's metadata with an immer recipe. Only what the run sends afterwards sees the change. */
  abstract get updateMeta(): (recipe: MetaRecipe) => void;
  abstract get provenance(): Provenance;
  /** Runs another node inside this run's scopes, and resolves when that node returns to its caller. */
  abstract get send(): <In, Reply>(node: NodeRef<In, unknown, Reply>, input: NoInfer<In>) => Promise<Reply>;
  /** Adds clean-up. It always runs, newest first, and is awaited before the slot is reused. */
  abstract get onDispose(): (cleanUp: () => unknown) => void;
  /** Sends a live notification to the node's `notify`, whose parameter gives `value` its type. */
  abstract get publish(): NotificationListener<Notification, void>;
  /** The handle of the enclosing `transaction`. A forked branch never has one. */
  abstract get transaction(): unknown;
}

/** The second argument of every step. Its members may be destructured. */
export interface Context<Notification = unknown> extends ContextGetters<Notification> {}

declare abstract class PartitionContextGetters<
  Arrival,
  Common,
  Notification,
> extends ContextGetters<Notification> {
  /** The arrival that this chunk was cut from. */
  abstract get input(): Arrival;
  /** What `ofType` left of that arrival. */
  abstract get common(): readonly Common[];
  /** In `iterative`, ends the invocation after this partition. In `parallel` it affects no other partition. */
  abstract get final(): () => void;
}

/** The `ctx` of a partition of `parallel` or `iterative`. */
export interface PartitionContext<
  Arrival = unknown,
  Common = unknown,
  Notification = unknown,
> extends PartitionContextGetters<Arrival, Common, Notification> {}

declare abstract class TransactionContextGetters<Handle> extends ContextGetters {
  abstract override get transaction(): Handle;
}

/** The `ctx` of the step inside `transaction`. */
export interface TransactionContext<Handle> extends TransactionContextGetters<Handle> {}
