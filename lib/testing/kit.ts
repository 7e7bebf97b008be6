import type { Observable, OperatorFunction } from 'rxjs';
import type { CheckpointStore } from '../checkpoint/store.ts';
import type { Context } from '../core/context.ts';
import type { BodyKind } from './scenario.ts';

export type BodyResult<Body extends BodyKind, T> = Body extends 'promise'
  ? Promise<T>
  : Body extends 'observable'
    ? Observable<T>
    : T;

/** A step that takes a generated time and gives back its input: an item, or an array of them. */
export interface Work<Body extends BodyKind = 'promise', In = unknown> {
  /** Pass on the `ctx`, if there is one, so that the run can be aborted and its provenance checked. */
  <T>(input: T, ctx?: unknown): BodyResult<Body, T>;
  /** Your own step, called after the generated time. The run lasts until its promise settles. */
  wrap<T = In, Result = unknown>(
    step: (input: T, ctx: Context) => Result,
  ): (input: T, ctx?: unknown) => Promise<Awaited<Result>>;
  /** The same for another stage of the flow. Laws leave its runs alone unless they are given its name. */
  named(step: string): Work<Body, In>;
}

export type Hook<Body extends BodyKind> = (ctx?: unknown) => BodyResult<Body, undefined>;

/** The builder's second argument. Its members may be destructured. */
export interface Kit<In, Given = undefined, Body extends BodyKind = 'promise'> {
  /** What the `given` arbitrary drew. */
  readonly given: Given;
  /** Says that an input has failed or was dropped. It fits `onError`, `errorLog` and `tryCatch` as it is. */
  readonly report: (error: unknown, input: unknown) => void;
  /** For the options of `parallel` and `iterative`, and for `laws.drain`. */
  readonly hooks: { readonly onInitialize: Hook<Body>; readonly onFinalize: Hook<Body> };
  /** A function that takes a generated time and never fails, such as a commit. */
  readonly hook: (name: string) => Hook<Body>;
  /** Announces an input that the flow makes for itself, as a crawler does. Returns it. */
  readonly track: (input: In, ctx?: unknown) => In;
  /** Adds an event of your own to the trace. */
  readonly note: (label: string, data?: unknown) => void;
  /** Runs `action` after a virtual delay, in any order with the other events of that millisecond. */
  readonly after: (delayMs: number, action: () => void) => void;
  /** A store for `durable` that takes a generated time and outlasts `crashes`. */
  readonly store: CheckpointStore;
}

/** Builds the operator under test. It is called afresh for each simulation, and after each crash. */
export type Builder<In, Given = undefined, Body extends BodyKind = 'promise'> = (
  work: Work<Body, In>,
  kit: Kit<In, Given, Body>,
) => OperatorFunction<In, unknown>;

export type AnyBuilder = Builder<unknown, unknown, BodyKind>;

/** The error of a call of `work` that was generated to fail. */
export class WorkError extends Error {
  override readonly name = 'WorkError';
}
