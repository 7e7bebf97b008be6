import type { Context, PartitionContext, TransactionContext } from '../core/context.ts';
import type { Meta } from '../core/meta.ts';
import type { OutputOf } from '../core/node-types.ts';
import type { Provenance } from '../core/provenance.ts';
import { start } from '../flow/start.ts';
import { fork } from '../nodes/fork/fork.ts';
import { validateOptions, validateValue } from '../options/validate-options.ts';
import {
  arrayValidator,
  objectValidator,
  anyValidator,
  functionValidator,
  signalValidator,
  type Validators,
} from '../options/validators.ts';
import { noop } from '../util/noop.ts';

/** The contents of the step's `ctx`. */
export interface StepOptions<Arrival = unknown, Common = unknown, Handle = unknown> {
  readonly meta?: Meta | undefined;
  /** Aborts the step's own signal. */
  readonly signal?: AbortSignal | undefined;
  readonly provenance?: Partial<Provenance> | undefined;
  readonly transaction?: Handle;
  /** `ctx.input`. Default: the step's input. */
  readonly arrival?: Arrival;
  readonly common?: readonly Common[] | undefined;
  /** A stub for `ctx.send`. By default the target node runs. */
  readonly send?: ((node: unknown, input: unknown) => unknown) | undefined;
}

export interface StepResult<Out> {
  readonly outputs: Out[];
  /** The metadata at the end of the step. */
  readonly meta: Readonly<Meta>;
  readonly published: unknown[];
  readonly sent: { readonly node: unknown; readonly input: unknown }[];
  /** Whether it called `ctx.final()`. */
  readonly final: boolean;
}

const VALIDATORS: Validators = {
  meta: objectValidator,
  signal: signalValidator,
  provenance: objectValidator,
  transaction: anyValidator,
  arrival: anyValidator,
  common: arrayValidator,
  send: functionValidator,
};

/**
 * Runs one step in isolation, with a real `ctx`. Settles when the step, its disposers and its sends have ended. Rejects
 * with the error of the step, or else of a branch that it forked.
 *
 * @example
 * const { outputs, meta } = await runStep(price, order, { meta: { tenant: 'acme' } });
 */
export async function runStep<In, Result, Arrival = In, Common = unknown, Handle = unknown>(
  step: (input: In, ctx: PartitionContext<Arrival, Common> & TransactionContext<Handle>) => Result,
  input: In,
  options: StepOptions<Arrival, Common, Handle> = {},
): Promise<StepResult<OutputOf<Result>>> {
  validateValue('runStep', 'the step', step, functionValidator);
  options = validateOptions('runStep', options, VALIDATORS);
  const published: unknown[] = [];
  const sent: StepResult<never>['sent'] = [];
  const state = { meta: {}, final: false };
  const branchErrors: unknown[] = [];
  const withTestContext = (_: In, ctx: Context): Result => {
    const sendToNode = ctx.send.bind(ctx) as NonNullable<StepOptions['send']>;
    const send = (node: unknown, value: unknown): Promise<unknown> => {
      sent.push({ node, input: value });
      return Promise.resolve((options.send ?? sendToNode)(node, value));
    };
    const overrides = {
      send,
      provenance: { ...ctx.provenance, ...options.provenance },
      transaction: options.transaction,
      input: 'arrival' in options ? options.arrival : input,
      common: options.common ?? [],
      final: () => void (state.final = true),
    };
    ctx.onDispose(() => void (state.meta = ctx.meta));
    for (const [name, value] of Object.entries(overrides)) Object.defineProperty(ctx, name, { value });
    return step(input, ctx as never);
  };
  const node = fork(withTestContext, { name: 'runStep', notify: (value) => published.push(value) });
  const flow = start(node, { errorLog: (error) => void branchErrors.push(error) });
  const { meta, signal } = options;
  const outputs = flow.send(input, { meta, signal }).then(({ result }) => result);
  await outputs.catch(noop);
  await flow.drain();
  const result = { ...state, published, sent, outputs: await outputs };
  if (branchErrors.length > 0) throw branchErrors[0];
  return result;
}
