import type { Context } from '../../core/context.ts';
import type { AnyHandler } from '../../core/definition.ts';
import type { AbortSettings } from '../../policies/abort-deadline.ts';
import type { AnyCommonOptions } from '../common-options.ts';
import type { Selection } from '../selection.ts';

export type Hook = (ctx: Context) => unknown;

/** A `parallel` or `iterative` with its options validated and its defaults filled in. */
export interface ExpansionConfig {
  /** `iterative`: `ctx.final()` ends the invocation. */
  readonly isSequential: boolean;
  readonly select: (arrival: unknown) => Selection;
  readonly meta: AnyCommonOptions['meta'];
  readonly chunkSize: number;
  readonly arrivals: 'serial' | 'interleave' | 'reentrant';
  readonly output: 'aggregate' | 'each' | 'ordered';
  readonly window: number;
  readonly onInitialize: Hook | undefined;
  readonly onFinalize: Hook | undefined;
  readonly onError: AnyHandler | undefined;
  readonly maxFailures: number;
  readonly abortSettings: AbortSettings;
}
