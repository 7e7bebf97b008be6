import type { Context } from '../core/context.ts';
import { createArrayValidator, type Validator } from '../options/validators.ts';
import type { ErrorClass } from './serialize-error.ts';

/** A step that executes in another thread or process. */
export type RemoteStep<In, Out> = (input: In, ctx: Context) => Promise<Out>;

/** The function that a remote step executes. */
export type AnyTask = (input: never, ctx: never) => unknown;

export type InputOf<Task extends AnyTask> = Parameters<Task>[0];

export type StepOf<Task extends AnyTask> = RemoteStep<InputOf<Task>, Awaited<ReturnType<Task>>>;

export interface RemoteOptions {
  /** The error classes to restore for `instanceof`. Name, stack, cause and properties are always preserved. */
  readonly errors?: readonly ErrorClass[] | undefined;
}

export const errorClassesValidator: Validator = /* @__PURE__ */ createArrayValidator(
  'an array of classes that extend Error',
  (type) => typeof type === 'function' && type.prototype instanceof Error,
);
