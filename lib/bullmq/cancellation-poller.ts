/* eslint @typescript-eslint/no-empty-object-type: ['error', { allowInterfaces: 'with-single-extends' }] */
import type { Job, Worker } from 'bullmq';
import { CancelledError } from '../core/errors.ts';
import type { Provenance } from '../core/provenance.ts';
import { CANCEL_POLL_MS, CANCEL_LOG_LINE, type JobData } from './messages.ts';

declare abstract class JobContextGetters {
  /** Aborts when the job's run is cancelled, on the worker's `cancelJob`, and when the job's lock is lost. */
  abstract get signal(): AbortSignal;
  /** The provenance of the run that added the job. Its `id` is an idempotency key. */
  abstract readonly provenance: Provenance;
}

/** The second argument of a job's handler. Its members may be destructured. */
export interface JobContext extends JobContextGetters {}

/**
 * Polls the log of a running job for `CANCEL_LOG_LINE`. Unlike a message, a log line survives restarts and is deleted
 * with its job.
 */
export class CancellationPoller {
  readonly ctx: JobContext;
  private readonly controller = new AbortController();
  private timer: NodeJS.Timeout | undefined = setTimeout(() => void this.poll(), CANCEL_POLL_MS).unref();
  private isAborted = false;

  constructor(
    private readonly worker: Worker<JobData, string>,
    private readonly job: Job<JobData>,
  ) {
    this.ctx = new LazyContext(this.controller, job.data.provenance);
  }

  /** Aborts the handler's signal with a `CancelledError`. `cause` completes the sentence "job <id> …". */
  abort(cause: string): void {
    this.isAborted = true;
    this.controller.abort(new CancelledError(`job ${this.job.id} ${cause}`));
  }

  throwIfAborted(): void {
    if (this.isAborted) this.controller.signal.throwIfAborted();
  }

  stop(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
  }

  private async poll(): Promise<void> {
    try {
      const { logs } = await this.worker.getBackend().getJobLogs(this.job.id!, 0, -1, true);
      if (this.timer !== undefined && logs.includes(CANCEL_LOG_LINE)) {
        // The flow may have disconnected, so the worker removes the job.
        this.job.opts.removeOnFail = true;
        return this.abort(`was ${CANCEL_LOG_LINE}`);
      }
    } catch (error) {
      if (this.timer !== undefined) this.worker.emit('error', error as Error);
    }
    this.timer?.refresh();
  }
}

/** Defers `controller.signal`, whose creation is expensive relative to a small job. */
class LazyContext implements JobContext {
  readonly #controller: AbortController;

  constructor(
    controller: AbortController,
    readonly provenance: Provenance,
  ) {
    this.#controller = controller;
  }

  get signal(): AbortSignal {
    return this.#controller.signal;
  }
}
