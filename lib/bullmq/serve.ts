import { Worker, type Job, type WorkerOptions } from 'bullmq';
import { createCodec, type Classes } from '../checkpoint/values/codec.ts';
import { InputError } from '../core/errors.ts';
import { copyOptions, validateValue } from '../options/validate-options.ts';
import { createIntegerValidator, createValidator, functionValidator } from '../options/validators.ts';
import { CancellationPoller, type JobContext } from './cancellation-poller.ts';
import { toJobFailure, type JobData } from './messages.ts';
import { getDrainDelaySeconds } from './timeouts.ts';
import { connectionValidator, validateHashTag, createLabel } from './validators.ts';

const REMOVAL_OPTIONS = ['removeOnComplete', 'removeOnFail'] as const;

/** Extends BullMQ's worker options, such as `concurrency`. */
export interface ServeOptions extends Omit<WorkerOptions, (typeof REMOVAL_OPTIONS)[number]> {
  /** The same `classes` as in the `bullmq` step. */
  readonly classes?: Classes | undefined;
  /** The retention time of a finished job that no flow removes. Default: one day. */
  readonly keepOrphansMs?: number | undefined;
}

const DAY_MS = 24 * 60 * 60 * 1000;

/**
 * Processes the jobs of the `bullmq` steps for `queue`. The worker's `close()` waits for its active jobs.
 *
 * @example
 * const worker = serve('render', renderFrames, { connection, concurrency: 4 });
 */
export function serve<In>(
  queue: string,
  handler: (input: In, ctx: JobContext) => unknown,
  options: ServeOptions,
): Worker<JobData, string> {
  const label = createLabel('serve', queue);
  validateValue(label, 'the handler', handler, functionValidator);
  validateValue(label, 'connection', options?.connection, connectionValidator);
  validateHashTag(label, queue, options);
  const { classes, keepOrphansMs = DAY_MS, ...workerOptions } = copyOptions(options);
  validateValue(label, 'keepOrphansMs', keepOrphansMs, createIntegerValidator(1000));
  const omittedValidator = createValidator(
    'omitted, because a flow removes its own jobs',
    (value) => value === undefined,
  );
  for (const name of REMOVAL_OPTIONS)
    validateValue(label, name, Reflect.get(options, name), omittedValidator);
  const codec = createCodec(classes);

  const pollersByJobId = new Map<string, CancellationPoller>();

  // BullMQ supports `cancelJob` only for a processor that declares three parameters.
  async function processJob(job: Job<JobData>, _token?: string, workerSignal?: AbortSignal): Promise<string> {
    const poller = new CancellationPoller(worker, job);
    pollersByJobId.set(job.id!, poller);
    workerSignal!.addEventListener('abort', () => {
      const reason: unknown = workerSignal!.reason;
      poller.abort(`was cancelled by its worker${typeof reason === 'string' ? `: ${reason}` : ''}`);
    });
    try {
      const { input } = job.data;
      if (typeof input !== 'string')
        throw new InputError(`${label}: job ${job.id} was not added by a bullmq step`);
      const result = await handler(codec.decode(input) as In, poller.ctx);
      // An aborted handler may return a partial result.
      poller.throwIfAborted();
      return codec.encode(result);
    } catch (error) {
      throw toJobFailure(error, codec);
    } finally {
      poller.stop();
      if (pollersByJobId.get(job.id!) === poller) pollersByJobId.delete(job.id!);
    }
  }

  function abortForLostLock(jobId: string): void {
    pollersByJobId.get(jobId)?.abort('lost its lock, so its result would be discarded');
  }

  const retention = { age: Math.ceil(keepOrphansMs / 1000) };
  const worker = new Worker<JobData, string>(queue, processJob, {
    ...workerOptions,
    drainDelay: options.drainDelay ?? getDrainDelaySeconds(options.connection),
    removeOnComplete: retention,
    removeOnFail: retention,
  });
  worker.on('lockRenewalFailed', (jobIds) => jobIds.forEach(abortForLostLock));
  // If this worker takes a stalled job again, BullMQ tracks only the new lock and reports no failed renewal.
  worker.on('active', (job) => abortForLostLock(job.id!));
  return worker;
}
