import { hash } from 'node:crypto';
import { PRIORITY_LIMIT, type ConnectionOptions } from 'bullmq';
import { createCodec, type Classes } from '../checkpoint/values/codec.ts';
import { FlowClosedError, printError } from '../core/errors.ts';
import { createFlowResource } from '../core/flow-resource.ts';
import { getRun } from '../core/run-context.ts';
import { validateOptions } from '../options/validate-options.ts';
import {
  objectValidator,
  createIntegerValidator,
  functionValidator,
  nonEmptyStringValidator,
  type Validators,
} from '../options/validators.ts';
import {
  errorClassesValidator,
  type AnyTask,
  type RemoteOptions,
  type RemoteStep,
  type StepOf,
} from '../remote/remote-step.ts';
import { Dispatcher } from './dispatcher.ts';
import { getJobError } from './messages.ts';
import { connectionValidator, validateHashTag, createLabel } from './validators.ts';

export interface BullmqOptions extends RemoteOptions {
  /** BullMQ's connection: options such as `{ url }`, or a client, which is not closed. */
  readonly connection: ConnectionOptions;
  /** BullMQ's prefix for its keys. */
  readonly prefix?: string | undefined;
  /** BullMQ's priority for these jobs: 1 is the highest, and jobs with none go first. */
  readonly priority?: number | undefined;
  /** The classes in inputs and results, as for a checkpoint. `serve` needs the same classes. */
  readonly classes?: Classes | undefined;
  /** Called when a connection is lost. Reconnection is automatic. Default: `console.error`. */
  readonly onConnectionError?: ((error: Error) => void) | undefined;
}

const VALIDATORS: Validators = {
  connection: connectionValidator,
  prefix: nonEmptyStringValidator,
  priority: createIntegerValidator(1, PRIORITY_LIMIT),
  classes: objectValidator,
  errors: errorClassesValidator,
  onConnectionError: functionValidator,
};

/**
 * A step that runs as a BullMQ job in any process that calls `serve` for `queue`. The node's concurrency limit bounds
 * the number of outstanding jobs.
 *
 * @example
 * const render = bullmq<typeof renderFrames>('render', { connection });
 * of(frames).pipe(parallel(render, { chunkSize: 10, maxConcurrency: 64 }));
 */
export function bullmq<In, Out>(queue: string, options: BullmqOptions): RemoteStep<In, Out>;
export function bullmq<Task extends AnyTask>(queue: string, options: BullmqOptions): StepOf<Task>;
export function bullmq(queue: string, options: BullmqOptions): RemoteStep<unknown, unknown> {
  const label = createLabel('bullmq', queue);
  options = validateOptions(label, options, VALIDATORS);
  validateHashTag(label, queue, options);
  const { connection, prefix, priority, errors, onConnectionError = printError } = options;
  const codec = createCodec(options.classes);
  const getDispatcher = createFlowResource(
    () => new Dispatcher({ queue, connection, prefix, priority, onConnectionError }),
    (dispatcher) => dispatcher.close(),
  );
  return async (input, ctx) => {
    const run = getRun(ctx);
    const data = { input: codec.encode(input), provenance: ctx.provenance };
    const id = createJobId(data.provenance.id, run.sendCount++, data.input);
    const result = await getDispatcher(ctx).runJob({ id, data }, run);
    if (result === undefined) {
      ctx.signal.throwIfAborted();
      throw new FlowClosedError(`${label}: the flow has ended, and no run awaits this job`);
    }
    if ('failed' in result) throw getJobError(result.failed, codec, errors);
    return codec.decode(result.value);
  };
}

/**
 * `callIndex` distinguishes the jobs of one run. The hash prevents a stale result when `input` differs after a resume.
 * BullMQ rejects ids that are integers or contain colons.
 */
function createJobId(provenanceId: string, callIndex: number, input: string): string {
  const escaped = provenanceId.replace(/[%:]/g, encodeURIComponent);
  return `${escaped}~${callIndex}~${hash('sha256', input, 'base64url').slice(0, 16)}`;
}
