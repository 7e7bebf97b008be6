import type { Observable, OperatorFunction } from 'rxjs';
import type { Context } from './context.ts';

/** The key of a node's definition. It is a registered symbol, so that every copy of the library uses the same one. */
export const DEFINITION: unique symbol = /* @__PURE__ */ Symbol.for('rx-activity.node');

declare const TYPES: unique symbol;

/** A node as a body, a target of `send` or an argument of `start`: it takes `In`, emits `Out`, replies with `Reply`. */
export interface NodeRef<In, Out, Reply = unknown> {
  readonly [DEFINITION]: unknown;
  /** Never present. It carries the types for inference. */
  readonly [TYPES]?: (input: In) => { output: Out; reply: Reply };
}

/** An immutable definition of work, and an RxJS operator. Building one starts nothing. */
export interface Node<In, Out, Reply = Out[]> extends OperatorFunction<In, Out>, NodeRef<In, Out, Reply> {}

/** What sending to a fork gives, once the record has a slot. */
export interface Branch<Out> {
  /** The branch's outputs. It rejects if the branch fails or is dropped, and is safe to ignore. */
  readonly result: Promise<Out[]>;
}

/** A user's function. See {@link OutputOf} for what it may return. */
export type Step<In, Result, Ctx = Context> = (input: In, ctx: Ctx) => Result;

/** Receives an error, with the input and the `ctx` of the run that failed. Its result is read like a step's. */
export type ErrorHandler<In, Result, Ctx = Context> = (error: unknown, input: In, ctx: Ctx) => Result;

type EmittedItem<Value> =
  Value extends Observable<infer Item> ? Item : Value extends AsyncIterable<infer Item> ? Item : Value;

/** The outputs of a step: one from a value, many from an Observable or async iterable, or from a promise of either. */
export type OutputOf<Result> = Exclude<EmittedItem<Awaited<Result>>, undefined | void>;

/** What sending to a scope gives: its body's reply, or for a fork the outputs so far, or a handler's. */
export type ScopeReply<Reply, Handled = never> =
  Reply extends Branch<infer Out>
    ? (Out | Handled)[]
    : Reply extends (infer Out)[]
      ? (Out | Handled)[]
      : never;
